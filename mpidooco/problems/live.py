"""Losses that the user's own program hands over round by round."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.base import Feedback, Problem
from mpidooco.problems.domains import Domain
from mpidooco.problems.samples import Samples, Stream

#: x[d] -> (loss, gradient[d])
LossFunction = Callable[[Array], tuple[float, Array]]


class EmptyStream(Stream):
    """The shape of samples that have not arrived yet."""

    seekable = False

    def __init__(self, learners: int, width: int, rounds: int | None) -> None:
        self.learners, self.width, self.rounds = learners, width, rounds

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        shape = stop - start, len(hosted), 1
        return Samples(np.zeros((*shape, self.width)), np.full(shape, np.nan))


class LiveProblem(Problem):
    """Convex losses of which nothing is known beforehand."""

    seekable = False

    def __init__(
        self, learners: int, rounds: int | None, domain: Domain, l2: float, nonnegative: bool
    ) -> None:
        self.learners, self.rounds, self.domain = learners, rounds, domain
        self.strong_convexity, self.nonnegative, self.l2 = l2, nonnegative, l2

    def feedback(self, start: int, stop: int, hosted: range) -> Feedback:
        feedback = LiveFeedback(self.dimension, self.strong_convexity, no_loss)
        feedback.rounds = stop - start
        return feedback


def no_loss(x: Array) -> tuple[float, Array]:
    return 0.0, np.zeros_like(x)


class LiveFeedback(Feedback):
    """One learner's round, from a function; unless it holds ``anywhere``, only at the decision played."""

    def __init__(self, dimension: int, l2: float, function: LossFunction, nonnegative: bool = False) -> None:
        super().__init__(0, 1, 1)
        self.l2, self.function, self.anywhere = l2, function, True
        self.gradient, self.nonnegative = np.zeros((1, dimension)), nonnegative

    def reveal(self, x: Array, rounds: int = 1) -> None:
        self.losses[0, 0], self.gradient[0] = self._at(x[0])
        self.t += rounds

    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        if not self.anywhere:
            raise InputError(
                "this algorithm evaluates the loss at several points, so a gradient is not enough"
            )
        values, found = np.empty(points.shape[:2]), np.empty(points.shape)
        for k, point in enumerate(points[0]):
            values[0, k], found[0, k] = self._at(point)
        return values, found[:, :gradients]

    def suffered(self, x: Array) -> Array:
        return self.losses if self.anywhere else np.zeros((1, 1))  # the penalty alone would mislead a step

    def _at(self, x: Array) -> tuple[float, Array]:
        found = self.function(x.copy())
        try:
            value, gradient = found
            if type(value) is not float and type(value) is not np.float64:
                value = _real(value).item()
            if type(gradient) is not np.ndarray or gradient.dtype != float:
                gradient = _real(gradient)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the loss must be one real number, and the gradient {len(x)} of them: {error}"
            ) from None
        if gradient.shape != x.shape:
            raise InputError(f"the gradient has the shape {gradient.shape}, not {x.shape}")
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            raise InputError("the loss or its gradient is masked or not finite")
        if self.nonnegative and value < -1e-9:
            raise InputError(f"the loss is {value:g}, though the Learner was told that it is nonnegative")
        return (value + 0.5 * self.l2 * (x @ x), gradient + self.l2 * x) if self.l2 else (value, gradient)


def _real(given: Any) -> Array:
    """As float64, with NaN for what is masked. Complex numbers and text are a TypeError."""
    array = np.asanyarray(given).astype(float, casting="same_kind")
    return np.ma.filled(array, np.nan)
