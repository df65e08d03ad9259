"""What a Learner needs for raw records, and for outliving other ranks."""

import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from mpidooco.arrays import Array
from mpidooco.data.encoding.live.encoder import Record
from mpidooco.errors import InputError
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import Experiment
from mpidooco.runtime.pending import Key, Past
from mpidooco.runtime.records.gossip import InStep, Survivors
from mpidooco.runtime.records.lone import Engines, PlainSharing
from mpidooco.runtime.records.model import RecordModel
from mpidooco.settings import parse_settings

#: The settings that say how to read records, and the others that go with them or with `survive`.
READING = ("feature", "drop", "category", "text", "missing", "decimal", "dates")
_ALLOWED = (*READING, "loss", "l2", "domain", "algorithm", "set", "rounds", "seed", "graph", "stall_timeout")


class OwnPaceRounds:
    """A Learner's rounds where it steps alone, and averages with its neighbours in between."""

    def __init__(self, experiment: Experiment, given: dict[str, Any]) -> None:
        self.experiment, self.world = experiment, experiment.world
        self._refused = sorted(key for key, value in given.items() if value and key not in _ALLOWED)
        reading = parse_settings({key: given.get(key) for key in READING if key in given})
        changes = {key: getattr(reading, key) for key in READING if key in given}
        changes |= {} if given.get("loss") else {"loss": None}
        changes |= {"algorithm": "auto", "set": {}} if given.get("algorithm", "auto") == "auto" else {}
        self.settings = replace(experiment.settings, **changes)
        self.model: RecordModel | None = None
        self.survivors: Survivors | None = None
        self.in_step: InStep | None = None
        self.rounds = 0
        self._asked: tuple[Any, int] = None, -1  # the record that the encoder holds, and in which version

    def survive(self, past: Past) -> Engine:
        """Gossip by the clock from now on. Returns the engine for rows and functions."""
        engine = Engines(self.settings).make(self.experiment.problem, past)
        self.survivors = Survivors(self.world, self._graph(), {self.world.rank: PlainSharing(engine)})
        return engine

    def begin(self) -> RecordModel:
        """Take records from now on."""
        graph, self.model = self._graph(), RecordModel(self.settings)
        if self.survivors:
            self.survivors.hosted = {self.world.rank: self.model}
        elif self.world.size > 1:
            self.in_step = InStep(self.world, graph, self.model, self.settings.stall_timeout)
        return self.model

    def scores(self, model: RecordModel, record: Record, key: Key | None) -> Array:
        if type(record) is not dict:
            record = _as_dict(record)
        if key is not None and key in model.waiting:
            raise InputError(f"the id {key!r} is already waiting for its label")
        if self.survivors:
            self.listen()
        self._asked = None, -1
        scores = model.scores(record)
        if key is not None:
            model.wait(key, record, model.charge(scores))
        self._asked = record.copy(), model.version
        return scores

    def learn(self, model: RecordModel, record: Record, target: Any) -> None:
        (before, version), self._asked = self._asked, (None, -1)
        record = record if type(record) is dict else _as_dict(record)
        if (label := model.targets.read(target)) is not None:
            try:
                encoded = version == model.version and record == before
            except (TypeError, ValueError):  # arrays and pandas' NA have no plain equality
                encoded = False
            model.learn(record, label, 1.0, encoded)
        self.played()

    def label(self, model: RecordModel, key: Key, target: Any) -> float:
        """Learn the record that waits under this key. Returns the loss of its prediction."""
        self._asked, asked = (None, -1), model.waiting.find(key)
        if (label := model.targets.read(target)) is None:
            raise InputError(f"the label of {key!r} is missing")
        model.learn(asked.unpacked(), label, asked=asked)
        model.waiting.take(key)
        loss = model.loss(asked.answer, label)
        self.played()
        return loss

    def played(self) -> None:
        self.rounds += 1
        if self.in_step:
            self._asked = None, -1
            self.in_step.after(self.rounds)
        elif self.survivors:
            self.survivors.news.add(self.world.rank)
            self.listen()

    def listen(self) -> None:
        if self.survivors and time.monotonic() >= self.survivors.due:
            self._asked = None, -1
            self.survivors.round()

    def close(self) -> bool:
        """Returns whether all ranks are still there."""
        if self.in_step:
            self.in_step.post.cancel()
        return not self.survivors or self.survivors.close()

    def _graph(self) -> Any:
        if self._refused:
            raise InputError(f"`{self._refused[0]}` goes neither with records nor with `survive`")
        if self.experiment.network.directed or self.experiment.network.changing:
            raise InputError("records and `survive` need one undirected graph")
        return self.experiment.network.graph()


def _as_dict(record: Any) -> dict[Any, Any]:
    if not (isinstance(record, Mapping) or hasattr(record, "items")):
        raise InputError(f"a record is a dict of fields, not a {type(record).__name__}")
    return dict(record.items())
