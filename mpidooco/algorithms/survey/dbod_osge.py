"""Distributed bandit online descent with a one-point sampling gradient estimator."""

import numpy as np

from mpidooco.algorithms.base import Mix, Setup
from mpidooco.algorithms.steps import Constants, Exponent, Steps, printed
from mpidooco.algorithms.survey.bandit import NO_ROOM, Explorer
from mpidooco.algorithms.survey.primal_dual import PrimalDual, ascend, lagrangian
from mpidooco.arrays import State
from mpidooco.network.mixing import Network
from mpidooco.plugins import Positive
from mpidooco.problems.base import Problem
from mpidooco.problems.feedback import Feedback


class DBODOSGE(PrimalDual):
    """Algorithm 10 of Li, Xie and Li (2023), from Yi and others. It sees f and g only where it plays::

        x_i(t)        = z_i(t) + delta u_i(t)
        z_i(t+1)      = project_shrunk(z_i(t) - alpha (d / delta) (f_i(t) + <g_i(t), lambda~_i(t)>) u_i(t))
        lambda_i(t+1) = max((1 - beta gamma) lambda~_i(t) + gamma g_i(t), 0)

    ``constants=paper`` takes the printed schedules, where ``F`` bounds |g|. Their exponents ``theta1`` to
    ``theta3`` are 5/6, 1/6 and 1/3 unless given. By default the steps are those of :class:`Steps`, beta gamma
    is 1 / (2t), and the values are centred.
    """

    setting = "coupled constraints that change; one-point bandit feedback"
    guarantee = "expected static regret O(T^(5/6)) and violation O(T^(11/12)), with constants=paper"
    message = "p (p + 4 with the default step), for p constraints"
    kinds = frozenset({"coupled"})
    sees = frozenset({"t", "value", "constraints"})

    def __init__(
        self,
        setup: Setup,
        *,
        constants: Constants = "adaptive",
        theta1: Exponent | None = None,
        theta2: Exponent | None = None,
        theta3: Exponent | None = None,
        F: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        self.explorer = Explorer(setup, centred=constants != "paper")
        self.theta3 = theta3 or 1 / 3
        r, d = self.explorer.radius, self.domain.dimension
        if printed(constants, setup.problem, theta1=theta1, theta2=theta2, theta3=theta3, F=F):
            alpha = r**2 / (4 * max(self.p, 1) * d**2 * (F or 1.0) ** 2)
            self.steps = Steps(setup, (alpha, theta1 or 5 / 6), (1.0, 1 - theta2 if theta2 else 5 / 6))
        else:
            self.steps = Steps(setup, reach=r / 4)

    @classmethod
    def objection(cls, problem: Problem, network: Network) -> str | None:
        return super().objection(problem, network) or (None if problem.domain.inradius else NO_ROOM)

    def exploration(self, t: int) -> float:
        return 0.75 * (t + 1) ** (-1 / 4) if self.steps.adaptive else (t + 1) ** -self.theta3

    def init(self) -> State:
        state = super().init()
        state.z = self.explorer.project(state.x, self.exploration(1))
        state.x = self.explorer.around(state.z, 1, self.exploration(1))
        state.usual = np.zeros((len(state.x), 1 + self.p))
        return state

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        t, g, explorer = feedback.t, feedback.constraints, self.explorer
        fraction = self.exploration(t)
        multipliers = self.steps.mix(state, mix, multipliers=state.multipliers).multipliers
        slopes = explorer.slopes(state, t, fraction, feedback.value, g)
        s = lagrangian(*slopes, multipliers)
        state.z = explorer.project(state.z - self.steps(state, t, s) * s, fraction)
        gamma = self.steps.gamma(state, t, *slopes)
        state.multipliers = ascend(multipliers, (0.5 if self.steps.adaptive else 2) / t, gamma, g)
        state.x = explorer.around(state.z, t + 1, self.exploration(t + 1))
