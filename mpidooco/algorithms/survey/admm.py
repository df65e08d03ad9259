"""Online ADMM, with a message of its own for each neighbour."""

from typing import Annotated

import msgspec
import numpy as np

from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.dogd import Decay, chosen
from mpidooco.algorithms.steps import Steps
from mpidooco.arrays import State
from mpidooco.messaging.inbox import weighted_mean
from mpidooco.messaging.message import per_neighbour, statistic
from mpidooco.messaging.stage import Stage
from mpidooco.plugins import Positive
from mpidooco.problems.base import Problem
from mpidooco.problems.feedback import Feedback

Relaxation = Annotated[float, msgspec.Meta(gt=0, lt=1)]


class ADMM(Algorithm):
    """Relaxed ADMM on the constraints x_i = x_j of the links, with each round's loss made linear::

        x_i(t+1)  = project((x_i(t) - eta g_i(t) + w sum_j z_ij(t)) / (1 + w d_i))
        z_ij(t+1) = (1 - a) z_ij(t) + a (2 x_j(t+1) - z_ji(t))

    Learner i has d_i neighbours, and j sends it the last bracket. If nothing arrives, z_ij stays. The
    augmented Lagrangian's penalty is w / eta. With a constant ``step`` and losses that do not change, all
    learners reach the global minimiser, however much their losses differ.

    ``penalty`` is w, by default 1 over the largest degree, and ``relaxation`` is a. ``step`` and ``decay``
    are as in :class:`DOGD`. The default step is D-OGD's times the mean of 1 + w d_i, which slows it as much.
    """

    setting = "convex losses that differ between learners; failing links and late messages"
    message = "d for each neighbour (d + 4 with the default step)"

    def __init__(
        self,
        setup: Setup,
        *,
        step: Positive | None = None,
        decay: Decay = "none",
        penalty: Positive | None = None,
        relaxation: Relaxation = 0.5,
    ) -> None:
        super().__init__(setup)
        self.steps, self.relaxation = Steps(setup, chosen(step, decay)), relaxation
        w = penalty or 1 / max(setup.neighbours.shape[1], 1)
        self.weights = w * (setup.neighbours.speakers >= 0)
        listener, speaker = setup.network.matrix.tocoo().coords
        mean_degree = np.count_nonzero(listener != speaker) / setup.network.learners
        self.longer = 1 + w * mean_degree if self.steps.adaptive else 1.0
        self.total = 1 + self.weights.sum(axis=1, keepdims=True)

    @classmethod
    def stage_objection(cls, stage: Stage) -> str | None:
        if stage.lateness:
            return None
        return f"its multipliers would add up the errors where {stage.flag} makes messages {stage.effect}"

    @classmethod
    def numbers_per_learner(cls, problem: Problem) -> int:
        """On a sparse graph: it grows with the degree."""
        return 40 * problem.dimension

    def init(self) -> State:
        x = self.setup.start()
        return State(x=x, z=x[:, None].repeat(self.weights.shape[1], axis=1), units=self.steps.init())

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        g, z = feedback.gradient, state.z
        eta = self.longer * self.steps(state, feedback.t, g, self.steps.losses(state, feedback))
        pulled = state.x - eta * g + np.vecdot(z.mT, self.weights[:, None])
        state.x = self.domain.project(pulled / self.total)
        inbox = mix.each(z=per_neighbour(2 * state.x[:, None] - z), units=statistic(state.units))
        state.z = z + self.relaxation * inbox.fresh[:, :, None] * (inbox["z"] - z)
        state.units = weighted_mean(state.units, inbox["units"], inbox)
