"""One learner of a service: its input, its model, its output and its checkpoint."""

import math
import sys
import time
from contextlib import ExitStack, closing
from functools import lru_cache
from typing import Any

import msgspec

from mpidooco.arrays import State
from mpidooco.data.readers.base import MAX_MAGNITUDE
from mpidooco.errors import InputError
from mpidooco.runtime.intervals import Intervals
from mpidooco.runtime.records import answers
from mpidooco.runtime.records.model import RecordModel
from mpidooco.serving.lines import Lines, Unreadable
from mpidooco.serving.plan import Plan
from mpidooco.serving.score import Score
from mpidooco.serving.sink import Sink
from mpidooco.serving.source import MAX_LINE, Source
from mpidooco.storage.claim import lock
from mpidooco.storage.states import load_state, save_state
from mpidooco.text import fold

_BATCH = 16  # lines, between writes
_REPORTED = 100  # skipped lines are all reported up to here, and then one a second
_LONGEST_ID = 1000
_UNLABELLED = 20  # records, before it asks whether the target is misspelled
_LABELS_BEFORE_INTERVALS = 8
_folded = lru_cache(4096)(fold)
_encode = msgspec.json.Encoder().encode


class Site:
    def __init__(self, plan: Plan, learner: int, held: ExitStack) -> None:
        self.plan, self.learner, settings = plan, learner, plan.settings
        self.folder = plan.learner_folder(learner)
        self.source = held.enter_context(closing(Source(plan.path(plan.input, learner), plan.follow)))
        self.folder.mkdir(parents=True, exist_ok=True)
        lock(self.folder, held)
        self.sink = held.enter_context(closing(Sink(plan.path(plan.output, learner))))
        self.model, self.score = RecordModel(settings), Score()
        self.intervals: Intervals | None = None
        self._target, self._id, self._weight = str(settings.target), plan.id, settings.weight
        self.lines = Lines(self._names_column, self._target)
        self._shared_output = "{learner}" not in plan.output and (settings.learners or 1) > 1
        self._reports, self._reported_at = 0, 0.0
        if (self.folder / "state.npz").exists():
            self._restore(load_state(self.folder / "state.npz"))

    @property
    def finished(self) -> bool:
        return self.source.ended and not self.source.lines and not self.sink.unwritten

    def work(self) -> None:
        """Handle a few of the lines that have been read, and write their predictions."""
        source = self.source
        for _ in range(min(_BATCH, len(source.lines))):
            line = source.take()
            try:
                if line is None:
                    raise InputError(f"it is longer than the limit of {MAX_LINE:,} bytes")
                if (record := self.lines.record(line, source.number == 1)) is not None:
                    self._handle(record)
            except Unreadable as error:
                raise InputError(f"cannot read {source.path}: {error}") from None
            except InputError as error:
                self._skip(str(error))
        self.sink.flush()

    def save(self) -> None:
        """The model, the queue and the places in the input and output are one file, so they match."""
        own = {
            "identity": self.plan.identity(),
            "score": _encode(self.score).decode(),
            "header": self.lines.header,
        }
        places = {"input": self.source.place(), "output": self.sink.place(), "repeats": self.sink.repeats}
        intervals = self.intervals and self.intervals.state
        save_state(
            self.folder / "state.npz",
            State(**own, **places, intervals=intervals, model=self.model.snapshot()),
        )

    def _restore(self, saved: State) -> None:
        if not saved.model.learned and saved.identity != self.plan.identity():
            return
        self.plan.require_identity(saved.identity)
        self.model.restore(saved.model)
        self.score = msgspec.json.decode(saved.score, type=Score)
        if saved.intervals is not None:
            self.intervals = Intervals(1, float(self.plan.settings.coverage or 0))
            self.intervals.state = saved.intervals
        if self.source.seek(saved.input):
            if not self._shared_output:
                self.sink.repeats = saved.repeats
                self.sink.skip_repeats(saved.output)
        elif saved.input and self.source.is_file:
            self._say(
                f"{self.source.path} is not the file that was read before, so it is read from its start"
            )
        if saved.header:
            self.lines.take_header(saved.header)

    def _names_column(self, name: str) -> bool:
        own = (fold(self._target), fold(self._id))
        return fold(name) in own or fold(name) in self.model.encoder.layout.spellings

    def _handle(self, record: dict[str, Any]) -> None:
        model, id, given = self.model, _take(record, self._id), _take(record, self._target)
        weight = self._read_weight(_take(record, self._weight)) if self._weight else 1.0
        key = None if id is None or id == "" else str(id)
        if key and (len(key) > _LONGEST_ID or not isinstance(id, str | int | float)):
            raise InputError(f"an id is a number, or text of at most {_LONGEST_ID:,} characters")
        if not any(value not in ("", None) for value in record.values()):
            labelled = given not in ("", None)
            if key and labelled and (not record or key in model.waiting or self.lines.header):
                return self._late_label(key, given)
            if not record:
                raise InputError("it has no features, and is not an id with a target")
        scores = model.scores(record)
        answer = {"id": self.score.predictions if key is None else id, **self._outcome(scores)}
        self.sink.add(_encode(answer))
        self.score.predictions += 1
        made = [model.charge(scores), answer["prediction"], answer.get("lower"), answer.get("upper"), weight]
        if (label := model.targets.read(given)) is not None:
            model.learn(record, label, weight, encoded=True)
            self._judge(made, label)
            if key and model.waiting:
                model.waiting.take(key)
        elif key:
            model.wait(key, record, made)
        if not model.learned and self.score.predictions == _UNLABELLED:
            self._say(f"no label has come in {_UNLABELLED} records. Is --target {self._target} their field?")

    def _late_label(self, key: str, given: Any) -> None:
        model, asked = self.model, self.model.waiting.find(key)
        if (label := model.targets.read(given)) is None:
            raise InputError("its target is missing")
        model.learn(asked.unpacked(), label, asked.answer[-1], asked=asked)
        model.waiting.take(key)
        self._judge(asked.answer, label)

    def _outcome(self, scores: Any) -> dict[str, Any]:
        target = self.model.target
        found = {"prediction": answers.prediction(scores, target)}
        if (chances := answers.probabilities(scores, target)) is not None:
            found |= {
                f"probability {label}": chance for label, chance in zip(target.labels, chances, strict=True)
            }
        elif target.labels:
            found["score"] = float(scores.max())
        elif coverage := self.plan.settings.coverage:
            if not self.intervals and self.model.learned >= _LABELS_BEFORE_INTERVALS:
                self.intervals = Intervals(1, coverage, first_error=self.model.stats.scale)
            below, above = self.intervals.margins(0) if self.intervals else (math.nan, math.nan)
            found |= {
                "lower": (found["prediction"] or 0.0) - below,
                "upper": (found["prediction"] or 0.0) + above,
            }
        return found | {"learner": self.learner} if self._shared_output else found

    def _judge(self, made: list[Any], label: Any) -> None:
        (charged, guess, lower, upper, weight), model = made, self.model
        if model.target.labels:
            error = float(guess != label and (guess is None or fold(str(guess)) != fold(str(label))))
        else:
            error = (label - guess) ** 2 if isinstance(guess, float | int) else math.nan
            if self.intervals and lower is not None and lower == lower:
                self.intervals.observe(0, label - guess, guess - lower, upper - guess)
                self.score.intervals += 1
                self.score.covered += lower <= label <= upper
        self.score.add(weight * model.loss(charged, label), error)

    def _read_weight(self, given: Any) -> float:
        weight = 1.0 if given is None or given == "" else self.model.targets.values.read(given)
        if not (isinstance(weight, float) and 0 <= weight <= MAX_MAGNITUDE):
            raise InputError(f"the weight {given!r:.60} is not a number of 0 or more")
        return weight

    def _skip(self, cause: str) -> None:
        self.score.skipped, self._reports = self.score.skipped + 1, self._reports + 1
        if self._reports <= _REPORTED or time.monotonic() > self._reported_at + 1:
            self._reported_at, count = time.monotonic(), f" ({self.score.skipped:,} so far)"
            place = f"line {self.source.number:,} of {self.source.path}"
            self._say(f"{place} is skipped: {cause}" + count * (self._reports > _REPORTED))

    def _say(self, text: str) -> None:
        sys.stderr.write(f"learner {self.learner}: {text}\n")
        sys.stderr.flush()


def _take(record: dict[str, Any], name: str) -> Any:
    """Remove a field, whatever its letter case, and return its value."""
    if name in record:
        return record.pop(name)
    folded = _folded(name)
    for key in record:
        if len(key) < 200 and _folded(key) == folded:
            return record.pop(key)
    return None
