"""The expert that lets the adaptive Ader learn fast. It has no guarantee of its own, and needs none.

Where eta is the inverse of the losses' curvature, the target x - eta g is a noisy sighting of the best
decision, whatever x was played. So learning is forecasting a time series. Several exponential smoothers
do that, from one that jumps to the last target to one that averages all, and some that follow a trend
(Holt's method). They are weighted by their recent errors. eta grows while gradients still point against
the last move, and shrinks when they show that it went too far.

Multiplying the losses by a constant changes nothing, and the size of the domain is never used.
"""

import math

import numpy as np

from mpidooco.arrays import Array, State, lean_kernel

# The constants were chosen on drifting regression and classification; regret is flat around all of them.
_GAINS = (0.55, 0.24, 0.1, 1.0, 0.43, 0.19, 0.08, 0.035, 0.0)  # the share of the gap closed, or else 1 / t
_TRENDING = 3  # the first few smoothers also follow a trend
_TREND_GAIN, _TREND_DAMPING = 0.9, 0.35  # in units of the gain squared, and of the gain
_SHARPNESS = 1.8  # of the weights: what an error of the usual size costs, in nats
_ERROR_MEMORY, _SWING_MEMORY = 7, 200  # in updates
_ODDS, _ODDS_GROWTH = 80, 0.04  # the leader's weight is at most 80 + 0.04 t times any other's
_SHORTEST = 0.4  # eta times the steepest gradient so far is at least this share of the first step
# The gauges of a copy. From _ERRORS on they hold the smoothers' latest errors.
_STEP, _FIRST_REACH, _REACH, _STEEPEST, _SWING, _USUAL_ERROR, _ERRORS = range(7)


def init_forecaster(start: Array) -> State:
    copies, dimension = start.shape
    return State(
        levels=np.repeat(start[:, None], len(_GAINS), axis=1),
        trends=np.zeros((copies, _TRENDING, dimension)),
        weights=np.ones((copies, len(_GAINS))),
        last=start.copy(),
        gauges=np.zeros((copies, _ERRORS + len(_GAINS))),
    )


def set_reach(state: State, reach: Array) -> None:
    """Say how long the first step is. No later one is longer than that, or than the distance travelled."""
    state.gauges[:, _FIRST_REACH] = state.gauges[:, _REACH] = reach


@lean_kernel
def forecast(
    levels: Array, trends: Array, weights: Array, last: Array, gauges: Array,
    start: Array, x: Array, g: Array, t: int, points: Array,
) -> None:  # fmt: skip
    """Learn from the t-th gradient ``g``, taken at ``x``, and write the next forecast to ``points[:, 0]``."""
    copies, smoothers, dimension = levels.shape
    for i in range(copies):
        step = _tune_step(gauges, last, start, x, g, i)
        for j in range(dimension):
            last[i, j] = x[i, j]
            points[i, 0, j] = x[i, j] - step * g[i, j]
        for k in range(smoothers):
            gauges[i, _ERRORS + k] = _smooth(levels, trends, points, i, k, t)
        total = _reweigh(weights, gauges, i, t)
        for j in range(dimension):
            points[i, 0, j] = 0.0
        for k in range(smoothers):
            share = weights[i, k] / total
            for j in range(dimension):
                points[i, 0, j] += share * levels[i, k, j]


@lean_kernel
def _tune_step(gauges: Array, last: Array, start: Array, x: Array, g: Array, i: int) -> float:
    """eta <- eta exp(-<g, move> / swing) within limits, where swing^2 is a fading sum of |g|^2 |move|^2."""
    overshoot = moved = steepness = travelled = 0.0
    for j in range(len(start)):
        move = x[i, j] - last[i, j]
        overshoot += g[i, j] * move
        moved += move * move
        steepness += g[i, j] * g[i, j]
        travelled += (x[i, j] - start[j]) ** 2
    gauges[i, _REACH] = max(gauges[i, _REACH], math.sqrt(travelled))
    gauges[i, _SWING] = (1 - 1 / _SWING_MEMORY) * gauges[i, _SWING] + steepness * moved
    step = gauges[i, _STEP]
    if gauges[i, _SWING] > 0:
        step *= math.exp(-overshoot / math.sqrt(gauges[i, _SWING]))
    if steepness > 0:
        gauges[i, _STEEPEST] = max(gauges[i, _STEEPEST], math.sqrt(steepness))
        least = _SHORTEST * gauges[i, _FIRST_REACH] / gauges[i, _STEEPEST]
        most = gauges[i, _REACH] / math.sqrt(steepness)
        step = min(max(step, least), most) if step else most
    gauges[i, _STEP] = step
    return step


@lean_kernel
def _smooth(levels: Array, trends: Array, points: Array, i: int, k: int, t: int) -> float:
    """Move smoother k toward the target in ``points[i, 0]``, and return its squared error."""
    gain, error = max(_GAINS[k], 1 / t), 0.0
    if k < _TRENDING and t > 1:
        kept, trend_gain = 1 - _TREND_DAMPING * gain, _TREND_GAIN * _GAINS[k] ** 2
        for j in range(levels.shape[2]):
            gap = points[i, 0, j] - levels[i, k, j]
            error += gap * gap
            trend = trends[i, k, j] = kept * trends[i, k, j] + trend_gain * gap
            levels[i, k, j] += gain * gap + trend
    else:
        for j in range(levels.shape[2]):
            gap = points[i, 0, j] - levels[i, k, j]
            error += gap * gap
            levels[i, k, j] += gain * gap
    return error


@lean_kernel
def _reweigh(weights: Array, gauges: Array, i: int, t: int) -> float:
    """Exponential weights on the errors, in units of the best recent ones. Returns their sum."""
    errors, least, top, total = gauges[i, _ERRORS:], math.inf, 0.0, 0.0
    for k in range(len(errors)):
        least = min(least, errors[k])
    gauges[i, _USUAL_ERROR] += (least - gauges[i, _USUAL_ERROR]) / min(t, _ERROR_MEMORY)
    for k in range(len(errors)):
        if errors[k] > least:
            weights[i, k] *= math.exp(_SHARPNESS * (least - errors[k]) / gauges[i, _USUAL_ERROR])
        top = max(top, weights[i, k])
    for k in range(len(errors)):
        weights[i, k] = max(weights[i, k] / top, 1 / (_ODDS + _ODDS_GROWTH * t))
        total += weights[i, k]
    return total
