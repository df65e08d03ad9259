"""Which learner sees a row, and in which round."""

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.statistics import Statistics
from mpidooco.data.readers.base import Reading, Rows
from mpidooco.data.readers.cells import label, positions
from mpidooco.errors import InputError
from mpidooco.problems import draws


class Assignment:
    """Gives each row its slot (round, learner, place in the batch), as the rows pass by in order.

    Without ``sites``, rows that have a target go to the learners in turn. A site's k-th row is its k-th
    sample, so one without a target leaves a gap and the sites stay in step. With a time column,
    the rounds are the distinct times of all sites.
    """

    def __init__(self, stats: Statistics, reading: Reading, learners: int, sites: dict[float, str]) -> None:
        self.reading, self.learners, self.batch = reading, learners, reading.settings.batch
        self.sites, self.names = list(sites), list(sites.values())
        self.lengths = np.array([stats.sites[site] for site in sites] or [stats.samples])
        self.passed = np.zeros_like(self.lengths)
        self.rounds = -(-int(self.lengths.max()) // (self.batch * (1 if sites else learners)))
        if reading.time and sites:
            self.times = stats.distinct_times()
            self.rounds = len(self.times)
            self.taken = np.zeros((learners, self.rounds), np.min_scalar_type(self.batch))

    def assign(self, rows: Rows) -> tuple[Rows, Array]:
        """The rows that have a target, and their slots ``[rows, 3]``."""
        scored = ~np.isnan(rows.targets)
        if not self.sites:
            rows = rows.where(scored)
            turn, learners = np.divmod(self._queue(np.zeros(len(rows), int)), self.learners)
        elif self.reading.time:
            rows = rows.where(scored)
            learners = self._owners(rows)
            turn = self._by_time(rows, learners)
        else:
            learners = self._owners(rows)
            rows, turn, learners = rows.where(scored), self._queue(learners)[scored], learners[scored]
        return rows, np.column_stack([turn // self.batch, learners, turn % self.batch])

    def _owners(self, rows: Rows) -> Array:
        assert rows.sites is not None
        return positions(rows.sites, self.sites)

    def _queue(self, queues: Array) -> Array:
        """Each row's place in its queue."""
        places = self.passed[queues] + _earlier_equals(queues)
        self.passed += np.bincount(queues, minlength=len(self.passed))
        if self.reading.settings.shuffle:
            return shuffled(places, self.lengths[queues], queues, self.reading.settings.seed)
        return places

    def _by_time(self, rows: Rows, learners: Array) -> Array:
        assert rows.times is not None
        rounds = np.searchsorted(self.times, rows.times)
        places = self.taken[learners, rounds] + _earlier_equals(rounds * self.learners + learners)
        np.add.at(self.taken, (learners, rounds), 1)
        for row in np.flatnonzero(places >= self.batch)[:1]:
            name, time = str(self.reading.time), rows.times[row]
            when = np.datetime64(int(time), "s") if self.reading.kinds[name] == "date" else label(time, {})
            raise InputError(
                f"site {self.names[learners[row]]} has more rows at {name} = {when} than "
                f"--batch {self.batch} lets a learner take in one round"
            )
        return rounds * self.batch + places


def _earlier_equals(keys: Array) -> Array:
    """For each entry, how many before it are the same."""
    order = np.argsort(keys, kind="stable")
    ordered, count = keys[order], np.arange(len(keys))
    earlier = np.empty_like(count)
    earlier[order] = count - np.maximum.accumulate(np.where(np.diff(ordered, prepend=-1) != 0, count, 0))
    return earlier


def shuffled(places: Array, lengths: Array, queues: Array, seed: int) -> Array:
    """Where a seeded permutation of each queue's ``range(length)`` sends these places, without storing it.

    A Feistel network permutes the numbers of 2h bits, and is applied again to those that land
    past the length (Black and Rogaway, 2002).
    """
    keys = draws.generator(seed, "shuffle").integers(2**63, size=6, dtype=np.uint64)
    half = np.maximum(np.ceil(np.log2(lengths) / 2), 2).astype(np.uint64)
    out, waiting = places.astype(np.uint64), np.arange(len(places))
    while len(waiting):
        bits, salt = half[waiting], queues[waiting].astype(np.uint64) << 32
        left, right = out[waiting] >> bits, out[waiting] & ((1 << bits) - 1)
        for key in keys:
            mixed = ((right | salt) ^ key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> 32)) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ (mixed >> (64 - bits))
        out[waiting] = (left << bits) | right
        waiting = waiting[out[waiting] >= lengths[waiting]]
    return out.astype(np.int64)
