"""Distributed primal-dual online learning: coupled constraints, whose sum each learner tracks."""

import numpy as np

from mpidooco.algorithms.base import Mix, Setup
from mpidooco.algorithms.steps import Constants, Exponent, Steps, printed
from mpidooco.algorithms.survey.primal_dual import PrimalDual, ascend, lagrangian
from mpidooco.arrays import State
from mpidooco.network.mixing import Network
from mpidooco.plugins import Positive
from mpidooco.problems.base import Problem
from mpidooco.problems.feedback import Feedback


class DisPDOL(PrimalDual):
    """Algorithm 8 of Li, Xie and Li (2023), from Li, Gu, Wu and Huang. A tilde is a neighbours' average::

        x_i(t+1)      = project(x_i(t) - alpha (grad f_i(t) + grad g_i(t)^T lambda~_i(t)))
        lambda_i(t+1) = max((1 - sigma alpha^2) lambda~_i(t) + N alpha y~_i(t), 0)
        y_i(t+1)      = y~_i(t) + g_i(t+1)(x_i(t+1)) - g_i(t)(x_i(t))

    Here y tracks the mean of the g_i, not their sum. The printed tracker takes g_i(t) twice, and would never
    see the constraints change.

    ``constants=paper`` takes alpha = 1 / (sigma T^kappa), with ``kappa`` = 1/2 and ``sigma`` =
    2 N (N G^2 + 1) unless given. That sigma all but freezes it. By default the two steps are those of
    :class:`Steps`, with no damping.
    """

    setting = "coupled constraints that change"
    guarantee = "static regret O(sqrt T) and violation O(T^(3/4)), with constants=paper"
    message = "2p (2p + 4 with the default step), for p constraints"
    needs_exact_mixing = True
    kinds = frozenset({"coupled"})

    def __init__(
        self,
        setup: Setup,
        *,
        constants: Constants = "adaptive",
        kappa: Exponent | None = None,
        sigma: Positive | None = None,
        G: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        N = setup.problem.learners
        self.steps, self.damping = Steps(setup), 0.0
        if T := printed(constants, setup.problem, kappa=kappa, sigma=sigma, G=G):
            sigma = sigma or 2 * N * (N * (G or setup.gradient_bound()) ** 2 + 1)
            alpha = 1 / (sigma * T ** (kappa or 0.5))
            self.steps, self.damping = Steps(setup, (alpha, 0), (N * alpha, 0)), sigma * alpha**2

    @classmethod
    def objection(cls, problem: Problem, network: Network) -> str | None:
        regularised = problem.regularised
        return super().objection(problem, network) or ("it takes no regulariser" if regularised else None)

    def init(self) -> State:
        """``others`` is y less the learner's own g, which only the next round reveals."""
        state = super().init()
        state.others = np.zeros_like(state.multipliers)
        return state

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        g, slopes = feedback.constraints, (feedback.gradient, feedback.jacobian)
        mixed = self.steps.mix(state, mix, multipliers=state.multipliers, y=state.others + g)
        s = lagrangian(*slopes, mixed.multipliers)
        state.x = self.domain.project(state.x - self.steps(state, feedback.t, s) * s)
        gamma = self.steps.gamma(state, feedback.t, *slopes)
        state.multipliers = ascend(mixed.multipliers, self.damping, gamma, mixed.y)
        state.others = mixed.y - g
