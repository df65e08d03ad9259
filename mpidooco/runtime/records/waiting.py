"""The pending queue, for records. It keeps them raw, since their encoding may change while they wait."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.live.encoder import Record
from mpidooco.errors import InputError
from mpidooco.runtime.pending import MAX_PENDING, Example, Key, Pending

#: Past this, too, the oldest is forgotten.
MAX_PENDING_BYTES = 2**27


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.isoformat() if isinstance(value, dt.date) else None


def pack(value: Any) -> bytes:
    """Records as JSON. What has no place there is a gap in any case."""
    return _ENCODER.encode(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


@dataclass(slots=True)
class Asked(Example):
    record: bytes = b""
    answer: Any = None  # what is needed to score the prediction
    version: int = -1  # of the encoding that the arrays belong to

    def unpacked(self) -> Record:
        return msgspec.json.decode(self.record)


class Waiting(Pending):
    def __init__(self) -> None:
        super().__init__()
        self.size = self.forgotten = 0

    def add(self, key: Key, asked: Asked) -> None:
        self[key] = asked
        self.size += len(asked.record) + len(str(key))
        while len(self) > MAX_PENDING or self.size > MAX_PENDING_BYTES:
            self.take(next(iter(self)))
            self.forgotten += 1

    def find(self, key: Key) -> Asked:
        if not isinstance(asked := self.get(key), Asked):
            raise InputError(f"no prediction with the id {key!r:.80} is waiting for a label")
        return asked

    def take(self, key: Key) -> Asked | None:
        asked: Any = self.pop(key, None)
        if asked is not None:
            self.size -= len(asked.record) + len(str(key))
        return asked

    def saved(self) -> Array:
        waiting: Any = self
        items = [(key, asked.t, asked.record, asked.answer) for key, asked in waiting.items()]
        return np.frombuffer(msgspec.msgpack.encode((self.forgotten, items)), np.uint8)

    def load(self, saved: Array) -> None:
        self.clear()
        self.size, (self.forgotten, items) = 0, msgspec.msgpack.decode(saved.data)
        for key, t, record, answer in items:
            self.add(key, Asked(t, {}, None, record, answer))
