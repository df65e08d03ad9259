"""Learners with low dynamic regret: gradient descent with many step sizes, and exponential weights on top."""

import math

import numpy as np

from mpidooco.algorithms.reduction.bases.base import (
    BaseLearner,
    DelayedLearner,
    Learning,
    Surrogate,
    Task,
    project_each,
)
from mpidooco.algorithms.reduction.bases.forecaster import forecast, init_forecaster, set_reach
from mpidooco.arrays import Array, State, lean_kernel

_ADAPTIVE_RATE = 4.0
#: The descents' prior is exp(-h) of the forecaster's, with h = 10 + log(D / first reach), and at most 40.
_LEAST_HANDICAP, _MOST_HANDICAP = 10.0, 40.0
# The rows of the accounts: the log of the prior, the summed loss, the weight.
_PRIOR, _LOSS, _WEIGHT = range(3)


class Ensemble(Learning):
    """Experts that all follow the gradient g at their weighted mean x::

        x_k <- project(x_k - grid_k D g / sqrt V)
        w_k = prior_k exp(-rate sum <g, x_k - x> / (D sqrt V)), normalised

    As printed, V is the worst case, ``rounds`` G^2, and the prior is 1 / (k (k + 1)). In the adaptive
    form V is the sum of |g|^2 so far, and expert 0 is the forecaster. It starts with nearly all the
    weight, so the others cost nothing until they have proved it wrong, however large the domain.
    """

    def __init__(self, task: Task, grid: Array, rate: float, rounds: int) -> None:
        """The printed constants, which the adaptive form ignores."""
        super().__init__(task)
        if task.adaptive:
            count = math.ceil(math.log(2 * task.horizon + 1, 16) + 0.5) if task.domain.bounded else 0
            self.lengths = np.append(0.0, 4.0 ** np.arange(count) * task.domain.diameter / math.sqrt(2))
            self.rate, self.worst_case = _ADAPTIVE_RATE / task.domain.diameter, 0.0
        else:
            self.lengths, self.rate = grid * task.diameter(), rate / task.diameter()
            self.worst_case = rounds * task.gradient_bound() ** 2

    def init(self) -> State:
        x, ranks = self.task.start(), np.arange(1.0, len(self.lengths) + 1)
        accounts = np.zeros((len(x), 3, len(ranks)))
        accounts[:, _PRIOR] = -np.log(ranks * (ranks + 1))
        accounts[:, _WEIGHT] = 1 / (ranks * (ranks + 1)) * (1 + 1 / len(ranks))
        points = np.repeat(x[:, None], len(ranks), axis=1)
        state = State(x=x, t=0, points=points, accounts=accounts, squares=np.full(len(x), self.worst_case))
        state.forecaster = init_forecaster(x) if self.task.adaptive else None
        return state

    def learn(self, state: State, loss: Surrogate, x: Array, played: Array) -> None:
        """Learn the loss of a round in which the experts stood at ``played``, and their mean at ``x``."""
        t = state.t = state.t + 1
        g, points, f = loss.gradient(x), state.points, state.forecaster
        if t == 1 and f:
            self._take_bearings(state, loss.first_reach(self.domain))
        _descend_and_weigh(
            points, state.accounts, state.squares, self.lengths, self.rate, bool(f), played, x, g
        )
        if f:
            forecast(f.levels, f.trends, f.weights, f.last, f.gauges, self.domain.start, x, g, t, points)
        project_each(self.domain, points)
        _blend(points, state.accounts, state.x)

    def weights(self, state: State) -> Array:
        """From the smallest step to the largest; in the adaptive form, after the forecaster's smoothers."""
        weights = state.accounts[:, _WEIGHT]
        if not state.forecaster:
            return weights
        smoothers = state.forecaster.weights
        return np.hstack([weights[:, :1] * smoothers / smoothers.sum(axis=1, keepdims=True), weights[:, 1:]])

    def _take_bearings(self, state: State, reach: Array) -> None:
        set_reach(state.forecaster, reach)
        handicap = np.minimum(_LEAST_HANDICAP + np.log(self.domain.diameter / reach), _MOST_HANDICAP)
        state.accounts[:, _PRIOR, 0], state.accounts[:, _PRIOR, 1:] = 0.0, -handicap[:, None]


class Ader(Ensemble, BaseLearner):
    """Zhang, Lu and Zhou (2018), with surrogate losses."""

    def __init__(self, task: Task) -> None:
        count = math.ceil(math.log2(1 + 4 * task.horizon / 7) / 2) + 1
        super().__init__(task, 2.0 ** np.arange(count) * math.sqrt(7 / 2), math.sqrt(2), task.horizon)

    def update(self, state: State, loss: Surrogate) -> None:
        self.learn(state, loss, state.x, state.points)


class DelayedAder(Ensemble, DelayedLearner):
    """Mild-OGD of Wan, Yao, Song and Zhang (2024): one Ader that learns each loss when it arrives."""

    def __init__(self, task: Task, total_delay: int) -> None:
        count = math.ceil(math.log2(task.horizon + 1) / 2) + 1
        super().__init__(task, 2.0 ** np.arange(count), 1.0, total_delay)

    def init(self) -> State:
        state = super().init()
        state.decided, state.awaited, state.snapshots = 0, [], []
        return state

    def decide(self, state: State) -> Array:
        state.decided += 1
        state.awaited.append(state.decided)
        state.snapshots.append([state.x.copy(), state.points.copy()])
        return state.x

    def receive(self, state: State, round: int, loss: Surrogate) -> None:
        place = state.awaited.index(round)
        del state.awaited[place]
        self.learn(state, loss, *state.snapshots.pop(place))


@lean_kernel
def _descend_and_weigh(
    points: Array, accounts: Array, squares: Array, lengths: Array, rate: float, adaptive: bool,
    played: Array, x: Array, g: Array,
) -> None:  # fmt: skip
    copies, experts, dimension = points.shape
    for i in range(copies):
        if adaptive:
            square = 0.0
            for j in range(dimension):
                square += g[i, j] * g[i, j]
            squares[i] += square
        unit = 1 / math.sqrt(squares[i]) if squares[i] else 0.0
        top, total = -math.inf, 0.0
        for k in range(experts):
            loss, step = 0.0, lengths[k] * unit
            for j in range(dimension):
                loss += g[i, j] * (played[i, k, j] - x[i, j])
            for j in range(dimension):
                points[i, k, j] -= step * g[i, j]
            accounts[i, _LOSS, k] += loss
            accounts[i, _WEIGHT, k] = accounts[i, _PRIOR, k] - rate * unit * accounts[i, _LOSS, k]
            top = max(top, accounts[i, _WEIGHT, k])
        for k in range(experts):
            accounts[i, _WEIGHT, k] = math.exp(accounts[i, _WEIGHT, k] - top)
            total += accounts[i, _WEIGHT, k]
        for k in range(experts):
            accounts[i, _WEIGHT, k] /= total


@lean_kernel
def _blend(points: Array, accounts: Array, x: Array) -> None:
    copies, experts, dimension = points.shape
    for i in range(copies):
        for j in range(dimension):
            x[i, j] = 0.0
        for k in range(experts):
            weight = accounts[i, _WEIGHT, k]
            for j in range(dimension):
                x[i, j] += weight * points[i, k, j]
