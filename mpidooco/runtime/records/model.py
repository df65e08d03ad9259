"""One learner's model of raw records."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from mpidooco.arrays import Array, State
from mpidooco.data.encoding.features import CLASSIFIER_LIMIT
from mpidooco.data.encoding.live.encoder import Encoder, Layout, Record
from mpidooco.data.encoding.live.numbers import Number, ordinary
from mpidooco.data.encoding.live.target import Label, Misfit, Targets, place_of, scaled
from mpidooco.data.encoding.targets import Target
from mpidooco.errors import InputError
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.problems.live import EmptyStream
from mpidooco.problems.samples import Samples
from mpidooco.runtime.pending import Example, Key
from mpidooco.runtime.records.lone import Engines, Packed, average, packed, unpacked
from mpidooco.runtime.records.translation import Translation, drop_untested, shared_arrays
from mpidooco.runtime.records.waiting import Asked, Waiting, pack
from mpidooco.runtime.records.wide import MOST_CLASSES, WIDTH, WideModel, inherited, translated
from mpidooco.settings import Settings

#: The first labels are kept and learned afresh as more come, because they choose the loss and the scales.
START = 32
_FRESH_STARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, START)
_TARGET_SLACK = 3.0
#: So many misfits among the latest labels overturn a loss that was guessed. The least is for numbers that
#: were taken for classes a short while ago.
_LEAST_MISFITS, _MOST_MISFITS, _LATEST = 3, 100, 200


class Told(msgspec.Struct):
    """A learner's message: its state, and what the coordinates mean."""

    layout: Layout
    target: Target
    stats: Number
    t: int
    arrays: Packed


class RecordModel:
    """``version`` counts the changes of encoding. At each, the algorithm's state is translated."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.targets, self.engines = settings, Targets(settings), Engines(settings)
        self.waiting, self.version, self.learned = Waiting(), 0, 0
        self._hashes = self.engines.can_relay
        self._misfits: list[int] = []
        self._translations: dict[bytes, Translation] = {}
        self._first: list[tuple[Record, Label, float]] | None = []
        self._begin(Layout(), self.targets.choose([]), Number())

    def scores(self, record: Record) -> Array:
        """The model's outputs for a record. `answers` turns them into a prediction."""
        self.encoder.encode(record)
        if self.wide:
            scores = self.wide.scores()
        else:
            weights = self.engine.decisions
            scores = (weights if self._shape[0] == 1 else weights.reshape(self._shape)).dot(self.encoder.row)
        if self._first and not (self.target.labels or self.target.linked):  # too few to extrapolate from
            return scores.clip(*self.target.encode(np.array([self.stats.low, self.stats.high])))
        return scores

    def weights(self) -> tuple[Array, Array, Array]:
        """The hashed places in use, and ``[outputs, ...]`` their weights and the terms'."""
        if self.wide:
            return self.wide.weights()
        return np.zeros(0, int), np.zeros((self._shape[0], 0)), self.engine.decisions.reshape(self._shape)

    def charge(self, scores: Array) -> list[float]:
        """The scores in a form that keeps its meaning when the target's scale changes, for :meth:`loss`."""
        target = self.target
        if target.labels or len(scores) > 1:
            return scores.tolist()
        if target.linked:
            return [scores.item() + math.log(target.scale)]
        return [scores.item() * target.scale + target.centre]

    def loss(self, charged: list[float], label: Label) -> float:
        """In the target's units, for a label that has been learned. Scores for fewer classes count as 0."""
        target, loss = self.target, self._feedback.loss
        if target.labels:
            y = self._known[label] if label in self._known else self._class(label)
            charged = charged if len(charged) == loss.outputs else [0.0] * loss.outputs
        elif isinstance(label, str) or len(charged) > 1:
            return 0.0
        elif loss.form == "squared":
            return 0.5 * (charged[0] - label) ** 2
        else:
            p, y = charged[0], (label - target.centre) / target.scale
            charged = [p - math.log(target.scale) if target.linked else (p - target.centre) / target.scale]
        return loss.evaluate(np.array([charged]), np.array([y]))[0].item() * self.engine.problem.loss_unit

    def wait(self, key: Key, record: Record, answer: Any) -> None:
        """Queue the record that :meth:`scores` was just given."""
        self._feedback.t, example = 0, Example(self.engine.t + 1, {})
        if not self.wide:
            example = self.engine.predict(key, self._feedback)
            del self.engine.pending[key]
        self.waiting.take(key)
        self.waiting.add(key, Asked(example.t, example.arrays, None, pack(record), answer, self.version))

    def learn(
        self,
        record: Record,
        label: Label,
        weight: float = 1.0,
        encoded: bool = False,
        asked: Asked | None = None,
    ) -> None:
        """``encoded`` says that :meth:`scores` was just given this record. A refusal changes nothing."""
        if not encoded:
            self.encoder.encode(record)
        if self._first is not None:
            return self._start(record, label, weight)
        try:
            y = self._encoded(label, watched := self.encoder.watches())
        except Misfit:
            self._misfits = [at for at in self._misfits if at > self.learned - _LATEST] + [self.learned]
            doubtful = self.target.labels and max(self.target.codes) < 2**52
            needed = max(self.learned // 100, _LEAST_MISFITS) if doubtful else _MOST_MISFITS
            del self._misfits[:-_MOST_MISFITS]
            if self.targets.loss or len(self._misfits) < min(needed, _MOST_MISFITS):
                raise
            self._first, self._misfits = [], []
            return self._start(record, label, weight)
        if watched:
            self.encoder.observe(record)
            if self.encoder.changed:
                self._change(self.target)
            if self.encoder.novel or self._encoded_in != self.version:
                self.encoder.encode(record)
        elif self._encoded_in != self.version:
            self.encoder.encode(record)
        self._step(y, weight, asked)
        self.learned += 1

    def tell(self, always: bool = False) -> bytes:
        """The message for the neighbours: nothing, until the first labels have been screened."""
        if self._first is not None and not always:
            return b""
        arrays = self.wide.sums() if self.wide else shared_arrays(self.engine.state)
        told = Told(self.encoder.layout, self.target, self.stats, self.engine.t, packed(arrays))
        return msgspec.msgpack.encode(told)

    def hear(self, messages: Sequence[tuple[float, Any]]) -> None:
        """Average with the neighbours' messages, each with the weight of its link."""
        heard = [(weight, msgspec.msgpack.decode(data, type=Told)) for weight, data in messages if data]
        for _, told in heard:
            if self._first is not None or (self.target.labels and not told.target.labels):
                self._take_over(msgspec.msgpack.decode(msgspec.msgpack.encode(told), type=Told))
        heard = [(weight, told) for weight, told in heard if self.adopt(told)]
        # A neighbour that is not yet wide will be, once it has heard from here.
        alike = [(weight, told) for weight, told in heard if ("features" in told.arrays) == bool(self.wide)]
        states = [(weight, told.t, self._translated(told)) for weight, told in alike]
        self.wide.average(states) if self.wide else average(self.engine, states)

    def adopt(self, told: Told) -> bool:
        """Make room for another's terms and classes. Returns whether its target is of the same kind."""
        target = self.target
        if bool(target.labels) != bool(told.target.labels):
            return False
        try:
            for code, label in zip(told.target.codes, told.target.labels, strict=True):
                target = target if code in target.codes else self.targets.with_label(target, label)
        except Misfit:
            return False
        if not target.labels:
            self.stats.pool(told.stats)
            target = scaled(target, self.stats) if self.stats.rescale(_TARGET_SLACK, False) else target
        self.encoder.adopt(told.layout)
        if self.encoder.changed or target is not self.target:
            self._change(target)
        self._bounds = self.stats.bounds
        return True

    def snapshot(self) -> State:
        own = msgspec.msgpack.encode((self.encoder.layout, self.target, self.stats, pack(self._first)))
        arrays = {"encoding": np.frombuffer(own, np.uint8), "waiting": self.waiting.saved()}
        return State(**arrays, learned=self.learned, engine=self.engine.snapshot())

    def restore(self, saved: State) -> None:
        *parts, first = msgspec.msgpack.decode(saved.encoding.data, type=tuple[Layout, Target, Number, bytes])
        self._begin(*parts)  # type: ignore[arg-type]
        self.engine.restore(saved.engine)
        self.waiting.load(saved.waiting)
        self._first, self.learned = msgspec.json.decode(first), saved.learned

    def _begin(self, layout: Layout, target: Target, stats: Number) -> None:
        self.encoder, self.stats = Encoder(self.settings, self._hashes, layout), stats
        self.encoder.limit = CLASSIFIER_LIMIT if target.labels else math.inf
        self._build(target)

    def _build(self, target: Target) -> None:
        """A new engine for the encoder's layout."""
        settings, row, loss = self.settings, self.encoder.row, target.make_loss()
        if self.encoder.hashes and len(target.codes) > MOST_CLASSES:
            self.encoder.hashes = False
            self.encoder.refresh()
        wide = self.encoder.hashes and self.encoder.layout.marked
        stream = EmptyStream(1, WIDTH if wide else len(row), None)
        problem = LinearProblem(stream, loss, settings.domain, settings.l2, target.centre, target.scale)
        self.engine, self.target = self.engines.make(problem, _NoPast(), wide), target  # type: ignore[arg-type]
        self.wide = WideModel(self.engine, self.encoder) if wide else None
        targets, weights = np.full((1, 1, 1), np.nan), np.ones((1, 1, 1)) if settings.weight else None
        samples = Samples(row.reshape(1, 1, 1, -1), targets, weights=weights)
        self._feedback = LinearFeedback(samples, problem.loss, settings.l2, 0)
        if self.engines.name == "bank":  # it keeps no row, so it needs no copies
            self._feedback.rows = repeat((row.reshape(1, 1, -1), self._feedback.targets[None])).__next__  # type: ignore[method-assign]
        self._shape, self._bounds, self._known = (
            (loss.outputs, len(row)),
            self.stats.bounds,
            dict[Label, float](),
        )
        self._mark()

    def _mark(self) -> None:
        self._layout, self.version = self.encoder.layout.frozen(), self.version + 1
        self._encoded_in = -1
        self._translations.clear()

    def _change(self, target: Target) -> None:
        """Go over to the encoder's changed layout, and to this target."""
        old, wide, before, layout = self.engine, self.wide, self._layout, self.encoder.layout
        self.encoder.refresh()
        added = layout.terms[len(before.terms) :]
        rescaled = layout.frozen().numbers != before.numbers
        spare = layout.width == before.width and all(term[1] != "missing" for term in added)
        spare &= bool(wide) or not (self.encoder.hashes and Layout(added).marked)
        if target is self.target and spare and not rescaled:  # the new terms have been 0 so far
            return self._mark()
        # A margin that was stretched with each widening of a trend would become sure of itself,
        # and relay's steps are too short to take a stretched weight back.
        translation = Translation(before, self.target, layout, target, *[1.0] * bool(target.labels or wide))
        self._build(target)
        if self.wide:
            if wide:
                return self._fill(translated(wide.sums(), translation), old.t)
            return self._fill(
                inherited(translation.weights(old.decisions).reshape(self._shape), old.t), old.t
            )
        if wide:  # it has too many classes now, and begins again
            return
        arrays = translation.arrays(shared_arrays(old.state), shared_arrays(self.engine.state))
        if rescaled:
            drop_untested(arrays, layout, old.t)
        self._fill(arrays, old.t)

    def _fill(self, arrays: dict[str, Array], t: int) -> None:
        if self.wide:
            self.engine.t = t
            return self.wide.add(arrays)
        for name, array in arrays.items():
            getattr(self.engine.state, name)[...] = array
        self.engine.decisions[:], self.engine.t = self.engine.problem.domain.project(self.engine.decisions), t

    def _translated(self, told: Told) -> dict[str, Array]:
        key = msgspec.msgpack.encode((told.layout.frozen(), told.target))
        if key not in self._translations:
            if len(self._translations) > 64:
                self._translations.clear()
            self._translations[key] = Translation(told.layout, told.target, self.encoder.layout, self.target)
        if self.wide:
            return translated(unpacked(told.arrays), self._translations[key])
        return self._translations[key].arrays(unpacked(told.arrays), shared_arrays(self.engine.state))

    def _take_over(self, told: Told) -> None:
        """Begin from a neighbour's model, and learn the first labels again on top of it."""
        first, self._first, learned = self._first or [], None, self.learned
        self._begin(told.layout, told.target, told.stats)
        self._fill(unpacked(told.arrays), told.t)
        for record, label, weight in first:
            with suppress(InputError):
                self.learn(record, label, weight)
        self.learned = learned

    def _start(self, record: Record, label: Label, weight: float) -> None:
        assert self._first is not None
        first = [*self._first, (msgspec.json.decode(pack(record)), label, weight)]
        target = self.targets.choose([label for _, label, _ in first])
        if target.labels:
            self.targets.with_label(target, label)
        elif isinstance(label, str) or label < target.make_loss().least_target:
            raise Misfit(f"the target {label!r} does not fit the {target.loss} loss")
        self._first, self.learned = first if len(first) < START else None, self.learned + 1
        same = (target.loss, target.codes) == (self.target.loss, self.target.codes)
        usual = target.labels or self._bounds[0] <= label <= self._bounds[1]  # type: ignore[operator]
        if same and usual and len(first) not in _FRESH_STARTS and not self.encoder.novel:
            return self._step(self._encoded(label), weight)
        first = _screened(first, self.encoder, target)
        encoder, stats = Encoder(self.settings, self._hashes), Number()
        for each, value, _ in first:
            encoder.watches()
            encoder.observe(each)
            if not target.labels:
                stats.add(value)  # type: ignore[arg-type]
        for number in (*encoder.layout.numbers.values(), *[stats] * bool(stats.count)):
            number.rescale(1.0, number is not stats)
        self._begin(encoder.layout, target if target.labels else scaled(target, stats), stats)
        for each, value, weight in first:
            self.encoder.encode(each)
            self._step(self._class(value) if target.labels else self.target.encode(value), weight)  # type: ignore[arg-type]

    def _encoded(self, label: Label, watched: bool = True) -> float:
        """What the loss sees. A number far from all before is learned as the end of their range."""
        target, stats = self.target, self.stats
        self._encoded_in = self.version
        if target.labels:
            if (y := self._known.get(label)) is None:
                if (wider := self.targets.extended(target, label)) is not target:
                    self._change(wider)
                y = self._known[label] = self._class(label)
            return y
        if isinstance(label, str) or label < self._feedback.loss.least_target:
            raise Misfit(f"the target {label!r} does not fit the {target.loss} loss")
        if stats.low <= label <= stats.high and not (watched or stats.outliers):
            pass
        elif not (self._bounds[0] <= label <= self._bounds[1] or stats.admits(label)):
            label = min(max(label, stats.low), stats.high)
        elif stats.add(label) or not stats.count % 16:
            self._bounds = stats.bounds
            if stats.rescale(_TARGET_SLACK, False):
                self._change(target := scaled(target, stats))
        return (label - target.centre) / target.scale

    def _class(self, label: Label) -> float:
        place = float(place_of(self.target, label) or 0)
        return 2 * place - 1 if self._feedback.loss.target == "binary" else place

    def _step(self, y: float, weight: float, asked: Asked | None = None) -> None:
        if self.wide:
            return self.wide.step(y, weight)
        engine, feedback = self.engine, self._feedback
        feedback.t, feedback.targets[0] = 0, y
        if feedback.weights is not None:
            feedback.weights[0] = weight
        if asked is not None and asked.version == self.version:
            asked.t, engine.pending[0] = min(asked.t, engine.t + 1), asked
            engine.learn(0, feedback)
        else:
            engine.play(feedback, 1)


class _NoPast:
    def keep(self, *_: Any) -> None:
        """The queue holds the raw record."""


def _screened(
    first: list[tuple[Record, Label, float]], encoder: Encoder, target: Target
) -> list[tuple[Record, Label, float]]:
    """Without the records whose label is a slip, and with the slips among the other values as gaps."""
    if target.labels:
        first = [each for each in first if place_of(target, each[1]) is not None]
    else:
        first = [each for each in first if not isinstance(each[1], str)]
        low, high = ordinary([float(label) for _, label, _ in first])
        first = [each for each in first if low <= float(each[1]) <= high]
    numbers = [encoder.numbers_of(record) for record, _, _ in first]
    names = {name for each in numbers for name in each}
    limits = {name: ordinary([each[name] for each in numbers if name in each]) for name in names}
    return [
        (
            {**record, **{n: None for n, x in each.items() if not limits[n][0] <= x <= limits[n][1]}},
            label,
            weight,
        )
        for (record, label, weight), each in zip(first, numbers, strict=True)
    ]


def warm_up(settings: Settings) -> None:
    """Compile or load the kernels, so that no record waits for them."""
    model = RecordModel(replace(settings, feature=(), text=("words",)))
    for label, more in ((0.0, {}), (1.0, {}), (1.0, {}), (1.0, {"words": "warm up"})):
        model.wait(0, record := {"warm-up": label, **more}, model.scores(record))
        model.learn(record, label, asked=model.waiting.take(0))
        model.loss([0.0], label)
    model.weights()
    Number(low=0.0, high=1.0).admits(9.0)
