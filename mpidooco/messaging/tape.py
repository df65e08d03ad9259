"""Record what all learners send and hear, and play it back to some of them, to check placement."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from mpidooco.arrays import Array
from mpidooco.messaging.channel import Channel
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.message import Field
from mpidooco.messaging.neighbours import Neighbours
from mpidooco.messaging.ragged import Ragged
from mpidooco.network.mixing import Network
from mpidooco.parallel.world import World

Entry = tuple[dict[str, Any], dict[str, Any]]  # what was sent, and what was heard


class Tape(Exchange):
    """The exchange of one process that hosts all learners. It stands in for its own links, to see them."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, World())
        self.entries: list[Entry] = []
        self.part, self.neighbours = slice(None), Neighbours(network, self.hosted)

    def use(self, stages: Any) -> None:
        super().use(stages)
        self._staged = True

    def carry(self, fields: Mapping[str, Field]) -> dict[str, Any]:
        heard, everyone = self._whole.carry(fields), np.arange(self._learners)
        sent = {name: field.values[everyone] for name, field in fields.items()}
        self.entries.append((sent, {name: values[everyone] for name, values in heard.items()}))
        return heard

    def joint(self, rows: Array) -> Array:
        self.entries.append(({"rows": np.array(rows)},) * 2)
        return rows

    def _channel(self) -> Channel:
        channel = super()._channel()
        self._whole = channel.links
        for name in ("weight", "hearing", "telling", "total"):
            setattr(self, name, getattr(self._whole, name)[self.part])
        channel.links = self  # type: ignore[assignment]
        return channel


class Playback(Tape):
    """For some of the learners on their own: they must send what the tape says, and hear what it says."""

    def __init__(self, tape: Tape, part: range) -> None:
        super().__init__(tape.network)
        self.part, self._learners = slice(part.start, part.stop), len(part)
        self.neighbours = Neighbours(tape.network, part)
        self.remaining: Iterator[Entry] = iter(tape.entries)

    def carry(self, fields: Mapping[str, Field]) -> dict[str, Any]:
        heard = self._next({name: field.values for name, field in fields.items()})
        return {name: values[self.part] for name, values in heard.items()}

    def joint(self, rows: Array) -> Array:
        return self._next({"rows": rows})["rows"]

    def _next(self, sent: dict[str, Any]) -> dict[str, Any]:
        recorded, heard = next(self.remaining, ({}, {}))
        assert recorded.keys() == sent.keys(), "placement: the exchanges depend on who is hosted"
        message = "placement: what a learner sends depends on who else is hosted with it"
        for name, values in sent.items():
            for own, theirs in zip(_numbers(values), _numbers(recorded[name][self.part]), strict=True):
                assert own.shape == theirs.shape, message
                if not np.array_equal(own, theirs):
                    assert_allclose(own, theirs, rtol=1e-9, atol=1e-9, err_msg=message)
        return heard


def _numbers(values: Array | Ragged) -> list[Array]:
    if isinstance(values, Ragged):
        return [values.lengths, *_numbers(values.data)]
    return [values[name] for name in values.dtype.names] if values.dtype.names else [values]
