"""The distributed online algorithm for local constraints that change."""

from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Mix, Setup
from mpidooco.algorithms.steps import Constants, Exponent, Steps, is_printed
from mpidooco.algorithms.survey.bandit import Explorer
from mpidooco.algorithms.survey.primal_dual import PrimalDual, ascend, lagrangian, linearise, traded_steps
from mpidooco.arrays import Array, State
from mpidooco.plugins import Positive
from mpidooco.problems.feedback import Feedback


class DOA(PrimalDual):
    """Algorithm 7 of Li, Xie and Li (2023), from Yi and others.

    With h = max(g_i(t), 0) at x_i(t), and its Jacobian H::

        x_i(t+1)      = project(sum_j P_ij x_j(t) - alpha (grad f_i(t) + H^T lambda_i(t)))
        lambda_i(t+1) = max((1 - beta gamma) lambda_i(t) + gamma (h + H (x_i(t+1) - x_i(t))), 0)

    ``constants=paper`` takes alpha = ``step`` / t^kappa, beta = 1 / t^kappa and gamma = 1 / t^(1 - kappa),
    where ``kappa`` is 1/2 unless given. The option ``alpha`` is the losses' strong convexity, and makes the
    primal step 1 / (``alpha`` t). With ``feedback=two-point``, the gradients of f and g are estimated from
    their values at x and at a point r / (t + 1) away, and the domain is shrunk.
    """

    setting = "local constraints that change, or none; full or two-point bandit feedback"
    guarantee = "static regret O(sqrt T) and violation O(T^(3/4)), with constants=paper"
    message = "d (d + 4 with the default step)"
    kinds = frozenset({"consensus", "constrained"})

    def __init__(
        self,
        setup: Setup,
        *,
        feedback: Literal["full", "two-point"] = "full",
        constants: Constants = "adaptive",
        kappa: Exponent | None = None,
        step: Positive | None = None,
        alpha: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        self.explorer = Explorer(setup, centred=False) if feedback == "two-point" else None
        if self.explorer:
            self.sees = frozenset({"t", "values", "constraints", "constraint_values"})
        self.constrained = self.p > 0
        # An estimate is sqrt d times as long as the gradient. Polyak's limit makes it safe to step as far.
        bold = self.explorer and setup.problem.nonnegative and not self.constrained
        caution = self.domain.dimension**-0.5 if bold else 1.0
        self.steps = Steps(setup, caution=caution)
        if is_printed(constants, kappa=kappa, step=step, alpha=alpha):
            self.steps = traded_steps(setup, kappa or 0.5, step, alpha)

    def init(self) -> State:
        state = super().init()
        if self.explorer:
            state.x = self.explorer.project(state.x, 1 / 2)
        return state

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        x, t, explorer = state.x, feedback.t, self.explorer
        s, jacobian, losses = self._observe(state, t, feedback)
        if self.constrained:
            h = np.maximum(feedback.constraints, 0.0)
            H = jacobian * (h > 0)[:, :, None]
            gamma = self.steps.gamma(state, t, s, jacobian)
            s = lagrangian(s, H, state.multipliers)
        alpha = self.steps(state, t, s, losses=losses)
        moved = self.steps.mix(state, mix, x=x).x - alpha * s
        state.x = explorer.project(moved, 1 / (t + 2)) if explorer else self.domain.project(moved)
        if self.constrained:
            ahead = linearise(h, H, x, state.x)
            state.multipliers = ascend(state.multipliers, 1 / t, gamma, ahead)

    def _observe(self, state: State, t: int, feedback: Feedback) -> tuple[Array, Array, Array]:
        """The gradient of f and the Jacobian of g, or their estimates, and the losses."""
        explorer, jacobian = self.explorer, np.empty(0)
        if not explorer:
            jacobian = feedback.jacobian if self.constrained else jacobian
            return feedback.gradient, jacobian, self.steps.losses(state, feedback)
        fraction = 1 / (t + 1)
        points = explorer.pair(state.x, t, fraction)
        if self.constrained:
            jacobian = explorer.difference(t, fraction, feedback.constraint_values(points))
        values = feedback.values(points)
        return explorer.difference(t, fraction, values[:, :, None])[:, 0], jacobian, values[:, :1]
