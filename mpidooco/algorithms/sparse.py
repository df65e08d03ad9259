"""What an algorithm for wide sparse rows is: it scores rows itself, so that no round touches every weight."""

from abc import abstractmethod
from typing import Any

from scipy import sparse

from mpidooco.algorithms.base import Algorithm
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem
from mpidooco.problems.linear_feedback import LinearFeedback

_MOST_RECORDED = 2**28


class SparseAlgorithm(Algorithm):
    """Its feedback is a chunk of a linear model's rows, in which it records each prediction before it learns.

    The runtime asks for the dense decisions only if the user does.
    """

    needs_played = False

    @abstractmethod
    def model(self, state: State) -> sparse.csr_array:
        """The decisions ``[m, d]``. All rows list the same columns, in the same order."""

    def play(self, state: State) -> Array:
        return self.model(state).toarray()

    @abstractmethod
    def score(self, state: State, feedback: LinearFeedback, learner: int | None = None) -> None:
        """Predict the feedback's next round, and learn nothing. A hosted ``learner`` predicts for all."""

    @abstractmethod
    def step(self, state: State, feedback: LinearFeedback, mix: Any) -> None:
        """Predict the feedback's next round, learn, and exchange once, on the links ``mix.up[m, K]``."""

    @abstractmethod
    def steps(self, state: State, feedback: LinearFeedback, up: Array) -> int:
        """:meth:`step` for several rounds, where all learners are here. Returns the bytes that they sent.

        ``up[rounds, m, K]`` says which links carry a message.
        """

    @abstractmethod
    def saved(self, state: State) -> State:
        """The state as a checkpoint holds it, with a row for each learner. In use, they may share arrays."""

    @abstractmethod
    def restored(self, saved: State) -> State:
        """The inverse of :meth:`saved`."""


def check_dense_record(problem: Problem) -> None:
    """A run of a second could otherwise fill a disk with zeros."""
    if (size := (problem.rounds or 1) * problem.learners * problem.dimension) > _MOST_RECORDED:
        raise InputError(
            f"--record decisions writes every weight in every round, here {8 * size / 1e9:,.1f} GB, "
            f"and the limit is {8 * _MOST_RECORDED / 1e9:.1f} GB. Use fewer --rounds, or --record predictions"
        )
