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
from mpidooco.arrays import Array, State, lean_kernel

_ADAPTIVE_RATE = 4.0
_HANDICAP = 40.0  # a descent's prior is exp(-40) of the forecaster's


class Ensemble(Learning):
    """Experts that all follow the gradient g at their weighted mean x::

        x_k <- project(x_k - grid_k D g / sqrt V)
        w_k = prior_k exp(-rate sum <g, x_k - x> / (D sqrt V)), normalised

    As printed, V is the worst case, ``rounds`` G^2, and the prior is 1 / (k (k + 1)). In the adaptive
    form V is the sum of |g|^2 so far, and expert 0 moves only by :func:`advise`. It starts with nearly all
    the weight, so the others cost nothing until they have proved it wrong, however large the domain.
    """

    def __init__(self, task: Task, grid: Array, rate: float, rounds: int) -> None:
        """The printed constants, which the adaptive form ignores."""
        super().__init__(task)
        if task.adaptive:
            count = math.ceil(math.log(2 * task.horizon + 1, 16) + 0.5) if task.domain.bounded else 0
            self.lengths = np.append(0.0, 4.0 ** np.arange(count) * task.domain.diameter / math.sqrt(2))
            self.rate, self.worst_case = _ADAPTIVE_RATE / task.domain.diameter, 0.0
            self.log_priors = np.append(0.0, np.full(count, -_HANDICAP))
        else:
            self.lengths, self.rate = grid * task.diameter(), rate / task.diameter()
            self.worst_case = rounds * task.gradient_bound() ** 2
            ranks = np.arange(1.0, len(grid) + 1)
            self.log_priors = -np.log(ranks * (ranks + 1))

    def init(self) -> State:
        x, priors = self.task.start(), np.exp(self.log_priors)
        return State(
            x=x,
            points=np.repeat(x[:, None], len(priors), axis=1),
            weights=np.tile(priors / priors.sum(), (len(x), 1)),
            losses=np.zeros((len(x), len(priors))),  # each expert's, less the decision's
            squares=np.full(len(x), self.worst_case),
        )

    def learn(self, state: State, loss: Surrogate, played: State) -> None:
        """Learn the loss of a round in which the experts and their mean stood as in ``played``."""
        _descend_and_weigh(
            self.lengths, self.log_priors, self.rate, self.task.adaptive,
            state.points, state.weights, state.losses, state.squares,
            played.points, played.x, loss.gradient(played.x),
        )  # fmt: skip
        project_each(self.domain, state.points)
        _blend(state.points, state.weights, state.x)

    def weights(self, state: State) -> Array:
        """From the smallest step to the largest."""
        return state.weights

    def expert_names(self) -> list[str]:
        return [f"descent, step {length:.2g}" if length else "forecast" for length in self.lengths]


def advise(ensemble: State, advice: Array, alarm: Array) -> Array:
    """Move expert 0 to ``advice[m, d]``, except where ``alarm[m, 1]`` is set, and return the new decision."""
    _advise(ensemble.points, ensemble.weights, ensemble.x, advice, alarm)
    return ensemble.x


class Ader(Ensemble, BaseLearner):
    """Zhang, Lu and Zhou (2018), with surrogate losses."""

    def __init__(self, task: Task) -> None:
        count = math.ceil(math.log2(1 + 4 * task.horizon / 7) / 2) + 1
        super().__init__(task, 2.0 ** np.arange(count) * math.sqrt(7 / 2), math.sqrt(2), task.horizon)

    def update(self, state: State, loss: Surrogate) -> None:
        self.learn(state, loss, state)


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
        state.snapshots.append(
            State(x=state.x.copy(), points=state.points.copy(), weights=state.weights.copy())
        )
        return state.x

    def receive(self, state: State, round: int, loss: Surrogate) -> None:
        place = state.awaited.index(round)
        del state.awaited[place]
        self.learn(state, loss, state.snapshots.pop(place))

    def awaiting(self, state: State, round: int) -> State:
        return state.snapshots[state.awaited.index(round)]


@lean_kernel
def _descend_and_weigh(
    lengths: Array, log_priors: Array, rate: float, adaptive: bool,
    points: Array, weights: Array, losses: Array, squares: Array, played: Array, x: Array, g: Array,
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
            losses[i, k] += loss
            weights[i, k] = log_priors[k] - rate * unit * losses[i, k]
            top = max(top, weights[i, k])
        for k in range(experts):
            weights[i, k] = math.exp(weights[i, k] - top)
            total += weights[i, k]
        for k in range(experts):
            weights[i, k] /= total


@lean_kernel
def _blend(points: Array, weights: Array, x: Array) -> None:
    copies, experts, dimension = points.shape
    for i in range(copies):
        for j in range(dimension):
            x[i, j] = 0.0
        for k in range(experts):
            weight = weights[i, k]
            for j in range(dimension):
                x[i, j] += weight * points[i, k, j]


@lean_kernel
def _advise(points: Array, weights: Array, x: Array, advice: Array, alarm: Array) -> None:
    for i in range(len(x)):
        if not alarm[i, 0]:
            for j in range(x.shape[1]):
                points[i, 0, j] = advice[i, j]
    _blend(points, weights, x)
