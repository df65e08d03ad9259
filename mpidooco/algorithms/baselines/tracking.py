"""Online gradient tracking."""

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.dogd import Decay, chosen
from mpidooco.algorithms.steps import Steps
from mpidooco.arrays import State
from mpidooco.plugins import Positive
from mpidooco.problems.base import Feedback


class Tracking(Algorithm):
    """Each learner descends along y, its estimate of the mean gradient. From y(0) = g(0) = 0::

        y_i(t)   = sum_j P_ij y_j(t-1) + g_i(t) - g_i(t-1)
        x_i(t+1) = project(sum_j P_ij (x_j(t) - eta(t) y_j(t)))

    The mean of y is always the mean of g, so learners whose data differ still agree on the right point.
    ``step`` is a constant eta, or c in c / sqrt(t) with ``decay=sqrt``. By default, see :class:`Steps`.
    """

    setting = "smooth losses, on learners whose data differ"
    message = "2 d (2 d + 4 with the default step)"
    needs_exact_mixing = True
    handles_balanced_network = True

    def __init__(self, setup: Setup, *, step: Positive | None = None, decay: Decay = "none") -> None:
        super().__init__(setup)
        self.steps = Steps(setup, chosen(step, decay))

    def init(self) -> State:
        x = self.setup.start()
        return State(x=x, correction=np.zeros_like(x), units=self.steps.init())  # P y - g, of the last round

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        g = feedback.gradient
        y = g + state.correction
        eta = self.steps(state, feedback.t, y, losses=self.steps.losses(state, feedback))
        mixed = self.steps.mix(state, mix, x=state.x - eta * y, y=y)
        state.x, state.correction = self.domain.project(mixed.x), mixed.y - g
