"""Distributed bandit online descent with a one-point sampling gradient estimator."""

from typing import Any

import numpy as np

from mpidooco.algorithms.bandit import NO_ROOM, Explorer
from mpidooco.algorithms.base import Mix, Setup
from mpidooco.algorithms.primal_dual import PrimalDual, ascend, lagrangian
from mpidooco.algorithms.steps import Constants, Steps
from mpidooco.arrays import State
from mpidooco.network.mixing import Network
from mpidooco.plugins import Positive
from mpidooco.problems.base import Problem


class DBODOSGE(PrimalDual):
    """Algorithm 10 of Li, Xie and Li (2023), from Yi and others. It sees f and g only where it plays::

        x_i(t)        = z_i(t) + delta u_i(t)
        z_i(t+1)      = project_shrunk(z_i(t) - alpha (d / delta) (f_i(t) + <g_i(t), lambda~_i(t)>) u_i(t))
        lambda_i(t+1) = max((1 - beta gamma) lambda~_i(t) + gamma g_i(t), 0)

    ``constants=paper`` takes the printed schedules with the exponents 5/6, 1/6 and 1/3, where ``F`` bounds |g|. By
    default the steps are those of :class:`Steps`, beta is 0, and the values are centred.
    """

    setting = "coupled constraints that change; one-point bandit feedback"
    guarantee = "expected static regret O(T^(5/6)) and violation O(T^(11/12)), with constants=paper"
    message = "p (p + 4 with the default step), for p constraints"
    kinds = frozenset({"coupled"})
    sees = frozenset({"t", "value", "constraints"})

    def __init__(self, setup: Setup, *, constants: Constants = "adaptive", F: Positive = 1.0) -> None:
        super().__init__(setup)
        self.explorer = Explorer(setup, centred=constants != "paper")
        r, d = self.explorer.radius, self.domain.dimension
        if constants == "paper":
            self.steps = Steps(setup, (r**2 / (4 * max(self.p, 1) * d**2 * F**2), 5 / 6), (1.0, 5 / 6))
        else:
            self.steps = Steps(setup, reach=r / 4)

    @classmethod
    def objection(cls, problem: Problem, network: Network) -> str | None:
        return super().objection(problem, network) or (None if problem.domain.inradius else NO_ROOM)

    def exploration(self, t: int) -> float:
        return 0.75 * (t + 1) ** (-1 / 4) if self.steps.adaptive else (t + 1) ** (-1 / 3)

    def init(self) -> State:
        state = super().init()
        state.z = self.explorer.project(state.x, self.exploration(1))
        state.x = self.explorer.around(state.z, 1, self.exploration(1))
        state.usual = np.zeros((len(state.x), 1 + self.p))
        return state

    def step(self, state: State, feedback: Any, mix: Mix) -> None:
        t, g, explorer = feedback.t, feedback.constraints, self.explorer
        fraction = self.exploration(t)
        multipliers = self.steps.mix(state, mix, state.multipliers)
        slopes = explorer.estimate(state, t, fraction, np.concatenate((feedback.value[:, None], g), 1))
        jacobian = slopes[:, 1:]
        s = lagrangian(slopes[:, 0], jacobian, multipliers)
        state.z = explorer.project(state.z - self.steps(state, t, s, jacobian) * s, fraction)
        ascend(state.multipliers, multipliers, 0.0 if self.steps.adaptive else 2 / t, self.steps.gamma, g)
        state.x = explorer.around(state.z, t + 1, self.exploration(t + 1))
