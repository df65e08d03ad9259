"""The feedback as an algorithm is shown it."""

from collections.abc import Callable
from typing import Any

from mpidooco.arrays import Array
from mpidooco.errors import RunError
from mpidooco.problems.feedback import Feedback, Probe


class FeedbackView(Feedback):
    """What an algorithm holds: one round of a chunk, in copies, with no way to the others.

    The engine sets ``t``. Within a round ``gradient`` is one array, so a subclass of an algorithm may change
    it before its parent's ``step``.
    """

    def __init__(self) -> None:
        self.t = self._copied = 0
        self._forecast: Array | None = None

    def _show(self, source: Feedback) -> None:
        self._source, self._copied = source, 0

    @property
    def played_losses(self) -> Array | None:
        return None if self._forecast is None else self._source.judge(self._forecast)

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

    def suffered_over(self, x: Array, rounds: int) -> Array:
        return self._source.suffered_over(x, rounds)

    def features(self) -> Array | None:
        return self._source.features()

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
