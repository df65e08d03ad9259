"""Distributed online primal-dual mirror descent for games."""

from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Mix, Setup
from mpidooco.algorithms.steps import Constants, Exponent, Steps, is_printed
from mpidooco.algorithms.survey.bandit import Explorer
from mpidooco.algorithms.survey.primal_dual import PrimalDual, ascend, lagrangian
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.plugins import Positive
from mpidooco.problems.feedback import Feedback

MAX_ESTIMATES = 25_000_000


class DisOPDMOG(PrimalDual):
    """Algorithm 11 of Li, Xie and Li (2023), from Meng and others. Player i estimates every player's action::

        s             = grad_i f_i(t)(its estimates) + grad g_i(t)^T lambda~_i(t)
        x_i(t+1)      = (1 - w) x_i(t) + w project(x_i(t) - alpha s)
        lambda_i(t+1) = max((1 - beta gamma) lambda~_i(t) + gamma g_i(t), 0)

    and then averages its estimates with its neighbours', but for its own action. With ``feedback=one-point``
    it keeps no estimates: it plays near x, and takes s from its cost and g at what all the players did.

    ``constants=paper`` takes w = t^-a1, alpha = ``step`` w, beta = t^-a2 and gamma = t^(a2 - 1), and explores
    by the share (t + 1)^-a3 of the domain. Unless given, ``a1`` is 0.45, ``a2`` 0.1, ``a3`` 0.11 and ``step``
    1. ``step`` is the scale of the mirror map, which the survey leaves open.

    The printed estimates lag n times longer than an average does, and players who trust them overshoot
    together. So by default a player adds n times each move to its own entry, which keeps the mean estimate
    exact. The steps are then those of :class:`Steps`, with alpha over 2 sqrt n; w is 1 and beta is 0.
    """

    setting = "strongly monotone games with coupled constraints; full or one-point bandit feedback"
    guarantee = (
        "dynamic regret and violation sublinear while the equilibrium moves slowly, with constants=paper"
    )
    message = "n d + p, or p with bandit feedback (4 more with the default step)"
    needs_exact_mixing = True
    kinds = frozenset({"game"})

    def __init__(
        self,
        setup: Setup,
        *,
        feedback: Literal["full", "one-point"] = "full",
        constants: Constants = "adaptive",
        a1: Exponent | None = None,
        a2: Exponent | None = None,
        a3: Exponent | None = None,
        step: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        self.explorer = Explorer(setup, constants != "paper") if feedback == "one-point" else None
        n, d = setup.problem.learners, self.domain.dimension
        if self.explorer:
            self.sees = frozenset({"t", "value", "constraints"})
        elif n * n * d > MAX_ESTIMATES:
            raise InputError(
                f"{n:,} players would estimate {n * n * d:,} numbers; the limit is {MAX_ESTIMATES:,}. "
                "--set feedback=one-point keeps no estimates"
            )
        self.a1, self.a3, self.steps = a1 or 0.45, a3 or 0.11, Steps(setup, caution=2 * n**0.5)
        if is_printed(constants, a1=a1, a2=a2, a3=a3, step=step):
            self.steps = Steps(setup, (step or 1.0, self.a1), (1.0, 1 - (a2 or 0.1)))
        if a3 and not self.explorer:
            raise InputError("--set a3 goes with --set feedback=one-point")
        self.n, self.everyones = n, setup.problem.domain
        #: Where each player's own action lies among the estimates.
        self.own = np.add.outer((np.arange(len(setup.hosted)) * n + setup.hosted) * d, np.arange(d))

    def exploration(self, t: int) -> float:
        return (t + 1) ** (-1 / 3) / 4 if self.steps.adaptive else (t + 1) ** -self.a3

    def init(self) -> State:
        state = super().init()
        m = len(state.x)
        if self.explorer:
            state.z = self.explorer.project(state.x, self.exploration(1))
            state.x = self.explorer.around(state.z, 1, self.exploration(1))
            state.usual = np.zeros((m, 1 + self.p))
        else:
            state.estimates = np.tile(np.resize(self.everyones.start, self.n * state.x.shape[1]), (m, 1))
        return state

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        if self.explorer:
            self._explore(state, feedback, mix, self.explorer)
        else:
            self._estimate(state, feedback, mix)

    def _estimate(self, state: State, feedback: Feedback, mix: Mix) -> None:
        """Step along the gradient at the estimates, and renew them."""
        x, estimates, g = state.x, state.estimates, feedback.constraints
        mixed = self.steps.mix(state, mix, multipliers=state.multipliers, estimates=estimates)
        everyone = self.everyones.project(estimates.reshape(-1, x.shape[1]))  # tracking can leave it
        everyone.put(self.own, x)
        slopes = feedback.own_gradient(everyone.reshape(len(x), -1, x.shape[1])), feedback.jacobian
        state.x = self._move(state, feedback.t, x, slopes, g, mixed.multipliers)
        state.estimates = mixed.estimates
        told = state.estimates.take(self.own) + self.n * (state.x - x) if self.steps.adaptive else state.x
        state.estimates.put(self.own, told)

    def _explore(self, state: State, feedback: Feedback, mix: Mix, explorer: Explorer) -> None:
        """Step along the one-point estimate, and choose the next point to try."""
        t, g = feedback.t, feedback.constraints
        slopes = explorer.slopes(state, t, self.exploration(t), feedback.value, g)
        mixed = self.steps.mix(state, mix, multipliers=state.multipliers)
        state.z = self._move(state, t, state.z, slopes, g, mixed.multipliers)
        state.x = explorer.around(state.z, t + 1, self.exploration(t + 1))

    def _move(
        self, state: State, t: int, x: Array, slopes: tuple[Array, Array], g: Array, multipliers: Array
    ) -> Array:
        """Update lambda from lambda~, and return the next x."""
        steps, s = self.steps, lagrangian(*slopes, multipliers)
        y = x - steps(state, t, s) * s
        y = self.explorer.project(y, self.exploration(t)) if self.explorer else self.domain.project(y)
        damping = 0.0 if steps.adaptive else 1 / t
        state.multipliers = ascend(multipliers, damping, steps.gamma(state, t, *slopes), g)
        return y if steps.adaptive else x + t**-self.a1 * (y - x)
