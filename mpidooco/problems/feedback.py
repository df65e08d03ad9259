"""The losses of some rounds: what an algorithm may ask of them, and what a problem must supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError


class Probe(NamedTuple):
    """A round's loss at K points. Only a linear model has the last three; without a sample a slope is 0."""

    values: Array  # [m, K]
    gradients: Array  # [m, K, d], or of the first points only
    predictions: Array | None = None  # [m, batch, K, outputs]
    slopes: Array | None = None  # [m, batch, K, outputs], the loss's derivative in each prediction
    row_values: Array | None = None  # [m, batch, K], without the penalty


class Feedback(ABC):
    """The loss of round ``t``, for the m learners hosted here.

    What an algorithm gets from it is the algorithm's to keep. The exceptions are :meth:`suffered` and the
    ``borrow_`` methods, which save a copy: their arrays last until the same method is called again, or the
    round ends.

    A problem subclasses it for a chunk of rounds, writes :meth:`reveal` and :meth:`probe`, and may reuse its
    arrays. An algorithm never holds that object, only a :class:`FeedbackView` of it.
    """

    t: int  # the round whose loss this is, counting from 1
    gradient: Array  # [m, d] at the current decisions, summed over the rounds of the last reveal
    #: How many rounds late the loss came. If any, ``played[m, d]`` are the decisions that it was charged to.
    delay: int = 0
    played: Array | None = None

    @property
    def played_losses(self) -> Array | None:
        """If it is late, the loss ``[m, E]`` of the algorithm's ``candidates`` as they were in its round."""
        return None

    def __init__(self, start: int, rounds: int, learners: int) -> None:
        self.start = self.t = start
        self.rounds = rounds
        self.losses = np.zeros((rounds, learners))

    @abstractmethod
    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        """The losses ``[m, K]`` and gradients ``[m, K, d]`` at ``points[m, K, d]``.

        With ``gradients``, only that many points, the first, get one.
        """

    def values(self, points: Array) -> Array:
        """The first half of :meth:`probe`."""
        return self.probe(points, 0)[0]

    def suffered(self, x: Array) -> Array:
        """The losses ``[m, 1]`` at ``x``, which must be the current decisions. Borrowed."""
        return self.values(x[:, None])

    def suffered_over(self, x: Array, rounds: int) -> Array:
        """A linear model's :meth:`suffered`, summed over the ``rounds`` rounds of the last reveal."""
        raise _lacks("suffered_over")

    def borrow_gradient(self) -> Array:
        """``gradient``, as contiguous float64."""
        return np.ascontiguousarray(self.gradient, float)

    def borrow_probe(self, points: Array, gradients: int | None = None) -> Probe:
        """:meth:`probe`, as contiguous float64, with a linear model's predictions and slopes."""
        values, found = self.probe(points, gradients)
        found = found[:, :gradients] if np.ndim(found) == 3 else found
        if np.shape(values) != points.shape[:2] or np.shape(found) != points[:, :gradients].shape:
            shapes = f"{np.shape(values)} and {np.shape(found)} for the points {points.shape}"
            raise InputError(
                f"{type(self).__name__}.probe gave the shapes {shapes}, not [m, K] and [m, K, d]"
            )
        return Probe(np.ascontiguousarray(values, float), np.ascontiguousarray(found, float))

    def features(self) -> Array | None:
        """A linear model's dense rows ``[m, batch, width]``."""
        return None

    def rows(self) -> tuple[Array, Array] | None:
        """The :meth:`features`, and the ``targets[m, batch]``, which are NaN where there is no sample."""
        return None

    # For the kinds of problem other than consensus.

    @property
    def value(self) -> Array:
        """Each learner's loss ``[m]`` at the current decisions of all."""
        raise _lacks("value")

    @property
    def constraints(self) -> Array:
        """g ``[m, p]`` at the current decisions."""
        raise _lacks("constraints")

    @property
    def jacobian(self) -> Array:
        """The gradients ``[m, p, d]`` of g at the current decisions."""
        raise _lacks("jacobian")

    def constraint_values(self, points: Array) -> Array:
        """g ``[m, K, p]`` at ``points[m, K, d]``."""
        raise _lacks("constraint_values")

    def gradients(self, mean: Array) -> tuple[Array, Array]:
        """An aggregative cost's, in x and in the mean, at each learner's estimate ``mean[m, d]``."""
        raise _lacks("gradients")

    def own_gradient(self, everyone: Array) -> Array:
        """Each player's gradient in its own action, at its estimates ``everyone[m, n, d]``."""
        raise _lacks("own_gradient")

    # For the runtime only.

    losses: Array  # [rounds, m] what is reported as each round's loss
    #: A linear model's ``[rounds m batch, outputs]`` at the decisions revealed, and ``[rounds m batch]``.
    predictions: Array | None = None
    targets: Array | None = None
    true_targets: Array | None = None  # where some ``targets`` stand in for outliers
    row_before: Array | None = None  # the target of the row before each, in the input
    weights: Array | None = None  # of the rows; losses, gradients and slopes include them
    #: Set by the runtime: from rows ``[m, ...]`` to all learners' ``[n, ...]``, as a market sees every firm.
    #: Only a problem may call it, on all ranks alike. It is counted apart from the exchanges.
    joint: Callable[[Array], Array]

    @abstractmethod
    def reveal(self, x: Array, rounds: int = 1) -> None:
        """Charge ``x[m, d]`` for the next rounds: fill ``losses``, set ``gradient``, advance ``t``."""

    def forecast(self, points: Array) -> Array:
        """What to keep ``[m, ...]`` of ``points[m, E, d]`` in this round, until its loss is known."""
        return np.array(self.values(points), float)

    def judge(self, forecast: Array) -> Array:
        """The losses ``[m, E]`` of this round's :meth:`forecast`."""
        return forecast

    def filled(self) -> int:
        """How many of the rounds come before the source's end. Asked only where the horizon is unknown."""
        return self.rounds


def _lacks(name: str) -> AttributeError:
    return AttributeError(f"this kind of problem has no `feedback.{name}`")
