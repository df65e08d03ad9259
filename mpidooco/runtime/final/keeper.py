"""What a run does beside its algorithm: it plays the sites' own parts, and chooses the model to save."""

from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.algorithms.base import Algorithm
from mpidooco.arrays import Array, State
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.runtime.engine import Engine, Watch
from mpidooco.runtime.final.holdout import CURRENT, STEADY, Holdout, blend, since_change
from mpidooco.runtime.final.personal import PREDICTED, SHARED, Personal
from mpidooco.runtime.final.trust import SHARES, follow
from mpidooco.storage.saved_model import write_saved_model

_DOUBT = 2.0  # the standard errors by which a site's own model must have helped


class Keeper:
    """For the hosted learners. It only passes the rounds on where there is one model and no own part."""

    def __init__(self, engine: Engine, own: Algorithm | None = None) -> None:
        self.engine, self.personal = engine, Personal(own) if own else None
        self.holdout: Holdout | None = None
        model = engine.problem.linear_model
        if (
            model
            and model.loss.target != "none"
            and (own or engine.algorithm.lasting(engine.state) is not None)
        ):
            self.holdout = Holdout(len(engine.hosted), model.rounds, SHARES if own else SHARES[:1])

    def snapshot(self) -> State:
        return State(
            holdout=self.holdout and self.holdout.state, personal=self.personal and self.personal.snapshot()
        )

    def restore(self, saved: State | None) -> None:
        """A checkpoint of format 1 has nothing ``saved``, so the holdout begins there."""
        if saved and self.holdout:
            self.holdout.state = saved.holdout
        if saved and self.personal:
            self.personal.restore(saved.personal)

    def play(self, feedback: Any, rounds: int, watch: Watch | None = None) -> None:
        """:meth:`Engine.play`."""
        engine, holdout, stop = self.engine, self.holdout, self.engine.t + rounds
        if not holdout:
            return engine.play(feedback, rounds, watch)
        while (t := engine.t) < stop:
            if t >= holdout.state.end:
                holdout.freeze(t, self._points())
            rounds = min(stop, holdout.state.end) - t
            engine.play(feedback, rounds, watch)
            if self.personal:
                self.personal.play(feedback, rounds)
            holdout.score(feedback, t, rounds)

    def apply(self, feedback: Any, rounds: int) -> None:
        """Once a chunk's first rounds are played, make its predictions those of the sites."""
        if self.personal:
            self.personal.apply(feedback, rounds)

    def results(self) -> dict[str, Array]:
        """Arrays ``[m, ...]`` for :func:`settle`."""
        if not self.holdout or not self.holdout.state.lengths:
            return {}
        held, m = self.holdout.state, len(self.engine.hosted)
        found = {"points": self._points(), "losses": held.losses, "rows": held.rows}
        found["lengths"] = np.tile(held.lengths, (m, 1))
        for name, engine in zip(("shared", "own"), self._engines(), strict=False):
            start = engine.algorithm.setup.inherited
            found[f"{name}_rounds"] = np.full(m, engine.t + (start.rounds if start else 0.0))
            if (curvature := engine.algorithm.curvature(engine.state)) is not None:
                found[f"{name}_curvature"] = curvature
        if self.personal:
            found |= {"paid": self.personal.state.paid, "trust": self.personal.shares}
        return found

    def _engines(self) -> list[Engine]:
        return [self.engine, self.personal.engine] if self.personal else [self.engine]

    def _points(self) -> Array:
        pairs = [(engine, engine.algorithm.lasting(engine.state)) for engine in self._engines()]
        return np.hstack([np.stack([e.decisions] * 2, axis=1) if pair is None else pair for e, pair in pairs])


def warm_up(feedback: Any, personal: bool) -> None:
    """Compile or load the kernels that a :class:`Keeper` adds."""
    if isinstance(feedback, LinearFeedback):
        feedback.loss.evaluate(feedback.predictions[:1], feedback.targets[:1])
    if personal:
        follow(0, np.zeros((0, 0, 1)), np.zeros((0, 1, 1)), *np.zeros((2, 0, 3)), np.zeros((0, 0), np.int64))


def settle(parts: list[dict[str, Array]]) -> tuple[dict[str, Array], int]:
    """The saved model from the ranks' results, and for how many rounds a change has held, if one has."""
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    points, losses, rows, lengths = found["points"], found["losses"], found["rows"], found["lengths"][0]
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


def publish(folder: Path, parts: list[dict[str, Array]], loss_unit: float) -> dict[str, Any]:
    """Write the saved model, and return what the summary says of it."""
    saved, held = settle(parts)
    write_saved_model(folder, saved)
    said: dict[str, Any] = {
        "saved_model": {"kind": "current" if held else "steady", "rounds": int(saved["rounds"])}
    }
    if "personal" in saved:
        paid, shares, rows = (
            np.concatenate([part[name] for part in parts]) for name in ("paid", "trust", "rows")
        )
        loss = float(paid[:, SHARED].sum() * loss_unit / max(rows.sum(), 1))
        said["personal"] = {
            "shared_mean_loss": loss if np.isfinite(loss) else None,
            "samples": int(rows.sum()),
            "trust": shares.tolist(),
        }
    return said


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
