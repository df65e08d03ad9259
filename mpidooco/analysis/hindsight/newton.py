"""Projected Newton steps on many convex functions at once."""

import numpy as np

from mpidooco.analysis.hindsight.gradient import AIM, Minima, Oracle, magnitude
from mpidooco.analysis.hindsight.quadratic import favouring_short_steps, minimise_quadratic, solves_exactly
from mpidooco.arrays import Array
from mpidooco.problems.domains import Domain

_STEPS = 300
_TRIALS = 30


def newton(
    curved: Oracle, sloped: Oracle, domain: Domain, start: Array, floor: float, loose: Array
) -> Minima:
    """Each step minimises the quadratic model over the domain. Only ``curved`` gives Hessians.

    The gap is the fall that the model's slope promises, plus the slack of a smoothed kink. Whenever the slack
    is most of that, the smoothing is cut, as an interior-point method cuts its barrier. Functions that are
    ``loose`` have many minimisers, and their early steps head for a near one.
    """
    count = len(start)
    x, best, softness, on = start.copy(), start.copy(), np.ones(count), np.arange(count)
    value, gap = np.full((2, count), np.inf)
    for k in range(_STEPS if solves_exactly(domain) else _STEPS // 5):
        found, g, slack, hessian = curved(on, x[on], softness[on])
        assert hessian is not None
        if k == 0:
            first = found
        better = found <= value[on]
        best[on[better]], value[on[better]] = x[on[better]], found[better]
        target, missed = minimise_quadratic(
            domain, favouring_short_steps(hessian, loose[on] & (k < 40)), g, x[on]
        )
        step = target - x[on]
        fall = np.maximum(-np.vecdot(g, step), 0)
        gap[on] = np.fmin(fall + missed + slack, value[on] - floor)
        going = np.fmin(fall + slack, gap[on]) > AIM * magnitude(found, first[on])
        centred = fall <= 0.01 * slack
        on, step, fall, centred = on[going], step[going], fall[going], centred[going]
        length = _search(sloped, on, x[on], step, fall, softness[on])
        x[on] += length[:, None] * step
        softness[on[centred]] /= 5
        on = on[((length > 0) | centred) & (softness[on] > 1e-14)]
        if not len(on):
            break
    return Minima(best, value, gap)


def _search(oracle: Oracle, which: Array, x: Array, step: Array, fall: Array, softness: Array) -> Array:
    """How much of each step to take: all if the function still falls there, else to where it about levels.

    It goes by slopes, which stay accurate where differences of values are lost to rounding.
    """
    low, high, length = np.zeros(len(x)), np.ones(len(x)), np.ones(len(x))
    on = np.flatnonzero(fall > 0)
    for _ in range(_TRIALS):
        if not len(on):
            break
        found = oracle(which[on], x[on] + length[on, None] * step[on], softness[on])
        rise = np.where(np.isfinite(found.value), np.vecdot(found.gradient, step[on]) / fall[on], np.inf)
        short = rise <= 0.02
        low[on[short]], high[on[~short]] = length[on[short]], length[on[~short]]
        on = on[~short | ((rise < -0.5) & (length[on] < 1))]
        length[on] = np.where(low[on] > 0, (low[on] + high[on]) / 2, high[on] * np.minimum(high[on], 0.6))
    return low
