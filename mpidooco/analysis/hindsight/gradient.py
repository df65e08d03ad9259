"""Accelerated projected gradients on many convex functions at once: for wide models, and users' domains."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpidooco.arrays import Array
from mpidooco.problems.domains import Domain

#: A solver stops when its gap is this share of the minimum.
AIM = 1e-9


class Slopes(NamedTuple):
    """W functions, each at its own point.

    A kinked function is smoothed first: ``value`` is its own, and ``gradient`` is that of a plane below it,
    which passes ``slack`` under the value.
    """

    value: Array
    gradient: Array
    slack: Array
    hessian: Array | None = None


class Minima(NamedTuple):
    """Points ``x[W, d]`` in the domain, their values, and how far each may be above the least."""

    x: Array
    value: Array
    gap: Array


#: From which functions, their points, and how much to smooth each (1 is coarse, and 0 not at all).
Oracle = Callable[[Array, Array, Array], Slopes]


def magnitude(value: Array, first: Array) -> Array:
    """What a gap is measured against. The value at the start has a say, because a minimum may be 0."""
    return np.abs(value) + 1e-3 * np.abs(first)


def descend(oracle: Oracle, domain: Domain, start: Array, steps: int, floor: float = -np.inf) -> Minima:
    """FISTA, with restarts and a step that follows the curvature met. No function goes below ``floor``."""
    count = len(start)
    x, y, best = start.copy(), start.copy(), start.copy()
    first, g, slack, _ = oracle(np.arange(count), y, np.full(count, 0.1))
    value, lower = first.copy(), np.maximum(first - slack - _fall(domain, y, g), floor)
    step, run = min(domain.diameter, 1.0) / 10 / (_norms(g) + 1e-100), np.zeros(count)
    for k in range(steps):
        on = np.flatnonzero(value - lower > AIM * magnitude(value, first))
        if not len(on):
            break
        ahead = domain.project(y[on] - step[on, None] * g[on])
        run[on] = np.where(np.vecdot(y[on] - ahead, ahead - x[on]) > 0, 0, run[on] + 1)
        point = domain.project(ahead + (run[on] / (run[on] + 3))[:, None] * (ahead - x[on]))
        found, slope, slack, _ = oracle(on, point, np.full(len(on), 1 / (10 + k)))
        moved = point - y[on]
        safe = np.vecdot(moved, moved) / np.maximum(np.vecdot(slope - g[on], moved), 1e-300)
        # Far out, a loss of classes is all but linear, so that the curvature met allows any step.
        risen = found - slack > value[on] + 0.25 * (first[on] - value[on]) + 0.01 * np.abs(first[on])
        x[on[risen]], run[on[risen]] = y[on[risen]], 0
        kept = np.isfinite(found) & (step[on] <= 1.5 * safe) & ~risen
        step[on] = np.where(
            kept, np.minimum(np.maximum(1.3 * step[on], safe / 4), safe.clip(max=4 * step[on])), step[on] / 2
        ).clip(1e-100, 1e100)
        x[on[kept]], y[on[kept]], g[on[kept]] = ahead[kept], point[kept], slope[kept]
        better = found < value[on]
        best[on[better]], value[on[better]] = point[better], found[better]
        if k % 4 == 3:
            lower[on] = np.fmax(lower[on], found - slack - _fall(domain, point, slope))
    return Minima(best, value, np.maximum(value - lower, 0))


def _fall(domain: Domain, x: Array, g: Array) -> Array:
    """A bound on <g, x - u> over the domain, by one projection; if unbounded, for u within 100 (1 + |x|)."""
    reach = domain.diameter if domain.bounded else 100 * (1 + _norms(x))
    length = (100 if domain.bounded else 1) * reach / (_norms(g) + 1e-100)
    back = x - domain.project(x - length[:, None] * g)
    return np.vecdot(g, back) + _norms(back) * reach / length


def _norms(rows: Array) -> Array:
    return np.sqrt(np.vecdot(rows, rows))
