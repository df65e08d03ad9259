"""Distributed online primal-dual dynamic mirror descent."""

from copy import copy
from typing import Any

from mpidooco.algorithms.base import Mix, Setup
from mpidooco.algorithms.steps import Constants, Exponent, Steps, is_printed
from mpidooco.algorithms.survey.mirror import Divergence, Dynamics, Mirror, Motion
from mpidooco.algorithms.survey.primal_dual import PrimalDual, ascend, lagrangian, linearise, traded_steps
from mpidooco.arrays import State
from mpidooco.errors import InputError
from mpidooco.plugins import Positive
from mpidooco.problems.feedback import Feedback


class DisOPDM(PrimalDual):
    """Algorithm 9 of Li, Xie and Li (2023), from Yi and others. lambda~ is the average over neighbours::

        s             = grad f_i(t) + grad g_i(t)^T lambda~_i(t)
        x~            = argmin_x alpha <x, s> + alpha r(x) + D(x, x_i(t))
        lambda_i(t+1) = max((1 - beta gamma) lambda~_i(t) + gamma (g_i(t) + grad g_i(t) (x~ - x_i(t))), 0)
        x_i(t+1)      = A x~

    The survey gives no schedule: ``constants=paper`` takes those of :class:`DOA`, with its ``kappa`` and
    ``alpha``. By default the steps are those of :class:`Steps`, and beta is 0.
    """

    setting = "coupled constraints that change, a regulariser, known dynamics"
    guarantee = "dynamic regret O(sqrt T (1 + P_T)) and violation O(T^(3/4)), with constants=paper"
    message = "p (p + 4 with the default step), for p constraints"
    kinds = frozenset({"coupled"})

    def __init__(
        self,
        setup: Setup,
        *,
        mirror: Divergence = "euclidean",
        dynamics: Dynamics = "problem",
        constants: Constants = "adaptive",
        kappa: Exponent | None = None,
        alpha: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        problem: Any = copy(setup.problem)
        problem.domain = self.domain  # so that its proximal step is for the learners here
        self.mirror, self.move = Mirror(self.domain, mirror), Motion(setup, dynamics)
        self.proximal = problem.proximal if problem.regularised else None
        if self.proximal and self.mirror.entropic:
            raise InputError("--set mirror=entropic takes no regulariser")
        self.steps = Steps(setup, reach=self.mirror.reach)
        if is_printed(constants, kappa=kappa, alpha=alpha):
            self.steps = traded_steps(setup, kappa or 0.5, None, alpha)

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        x, t, gradient, jacobian = state.x, feedback.t, feedback.gradient, feedback.jacobian
        multipliers = self.steps.mix(state, mix, multipliers=state.multipliers).multipliers
        s = lagrangian(gradient, jacobian, multipliers)
        alpha = self.steps(state, t, s)
        moved = self.proximal(x - alpha * s, alpha) if self.proximal else self.mirror(x, s, alpha)
        b = linearise(feedback.constraints, jacobian, x, moved)
        gamma = self.steps.gamma(state, t, gradient, jacobian)
        state.multipliers = ascend(multipliers, 0.0 if self.steps.adaptive else 1 / t, gamma, b)
        state.x = self.move(moved)
