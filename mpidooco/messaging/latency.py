"""``--latency``: messages arrive late, and a learner averages with the latest that it has."""

import re
from dataclasses import dataclass

import numpy as np

from mpidooco.arrays import State
from mpidooco.errors import InputError
from mpidooco.messaging.inbox import Delivery
from mpidooco.messaging.stage import Stage, Turn
from mpidooco.problems import draws

MAX_LATENCY = 1000


@dataclass(frozen=True, kw_only=True)
class Latency(Stage):
    """Each message waits at its listener for ``lateness`` exchanges or, if ``random``, for 0 to that many."""

    flag, effect = "--latency", "late"

    lateness: int
    random: bool
    seed: int

    @classmethod
    def parse(cls, text: str, seed: int) -> "Latency":
        found = re.fullmatch(r"(random:)?([0-9]{1,9})", text.strip().lower())
        if not found or int(found[2]) > MAX_LATENCY:
            raise InputError(f"--latency takes K or random:K, for 0 to {MAX_LATENCY:,} rounds, not {text!r}")
        return cls(lateness=int(found[2]), random=bool(found[1]), seed=seed)

    def init(self, turn: Turn) -> State:
        """A ring of the last messages on each link, with when each was sent and when it is due."""
        sent, due = np.zeros((2, *turn.neighbours.shape, self.lateness + 1), np.int64)
        return State(clock=0, sent=sent, due=due, waiting=State())

    def receive(self, state: State, delivery: Delivery, turn: Turn) -> Delivery:
        state.clock += 1
        place, (m, degree, length) = state.clock % (self.lateness + 1), state.sent.shape
        delay = self.lateness
        if self.random:
            rounds = range(turn.round, turn.round + 1)
            delay = (
                length * draws.uniform(self.seed, "latency", rounds, turn.neighbours.hosted, degree)[0] // 1
            )
        state.sent[:, :, place], state.due[:, :, place] = delivery.round, state.clock + delay
        arriving = np.where(state.due == state.clock, state.sent, 0)
        newest = np.arange(m)[:, None], np.arange(degree), arriving.argmax(axis=2)
        waiting = vars(state.waiting)
        for name, values in delivery.fields.items():
            if name not in waiting:
                waiting[name] = np.zeros((m, degree, length, *values.shape[2:]), values.dtype)
            waiting[name][:, :, place] = values
        return Delivery({name: waiting[name][newest] for name in delivery.fields}, arriving[newest])
