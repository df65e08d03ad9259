"""Decentralized online gradient descent."""

import math
from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.arrays import Array, State, lean_kernel
from mpidooco.errors import InputError
from mpidooco.plugins import NonNegative, Positive
from mpidooco.problems.base import Feedback

FIRST_REACH = 1e-4


class DOGD(Algorithm):
    """Algorithm 1 of Li, Xie and Li (2023), with the sign of (34) corrected::

        x_i(t+1) = project(sum_j P_ij x_j(t) - eta(t) g_i(t))

    ``step`` is a constant eta, or c in c / sqrt(t) with ``decay=sqrt``. ``constants=paper`` takes the
    printed 1 / (2 sqrt t), or 1 / (2 alpha t) for alpha-strongly convex losses.

    By default eta = r / sqrt(s), where r is the farthest that the learner has been from its start and s
    the sum of its squared gradient norms (distance over gradients: Ivgi, Hinder and Carmon, 2023). Both
    travel with the decision, so that neighbours agree on the step; otherwise they would weigh their losses
    unequally, and agree on the wrong point.
    """

    setting = "convex or strongly convex losses"
    guarantee = "static regret O(sqrt T), or O(log T) if strongly convex, with constants=paper"
    message = "d (d + 2 with the default step)"
    handles_balanced_network = True

    def __init__(
        self,
        setup: Setup,
        *,
        step: Positive | None = None,
        decay: Literal["none", "sqrt"] = "none",
        constants: Literal["adaptive", "paper"] = "adaptive",
        alpha: NonNegative | None = None,
    ) -> None:
        super().__init__(setup)
        self.eta, self.power = step, 0.5 if decay == "sqrt" else 0.0
        if step is None and decay != "none":
            raise InputError("--set decay goes with --set step")
        if step is None and (constants == "paper" or alpha):
            alpha = setup.problem.strong_convexity if alpha is None else alpha
            self.eta, self.power = (1 / (2 * alpha), 1.0) if alpha else (0.5, 0.5)
        self.start = self.domain.start

    def init(self) -> State:
        x = self.setup.start()
        if self.eta is not None:
            return State(x=x)
        return State(x=x, message=np.hstack([x, np.tile([FIRST_REACH, 0.0], (len(x), 1))]))

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        x, g = state.x, feedback.gradient
        if self.eta is None:
            measure(state.message, x, g, self.start)
            _descend(x, mix(state.message), g, 0.0, state.message)
        else:
            _descend(x, mix(x), g, self.eta / feedback.t**self.power, None)
        state.x = self.domain.project(x)


@lean_kernel
def measure(message: Array, x: Array, g: Array, start: Array) -> None:
    """Bring the message (x, r, s) up to date."""
    d = x.shape[1]
    for i in range(len(x)):
        distance = square = 0.0
        for j in range(d):
            message[i, j] = x[i, j]
            distance += (x[i, j] - start[j]) ** 2
            square += g[i, j] ** 2
        message[i, d] = max(message[i, d], math.sqrt(distance))
        message[i, d + 1] += square


@lean_kernel
def _descend(x: Array, mixed: Array, g: Array, eta: float, message: Array | None) -> None:
    """x = mixed - eta g. With a message, eta comes from its r and s, which their averages then replace."""
    d = x.shape[1]
    for i in range(len(x)):
        if message is not None:
            eta = message[i, d] / math.sqrt(message[i, d + 1] + 1e-300)
            message[i, d], message[i, d + 1] = mixed[i, d], mixed[i, d + 1]
        for j in range(d):
            x[i, j] = mixed[i, j] - eta * g[i, j]
