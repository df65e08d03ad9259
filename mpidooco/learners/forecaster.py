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

from mpidooco.arrays import Array, State, kernel

# A smoother closes this share of the gap to each target, and at least 1 / t. The first few also follow a trend.
_GAINS = (0.5, 0.2, 0.08, 0.8, 0.32, 0.128, 0.05, 0.02, 0.0)
_TRENDING = 3
_TREND_GAIN, _TREND_DAMPING = 0.5, 0.1  # in units of the gain squared, and of the gain
_SHARPNESS = 1.5  # of the weights: what an error of the usual size costs, in nats
_ERROR_MEMORY, _SWING_MEMORY = 5, 100  # in updates
_PATIENCE = 100  # no smoother has less than 1 / (t + this) of the leader's weight
_STEP, _REACH, _ERROR, _SWING = range(4)


def init_forecaster(start: Array) -> State:
    copies, dimension = start.shape
    return State(
        levels=np.repeat(start[:, None], len(_GAINS), axis=1),
        trends=np.zeros((copies, _TRENDING, dimension)),
        weights=np.ones((copies, len(_GAINS))),
        last=start.copy(),
        gauges=np.zeros((copies, 4)),
    )


def set_reach(state: State, reach: Array) -> None:
    """Say how long the first step is. No later one is longer than that, or than the distance travelled."""
    state.gauges[:, _REACH] = reach


@kernel
def forecast(
    levels: Array, trends: Array, weights: Array, last: Array, gauges: Array, start: Array, x: Array, g: Array,
    t: int, points: Array,
) -> None:  # fmt: skip
    """Learn from the t-th gradient ``g``, taken at ``x``, and write the next forecast to ``points[:, 0]``."""
    copies, smoothers, dimension = levels.shape
    errors = np.empty(smoothers)
    for i in range(copies):
        step = _tune_step(gauges, last, start, x, g, i)
        for j in range(dimension):
            last[i, j] = x[i, j]
            points[i, 0, j] = x[i, j] - step * g[i, j]
        for k in range(smoothers):
            errors[k] = _smooth(levels, trends, points, i, k, t)
        total = _reweigh(weights, gauges, errors, i, t)
        for j in range(dimension):
            points[i, 0, j] = 0.0
        for k in range(smoothers):
            share = weights[i, k] / total
            for j in range(dimension):
                points[i, 0, j] += share * levels[i, k, j]


@kernel
def _tune_step(gauges: Array, last: Array, start: Array, x: Array, g: Array, i: int) -> float:
    """eta <- eta exp(-<g, last move> / swing), where swing^2 is a fading sum of |g|^2 |last move|^2."""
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
        longest = gauges[i, _REACH] / math.sqrt(steepness)
        step = min(step, longest) if step else longest
    gauges[i, _STEP] = step
    return step


@kernel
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


@kernel
def _reweigh(weights: Array, gauges: Array, errors: Array, i: int, t: int) -> float:
    """Exponential weights on the errors, in units of the best recent ones. Returns their sum."""
    least, top, total = math.inf, 0.0, 0.0
    for error in errors:
        least = min(least, error)
    gauges[i, _ERROR] += (least - gauges[i, _ERROR]) / min(t, _ERROR_MEMORY)
    for k in range(len(errors)):
        if errors[k] > least:
            weights[i, k] *= math.exp(_SHARPNESS * (least - errors[k]) / gauges[i, _ERROR])
        top = max(top, weights[i, k])
    for k in range(len(errors)):
        weights[i, k] = max(weights[i, k] / top, 1 / (t + _PATIENCE))
        total += weights[i, k]
    return total
