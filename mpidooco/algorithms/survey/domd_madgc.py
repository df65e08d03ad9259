"""Mirror descent with many exchanges of decisions and gradients in each round."""

import math

import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.steps import Constants, Steps
from mpidooco.algorithms.survey.mirror import Divergence, Mirror
from mpidooco.arrays import Array, State, per_state
from mpidooco.messaging.message import Message, statistic
from mpidooco.plugins import Count, Positive
from mpidooco.problems.base import Feedback

_PLAIN_GOSSIP = np.tile([1.0, 0.0, 0.0], (1024, 1))


class DOMDMADGC(Algorithm):
    """Algorithm 3 of Li, Xie and Li (2023), from Eshraghi and Liang::

        K(t)             = max(1, ceil(-2 log t / log sigma2))
        y_i(t), ghat_i(t) = sum_j (P^K(t))_ij (x_j(t), g_j(t))
        x_i(t+1)         = argmin_x alpha <x, ghat_i(t)> + D(x, y_i(t))

    That is K(t) exchanges a round, hundreds on a sparse graph; ``exchanges`` caps it. The printed condition
    on alpha is only a range, below 1 / mu: ``constants=paper`` takes min(0.1, 1 / (2 mu)), and ``step`` any
    other.
    """

    setting = "strongly convex, smooth losses; several exchanges a round"
    guarantee = "dynamic regret O(1 + P_T), with a constant step"
    message = "2d (2d + 4 with the default step), about 2 log t / (1 - sigma2) times a round"
    needs_exact_mixing = True
    handles_balanced_network = True

    def __init__(
        self,
        setup: Setup,
        *,
        mirror: Divergence = "euclidean",
        constants: Constants = "adaptive",
        step: Positive | None = None,
        exchanges: Count | None = None,
    ) -> None:
        super().__init__(setup)
        if step is None and constants == "paper":
            step = 1 / max(10, 2 * setup.problem.strong_convexity)
        self.mirror = Mirror(self.domain, mirror)
        self.steps = Steps(setup, None if step is None else (step, 0), reach=self.mirror.reach)
        sigma2, self.most = setup.network.sigma2, exchanges or math.inf
        self.log_rate = -math.log(sigma2) if sigma2 else math.inf
        last = setup.problem.rounds if setup.problem.seekable else None  # a `Learner` may outlive its hint
        self.exchanges_per_round = self.exchanges(last or 2**63)
        self._prepared = per_state(self._prepare, "units")

    def exchanges(self, t: int) -> int:
        return int(min(max(1, math.ceil(2 * math.log(t) / self.log_rate)), self.most))

    def init(self) -> State:
        return State(x=self.setup.start(), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        y, ghat, message, previous = self._prepared(state)
        y[:], ghat[:] = state.x, feedback.gradient
        alpha = self.steps(state, feedback.t, ghat, losses=self.steps.losses(state, feedback))
        for left in range(self.exchanges(feedback.t), 0, -len(_PLAIN_GOSSIP)):
            mix.gossip(message, previous, _PLAIN_GOSSIP[:left])
        state.x = self.mirror(y, ghat, alpha)

    def _prepare(self, state: State) -> tuple[Array, Array, Message, Message]:
        """Room for y and ghat, their message, and one for the momentum that plain gossip does not use."""
        y, ghat, *unused = np.zeros((4, *state.x.shape))
        previous = Message(x=unused[0], gradient=unused[1], units=statistic(np.zeros_like(state.units)))
        return y, ghat, Message(x=y, gradient=ghat, units=statistic(state.units)), previous
