"""From the holdout's losses to the saved model. It is chosen where the results are gathered."""

from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.algorithms.base import symmetric
from mpidooco.arrays import Array
from mpidooco.data.encoding.saved import read_saved
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import Domain
from mpidooco.runtime.final import averaging, calendar
from mpidooco.runtime.final.holdout import CURRENT, STEADY, blend, since_change
from mpidooco.runtime.final.personal import PREDICTED, SHARED
from mpidooco.runtime.final.trust import SHARES
from mpidooco.storage.saved_model import write_saved_model

_DOUBT = 2.0  # the standard errors by which a site's own model must have helped


def settle(parts: list[dict[str, Array]], dates: calendar.Groups) -> tuple[dict[str, Array], int]:
    """The saved model from the ranks' results, and for how many rounds a change has held, if one has."""
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    points, losses, rows, lengths = found["points"], found["losses"], found["rows"], found["lengths"][0]
    if (
        dates
        and "shared_curvature" in found
        and points.shape[2] == symmetric(found["shared_curvature"][0]).shape[0]
    ):
        _leave_out(dates, found)
    count = since_change(losses[..., 0].sum(axis=0), rows.sum(axis=0))
    held, rounds = int(lengths[len(lengths) - count :].sum()), found["shared_rounds"][0]
    saved = {"shared": points[:, CURRENT if count else STEADY], "rounds": np.array(held or rounds)}
    if "shared_curvature" in found:
        saved["curvature"] = found["shared_curvature"].sum(axis=0) * (saved["rounds"] / rounds)
    if "paid" in found:
        which, shares, counts = np.array([_for_site(*site) for site in zip(losses, rows, strict=True)]).T
        shared, own = (points[np.arange(len(points)), first + which] for first in (0, 2))
        saved |= {
            "personal": blend(shared, own, SHARES[shares, None]),
            "site_losses": found["paid"][:, PREDICTED],
        }
        if "own_curvature" in found:
            kept = np.where(counts, np.cumsum(lengths[::-1])[counts - 1] / found["own_rounds"], 1.0)
            saved["site_curvatures"] = found["own_curvature"] * kept[:, None]
    return saved, held


def publish(folder: Path, parts: list[dict[str, Array]], problem: Problem) -> dict[str, Any]:
    """Write the saved model, and return what the summary says of it."""
    if problem.privacy:
        return averaging.publish(folder, parts, problem.liars, problem.rounds or 0)
    unconstrained = type(problem.domain) is Domain
    saved, held = settle(parts, calendar.unproven(read_saved(folder)) if unconstrained else [])
    write_saved_model(folder, saved)
    said: dict[str, Any] = {
        "saved_model": {"kind": "current" if held else "steady", "rounds": int(saved["rounds"])}
    }
    if "personal" in saved:
        paid, shares, rows = (
            np.concatenate([part[name] for part in parts]) for name in ("paid", "trust", "rows")
        )
        loss = float(paid[:, SHARED].sum() * problem.loss_unit / max(rows.sum(), 1))
        said["personal"] = {
            "shared_mean_loss": loss if np.isfinite(loss) else None,
            "samples": int(rows.sum()),
            "trust": shares.tolist(),
        }
    return said


def _leave_out(dates: calendar.Groups, found: dict[str, Array]) -> None:
    """Take needless date features out of the steady models, if their errors wander in the later stretches."""
    points, curvature, rows = (
        found["points"],
        found["shared_curvature"].sum(axis=0),
        found["rows"].sum(axis=0),
    )
    later = rows.cumsum() > rows.sum() / 4
    sums, squares = found["slopes"][:, later].sum(axis=0).T
    if not (sums @ sums > calendar.WANDERING * squares.sum() and np.isfinite(points).all()):
        return
    loss = found["losses"][:, later, STEADY, 0].sum() * rows.sum() / rows[later].sum()
    independent = rows.sum() * squares.sum() / (sums @ sums)
    left_out = calendar.needless(points[:, STEADY].mean(axis=0), curvature, dates, loss, independent)
    points[:, STEADY] = calendar.without(points[:, STEADY], curvature, left_out)
    for own, site_curvature in zip(points, found.get("own_curvature", ()), strict=False):
        own[2 + STEADY] = calendar.without(own[2 + STEADY], site_curvature, left_out)


def _for_site(losses: Array, rows: Array) -> tuple[int, int, int]:
    """Steady or current, the place of the share, and the stretches since a change; from a site's losses."""
    later = max(1, int(np.searchsorted(rows[::-1].cumsum(), 0.75 * rows.sum())) + 1)
    shares = [_share(losses[-later:, which], rows[-later:]) for which in (STEADY, CURRENT)]
    if count := since_change(losses[:, [STEADY, CURRENT], shares], rows):
        return CURRENT, _share(losses[-count:, CURRENT], rows[-count:]), count
    return STEADY, shares[STEADY], 0


def _share(losses: Array, rows: Array) -> int:
    """The place of the share whose gain over the first, in ``losses[stretches, shares]``, is surest."""
    gains = losses[:, :1] - losses
    errors = gains - rows[:, None] * gains.sum(axis=0) / max(rows.sum(), 1)
    return int(
        np.argmax(np.nan_to_num(gains.sum(axis=0) - _DOUBT * np.linalg.norm(errors, axis=0), nan=-np.inf))
    )
