"""One learner that sees everything: what the network would like to match."""

from types import SimpleNamespace
from typing import cast

from mpidooco.algorithms.base import Mix
from mpidooco.algorithms.dogd import DOGD
from mpidooco.algorithms.local import ALONE
from mpidooco.arrays import State
from mpidooco.problems.base import Feedback


class Centralised(DOGD):
    """Online gradient descent on the mean of all losses, with the steps of :class:`DOGD`::

        x(t+1) = project(x(t) - eta(t) mean_i g_i(t))

    Every learner holds a copy of x. They talk over the complete graph, whatever graph was asked for.
    """

    setting = "a baseline: every learner hears every gradient"
    message = "d, to all"
    own_graph = "complete"

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        pooled = SimpleNamespace(t=feedback.t, gradient=mix(feedback.gradient))
        super().step(state, cast(Feedback, pooled), ALONE)
