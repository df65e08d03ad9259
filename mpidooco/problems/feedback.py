"""The losses of some rounds: as a problem supplies them, and as an algorithm is shown them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import RunError


class Probe(NamedTuple):
    """A round's loss at K points. Only a linear model has the last two; without a sample a slope is 0."""

    values: Array  # [m, K]
    gradients: Array  # [m, K, D], or of the first points only
    predictions: Array | None = None  # [m, batch, K, outputs]
    slopes: Array | None = None  # [m, batch, K, outputs], the loss's derivative in each prediction


class Feedback(ABC):
    """The loss of round ``t``, for the m learners hosted here.

    What an algorithm gets from it is the algorithm's to keep. The exceptions are :meth:`suffered` and the
    ``borrow_`` methods, which save a copy: their arrays last until the same method is called again, or the
    round ends.

    A problem subclasses it for a chunk of rounds, writes :meth:`reveal` and :meth:`probe`, and may reuse its
    arrays. An algorithm never holds that object, only a :class:`FeedbackView` of it.
    """

    t: int  # the round whose loss this is, counting from 1
    gradient: Array  # [m, D] at the current decisions, summed over the rounds of the last reveal
    #: How many rounds late the loss came. If any, ``played[m, D]`` are the decisions that it was charged to.
    delay: int = 0
    played: Array | None = None

    def __init__(self, start: int, rounds: int, learners: int) -> None:
        self.start = self.t = start
        self.rounds = rounds
        self.losses = np.zeros((rounds, learners))

    @abstractmethod
    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        """The losses ``[m, K]`` and gradients ``[m, K, D]`` at ``points[m, K, D]``.

        With ``gradients``, only that many points, the first, get one.
        """

    def values(self, points: Array) -> Array:
        """The first half of :meth:`probe`."""
        return self.probe(points, 0)[0]

    def suffered(self, x: Array) -> Array:
        """The losses ``[m, 1]`` at ``x``, which must be the current decisions. Borrowed."""
        return self.values(x[:, None])

    def borrow_gradient(self) -> Array:
        """``gradient``, as contiguous float64."""
        return np.ascontiguousarray(self.gradient, float)

    def borrow_probe(self, points: Array, gradients: int | None = None) -> Probe:
        """:meth:`probe`, as contiguous float64, with a linear model's predictions and slopes."""
        values, found = self.probe(points, gradients)
        return Probe(np.ascontiguousarray(values, float), np.ascontiguousarray(found, float))

    def rows(self) -> tuple[Array, Array] | None:
        """A linear model's dense ``features[m, batch, width]``, and ``targets[m, batch]``, NaN if none."""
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
    #: Set by the runtime: from rows ``[m, ...]`` to all learners' ``[n, ...]``, as a market sees every firm.
    #: Only a problem may call it, on all ranks alike. It is counted apart from the exchanges.
    joint: Callable[[Array], Array]

    @abstractmethod
    def reveal(self, x: Array, rounds: int = 1) -> None:
        """Charge ``x[m, D]`` for the next rounds: fill ``losses``, set ``gradient``, advance ``t``."""

    def filled(self) -> int:
        """How many of the rounds come before the source's end. Asked only where the horizon is unknown."""
        return self.rounds


def _lacks(name: str) -> AttributeError:
    return AttributeError(f"this kind of problem has no `feedback.{name}`")


class FeedbackView(Feedback):
    """What an algorithm holds: one round of a chunk, in copies, with no way to the others.

    The engine sets ``t``. Within a round ``gradient`` is one array, so a subclass of an algorithm may change
    it before its parent's ``step``.
    """

    def __init__(self) -> None:
        self.t = self._copied = 0

    def _show(self, source: Feedback) -> None:
        self._source, self._copied = source, 0

    @property
    def gradient(self) -> Array:
        if self._copied != self.t:
            self.gradient = self._source.borrow_gradient().copy()
        return self._gradient

    @gradient.setter
    def gradient(self, gradient: Array) -> None:
        self._gradient, self._copied = gradient, self.t

    def borrow_gradient(self) -> Array:
        return super().borrow_gradient() if self._copied == self.t else self._source.borrow_gradient()

    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        found = self._source.borrow_probe(points, gradients)
        return found.values.copy(), found.gradients.copy()

    def borrow_probe(self, points: Array, gradients: int | None = None) -> Probe:
        return self._source.borrow_probe(points, gradients)

    def values(self, points: Array) -> Array:
        return self._source.values(points).copy()

    def suffered(self, x: Array) -> Array:
        return self._source.suffered(x)

    def rows(self) -> tuple[Array, Array] | None:
        return self._source.rows()

    @property
    def value(self) -> Array:
        return self._source.value.copy()

    @property
    def constraints(self) -> Array:
        return self._source.constraints.copy()

    @property
    def jacobian(self) -> Array:
        return self._source.jacobian.copy()

    def constraint_values(self, points: Array) -> Array:
        return self._source.constraint_values(points)

    def gradients(self, mean: Array) -> tuple[Array, Array]:
        own, common = self._source.gradients(mean)
        return own.copy(), common.copy()

    def own_gradient(self, everyone: Array) -> Array:
        return self._source.own_gradient(everyone).copy()

    def reveal(self, x: Array, rounds: int = 1) -> None:
        raise RunError("an algorithm cannot reveal a round: the runtime does, after the decisions are played")


class ValuesOnly:
    """What a bandit algorithm gets in place of the feedback: function values, and no way to a gradient."""

    __slots__ = ("__reach",)

    def __init__(self, feedback: Feedback, allowed: frozenset[str]) -> None:
        def reach(name: str) -> Any:
            if name not in allowed:
                raise AttributeError(
                    f"a bandit algorithm sees only {', '.join(sorted(allowed))}, not {name!r}"
                )
            return getattr(feedback, name)

        self.__reach: Callable[[str], Any] = reach

    def __getattr__(self, name: str) -> Any:
        return self.__reach(name)
