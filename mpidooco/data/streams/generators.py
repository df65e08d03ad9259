"""A generator per learner. Each item is one round: ``(features, target)``, or ``None`` for no sample."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import AsIs
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.targets import Target, choose_target
from mpidooco.data.readers.base import listed, out_of_range
from mpidooco.data.readers.formats import refuse
from mpidooco.data.streams.opening import Opening
from mpidooco.errors import InputError
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream

#: The rounds that are looked at before the run starts, for the width of a row and the labels.
PREVIEW = 100

Item = tuple[Array, Array] | None


class LiveStream(Stream):
    """Rows are used as they are. An item may hold a batch; without a target it is just features."""

    seekable = False

    def __init__(
        self, source: Callable[[int], Iterable[Any]], learners: int, hosted: range, batch: int, targeted: bool
    ) -> None:
        self.learners, self.batch, self.targeted, self.target = learners, batch, targeted, Target()
        self.rounds, self.width, self._first = None, 0, 0
        self._sources = {learner: self._items(learner, source(learner)) for learner in hosted}
        self._ahead = {learner: deque[Item]() for learner in hosted}

    def preview(self, rounds: int) -> tuple[set[int], set[float]]:
        """The widths and the targets in the first rounds."""
        self._pull(rounds)
        items = [item for ahead in self._ahead.values() for item in ahead if item]
        targets = {y for _, each in items for y in each.tolist() if y == y}
        return {features.shape[1] for features, _ in items}, targets

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        assert start >= self._first, "a generator cannot go back"
        for ahead in self._ahead.values():
            for _ in range(min(start - self._first, len(ahead))):
                ahead.popleft()
        self._first = start
        self._pull(stop - start)
        targets = np.full((stop - start, len(hosted), self.batch), np.nan)
        features = np.zeros((*targets.shape, self.width))
        for place, learner in enumerate(hosted):
            for t, item in enumerate(islice(self._ahead[learner], stop - start)):
                if item and item[0].shape[1] != self.width:
                    raise _fault(
                        learner, start + t, f"{item[0].shape[1]} features, after rows of {self.width}"
                    )
                if item:
                    features[t, place, : len(item[1])], targets[t, place, : len(item[1])] = item
        encoded = self.target.encode(targets)
        unknown = np.isnan(encoded) & ~np.isnan(targets)
        labels = f"a label other than those of the first {PREVIEW} rounds ({listed(self.target.labels)})"
        for bad, cause in (
            (out_of_range(features).any(axis=3), "a feature that is NaN or infinite"),
            (np.isinf(targets), "an infinite target"),
            (unknown, labels),
        ):
            for t, place, _ in np.argwhere(bad)[:1]:
                raise _fault(hosted[place], start + t, cause)
        return Samples(features, encoded)

    def _pull(self, rounds: int) -> None:
        """Take items round by round, so that generators which share a source see it in order."""
        for t in range(rounds):
            for learner, ahead in self._ahead.items():
                if len(ahead) == t:
                    ahead.append(next(self._sources[learner], None))

    def _items(self, learner: int, source: Iterable[Any]) -> Iterator[Item]:
        for t, item in enumerate(source):
            if item is None:
                yield None
                continue
            try:
                given, target = item if self.targeted else (item, 0.0)
                features = np.array(given.toarray() if sparse.issparse(given) else given, float, ndmin=2)
                targets = np.array(target, float).reshape(-1) if self.targeted else np.zeros(len(features))
            except (TypeError, ValueError) as error:
                raise _fault(
                    learner, t, f"something other than numeric (features, target): {error}"
                ) from None
            if features.ndim != 2 or len(features) != len(targets) or len(targets) > self.batch:
                shapes = f"features of the shape {features.shape} and {len(targets)} targets"
                raise _fault(learner, t, f"{shapes}, with batch={self.batch}")
            yield features, targets


def _fault(learner: int, t: int, cause: str) -> InputError:
    return InputError(f"in round {t + 1}, learner {learner}'s generator gave {cause}")


def open_live(live: Any, opening: Opening) -> tuple[LiveStream, Saved]:
    """``live`` is a list of generators, or a function from a learner to its generator."""
    settings, world = opening.settings, opening.world
    of_files = ["data", "target", "feature", "drop", "category", "missing", "decimal", "dates", "prices"]
    refuse(settings, [*of_files, "site", "time", "shuffle"], "generators")
    if "predictions" in settings.record:
        raise InputError("--record predictions needs rows that can be read again, which generators' cannot")
    learners = opening.learners(None if callable(live) else len(live), "each generator is a learner")
    targeted = settings.loss is None or make_loss(settings.loss).target != "none"
    source = live if callable(live) else live.__getitem__
    stream = LiveStream(source, learners, world.hosted(learners), settings.batch, targeted)
    stream.rounds = settings.rounds
    previews = world.share(stream.preview(min(PREVIEW, settings.rounds or PREVIEW)))
    widths, seen = (set().union(*found) for found in zip(*previews, strict=True))
    if len(widths) != 1 or 0 in widths:
        found = f"rows of {' and '.join(map(str, sorted(widths)))} features" if widths else "no sample"
        raise InputError(f"in their first {PREVIEW} rounds the generators gave {found}")
    loss = settings.loss or ("logistic" if seen in ({0, 1}, {-1, 1}) else "squared")
    stream.width, stream.target = widths.pop(), choose_target("y", loss, seen, {}, "generator")
    notes = [stream.target.describe(), f"generators of {stream.width:,} features, used as they are"]
    return stream, Saved(AsIs(stream.width), stream.target, notes)
