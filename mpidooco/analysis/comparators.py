"""The paths u(1), ..., u(T) that dynamic regret is measured against."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpidooco.analysis.hindsight.solver import Hindsight
from mpidooco.analysis.switches import Grid
from mpidooco.arrays import Array
from mpidooco.errors import InputError


@dataclass(frozen=True)
class Comparator:
    """``path(start, stop)`` is ``[rounds, D]``. Without one, it is each round's minimiser."""

    name: str
    path: Callable[[int, int], Any] | None = None
    exact: bool = True


def choose_comparator(hindsight: Hindsight, given: Any) -> Comparator:
    """For ``--comparator``: own (the default where there is one), minimisers, a file or an array."""
    problem, name = hindsight.problem, given if isinstance(given, str) else None
    has_own = problem.comparator(0, 1) is not None
    if name == "own" and not has_own:
        raise InputError(
            "this problem has no comparator of its own: use minimisers, a .npy file or --switches"
        )
    if name == "own" or (given is None and has_own):
        return Comparator("the problem's own path", problem.comparator)
    if given is None or name in ("minimisers", "minimizers"):
        return Comparator("each round's minimiser")
    path = _checked(_load(given) if isinstance(given, str | os.PathLike) else np.asarray(given), hindsight)
    return Comparator("the given path", lambda start, stop: np.asarray(path[start:stop], dtype=float))


def switching_comparator(grid: Grid, switches: int) -> Comparator:
    cuts = grid.best_cuts(switches)
    x, _, gap = grid.hindsight.solve(cuts[:-1], cuts[1:])
    return Comparator(
        f"the best path with at most {switches} switch(es)" if switches else "the best fixed decision",
        lambda start, stop: x[np.searchsorted(cuts, np.arange(start, stop), side="right") - 1],
        not gap.any() and (switches == 0 or (grid.complete and not grid.gap.any())),
    )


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
