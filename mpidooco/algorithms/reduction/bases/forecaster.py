"""The expert that lets the adaptive Ader learn fast. It has no guarantee of its own, and needs none.

Where H is the losses' curvature, the target x - eta g / H is a noisy sighting of the best decision, whatever
x was played. So learning is forecasting a time series. Several exponential smoothers do that, from one that
jumps to the last target to one that averages all, and some that follow a trend (Holt's method). They are
weighted by their recent errors. eta grows while gradients still point against the last move, and shrinks
when they show that it went too far.

H is diagonal, and lengths are measured in its norm, so the units of the features and losses do not matter.
"""

import math
from collections.abc import Callable

import numpy as np

from mpidooco.algorithms.reduction.bases.base import Surrogate, project_each
from mpidooco.arrays import Array, State, bind, lean_kernel, per_state
from mpidooco.problems.domains import Domain

# The constants were chosen on drifting regression and classification; regret is flat around all of them.
_GAINS = (0.55, 0.24, 0.1, 1.0, 0.43, 0.19, 0.08, 0.035, 0.0)  # the share of the gap closed, or else 1 / age
_TRENDING = 3  # the first few smoothers also follow a trend
_TREND_GAIN, _TREND_DAMPING = 0.9, 0.35  # in units of the gain squared, and of the gain
_SHARPNESS = 1.8  # of the weights: what an error of the usual size costs, in nats
_ERROR_MEMORY, _SWING_MEMORY = 7, 200  # in blocks
_ODDS, _ODDS_GROWTH = 80, 0.04  # the leader's weight is at most 80 + 0.04 age times any other's
_SHORTEST, _LONGEST = 0.4, 2.0  # eta stays above this share of the safe step, and below two Newton steps
_JUMP, _JUMP_IN_ONE_DIMENSION = 3.0, 10.0  # a jump shows as 3 + 10 / d times the sampling error
_BEATEN = 0.7  # of the floor under the weights

_SUMMARY = (
    "step",  # eta
    "safe_step",  # the shortest Polyak step so far
    "swing",  # a fading sum of |g|^2 |move|^2
    "usual_error",  # the best smoother's
    "age",  # the blocks since the best decision last jumped
)


class Forecaster:
    """``state.x[m, d]`` is the forecast, in the domain."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.projects = domain, type(domain) is not Domain
        self._call = per_state(self._prepare, "levels")

    def init(self, x: Array) -> State:
        copies, dimension = x.shape
        return State(
            x=x.copy(),
            unprojected=x.copy(),
            last=x.copy(),  # where the last gradient was taken
            target=x.copy(),
            levels=np.repeat(x[:, None], len(_GAINS), axis=1),
            trends=np.zeros((copies, _TRENDING, dimension)),
            weights=np.full((copies, len(_GAINS)), 1 / len(_GAINS)),
            errors=np.zeros((copies, len(_GAINS))),
            **{name: np.zeros(copies) for name in _SUMMARY},
        )

    def learn(self, state: State, loss: Surrogate) -> None:
        scale, point = loss.scale, loss.point
        assert scale is not None and point is not None
        self._call(state)(point, loss.gradient(point), scale.curvature, scale.length, scale.noise, scale.fall)
        if self.projects:
            project_each(self.domain, state.x)

    def _prepare(self, state: State) -> Callable[..., None]:
        smoothers = state.levels, state.trends, state.weights, state.errors
        points = self.domain.start, state.x, state.unprojected, state.last, state.target
        fixed = *smoothers, *points, *(getattr(state, name) for name in _SUMMARY)
        return bind(_forecast, fixed, (state.x, state.x, state.x, state.age, state.age, state.age))


@lean_kernel
def _forecast(
    levels: Array, trends: Array, weights: Array, errors: Array,
    start: Array, forecast: Array, unprojected: Array, last: Array, target: Array,
    step: Array, safe_step: Array, swing: Array, usual_error: Array, age: Array,
    x: Array, g: Array, h: Array, length: Array, noise: Array, fall: Array,
) -> None:  # fmt: skip
    """Learn from the gradient ``g``, taken at ``x``. The last four are those of the measured scale."""
    for i in range(len(x)):
        if not length[i] > 0:
            continue
        steepness = _aim(i, step, safe_step, swing, start, last, target, x, g, h, length, noise, fall)
        if not steepness > 0:
            continue
        least = _compare(i, levels, errors, target, h)
        chance = (_JUMP + _JUMP_IN_ONE_DIMENSION / len(start)) * noise[i]
        jumped = 0 < chance < min(steepness, least / step[i] ** 2)
        age[i] += 1
        if jumped:
            age[i] = 1
            for j in range(len(start)):
                unprojected[i, j] = forecast[i, j]
        _smooth(i, levels, trends, target, age[i])
        usual_error[i] += (least - usual_error[i]) / min(age[i], _ERROR_MEMORY)
        mean_is_beaten = _reweigh(i, weights, errors, least, usual_error[i], age[i])
        gain = _blend(i, levels, weights, target, age[i])
        if mean_is_beaten:  # start the mean of all targets afresh, from the forecast
            age[i] = min(age[i], 2 / gain)
            for j in range(len(start)):
                levels[i, -1, j] = target[i, j]
        _extrapolate(i, trends, weights, target, h, forecast, unprojected)


@lean_kernel
def _aim(
    i: int, step: Array, safe_step: Array, swing: Array, start: Array, last: Array, target: Array,
    x: Array, g: Array, h: Array, length: Array, noise: Array, fall: Array,
) -> float:  # fmt: skip
    """eta <- eta exp(-<g, move> / sqrt swing) within limits, and the target. Returns <g, g / H>.

    No step is longer than Polyak's, or without a measured scale than the distance travelled. Where the
    curvature sinks to a new low, as when a classifier grows sure, eta sinks with it.
    """
    overshoot = moved = steepness = travelled = 0.0
    for j in range(len(start)):
        move = x[i, j] - last[i, j]
        target[i, j] = g[i, j] / h[i, j] if h[i, j] > 0 else 0.0
        overshoot += g[i, j] * move
        moved += h[i, j] * move * move
        steepness += g[i, j] * target[i, j]
        travelled += h[i, j] * (x[i, j] - start[j]) ** 2
    if not steepness > 0:
        return 0.0
    swing[i] = (1 - 1 / _SWING_MEMORY) * swing[i] + steepness * moved
    polyak, newton = length[i] / math.sqrt(steepness), 1.0 if noise[i] else math.inf
    safe_step[i] = min(safe_step[i] * fall[i] or newton, polyak)
    eta = step[i] * fall[i] or safe_step[i]
    if swing[i] > 0:
        eta *= math.exp(-overshoot / math.sqrt(swing[i]))
    longest = min(polyak, _LONGEST) if noise[i] else max(polyak, math.sqrt(travelled / steepness))
    eta = step[i] = min(max(eta, _SHORTEST * safe_step[i]), longest)
    for j in range(len(start)):
        last[i, j] = x[i, j]
        target[i, j] = x[i, j] - eta * target[i, j]
    return steepness


@lean_kernel
def _compare(i: int, levels: Array, errors: Array, target: Array, h: Array) -> float:
    """Each smoother's squared distance from the target. Returns the least."""
    least = math.inf
    for k in range(levels.shape[1]):
        error = 0.0
        for j in range(levels.shape[2]):
            error += h[i, j] * (target[i, j] - levels[i, k, j]) ** 2
        errors[i, k], least = error, min(least, error)
    return least


@lean_kernel
def _smooth(i: int, levels: Array, trends: Array, target: Array, age: float) -> None:
    for k in range(levels.shape[1]):
        gain = max(_GAINS[k], 1 / age)
        if k < _TRENDING:
            kept, trend_gain = 1 - _TREND_DAMPING * gain, _TREND_GAIN * _GAINS[k] ** 2 * (age > 1)
            for j in range(levels.shape[2]):
                gap = target[i, j] - levels[i, k, j]
                trend = trends[i, k, j] = kept * trends[i, k, j] + trend_gain * gap
                levels[i, k, j] += gain * gap + trend
        else:
            for j in range(levels.shape[2]):
                levels[i, k, j] += gain * (target[i, j] - levels[i, k, j])


@lean_kernel
def _reweigh(i: int, weights: Array, errors: Array, least: float, usual: float, age: float) -> bool:
    """Exponential weights on the errors, above a floor. Returns whether the last smoother fell through it."""
    smoothers, top, total = weights.shape[1], 0.0, 0.0
    for k in range(smoothers):
        if errors[i, k] > least:
            weights[i, k] *= math.exp(_SHARPNESS * (least - errors[i, k]) / usual)
        top = max(top, weights[i, k])
    floor = top / (_ODDS + _ODDS_GROWTH * age)
    beaten = weights[i, -1] < _BEATEN * floor
    for k in range(smoothers):
        weights[i, k] = max(weights[i, k], floor)
        total += weights[i, k]
    for k in range(smoothers):
        weights[i, k] /= total
    return beaten


@lean_kernel
def _blend(i: int, levels: Array, weights: Array, mean: Array, age: float) -> float:
    """The weighted mean of the levels. Returns that of the gains."""
    gain = 0.0
    for j in range(levels.shape[2]):
        mean[i, j] = 0.0
    for k in range(levels.shape[1]):
        share = weights[i, k]
        gain += share * max(_GAINS[k], 1 / age)
        for j in range(levels.shape[2]):
            mean[i, j] += share * levels[i, k, j]
    return gain


@lean_kernel
def _extrapolate(
    i: int, trends: Array, weights: Array, mean: Array, h: Array, forecast: Array, unprojected: Array
) -> None:
    """Follow the trends, and prepare the projection, which should be in the norm of H.

    A domain projects only in the Euclidean norm. Adding back what the last projection removed, times
    1 - min H / H, is a step of dual ascent whose fixed point is the projection in the right norm.
    """
    flattest = math.inf
    for j in range(h.shape[1]):
        flattest = min(flattest, h[i, j] or math.inf)
    for j in range(h.shape[1]):
        ahead = mean[i, j]
        for k in range(_TRENDING):
            ahead += weights[i, k] * trends[i, k, j]
        if unprojected[i, j] != forecast[i, j] and h[i, j] > 0:
            ahead += (unprojected[i, j] - forecast[i, j]) * (1 - flattest / h[i, j])
        forecast[i, j] = unprojected[i, j] = ahead
