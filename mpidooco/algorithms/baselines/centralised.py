"""One learner that sees everything: what the network would like to match."""

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.dogd import Decay, chosen
from mpidooco.algorithms.steps import Steps
from mpidooco.arrays import State
from mpidooco.messaging.message import statistic
from mpidooco.plugins import Positive
from mpidooco.problems.base import Feedback


class Centralised(Algorithm):
    """Online gradient descent on the mean of all losses::

        x(t+1) = project(x(t) - eta(t) mean_i g_i(t))

    Every learner holds a copy of x. They talk over the complete graph, whatever graph was asked for.
    ``step`` is a constant eta, or c in c / sqrt(t) with ``decay=sqrt``. By default, see :class:`Steps`.
    """

    setting = "a baseline: every learner hears every gradient"
    guarantee = "static regret O(sqrt T), with decay=sqrt"
    message = "d (d + 1 with the default step), to all"
    needs_exact_mixing = True
    own_graph = "complete"

    def __init__(self, setup: Setup, *, step: Positive | None = None, decay: Decay = "none") -> None:
        super().__init__(setup)
        self.steps = Steps(setup, chosen(step, decay))

    def init(self) -> State:
        return State(x=self.setup.start(), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        mean = mix.fields(gradient=feedback.gradient, losses=statistic(self.steps.losses(state, feedback)))
        eta = self.steps(state, feedback.t, mean.gradient, losses=mean.losses)
        state.x = self.domain.project(state.x - eta * mean.gradient)
