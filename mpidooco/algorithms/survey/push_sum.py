"""Online gradient descent on directed graphs, where only the columns of P sum to 1."""

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Steps
from mpidooco.arrays import Array, State, kernel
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
        t, g, steps = feedback.t, feedback.gradient, self.steps
        x = steps.mix(state, lambda values: _ratios(mix(_weighted(values, state.mass)), state.mass), state.x)
        losses = steps.losses(state, feedback)
        s = _per_mass(g, state.mass, t ** (-1 / 3) / 2 if steps.adaptive else 0.0)
        state.x = self.domain.project(_descend(x, steps(state, t, s, losses=losses), s, g, losses))


@kernel
def _weighted(values: Array, mass: Array) -> Array:
    """(phi values, phi)."""
    message = np.empty((len(values), values.shape[1] + 1))
    for i in range(len(values)):
        message[i, -1] = mass[i]
        for j in range(values.shape[1]):
            message[i, j] = mass[i] * values[i, j]
    return message


@kernel
def _ratios(mixed: Array, mass: Array) -> Array:
    """Undo :func:`_weighted`, and keep the new masses, which must not underflow."""
    values = np.empty((len(mixed), mixed.shape[1] - 1))
    for i in range(len(values)):
        mass[i] = max(mixed[i, -1], 1e-100)
        for j in range(values.shape[1]):
            values[i, j] = mixed[i, j] / mixed[i, -1]
    return values


@kernel
def _per_mass(g: Array, mass: Array, least: float) -> Array:
    s = np.empty(g.shape)
    for i in range(len(g)):
        for j in range(g.shape[1]):
            s[i, j] = g[i, j] / max(mass[i], least)
    return s


@kernel
def _descend(x: Array, alpha: Array, s: Array, g: Array, losses: Array) -> Array:
    """x - alpha s. Given the losses, no further than where the loss's tangent reaches 0."""
    moved = np.empty(x.shape)
    for i in range(len(x)):
        step, fall = alpha[i, 0], 0.0
        for j in range(x.shape[1]):
            fall += s[i, j] * g[i, j]
        if losses.shape[1] and step * fall > losses[i, 0]:
            step = losses[i, 0] / fall
        for j in range(x.shape[1]):
            moved[i, j] = x[i, j] - step * s[i, j]
    return moved
