"""Learners that never communicate: what the network has to beat."""

from typing import cast

from mpidooco.algorithms.base import Mix
from mpidooco.algorithms.dogd import DOGD
from mpidooco.arrays import State
from mpidooco.messaging.message import Message
from mpidooco.problems.base import Feedback


class _Alone:
    def average(self, message: Message) -> None:
        for field in message.fields.values():
            if field.out is not None:
                field.out[...] = field.values


_ALONE = cast(Mix, _Alone())


class Local(DOGD):
    """:class:`DOGD` with P = I: online gradient descent on each learner's own losses."""

    setting = "a baseline: no communication"
    guarantee = "none on the global loss"
    message = "none"
    exchanges_per_round = 0
    handles_directed_network = True

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        super().step(state, feedback, _ALONE)
