"""Online gradient descent, alone and as the experts of other learners."""

import numpy as np

from mpidooco.algorithms.reduction.bases.base import BaseLearner, Surrogate, Task, project_each
from mpidooco.arrays import Array, State

_TINY = 1e-100  # stands for G until a gradient is not zero


class Descent:
    """Projected gradient steps for experts of different ages.

    The step at age a is D / (G sqrt a) (Zinkevich, 2003), or 1 / (lambda a) for lambda-strongly convex
    losses (Hazan, Agarwal and Kale, 2007). In the adaptive form G is the largest gradient so far, D is
    the first reach or half the distance travelled, and the second step is at most D / G.
    """

    def __init__(self, task: Task, strong_convexity: float, bounds_needed: bool = True) -> None:
        self.task, self.strong_convexity = task, strong_convexity
        printed = bounds_needed and not task.adaptive
        self.bounds = (task.diameter(), task.gradient_bound()) if printed else (0.0, _TINY)

    def init(self) -> State:
        """G and D, each ``[m, 1]``."""
        diameter, bound = (np.full((self.task.copies, 1), value) for value in self.bounds)
        return State(diameter=diameter, bound=bound)

    def descend(self, scale: State, x: Array, points: Array, ages: Array, loss: Surrogate) -> None:
        """Move each of ``points[m, K, d]`` along its own gradient, in a round in which ``x`` was played."""
        gradients = loss.gradient(points)
        if self.task.adaptive:
            self._measure(scale, x, gradients, loss)
        if not self.strong_convexity:
            inverse_steps = scale.bound / scale.diameter * np.sqrt(ages)
        elif self.task.adaptive:
            inverse_steps = np.maximum(self.strong_convexity * ages, scale.bound / scale.diameter)
        else:
            inverse_steps = self.strong_convexity * ages
        points -= gradients / inverse_steps[..., None]
        project_each(self.task.domain, points)

    def _measure(self, scale: State, x: Array, gradients: Array, loss: Surrogate) -> None:
        travelled = np.linalg.norm(x - self.task.domain.start, axis=1, keepdims=True)
        if not scale.diameter.all():
            scale.diameter = loss.first_reach(self.task.domain)[:, None]
        scale.diameter = np.maximum(scale.diameter, travelled / 2)  # all of it would feed its own growth
        scale.bound = np.maximum(
            scale.bound, np.sqrt(np.vecdot(gradients, gradients).max(axis=1, keepdims=True))
        )


class OGD(BaseLearner):
    """x <- project(x - eta g), with a constant ``step`` or else that of :class:`Descent`."""

    def __init__(self, task: Task, step: float | None = None) -> None:
        super().__init__(task)
        self.step = step
        self.descent = Descent(task, task.strong_convexity, bounds_needed=not (step or task.strong_convexity))

    def init(self) -> State:
        return State(x=self.task.start(), t=0, scale=self.descent.init())

    def update(self, state: State, loss: Surrogate) -> None:
        state.t += 1
        if self.step:
            state.x = self.domain.project(state.x - self.step * loss.gradient(state.x))
        else:
            self.descent.descend(state.scale, state.x, state.x[:, None], np.array([[state.t]]), loss)
