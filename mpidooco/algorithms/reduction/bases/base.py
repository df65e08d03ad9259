"""What a base learner is: an ordinary online learner that knows nothing of networks or delays.

It runs one independent copy for each of the m learners hosted here, so decisions are arrays ``[m, d]``.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.problems.domains import Domain


@dataclass(frozen=True)
class Task:
    """What a base learner is told before it starts. All of it describes the losses that *it* will see."""

    domain: Domain
    copies: int
    horizon: int
    gradient_bound: Callable[[], float]  # it may read all the data, so call it only in __init__
    strong_convexity: float = 0.0
    adaptive: bool = False  # whether to measure the scale of the losses, or to use the printed constants

    def start(self) -> Array:
        """A fresh ``[m, d]`` array of first decisions."""
        return np.tile(self.domain.start, (self.copies, 1))

    def diameter(self) -> float:
        """D, for a learner that cannot do without it."""
        if not self.domain.bounded:
            raise InputError("the printed step sizes need a bounded --domain; constants=adaptive does not")
        return self.domain.diameter


@dataclass(slots=True)
class Surrogate:
    """The loss <slope, x> + (curvature / 2) |x|^2 + offset, with one row of ``slope[m, d]`` for each copy.

    Its methods take one point for each copy, ``[m, d]``, or several, ``[m, K, d]``.
    """

    slope: Array
    curvature: float = 0.0
    #: For the adaptive bases: what is known of the losses' units, and where ``[m, d]`` the slope was taken.
    scale: State | None = None
    point: Array | None = None
    offset: float = 0.0

    def value(self, x: Array) -> Array:
        return np.vecdot(self.gradient(x / 2), x) + self.offset

    def gradient(self, x: Array) -> Array:
        if x.ndim == 3:
            return self.slope[:, None] + self.curvature * x
        return self.slope + self.curvature * x if self.curvature else self.slope

    def copy(self) -> "Surrogate":
        return Surrogate(self.slope.copy(), self.curvature, self.scale, self.point, self.offset)

    def transformed(self, factor: float, shift: float) -> "Surrogate":
        return Surrogate(factor * self.slope, factor * self.curvature, offset=factor * self.offset + shift)


class Learning:
    """What base learners and delayed learners share. They do not change: the :class:`State` does."""

    def __init__(self, task: Task) -> None:
        self.task, self.domain = task, task.domain

    def init(self) -> State:
        return State(x=self.task.start(), t=0)

    def weights(self, state: State) -> Array | None:
        """The weights ``[m, K]`` on its experts, if it has any, for the report."""
        return None

    def expert_names(self) -> list[str]:
        """What the report calls them."""
        return []


class BaseLearner(Learning, ABC):
    """Plays, then learns that round's loss, and so on in turn."""

    #: Whether it needs losses in [0, 1]. With ``constants=paper``, gamma1 and gamma2 then see to that.
    needs_unit_losses: ClassVar[bool] = False

    def play(self, state: State) -> Array:
        return state.x

    @abstractmethod
    def update(self, state: State, loss: Surrogate) -> None:
        """Learn from the loss of the decision last played."""


class DelayedLearner(Learning, ABC):
    """Decides rounds 1, 2, ... in order, and receives their losses later, in any order."""

    #: Whether it has :meth:`revise`.
    revises: ClassVar[bool] = False

    @abstractmethod
    def decide(self, state: State) -> Array:
        """The next round's decision, valid until the next call of :meth:`receive`."""

    @abstractmethod
    def receive(self, state: State, round: int, loss: Surrogate) -> None:
        """Learn from the loss of a round already decided."""

    def prepare(self, state: State, latest: Surrogate) -> list[Callable[[], None]]:
        """Calls to make whenever the arrays of ``latest`` hold a new loss, before any is received."""
        return []

    def revise(self, state: State, round: int, alarm: Array) -> Array:
        """Decide again a round that is not yet played. A copy whose ``alarm[m, 1]`` is set must not move."""
        raise NotImplementedError

    def awaiting(self, state: State, round: int) -> State:
        """The part of the state that decided this round, and waits for its loss."""
        raise NotImplementedError


def project_each(domain: Domain, points: Array) -> None:
    """Project contiguous ``points[m, K, d]`` or ``[m, d]`` in place."""
    rows = points if points.ndim == 2 else points.reshape(-1, domain.dimension)
    projected = domain.project(rows)
    if projected is not rows:
        rows[:] = projected
