"""Online gradient descent, alone and as the experts of other learners."""

import numpy as np

from mpidooco.algorithms.reduction.bases.base import BaseLearner, Surrogate, Task, project_each
from mpidooco.arrays import Array, State

_TINY = 1e-100  # stands for G until a gradient is not zero, and for r until there is a guess
_LEAST_REACH = 2.0**-40  # of D


class Descent:
    """Projected gradient steps for experts of different ages.

    The step at age a is D / (G sqrt a) (Zinkevich, 2003), or 1 / (lambda a) for lambda-strongly convex
    losses (Hazan, Agarwal and Kale, 2007). The adaptive form takes r for D, and caps the second at r / G.
    There G is the largest gradient so far, and the reach r is the largest guess at the distance to go, or
    half the farthest that an expert has been from the start.
    """

    def __init__(self, task: Task, strong_convexity: float, bounds_needed: bool = True) -> None:
        self.task, self.strong_convexity = task, strong_convexity
        if bounds_needed and not task.adaptive:
            self.bounds = task.diameter(), task.gradient_bound()
        else:
            self.bounds = _LEAST_REACH * task.domain.diameter if task.domain.bounded else _TINY, _TINY

    def init(self) -> State:
        """r, or D as printed, and G; each ``[m, 1]``."""
        reach, bound = (np.full((self.task.copies, 1), value) for value in self.bounds)
        return State(reach=reach, bound=bound)

    def measure(self, sizes: State, points: Array, ages: Array, loss: Surrogate) -> Array:
        """The gradients at ``points[m, K, d]``, with which the adaptive form renews r and G.

        It adds the round to ``ages[m, K]``. There a past round counts as (G then / G now)^2, so a quiet start
        ages no expert.
        """
        gradients, domain = loss.gradient(points), self.task.domain
        if self.task.adaptive:
            assert loss.scale is not None
            guess = np.minimum(loss.scale.reach[:, None], domain.diameter / 2)
            travelled = _longest(points - domain.start)  # all of it would feed its own growth
            sizes.reach = np.maximum(sizes.reach, np.maximum(guess, travelled / 2))
            bound = np.maximum(sizes.bound, _longest(gradients))
            ages *= (sizes.bound / bound) ** 2
            sizes.bound = bound
        ages += 1
        return gradients

    def descend(self, sizes: State, points: Array, gradients: Array, ages: Array) -> None:
        """Move each of ``points[m, K, d]`` along its own gradient."""
        if not self.strong_convexity:
            inverse_steps = sizes.bound / sizes.reach * np.sqrt(ages)
        elif self.task.adaptive:
            inverse_steps = np.maximum(self.strong_convexity * ages, sizes.bound / sizes.reach)
        else:
            inverse_steps = self.strong_convexity * ages
        points -= gradients / inverse_steps[..., None]
        project_each(self.task.domain, points)


class OGD(BaseLearner):
    """x <- project(x - eta g), with a constant ``step`` or else that of :class:`Descent`."""

    def __init__(self, task: Task, step: float | None = None) -> None:
        super().__init__(task)
        self.step = step
        self.descent = Descent(task, task.strong_convexity, bounds_needed=not (step or task.strong_convexity))

    def init(self) -> State:
        return State(x=self.task.start(), age=np.zeros((self.task.copies, 1)), sizes=self.descent.init())

    def update(self, state: State, loss: Surrogate) -> None:
        if self.step:
            state.x = self.domain.project(state.x - self.step * loss.gradient(state.x))
            return
        points = state.x[:, None]
        gradients = self.descent.measure(state.sizes, points, state.age, loss)
        self.descent.descend(state.sizes, points, gradients, state.age)


def _longest(vectors: Array) -> Array:
    """The largest norm ``[m, 1]`` among ``vectors[m, K, d]``."""
    return np.sqrt(np.vecdot(vectors, vectors).max(axis=1, keepdims=True))
