"""Online gradient tracking."""

from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.dogd import FIRST_REACH, measure
from mpidooco.arrays import State
from mpidooco.errors import InputError
from mpidooco.plugins import Positive
from mpidooco.problems.base import Feedback


class Tracking(Algorithm):
    """Each learner descends along y, its estimate of the mean gradient. From y(0) = g(0) = 0::

        y_i(t)   = sum_j P_ij y_j(t-1) + g_i(t) - g_i(t-1)
        x_i(t+1) = project(sum_j P_ij (x_j(t) - eta(t) y_j(t)))

    The mean of y is always the mean of g, so learners whose data differ still agree on the right point.
    ``step`` and ``decay`` are those of :class:`DOGD`, and so is the default step, with y for g.
    """

    setting = "smooth losses, on learners whose data differ"
    message = "2 d + 2"
    handles_balanced_network = True

    def __init__(
        self, setup: Setup, *, step: Positive | None = None, decay: Literal["none", "sqrt"] = "none"
    ) -> None:
        super().__init__(setup)
        if step is None and decay != "none":
            raise InputError("--set decay goes with --set step")
        self.eta, self.power = step, 0.5 if decay == "sqrt" else 0.0

    def init(self) -> State:
        x = self.setup.start()
        message = np.hstack([x, np.tile([FIRST_REACH, 0.0], (len(x), 1)), np.zeros_like(x)])
        return State(x=x, message=message, gradient=np.zeros_like(x))  # the message is (x - eta y, r, s, y)

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        message, d = state.message, self.domain.dimension
        y = message[:, d + 2 :]
        y += feedback.gradient - state.gradient
        state.gradient[:] = feedback.gradient
        measure(message, state.x, y, self.domain.start)
        if self.eta is None:
            message[:, :d] -= message[:, d, None] / np.sqrt(message[:, d + 1, None] + 1e-300) * y
        else:
            message[:, :d] -= self.eta / feedback.t**self.power * y
        message[:] = mix(message)
        state.x = self.domain.project(message[:, :d].copy())
