"""Decentralized online mirror descent, with known dynamics."""

import math

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Steps, printed
from mpidooco.algorithms.survey.mirror import Divergence, Dynamics, Mirror, Motion
from mpidooco.arrays import State
from mpidooco.errors import InputError
from mpidooco.plugins import NonNegative, Positive
from mpidooco.problems.base import Feedback


class DOMD(Algorithm):
    """Algorithm 2 of Li, Xie and Li (2023), from Shahrampour and Jadbabaie::

        y_i(t)   = sum_j P_ij x_j(t)
        x_i(t+1) = A argmin_x alpha <x, g_i(t)> + D(x, y_i(t))

    ``constants=paper`` takes alpha = sqrt((1 - sigma2) (C + 2 R^2) / T), where C is ``path_length``: how far
    the minimisers stray from the dynamics A in all. ``step`` is any constant alpha.
    """

    setting = "convex losses whose minimiser has known dynamics"
    guarantee = "dynamic regret O(sqrt(T (1 + C_T))), with constants=paper"
    message = "d (d + 4 with the default step)"
    handles_balanced_network = True

    def __init__(
        self,
        setup: Setup,
        *,
        mirror: Divergence = "euclidean",
        dynamics: Dynamics = "problem",
        constants: Constants = "adaptive",
        step: Positive | None = None,
        path_length: NonNegative | None = None,
    ) -> None:
        super().__init__(setup)
        problem = setup.problem
        self.mirror, self.move = Mirror(self.domain, mirror), Motion(setup, dynamics)
        if step is None and (T := printed(constants, problem, path_length=path_length)):
            if not self.domain.bounded:
                raise InputError("the printed step needs a bounded --domain")
            step = math.sqrt(setup.network.gap * ((path_length or 0) + 2 * self.mirror.spread) / T)
        self.steps = Steps(setup, None if step is None else (step, 0), reach=self.mirror.reach)

    def init(self) -> State:
        return State(x=self.setup.start(), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        g = feedback.gradient
        alpha = self.steps(state, feedback.t, g, losses=self.steps.losses(state, feedback))
        y = self.steps.mix(state, mix, x=state.x).x
        state.x = self.move(self.mirror(y, g, alpha))
