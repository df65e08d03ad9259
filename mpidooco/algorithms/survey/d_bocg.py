"""Distributed block online conditional gradient: no projection, and one exchange a block."""

import math

import numpy as np

from mpidooco.algorithms.base import Blocked, Mix, Setup
from mpidooco.algorithms.steps import Constants, Steps, printed
from mpidooco.arrays import Array, State
from mpidooco.network.mixing import Network
from mpidooco.plugins import Count, Positive
from mpidooco.problems.base import Feedback, Problem
from mpidooco.problems.domains import Domain

_SHORT_BLOCK = 4


class DBOCG(Blocked):
    """Algorithms 4 and 5 of Li, Xie and Li (2023), from Wan and others. After block m, of K rounds::

        F(x)     = <z_i(m), x> + (m - 1) mu K |x|^2 / 2 + beta |x - start|^2
        x_i(m+1) = M steps of conditional gradient on F, from x_i(m)
        z_i(m+1) = sum_j P_ij z_j(m) + (the block's summed gradient) - mu K x_i(m)

    ``constants=paper`` takes K, M and beta from (35), or from (36) for strongly convex losses. Its beta is so
    large that little moves. By default K = M = 4 and mu = 0, F takes z_i(m+1), and 2 beta is 1 / alpha of
    :class:`Steps`.
    """

    setting = "convex losses; a linear oracle in place of projections"
    guarantee = "static regret O(T^(3/4)), or about T^(2/3) if strongly convex, with constants=paper"
    message = "d (d + 4 with the default step), once a block"
    needs_bounded_domain = handles_balanced_network = True

    def __init__(
        self,
        setup: Setup,
        *,
        constants: Constants = "adaptive",
        block: Count | None = None,
        G: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        self.block, self.mu, self.beta = block or _SHORT_BLOCK, 0.0, 0.0
        if T := printed(constants, setup.problem, G=G):
            self.mu = setup.problem.strong_convexity
            self.block = block or round((T / math.log(max(T, 3))) ** (2 / 3) if self.mu else math.sqrt(T))
            scale = (
                setup.network.learners**0.25 * T**0.75 / (math.sqrt(setup.network.gap) * self.domain.radius)
            )
            self.beta = self.mu * self.block or scale * (G or setup.gradient_bound())
        self.steps = Steps(setup, (1.0, 0) if constants == "paper" else None)
        self.facts = {"block": self.block}

    @classmethod
    def objection(cls, problem: Problem, network: Network) -> str | None:
        lacking = type(problem.domain).minimise_linear is Domain.minimise_linear
        return super().objection(problem, network) or (
            "it needs a domain with a linear oracle" if lacking else None
        )

    def init(self) -> State:
        x = self.setup.start()
        return State(x=x, z=np.zeros_like(x), summed=np.zeros_like(x), units=self.steps.init(), t=0)

    def held(self, state: State) -> int:
        return self.block - state.t % self.block

    def advance(self, state: State, mix: Mix, rounds: int) -> None:
        state.t += rounds

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        state.t += 1
        state.summed += feedback.gradient
        m, rest = divmod(state.t, self.block)
        if rest:
            return
        alpha = self.steps(state, m, state.summed, losses=self.steps.losses(state, feedback))
        z = self.steps.mix(state, mix, z=state.z).z + state.summed
        if self.steps.adaptive:
            lowest = self.domain.start - alpha * z
        else:
            z -= self.mu * self.block * state.x
            lowest = (2 * self.beta * self.domain.start - state.z) / (
                (m - 1) * self.mu * self.block + 2 * self.beta
            )
        state.x = self._approach(state.x, lowest)
        state.z, state.summed[:] = z, 0.0

    def warm_up(self) -> None:
        state = self.init()
        self.steps(state, 1, state.summed)
        self._approach(state.x, state.z)

    def _approach(self, x: Array, lowest: Array) -> Array:
        """Algorithm 5, with exact line search. F is a multiple of |x - lowest|^2, plus a constant."""
        for _ in range(self.block):
            slope = x - lowest
            way = x - self.domain.minimise_linear(slope)
            share = np.vecdot(slope, way) / (np.vecdot(way, way) + 1e-300)
            x = x - np.minimum(np.maximum(share, 0.0), 1.0)[:, None] * way
        return x
