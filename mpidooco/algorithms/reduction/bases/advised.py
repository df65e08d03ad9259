"""The adaptive Ader: one forecaster that sees every block, as an expert in each instance of Ader."""

from collections.abc import Callable

import numpy as np

from mpidooco.algorithms.reduction.bases.ader import advise
from mpidooco.algorithms.reduction.bases.base import DelayedLearner, Surrogate
from mpidooco.algorithms.reduction.bases.forecaster import Forecaster
from mpidooco.arrays import Array, State


class Advised(DelayedLearner):
    """Ader under delays, whose expert 0 stands wherever the shared forecaster last said.

    Ader's bound holds whatever that expert does. So it may be moved even after the round was decided,
    until it is played. Without a bounded domain Ader has no other expert, and the forecast is the decision.
    """

    revises = True

    def __init__(self, aders: DelayedLearner) -> None:
        super().__init__(aders.task)
        self.aders, self.forecaster = aders if self.domain.bounded else None, Forecaster(self.domain)
        self._no_alarm = np.zeros((self.task.copies, 1))

    def init(self) -> State:
        return State(
            forecaster=self.forecaster.init(self.task.start()), aders=self.aders and self.aders.init()
        )

    def decide(self, state: State) -> Array:
        if not self.aders:
            return state.forecaster.x
        self.aders.decide(state.aders)
        return self.revise(state, state.aders.decided, self._no_alarm)

    def revise(self, state: State, round: int, alarm: Array) -> Array:
        if not self.aders:
            return state.forecaster.x
        return advise(self.aders.awaiting(state.aders, round), state.forecaster.x, alarm)

    def prepare(self, state: State, latest: Surrogate) -> list[Callable[[], None]]:
        return self.forecaster.prepare(state.forecaster, latest)

    def receive(self, state: State, round: int, loss: Surrogate) -> None:
        if self.aders:
            self.aders.receive(state.aders, round, loss)

    def weights(self, state: State) -> Array:
        """The forecaster's smoothers, and then the descents from the smallest step to the largest."""
        smoothers = state.forecaster.weights
        weights = self.aders.weights(state.aders) if self.aders else None
        return smoothers if weights is None else np.hstack([weights[:, :1] * smoothers, weights[:, 1:]])

    def expert_names(self) -> list[str]:
        return self.forecaster.names() + (self.aders.expert_names()[1:] if self.aders else [])
