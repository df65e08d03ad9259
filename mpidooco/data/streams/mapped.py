"""An ``.npz`` that is already laid out by round and learner, read a chunk at a time."""

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import AsIs
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.statistics import add_distinct
from mpidooco.data.encoding.targets import Target, choose_target
from mpidooco.data.readers.base import Reader, Reading
from mpidooco.data.readers.npz import RoundsReader
from mpidooco.data.streams.opening import Opening
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.problems.losses import takes_prices
from mpidooco.problems.samples import Samples, Stream


class MappedStream(Stream):
    rounds: int

    def __init__(self, reader: RoundsReader, rounds: int | None) -> None:
        self.reader, self.target = reader, Target()
        self.length, self.learners, self.width = reader.features.shape
        self.rounds = min(self.length, rounds or self.length)

    def check(self, world: World, targeted: bool, positive: bool) -> set[float]:
        """Refuse what is not finite, each rank taking some of the rounds. Returns the distinct targets."""
        reader, seen = self.reader, set[float]()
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
        numbers = np.arange(start, stop)[:, None, None] * self.learners + np.array(hosted)[:, None]
        if self.reader.targets and self.target.name:
            targets = self.target.encode(self.reader.targets[part])
        else:
            targets = np.zeros(numbers.shape)
        return Samples(self.reader.features[part], targets, numbers)

    def comparator(self, start: int, stop: int) -> Array | None:
        return self.reader.comparator[start:stop] if self.reader.comparator else None


def open_mapped(reader: Reader, reading: Reading, opening: Opening) -> tuple[MappedStream, Saved]:
    assert isinstance(reader, RoundsReader)
    settings, saved = opening.settings, opening.earlier
    stream = MappedStream(reader, settings.rounds)
    opening.learners(stream.learners, f"the learners are the second axis of the features in {reader.path}")
    if saved is None:
        seen = stream.check(opening.world, bool(reading.target), positive=takes_prices(settings.loss))
        one_output = reader.comparator and reader.comparator.shape[1:] == (stream.width,)
        loss = settings.loss or ("squared" if one_output and len(seen) > 2 else None)  # so not classes
        target = choose_target(reading.target, loss, seen, {}, reader.format)
        shape = f"{stream.length:,} rounds of {stream.learners:,} learners and {stream.width:,} features"
        notes = [target.describe(), f"{reader.path.name}: {shape}, used as they are"]
        saved = Saved(AsIs(stream.width), target, notes)
    if reader.comparator:
        dimension = stream.width * saved.target.make_loss().outputs
        reader.comparator.expect((stream.length, dimension), "for these features")
    stream.target = saved.target
    return stream, saved
