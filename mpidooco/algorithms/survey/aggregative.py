"""Gradient tracking for costs that depend on the mean of all decisions."""

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Steps
from mpidooco.arrays import State
from mpidooco.plugins import Positive
from mpidooco.problems.feedback import Feedback


class AggregativeTracking(Algorithm):
    """For Example 2 of Li, Xie and Li (2023). nu tracks the mean decision, and y the mean gradient in it::

        x_i(t+1)  = project(x_i(t) - alpha (grad_1 f_i(t) + y_i(t)))
        nu_i(t+1) = sum_j P_ij nu_j(t) + x_i(t+1) - x_i(t)
        y_i(t+1)  = sum_j P_ij y_j(t) + grad_2 f_i(t+1) - grad_2 f_i(t)

    with the gradients of f_i(t) taken at x_i(t) and nu_i(t). ``constants=paper`` takes alpha = 1 / sqrt t,
    and ``step`` is a constant alpha.
    """

    setting = "each cost depends on the learner's own decision and on the mean of all"
    guarantee = "none stated; the trackers keep the exact means"
    message = "2d (2d + 4 with the default step)"
    needs_exact_mixing = True
    kinds = frozenset({"aggregative"})
    handles_balanced_network = True

    def __init__(
        self, setup: Setup, *, constants: Constants = "adaptive", step: Positive | None = None
    ) -> None:
        super().__init__(setup)
        self.steps = Steps(setup, (step, 0) if step else (1.0, 0.5) if constants == "paper" else None)

    def init(self) -> State:
        """``others`` is y less the learner's own gradient, which only the next round reveals."""
        x = self.setup.start()
        return State(x=x, mean=x.copy(), others=np.zeros_like(x), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        x = state.x
        own, common = feedback.gradients(state.mean)
        y = state.others + common
        s = own + y
        state.x = self.domain.project(x - self.steps(state, feedback.t, s) * s)
        mixed = self.steps.mix(state, mix, mean=state.mean, y=y)
        state.mean, state.others = mixed.mean + (state.x - x), mixed.y - common
