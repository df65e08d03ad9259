"""Online gradient descent, alone and as the experts of other learners."""

import math

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.learners.base import BaseLearner, Game, Surrogate, project_each

#: A domain this many times wider than the first guess at the distance to go says nothing about step sizes.
_ROOMY = 30
_TINY = 1e-150


class Descent:
    """Projected gradient steps for experts of different ages.

    The step at age a is D / (G sqrt a) (Zinkevich, 2003), or 1 / (lambda a) for lambda-strongly convex
    losses (Hazan, Agarwal and Kale, 2007). In the adaptive form G is the largest gradient so far, the
    second step is 1 / (lambda a + G / D), and D is the distance travelled if the domain gives no scale.
    """

    def __init__(self, game: Game, strong_convexity: float, bounds_needed: bool = True) -> None:
        self.game, self.strong_convexity = game, strong_convexity
        printed = bounds_needed and not game.adaptive
        self.bounds = (game.diameter(), game.gradient_bound()) if printed else (math.inf, _TINY)

    def init(self) -> State:
        """G and D, each ``[m, 1]``."""
        diameter, bound = (np.full((self.game.copies, 1), value) for value in self.bounds)
        return State(diameter=diameter, bound=bound, measured=False)

    def descend(self, scale: State, x: Array, points: Array, ages: Array, loss: Surrogate) -> None:
        """Move each of ``points[m, K, d]`` along its own gradient, in a round in which ``x`` was played."""
        gradients = loss.gradient(points)
        if self.game.adaptive:
            self._measure(scale, x, gradients, loss)
        steepness = scale.bound / scale.diameter
        if self.strong_convexity:
            inverse_steps = self.strong_convexity * ages + self.game.adaptive * steepness
        else:
            inverse_steps = steepness * np.sqrt(ages)
        points -= gradients / inverse_steps[..., None]
        project_each(self.game.domain, points)

    def _measure(self, scale: State, x: Array, gradients: Array, loss: Surrogate) -> None:
        domain = self.game.domain
        if not scale.measured:
            reach = loss.first_reach(domain)
            roomy = domain.diameter > (_ROOMY * reach if loss.reach is not None else np.finfo(float).max)
            scale.diameter, scale.measured = np.where(roomy, reach, domain.diameter)[:, None], True
        scale.diameter = np.maximum(scale.diameter, np.linalg.norm(x - domain.start, axis=1, keepdims=True))
        scale.bound = np.maximum(
            scale.bound, np.sqrt(np.vecdot(gradients, gradients).max(axis=1, keepdims=True))
        )


class OGD(BaseLearner):
    """x <- project(x - eta g), with a constant ``step`` or else that of :class:`Descent`."""

    def __init__(self, game: Game, step: float | None = None) -> None:
        super().__init__(game)
        self.step = step
        self.descent = Descent(game, game.strong_convexity, bounds_needed=not (step or game.strong_convexity))

    def init(self) -> State:
        return State(x=self.game.start(), t=0, scale=self.descent.init())

    def update(self, state: State, loss: Surrogate) -> None:
        state.t += 1
        if self.step:
            state.x = self.domain.project(state.x - self.step * loss.gradient(state.x))
        else:
            self.descent.descend(state.scale, state.x, state.x[:, None], np.array([[state.t]]), loss)
