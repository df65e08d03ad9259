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
from functools import partial

import numpy as np

from mpidooco.algorithms.reduction.bases.base import Surrogate, project_each
from mpidooco.arrays import Array, State, bind, lean_kernel
from mpidooco.problems.domains import Domain

# The constants were chosen on drifting regression and classification; regret is flat around all of them.
_GAINS = np.array([0.55, 0.24, 0.1, 1, 0.43, 0.19, 0.08, 0.035, 0])  # of the gap, or else 1 / age of it
_TRENDING = 3  # the first few smoothers also follow a trend
_TREND_GAIN, _TREND_DAMPING = 0.9, 0.35  # in units of the gain squared, and of the gain
_SHARPNESS = 1.8  # of the weights: what an error of the usual size costs, in nats
_ERROR_MEMORY, _SWING_MEMORY = 7.0, 200.0  # in blocks
_ODDS, _ODDS_GROWTH = 80, 0.04  # the leader's weight is at most 80 + 0.04 age times any other's
_SHORTEST, _LONGEST = 0.4, 2.0  # eta stays above this share of the safe step, and below two Newton steps
_JUMP, _JUMP_IN_ONE_DIMENSION = 3.0, 10.0  # a jump shows as 3 + 10 / d times the sampling error
_ROUNDING = 1e-9  # of a step: a shorter move says nothing of eta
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

    def init(self, x: Array) -> State:
        copies, dimension = x.shape
        return State(
            x=x.copy(),
            unprojected=x.copy(),
            last=x.copy(),  # where the last gradient was taken
            levels=np.repeat(x[:, None], len(_GAINS), axis=1),
            trends=np.zeros((copies, _TRENDING, dimension)),
            weights=np.full((copies, len(_GAINS)), 1 / len(_GAINS)),
            **{name: np.zeros(copies) for name in _SUMMARY},
        )

    def names(self) -> list[str]:
        """Of the smoothers."""
        kinds = ["trend" if k < _TRENDING else "level" for k in range(len(_GAINS))]
        return [
            f"{kind}, gain {gain:g}" if gain else "mean" for kind, gain in zip(kinds, _GAINS, strict=True)
        ]

    def prepare(self, state: State, loss: Surrogate) -> list[Callable[[], None]]:
        """The calls that learn whatever the arrays of ``loss`` hold at the time."""
        scale, point = loss.scale, loss.point
        assert scale is not None and point is not None
        arguments = (
            *(state.levels, state.trends, state.weights, self.domain.start, state.x, state.last),
            state.unprojected if self.projects else None,
            *(getattr(state, name) for name in _SUMMARY),
            *(point, loss.slope, loss.curvature, scale.curvature, scale.length, scale.noise, scale.fall),
            *(np.empty(self.domain.dimension), np.empty(len(_GAINS))),
        )
        return [bind(_forecast, arguments, ())] + [
            partial(project_each, self.domain, state.x)
        ] * self.projects


@lean_kernel
def _forecast(
    levels: Array, trends: Array, weights: Array, start: Array, forecast: Array, last: Array,
    unprojected: Array | None, step: Array, safe_step: Array, swing: Array, usual_error: Array, age: Array,
    x: Array, slope: Array, convexity: float, h: Array, length: Array, noise: Array, fall: Array,
    target: Array, errors: Array,
) -> None:  # fmt: skip
    """Learn from the gradient at ``x``, and the measured scale. The last two arrays are scratch.

    eta <- eta exp(-<g, move> / sqrt swing), within limits. No step is longer than Polyak's, or without a
    measured scale than the distance travelled. Where the curvature sinks to a new low, eta sinks with it.
    """
    dimension = len(start)
    for i in range(len(x)):
        if not length[i] > 0:
            continue
        overshoot = moved = steepness = travelled = 0.0
        for j in range(dimension):
            g, move, way = slope[i, j] + convexity * x[i, j], x[i, j] - last[i, j], x[i, j] - start[j]
            target[j] = g / h[i, j] if h[i, j] > 0 else 0.0
            overshoot, steepness = overshoot + g * move, steepness + g * target[j]
            moved, travelled = moved + h[i, j] * move * move, travelled + h[i, j] * way * way
        if not steepness > 0:
            continue
        swing[i] = (1 - 1 / _SWING_MEMORY) * swing[i] + steepness * moved
        polyak, newton = length[i] / math.sqrt(steepness), 1.0 if noise[i] else math.inf
        safe_step[i] = min(safe_step[i] * fall[i] or newton, polyak)
        eta = step[i] * fall[i] or safe_step[i]
        if math.sqrt(swing[i]) > _ROUNDING * eta * steepness:
            eta *= math.exp(-overshoot / math.sqrt(swing[i]))
        longest = min(polyak, _LONGEST) if noise[i] else max(polyak, math.sqrt(travelled / steepness))
        eta = step[i] = min(max(eta, _SHORTEST * safe_step[i]), longest)
        for j in range(dimension):
            last[i, j], target[j] = x[i, j], x[i, j] - eta * target[j]

        age[i] += 1
        least = _smooth(i, levels, trends, errors, target, h, age[i])
        chance = (_JUMP + _JUMP_IN_ONE_DIMENSION / dimension) * noise[i]
        if jumped := 0 < chance < min(steepness, least / (eta * eta)):
            age[i] = 1
            _restart_at(i, levels, trends, target)
        usual_error[i] += (least - usual_error[i]) / min(age[i], _ERROR_MEMORY)
        mean_is_beaten = _reweigh(i, weights, errors, least, usual_error[i], age[i])
        gain = _blend(i, levels, trends, weights, target, age[i])
        if mean_is_beaten:  # start the mean of all targets afresh, from the forecast
            age[i] = min(age[i], 2 / gain)
            for j in range(dimension):
                levels[i, -1, j] = target[j]
        if unprojected is not None:
            _offset_projection(i, h, forecast, unprojected, target, jumped)
        for j in range(dimension):
            forecast[i, j] = target[j]


@lean_kernel
def _smooth(
    i: int, levels: Array, trends: Array, errors: Array, target: Array, h: Array, age: float
) -> float:
    """Move each smoother, and note its squared distance from the target before. Returns the least."""
    least = math.inf
    for k in range(len(errors)):
        gain, error = max(_GAINS[k], 1 / age), 0.0
        if k < _TRENDING:
            kept, trend_gain = 1 - _TREND_DAMPING * gain, _TREND_GAIN * _GAINS[k] * _GAINS[k] * (age > 1)
            for j in range(len(target)):
                gap = target[j] - levels[i, k, j]
                trend = trends[i, k, j] = kept * trends[i, k, j] + trend_gain * gap
                levels[i, k, j] += gain * gap + trend
                error += h[i, j] * gap * gap
        else:
            for j in range(len(target)):
                gap = target[j] - levels[i, k, j]
                levels[i, k, j] += gain * gap
                error += h[i, j] * gap * gap
        errors[k], least = error, min(least, error)
    return least


@lean_kernel
def _restart_at(i: int, levels: Array, trends: Array, target: Array) -> None:
    for j in range(len(target)):
        for k in range(len(_GAINS)):
            levels[i, k, j] = target[j]
        for k in range(_TRENDING):
            trends[i, k, j] = 0.0


@lean_kernel
def _reweigh(i: int, weights: Array, errors: Array, least: float, usual: float, age: float) -> bool:
    """Exponential weights on the errors, above a floor. Returns whether the last smoother fell through it."""
    smoothers, top, total = weights.shape[1], 0.0, 0.0
    for k in range(smoothers):
        if errors[k] > least:
            weights[i, k] *= math.exp(_SHARPNESS * (least - errors[k]) / usual)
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
def _blend(i: int, levels: Array, trends: Array, weights: Array, mean: Array, age: float) -> float:
    """The weighted mean of the levels, each a step further along its trend. Returns that of the gains."""
    for j in range(len(mean)):
        ahead = 0.0
        for k in range(len(_GAINS)):
            ahead += weights[i, k] * levels[i, k, j]
        for k in range(_TRENDING):
            ahead += weights[i, k] * trends[i, k, j]
        mean[j] = ahead
    gain = 0.0
    for k in range(weights.shape[1]):
        gain += weights[i, k] * max(_GAINS[k], 1 / age)
    return gain


@lean_kernel
def _offset_projection(
    i: int, h: Array, forecast: Array, unprojected: Array, ahead: Array, afresh: bool
) -> None:
    """Prepare the projection of ``ahead``, which should be in the norm of H.

    A domain projects only in the Euclidean norm. Adding back what the last projection removed, times
    1 - min H / H, is a step of dual ascent whose fixed point is the projection in the right norm.
    """
    flattest = math.inf
    for j in range(len(ahead)):
        flattest = min(flattest, h[i, j] or math.inf)
    for j in range(len(ahead)):
        if not afresh and unprojected[i, j] != forecast[i, j] and h[i, j] > 0:
            ahead[j] += (unprojected[i, j] - forecast[i, j]) * (1 - flattest / h[i, j])
        unprojected[i, j] = ahead[j]
