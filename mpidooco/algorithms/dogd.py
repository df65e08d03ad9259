"""Decentralized online gradient descent."""

from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Schedule, Steps
from mpidooco.arrays import Array, State, bind, lean_kernel
from mpidooco.errors import InputError
from mpidooco.plugins import NonNegative, Positive
from mpidooco.problems.base import Feedback

Decay = Literal["none", "sqrt"]


def chosen(step: float | None, decay: Decay) -> Schedule | None:
    """The schedule for the options ``step`` and ``decay``, if the user chose one."""
    if step is None and decay != "none":
        raise InputError("--set decay goes with --set step")
    return None if step is None else (step, 0.5 if decay == "sqrt" else 0.0)


class DOGD(Algorithm):
    """Algorithm 1 of Li, Xie and Li (2023), with the sign of (34) corrected::

        x_i(t+1) = project(sum_j P_ij x_j(t) - eta(t) g_i(t))

    ``step`` is a constant eta, or c in c / sqrt(t) with ``decay=sqrt``. ``constants=paper`` takes the
    printed 1 / (2 sqrt t), or 1 / (2 alpha t) for alpha-strongly convex losses. The default step is that of
    :class:`Steps`.
    """

    setting = "convex or strongly convex losses"
    guarantee = "static regret O(sqrt T), or O(log T) if strongly convex, with constants=paper"
    message = "d (d + 4 with the default step)"
    handles_balanced_network = True

    def __init__(
        self,
        setup: Setup,
        *,
        step: Positive | None = None,
        decay: Decay = "none",
        constants: Constants = "adaptive",
        alpha: NonNegative | None = None,
    ) -> None:
        super().__init__(setup)
        self.schedule = chosen(step, decay)
        if step is None and (constants == "paper" or alpha):
            alpha = setup.problem.strong_convexity if alpha is None else alpha
            self.schedule = (1 / (2 * alpha), 1.0) if alpha else (0.5, 0.5)
        self.steps = Steps(setup, self.schedule)
        self.packed = np.hstack([setup.start(), self.steps.init()])
        self._state: State | None = None

    def init(self) -> State:
        return State(x=self.setup.start(), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        if state is not self._state:
            self._bind(state)
        x, g, steps = state.x, feedback.borrow_gradient(), self.steps
        if self.schedule:
            self._descend(mix(x), g, self.schedule[0] / feedback.t ** self.schedule[1])
        else:
            steps(state, feedback.t, g, steps.losses(state, feedback))
            self._pack()
            self._descend(mix(self.packed), g, 1.0)
        if (inside := self.domain.project(x)) is not x:
            x[:] = inside

    def _bind(self, state: State) -> None:
        """A state's arrays only change in place, so the calls on them are made once."""
        self._pack = bind(_pack, (self.packed, state.x, state.units), ())
        self._descend = bind(
            _descend, (state.x, state.units, self.steps.alpha), (self.packed, self.packed, 0.0)
        )
        self._state = state


@lean_kernel
def _pack(message: Array, x: Array, units: Array) -> None:
    d = x.shape[1]
    for i in range(len(x)):
        for j in range(d):
            message[i, j] = x[i, j]
        for j in range(units.shape[1]):
            message[i, d + j] = units[i, j]


@lean_kernel
def _descend(x: Array, units: Array, alpha: Array, mixed: Array, g: Array, eta: float) -> None:
    """Unpack the neighbours' average, and step from it: by alpha if there are units, else by eta."""
    d = x.shape[1]
    for i in range(len(x)):
        step = alpha[i, 0] if units.shape[1] else eta
        for j in range(d):
            x[i, j] = mixed[i, j] - step * g[i, j]
        for j in range(units.shape[1]):
            units[i, j] = mixed[i, d + j]
