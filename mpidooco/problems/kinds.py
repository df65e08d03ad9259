"""The kinds of problem that users subclass. Only ``cost`` and ``constraint`` must be written: a gradient that
is left out comes from central differences, at 2d evaluations.
"""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from mpidooco.arrays import Array
from mpidooco.problems.domains import Simplex
from mpidooco.problems.formulas import FormulaFeedback, Formulas, RoundData, differences, each
from mpidooco.problems.separate_domains import SeparateDomains


class FunctionProblem(Formulas):
    """All learners seek the one x that minimises the sum of their costs: (1) of Li, Xie and Li (2023)."""

    shared = True

    @abstractmethod
    def cost(self, x: Array, now: RoundData) -> Array:
        """f(x) ``[...]``, convex in x."""

    def gradient(self, x: Array, now: RoundData) -> Array:
        return differences(lambda point: self.cost(point, now), x)

    def charge(self, x: Array, joint: Callable[[], Array], now: RoundData) -> Array:
        return self.cost(x, now)

    def field(self, joint: Array, now: RoundData) -> Array:
        return self.gradient(joint, now)

    def feedback(self, start: int, stop: int, hosted: range) -> "FunctionFeedback":
        return FunctionFeedback(self, start, stop, hosted)


class ConstrainedProblem(FunctionProblem):
    """One x for all, which should also meet each learner's own ``constraint``: g_i(x) <= 0."""

    kind = "constrained"


class CoupledProblem(FunctionProblem):
    """Each learner has its own x_i, and together they should meet sum_i g_i(x_i) <= 0: (39).

    ``l1`` adds l1 |x|_1 to each cost. For another regulariser, override ``regulariser`` and ``proximal``.
    """

    kind = "coupled"
    shared = False
    l1 = 0.0

    @property
    def regularised(self) -> bool:
        return bool(self.l1) or type(self).regulariser is not CoupledProblem.regulariser

    def regulariser(self, x: Array) -> Array | float:
        return self.l1 and self.l1 * np.abs(x).sum(axis=-1)

    def proximal(self, x: Array, step: Array) -> Array:
        """Shrinking, then projecting, is exact on the built-in domains. On the simplex |x|_1 is constant."""
        if self.l1:
            domains = self.domain.each if isinstance(self.domain, SeparateDomains) else [self.domain]
            shrinks = np.resize([not isinstance(own, Simplex) for own in domains], (len(x), 1))
            x = x - shrinks * x.clip(-self.l1 * step, self.l1 * step)
        return self.domain.project(x)

    def charge(self, x: Array, joint: Callable[[], Array], now: RoundData) -> Array:
        return self.cost(x, now) + self.regulariser(x)


class AggregativeProblem(Formulas):
    """Each learner has its own x_i, and its cost also depends on the mean of them all: (22) and (23)."""

    kind = "aggregative"

    @abstractmethod
    def cost(self, x: Array, mean: Array, now: RoundData) -> Array:
        """f(x, mean) ``[...]``, convex in the two together."""

    def gradients(self, x: Array, mean: Array, now: RoundData) -> tuple[Array, Array]:
        """In x, and in the mean."""
        return (
            differences(lambda point: self.cost(point, mean, now), x),
            differences(lambda point: self.cost(x, point, now), mean),
        )

    def charge(self, x: Array, joint: Callable[[], Array], now: RoundData) -> Array:
        return self.cost(x, joint().mean(axis=-2, keepdims=True), now)

    def field(self, joint: Array, now: RoundData) -> Array:
        own, common = self.gradients(joint, joint.mean(axis=-2, keepdims=True), now)
        return own + common.mean(axis=-2, keepdims=True)

    def feedback(self, start: int, stop: int, hosted: range) -> "AggregativeFeedback":
        return AggregativeFeedback(self, start, stop, hosted)


class Game(Formulas):
    """Each player minimises its own cost, which depends on all: (5). They may share sum_i g_i(x_i) <= 0.

    ``everyone[..., n, d]`` is the joint action as the player sees it; its own row there is x.
    """

    kind = "game"

    @abstractmethod
    def cost(self, x: Array, everyone: Array, now: RoundData) -> Array:
        """The player's cost ``[...]``, convex in its own action."""

    def gradient(self, x: Array, everyone: Array, now: RoundData) -> Array:
        """The gradient in the player's own action, which moves x and its row of ``everyone``."""
        return differences(lambda point: self.deviate(point, everyone, now), x)

    def deviate(self, x: Array, everyone: Array, now: RoundData) -> Array:
        """The cost of playing x while the others keep their rows of ``everyone``."""
        own = (now.i == np.arange(self.learners))[..., None]
        return self.cost(x, np.where(own, x[..., None, :], everyone), now)

    def charge(self, x: Array, joint: Callable[[], Array], now: RoundData) -> Array:
        return self.cost(x, joint()[..., None, :, :], now)

    def field(self, joint: Array, now: RoundData) -> Array:
        return self.gradient(joint, joint[..., None, :, :], now)

    def feedback(self, start: int, stop: int, hosted: range) -> "GameFeedback":
        return GameFeedback(self, start, stop, hosted)


class FunctionFeedback(FormulaFeedback):
    @property
    def gradient(self) -> Array:  # type: ignore[override]
        if self._span == 1:
            return _like(self._x, self.problem.gradient(self._x, self._now))
        part = slice(self.t - self.start - self._span, self.t - self.start)
        played = self._played[part]
        now = each(self._all, lambda rows: rows[part])
        return _like(played, self.problem.gradient(played, now)).sum(axis=0)

    def values(self, points: Array) -> Array:
        return self.problem.cost(points.swapaxes(0, 1), self._now).T

    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        first = points[:, :gradients].swapaxes(0, 1)
        slopes = _like(first, self.problem.gradient(first, self._now)) if len(first) else first
        return np.ascontiguousarray(self.values(points)), np.ascontiguousarray(slopes.swapaxes(0, 1))


class AggregativeFeedback(FormulaFeedback):
    def gradients(self, mean: Array) -> tuple[Array, Array]:
        own, common = self.problem.gradients(self._x, mean, self._now)
        return _like(mean, own), _like(mean, common)


class GameFeedback(FormulaFeedback):
    def own_gradient(self, everyone: Array) -> Array:
        return _like(self._x, self.problem.gradient(self._x, everyone, self._now))


def _like(x: Array, slopes: Array) -> Array:
    """A gradient that does not depend on x may lack some of its axes."""
    return slopes if slopes.shape == x.shape else np.broadcast_to(slopes, x.shape).copy()
