"""Distributed dual averaging."""

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.dogd import FIRST_REACH, measure
from mpidooco.arrays import State
from mpidooco.plugins import Positive
from mpidooco.problems.base import Feedback


class DualAveraging(Algorithm):
    """Learners gossip z, the sum of their gradients, and play the point that it leads to from the start::

        z_i(t+1) = sum_j P_ij z_j(t) + g_i(t)
        x_i(t+1) = project(x(1) - step z_i(t+1) / sqrt(t))

    The default takes its scale from the gossiped distance r and squared gradients s of :class:`DOGD`. Each
    gradient enters z times the r of its round, and x = project(x(1) - 2 z / sqrt(s)). Scaling all of z by
    the latest r would feed every overshoot back into the step.
    """

    setting = "convex losses that do not drift"
    guarantee = "static regret O(sqrt T), with a step"
    message = "d + 2"
    handles_balanced_network = True

    def __init__(self, setup: Setup, *, step: Positive | None = None) -> None:
        super().__init__(setup)
        self.eta = step

    def init(self) -> State:
        x = self.setup.start()
        message = np.hstack([x, np.tile([FIRST_REACH, 0.0], (len(x), 1))])
        return State(x=x, z=np.zeros_like(x), message=message)  # the message is (z, r, s)

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        message, g, start, d = state.message, feedback.gradient, self.domain.start, self.domain.dimension
        measure(message, state.x, g, start)
        message[:, :d] = state.z
        if self.eta is None:
            weight, eta = message[:, d, None].copy(), 2 / np.sqrt(message[:, d + 1, None] + 1e-300)
        else:
            weight, eta = 1.0, self.eta / feedback.t**0.5
        message[:] = mix(message)
        state.z = message[:, :d] + weight * g
        state.x = self.domain.project(start - eta * state.z)
