"""A generator per learner. Each item is one round: ``(features, target)``, or ``None`` for no sample."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import AsIs
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.targets import Target, choose_target
from mpidooco.data.readers.base import listed
from mpidooco.data.readers.formats import HASHING, refuse
from mpidooco.data.streams.live_rows import LiveRows
from mpidooco.data.streams.opening import Opening
from mpidooco.errors import InputError
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream

#: The rounds that are looked at before the run starts, for the width of a row and the labels.
PREVIEW = 100

#: Features, targets, and the targets to learn.
Item = tuple[Array, Array, Array] | None


class LiveStream(Stream):
    """Rows are used as they are. An item may hold a batch; without a target it is just features."""

    seekable = False
    delay = 0  # the rounds that are kept, to be read again

    def __init__(
        self, source: Callable[[int], Iterable[Any]], learners: int, hosted: range, batch: int, targeted: bool
    ) -> None:
        self.learners, self.batch, self.targeted, self.target = learners, batch, targeted, Target()
        self.rounds, self.width, self._first = None, 0, 0
        self._sources = {learner: self._items(learner, source(learner)) for learner in hosted}
        self._ahead = {learner: list[Item]() for learner in hosted}

    def preview(self, rounds: int) -> tuple[set[int], set[float]]:
        """The widths and the targets in the first rounds."""
        self._pull(rounds)
        items = [item for ahead in self._ahead.values() for item in ahead if item]
        targets = {y for _, each, _ in items for y in each.tolist() if y == y}
        return {features.shape[1] for features, *_ in items}, targets

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        assert start >= self._first, "a generator cannot go back"
        first = max(self._first, start - self.delay)
        for ahead in self._ahead.values():
            del ahead[: first - self._first]
        self._first = first
        self._pull(stop - first)
        targets = np.full((stop - start, len(hosted), self.batch), np.nan)
        features, learned = np.zeros((*targets.shape, self.width)), targets.copy()
        for place, learner in enumerate(hosted):
            for t, item in enumerate(self._ahead[learner][start - first : stop - first]):
                if item and item[0].shape[1] != self.width:
                    raise _fault(
                        learner, start + t, f"{item[0].shape[1]} features, after rows of {self.width}"
                    )
                if item:
                    at = t, place, slice(len(item[1]))
                    features[at], targets[at], learned[at] = item
        encoded = self.target.encode(targets)
        for t, place, _ in np.argwhere(np.isnan(encoded) & ~np.isnan(targets))[:1]:
            labels = f"those of the first {PREVIEW} rounds ({listed(self.target.labels)})"
            raise _fault(hosted[place], start + t, f"a label other than {labels}")
        if self.target.codes or np.array_equal(learned, targets, equal_nan=True):
            return Samples(features, encoded)
        return Samples(features, self.target.encode(learned), true_targets=encoded)

    def _pull(self, rounds: int) -> None:
        """Take items round by round, so that generators which share a source see it in order."""
        for t in range(min(map(len, self._ahead.values())), rounds):
            for learner, ahead in self._ahead.items():
                if len(ahead) == t:
                    ahead.append(next(self._sources[learner], None))

    def _items(self, learner: int, source: Iterable[Any]) -> Iterator[Item]:
        checks = LiveRows(None)
        checks.screens_features = self.targeted
        for t, item in enumerate(source):
            try:
                yield None if item is None else self._item(checks, item)
            except InputError as error:
                raise _fault(learner, t, str(error)) from None

    def _item(self, checks: LiveRows, item: Any) -> Item:
        try:
            given, target = item if self.targeted else (item, None)
        except (TypeError, ValueError) as error:
            raise InputError(f"something other than (features, target): {error}") from None
        rows = checks.features(given)
        features = rows.copy() if isinstance(rows, np.ndarray) else rows.toarray()
        if len(features) > self.batch:
            raise InputError(f"{len(features)} rows, with batch={self.batch}")
        targets = np.zeros(len(features))
        if self.targeted:
            checks.targets(target, targets)
        checks.screens_target = self.targeted and not self.target.codes
        checks.admit(features, learned := targets.copy(), gaps=True)
        return features, targets, learned


def _fault(learner: int, t: int, cause: str) -> InputError:
    return InputError(f"in round {t + 1}, learner {learner}'s generator gave {cause}")


def open_live(live: Any, opening: Opening) -> tuple[LiveStream, Saved]:
    """``live`` is a list of generators, or a function from a learner to its generator."""
    settings, world = opening.settings, opening.world
    of_files = ["data", "target", "feature", "drop", "category", "missing", "decimal", "dates", "prices"]
    refuse(settings, [*of_files, *HASHING, "site", "time", "weight", "shuffle"], "generators")
    if "predictions" in settings.record:
        raise InputError("--record predictions needs rows that can be read again, which generators' cannot")
    learners = opening.learners(None if callable(live) else len(live), "each generator is a learner")
    targeted = settings.loss is None or make_loss(settings.loss).target != "none"
    source = live if callable(live) else live.__getitem__
    stream = LiveStream(source, learners, world.hosted(learners), settings.batch, targeted)
    stream.rounds, stream.delay = settings.rounds, settings.delay
    previews = world.share(stream.preview(min(PREVIEW, settings.rounds or PREVIEW)))
    widths, seen = (set().union(*found) for found in zip(*previews, strict=True))
    if len(widths) != 1 or 0 in widths:
        found = f"rows of {' and '.join(map(str, sorted(widths)))} features" if widths else "no sample"
        raise InputError(f"in their first {PREVIEW} rounds the generators gave {found}")
    loss = settings.loss or ("logistic" if seen in ({0, 1}, {-1, 1}) else "squared")
    stream.width, stream.target = widths.pop(), choose_target("y", loss, seen, {}, "generator")
    notes = [stream.target.describe(), f"generators of {stream.width:,} features, used as they are"]
    return stream, Saved(AsIs(stream.width), stream.target, notes)
