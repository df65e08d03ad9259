"""An ``.npz`` that is already laid out by round and learner, read in place."""

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.npz import RoundsReader
from mpidooco.data.targets import Target, add_distinct
from mpidooco.errors import InputError
from mpidooco.network.world import World
from mpidooco.problems.samples import Samples, Stream


class MappedStream(Stream):
    rounds: int

    def __init__(self, reader: RoundsReader, rounds: int | None) -> None:
        self.reader, self.target = reader, Target()
        self.length, self.learners, self.width = reader.features.shape
        self.rounds = min(self.length, rounds or self.length)

    def check(self, world: World, targeted: bool, positive: bool) -> set[float]:
        """Refuse what is not finite, each rank looking at a share of the rounds. Returns the distinct targets."""
        reader, seen = self.reader, set()  # type: ignore[var-annotated]
        for start, stop in reader.features.ranges()[world.rank :: world.size]:
            features = reader.features.checked(start, stop)
            if positive and features.min() <= 0:
                place = ", ".join(map(str, np.argwhere(features <= 0)[0] + [start, 0, 0]))
                raise InputError(f"{reader.path}: features[{place}] is a price ratio, and must be positive")
            add_distinct(seen, reader.targets_of(start, stop, targeted))
        if reader.comparator and reader.comparator.shape:
            for start, stop in reader.comparator.ranges()[world.rank :: world.size]:
                reader.comparator.checked(start, stop)
        return seen.union(*world.share(seen))

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        part = np.s_[start:stop, hosted.start : hosted.stop, None]
        numbers = (np.arange(start, stop)[:, None] * self.learners + np.arange(hosted.start, hosted.stop))[
            ..., None
        ]
        if self.reader.targets and self.target.name:
            targets = self.target.encode(self.reader.targets[part])
        else:
            targets = np.zeros(numbers.shape)
        return Samples(self.reader.features[part], targets, numbers)

    def comparator(self, start: int, stop: int) -> Array | None:
        return self.reader.comparator[start:stop] if self.reader.comparator else None
