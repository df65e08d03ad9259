"""Online gradient descent on directed graphs, where only the columns of P sum to 1."""

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Steps
from mpidooco.arrays import State
from mpidooco.messaging.message import mass, statistic
from mpidooco.plugins import Positive
from mpidooco.problems.base import Feedback


class PushSum(Algorithm):
    """Projected gradient-push. Learner i holds the mass phi_i, at first 1, and the masses always sum to n::

        phi_i(t+1) = sum_j P_ij phi_j(t)
        x_i(t+1)   = project((sum_j P_ij phi_j(t) x_j(t) - alpha g_i(t)) / phi_i(t+1))

    Dividing by the mass gives every learner's loss the same weight, however lopsided the graph.
    ``constants=paper`` takes alpha = 1 / sqrt t, and ``step`` is a constant alpha.

    A learner with almost no mass would take huge steps. So by default g is divided by no less than
    t^(-1/3) / 2: such a learner counts for less at first, and in full once that falls below its mass.
    Nor does a step pass the point where the loss's tangent reaches 0.
    """

    setting = "convex losses on a directed or unbalanced graph"
    guarantee = "none stated; all losses count equally on any strongly connected graph"
    message = "d + 1 (d + 5 with the default step)"
    needs_exact_mixing = True
    handles_directed_network = True

    def __init__(
        self, setup: Setup, *, constants: Constants = "adaptive", step: Positive | None = None
    ) -> None:
        super().__init__(setup)
        self.steps = Steps(setup, (step, 0) if step else (1.0, 0.5) if constants == "paper" else None)

    def init(self) -> State:
        x = self.setup.start()
        return State(x=x, mass=np.ones(len(x)), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        t, g, steps, phi = feedback.t, feedback.gradient, self.steps, state.mass[:, None]
        mixed = mix.fields(x=phi * state.x, units=statistic(phi * state.units), phi=mass(phi))
        phi = np.maximum(mixed.phi, 1e-100)  # it must not underflow
        state.mass, state.units = phi[:, 0], mixed.units / mixed.phi
        s = g / np.maximum(phi, t ** (-1 / 3) / 2 if steps.adaptive else 0.0)
        losses = steps.losses(state, feedback)
        alpha = steps(state, t, s, losses=losses)
        if steps.polyak:
            alpha = np.minimum(alpha, losses / (np.vecdot(s, g)[:, None] + 1e-300))
        state.x = self.domain.project(mixed.x / mixed.phi - alpha * s)
