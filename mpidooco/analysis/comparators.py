"""The paths u(1), ..., u(T) that dynamic regret is measured against."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpidooco.analysis.hindsight.rows import underdetermined
from mpidooco.analysis.hindsight.solver import Hindsight
from mpidooco.analysis.switches import Grid
from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem

#: Every round's minimiser is found unasked if that takes at most this many budgets.
_FOR_MINIMISERS = 20


@dataclass(frozen=True)
class Comparator:
    """``path(start, stop)`` is ``[rounds, d]``. Without one, it is each round's minimiser."""

    name: str
    path: Callable[[int, int], Any] | None = None
    exact: bool = True
    #: Why it stands in for the one that a user might expect.
    note: str = ""
    #: Whether it only stands in for a moving one, so that there is no dynamic regret.
    stand_in: bool = False


def choose_comparator(hindsight: Hindsight, given: Any) -> Comparator:
    """For ``--comparator``: own, minimisers, a file or an array."""
    problem, name = hindsight.problem, given if isinstance(given, str) else None
    has_own = problem.comparator(0, 1) is not None
    if name == "own" and not has_own:
        raise InputError(
            "this problem has no comparator of its own: use minimisers, a .npy file or --switches"
        )
    if name == "own" or (given is None and has_own):
        return Comparator("the problem's own path", problem.comparator)
    if given is None and not minimisers_are_due(hindsight):
        why = (
            "One round need not settle a minimiser"
            if unsettled(problem)
            else "Each round's minimiser is costly"
        )
        note = f"{why}, so there is no dynamic regret. --switches K or --comparator gives it a path."
        return replace(fixed_comparator(hindsight), note=note, stand_in=True)
    if given is None or name in ("minimisers", "minimizers"):
        note = (
            "A round need not settle one minimiser, so the path length and the tracking error are arbitrary."
        )
        return Comparator("each round's minimiser", note=note if unsettled(problem) else "")
    path = _checked(_load(given) if isinstance(given, str | os.PathLike) else np.asarray(given), hindsight)
    return Comparator("the given path", lambda start, stop: np.asarray(path[start:stop], dtype=float))


def fixed_comparator(hindsight: Hindsight) -> Comparator:
    x, _, gap = hindsight.best
    return Comparator("the best fixed decision", lambda start, stop: x.repeat(stop - start, 0), not gap.any())


def switching_comparator(grid: Grid, switches: int) -> Comparator:
    cuts = grid.best_cuts(switches)
    x, _, gap = grid.hindsight.solve(cuts[:-1], cuts[1:])
    return Comparator(
        f"the best path with at most {switches} switch(es)",
        lambda start, stop: x[np.searchsorted(cuts, np.arange(start, stop), side="right") - 1],
        grid.complete and not (gap.any() or grid.gap.any()),
    )


def minimisers_are_due(hindsight: Hindsight) -> bool:
    """Whether every round's minimiser is worth finding unasked."""
    problem = hindsight.problem
    adrift = unsettled(problem) and not problem.domain.bounded  # their path could have any length
    return not adrift and hindsight.rounds * hindsight.work(1) <= _FOR_MINIMISERS * hindsight.budget


def unsettled(problem: Problem) -> bool:
    """Whether a round may have many minimisers or, where its classes can be separated, none."""
    model = problem.linear_model
    if model is None or not problem.nonnegative or problem.l2:
        return False
    classes = model.loss.target in ("binary", "classes")
    return bool(underdetermined(model, np.array(1))) or (classes and not problem.domain.bounded)


def _load(file: str | os.PathLike[str]) -> Array:
    try:
        return np.lib.format.open_memmap(file, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"--comparator takes own, minimisers or a .npy file, not {file}: {error}") from None


def _checked(path: Array, hindsight: Hindsight) -> Array:
    rounds, d = hindsight.rounds, hindsight.problem.dimension
    if path.shape == (d,):
        path = np.broadcast_to(path, (rounds, d))
    if path.dtype.kind not in "fiu" or path.shape not in ((rounds, d), (hindsight.problem.rounds, d)):
        raise InputError(
            f"the comparator must be real numbers of the shape [{rounds}, {d}] or [{d}], "
            f"not {path.dtype}{list(path.shape)}"
        )
    if not np.isfinite([path.min(), path.max()]).all():
        raise InputError("the comparator has an entry that is not finite")
    return path
