"""The way of a message in general: stages, links, the stages again, the inbox, and an aggregator."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.messaging.compression import Compression
from mpidooco.messaging.inbox import Delivery, Inbox, file, weighted_mean
from mpidooco.messaging.latency import Latency
from mpidooco.messaging.liars import Liars
from mpidooco.messaging.links import Links
from mpidooco.messaging.message import Field, dense
from mpidooco.messaging.ragged import Ragged
from mpidooco.messaging.robust import Robust
from mpidooco.messaging.stage import Stage, Turn
from mpidooco.settings import Settings

#: The most numbers that a rank keeps of its neighbours' messages: 4 GB.
MAX_KEPT = 500_000_000


def make_stages(settings: Settings, learners: int) -> tuple[Stage, ...]:
    """The stages that the settings turn on, in the order of sending."""
    if settings.attack and not settings.liars:
        raise InputError("--attack goes with --liars K")
    if settings.liars >= learners:
        raise InputError(f"--liars {settings.liars} leaves none of the {learners} learner(s) honest")
    latency = Latency.parse(str(settings.latency or 0), settings.seed)
    # Compression is last, so that it decodes every message, in order, before any is forged or held back.
    stages = (
        Robust(settings.robust) if settings.robust else None,
        latency if latency.lateness else None,
        Liars.parse(settings.attack or "flip", learners - settings.liars) if settings.liars else None,
        Compression.parse(settings.compress) if settings.compress else None,
    )
    return tuple(filter(None, stages))


@lru_cache
def _kind(*layout: tuple[str, np.dtype, tuple[int, ...]]) -> str:
    return " ".join(f"{name}:{dtype}{list(shape)}" for name, dtype, shape in layout)


class Channel:
    """``state`` holds the inbox and the stages' states, apart for each set of fields' names and types."""

    def __init__(self, links: Links, stages: Sequence[Stage], state: State) -> None:
        self.links, self.stages, self.state = links, stages, state

    def hear(self, fields: dict[str, Field], number: int) -> Inbox:
        """Make the exchange of that number."""
        return self._exchange(*self._begin(fields, number))

    def mean(self, fields: dict[str, Field], number: int) -> dict[str, Array]:
        """:meth:`hear`, and aggregate each field."""
        state, turn = self._begin(dense(fields), number)
        stages = list(zip(self.stages, state.stages, strict=True))
        for stage, own in stages:
            fields = stage.propose(own, fields)
        turn = turn._replace(fields=fields)
        inbox, means = self._exchange(state, turn), {}
        for name, field in fields.items():
            found = (stage.aggregate(own, name, inbox, turn) for stage, own in stages)
            mean = next((mean for mean in found if mean is not None), None)
            means[name] = weighted_mean(field.values, inbox[name], inbox) if mean is None else mean
        for stage, own in stages:
            stage.conclude(own, means, turn)
        return means

    def _begin(self, fields: dict[str, Field], number: int) -> tuple[State, Turn]:
        turn = Turn(number, fields, self.links.neighbours, self.links.telling)
        kind = _kind(*[(name, f.values.dtype, f.row_shape) for name, f in fields.items()])
        if kind not in vars(self.state):
            self._admit(fields)
            inbox = State(round=np.zeros(turn.neighbours.shape, np.int64), fields=State())
            setattr(self.state, kind, State(inbox=inbox, stages=[stage.init(turn) for stage in self.stages]))
        return getattr(self.state, kind), turn

    def _exchange(self, state: State, turn: Turn) -> Inbox:
        links, fields, stages = self.links, turn.fields, list(zip(self.stages, state.stages, strict=True))
        for stage, own in stages:
            fields = stage.send(own, fields, turn)
        delivery = Delivery(links.carry(fields), turn.round * links.hearing)
        for stage, own in reversed(stages):
            delivery = stage.receive(own, delivery, turn)
        inbox = file(state.inbox, delivery, links.weight, links.total)
        for stage, own in stages:
            inbox = stage.screen(own, inbox, turn)
        return inbox

    def _admit(self, fields: dict[str, Field]) -> None:
        for name, field in fields.items():
            if self.stages and (field.kind == "mass" or isinstance(field.values, Ragged)):
                what, stage = "a mass" if field.kind == "mass" else "ragged", self.stages[0]
                raise InputError(
                    f"the field {name} is {what}, so it must arrive exactly and once, "
                    f"but {stage.flag} makes messages {stage.effect}"
                )
        width = sum(math.prod(field.row_shape) for field in fields.values())
        kept = math.prod(self.links.neighbours.shape) * width * (1 + sum(s.lateness + 1 for s in self.stages))
        if kept > MAX_KEPT:
            raise InputError(
                f"a rank would keep {kept:,} numbers of its neighbours' messages; the limit is {MAX_KEPT:,}. "
                "Use more ranks, a smaller --latency, or a graph whose largest degree is smaller"
            )
