"""Distributed online convex optimization with long-term constraints."""

from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Exponent, Steps, printed
from mpidooco.algorithms.survey.bandit import Explorer
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.plugins import Positive
from mpidooco.problems.feedback import Feedback

_A, _KAPPA = 2.0, 0.75


class DOCOLTC(Algorithm):
    """Algorithm 6 of Li, Xie and Li (2023), from Yuan, Proutiere and Shi::

        lambda_i(t) = max(c(x_i(t)), 0) / eta
        y_i(t)      = x_i(t) - alpha (g_i(t) + sum_s lambda_is(t) grad c_s(x_i(t)))
        x_i(t+1)    = project(sum_j P_ij y_j(t))

    With ``feedback=one-point``, g is estimated from the loss at one point near x, and the domain is shrunk.
    The constraints are known, with their gradients. It projects onto the domain, where the paper takes a ball
    around it.

    ``constants=paper`` takes (38), with a = 2, and ``kappa`` = 3/4 unless given. The option ``alpha`` is the
    losses' strong convexity: the step is then 1 / (``alpha`` t), eta falls with it, and b is 1/3. By default
    alpha / eta is the multiple that steps just back to the violated constraints.
    """

    setting = "long-term constraints, or none; full or one-point bandit feedback"
    guarantee = "static regret O(T^(3/4)) and violation O(T^(5/8)), with constants=paper"
    message = "d (d + 4 with the default step)"
    kinds = frozenset({"consensus", "constrained"})
    handles_balanced_network = True

    def __init__(
        self,
        setup: Setup,
        *,
        feedback: Literal["full", "one-point"] = "full",
        constants: Constants = "adaptive",
        kappa: Exponent | None = None,
        alpha: Positive | None = None,
        G: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        self.p, T = (
            setup.problem.constraint_count,
            printed(constants, setup.problem, kappa=kappa, alpha=alpha, G=G),
        )
        self.explorer = Explorer(setup, constants != "paper") if feedback == "one-point" else None
        if self.explorer:
            self.sees = frozenset({"t", "values", "constraints", "jacobian"})
        #: alpha / eta, or 0 to find it in each round; and the fraction of exploration as c / t^a.
        self.pull, self.exploration = 0.0, (0.75, 1 / 8)
        if not T:
            self.steps = Steps(setup, reach=self.explorer.radius / 2 if self.explorer else None)
            return
        self.pull = 1 / (_A * max(self.p, 1) * (G or setup.gradient_bound()) ** 2)
        if kappa and alpha:
            raise InputError("give either --set kappa or --set alpha, not both")
        power = 1.0 if alpha else kappa or _KAPPA
        self.steps = Steps(setup, (1 / alpha, 1.0) if alpha else (self.pull / T**power, 0))
        if self.explorer:
            self.exploration = min(T ** (-power / 3) / self.explorer.radius, 1.0), 0

    def init(self) -> State:
        x = self.setup.start()
        x = self.explorer.project(x, self.exploration[0]) if self.explorer else x
        return State(x=x, usual=np.zeros((len(x), 1)), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        x, t, explorer = state.x, feedback.t, self.explorer
        if explorer:
            scale, power = self.exploration
            fraction = scale / t**power
            value = feedback.values(explorer.around(x, t, fraction)[:, None])
            g, losses = explorer.estimate(state, t, fraction, value)[:, 0], None
        else:
            g, losses = feedback.gradient, self.steps.losses(state, feedback)
        y = x - self.steps(state, t, g, losses=losses) * g
        if self.p and t > 1:  # the first multipliers are 0
            y -= self._penalty(np.maximum(feedback.constraints, 0.0), feedback.jacobian)
        y = self.steps.mix(state, mix, y=y).y
        state.x = explorer.project(y, fraction) if explorer else self.domain.project(y)

    def _penalty(self, excess: Array, jacobian: Array) -> Array:
        """(alpha / eta) J^T excess. By default the multiple is Polyak's step."""
        v = np.vecdot(jacobian.mT, excess[:, None])
        if self.pull:
            return self.pull * v
        length = np.vecdot(v, v)
        return (np.vecdot(excess, excess) / np.where(length, length, 1.0))[:, None] * v
