"""Decentralized online gradient descent."""

from typing import Any, Literal

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Schedule, Steps
from mpidooco.arrays import Array, State, bind, lean_kernel, per_state
from mpidooco.errors import InputError
from mpidooco.messaging.message import Message, model, statistic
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
        self._prepared = per_state(self._prepare, "x", "units")
        self._latest: tuple[Any, ...] = (None,) * 5

    def init(self) -> State:
        return State(x=self.setup.start(), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        """It changes ``state.x`` in place."""
        x, units, message, find_eta, descend = self._latest
        if x is not state.x or units is not state.units:  # as `_prepared` does, without the cost of a call
            x, units, message, find_eta, descend = self._latest = self._prepared(state)
        g, steps = feedback.borrow_gradient(), self.steps
        if self.schedule:
            c, power = self.schedule
            mix.average(message)
            descend(g, c / feedback.t**power if power else c)
        else:
            losses = np.ascontiguousarray(feedback.suffered(x), float) if steps.polyak else steps.no_losses
            find_eta(feedback.t, g, losses)
            mix.average(message)
            descend(g, steps.alpha)
        if (inside := self.domain.project(x)) is not x:
            x[:] = inside

    def _prepare(self, state: State) -> tuple[Any, ...]:
        x, steps = state.x, self.steps
        mean = np.empty_like(x)
        message = Message(x=model(x, out=mean), units=statistic(state.units))
        kernel, eta = (_descend, 0.0) if self.schedule else (_descend_each, steps.alpha)
        find_eta = None if self.schedule else steps.bound(state)
        return x, state.units, message, find_eta, bind(kernel, (x, mean), (x, eta))


@lean_kernel
def _descend(x: Array, mean: Array, g: Array, eta: float) -> None:
    for i in range(len(x)):
        for j in range(x.shape[1]):
            x[i, j] = mean[i, j] - eta * g[i, j]


@lean_kernel
def _descend_each(x: Array, mean: Array, g: Array, eta: Array) -> None:
    for i in range(len(x)):
        _descend(x[i : i + 1], mean[i : i + 1], g[i : i + 1], eta[i, 0])
