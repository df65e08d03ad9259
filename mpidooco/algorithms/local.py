"""Learners that never communicate: what the network has to beat."""

from typing import cast

from mpidooco.algorithms.base import Mix
from mpidooco.algorithms.dogd import DOGD
from mpidooco.arrays import State
from mpidooco.problems.base import Feedback

#: P = I, which takes no exchange.
ALONE = cast(Mix, lambda values: values)


class Local(DOGD):
    """Online gradient descent on each learner's own losses, with the steps of :class:`DOGD`::

    x_i(t+1) = project(x_i(t) - eta(t) g_i(t))
    """

    setting = "a baseline: no communication"
    guarantee = "none on the global loss"
    message = "none"
    exchanges_per_round = 0
    handles_directed_network = True

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        super().step(state, feedback, ALONE)
