"""Distributed dual averaging."""

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Steps
from mpidooco.arrays import State
from mpidooco.plugins import Positive
from mpidooco.problems.base import Feedback


class DualAveraging(Algorithm):
    """Learners gossip z, the sum of their gradients, and play the point that it leads to from the start::

        z_i(t+1) = sum_j P_ij z_j(t) + c(t) g_i(t)
        x_i(t+1) = project(x(1) - z_i(t+1) / sqrt t)

    ``step`` is a constant c. By default c / sqrt(t) is the step of :class:`Steps`. It weighs each gradient as
    it arrives: scaling all of z by the latest step would feed every overshoot back into it.
    """

    setting = "convex losses that do not drift"
    guarantee = "static regret O(sqrt T), with a step"
    message = "d (d + 4 with the default step)"
    handles_balanced_network = True

    def __init__(self, setup: Setup, *, step: Positive | None = None) -> None:
        super().__init__(setup)
        self.steps = Steps(setup, None if step is None else (step, 0.5))

    def init(self) -> State:
        x = self.setup.start()
        return State(x=x, z=np.zeros_like(x), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        g, root = feedback.gradient, feedback.t**0.5
        eta = self.steps(state, feedback.t, g, losses=self.steps.losses(state, feedback))
        state.z = self.steps.mix(state, mix, z=state.z).z + root * eta * g
        state.x = self.domain.project(self.domain.start - state.z / root)
