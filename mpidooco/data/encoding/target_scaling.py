"""A numeric target's scale, which the first rounds set, and its outliers, which earlier rows alone decide.

A target that is ``FAR`` times the range of a learner's earlier targets outside that range is learned as the
nearest end of the range, and scored as it is. If the learner has met one like it before, it is real: it is
learned in full, and the range widens. So is one that other learners meet at the same time.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from mpidooco.arrays import Array, kernel
from mpidooco.data.encoding.outliers import FEWEST, ROUNDING, ends, ordinary_ranges
from mpidooco.data.encoding.statistics import moments, pooled
from mpidooco.data.encoding.targets import Target
from mpidooco.data.readers.base import BLOCK_NUMBERS
from mpidooco.parallel.world import World
from mpidooco.problems.samples import Samples, Stream

FAR = 3.0
#: Outliers are alike if their distances from the range are within this factor.
ALIKE = 8.0
#: The very same number again, other than 0, is a code for "no reading", until it comes this often in a row.
STUCK = 16
MOST_SLIPS = 3  # more outlying values than this in the first rounds are part of the scale


def scale_from_start(stream: Stream, world: World) -> tuple[float, float, list[float], int]:
    """The mean, deviation and range of the first rounds' ordinary targets, and how many rounds that took.

    Those are 8, doubled until they hold 32 samples, of which at least two differ from the rest. Later
    targets must not shape the predictions that they are scored against.
    """
    hosted, done = world.hosted(stream.learners), 0
    targets, seen, kept = np.zeros((0, len(hosted))), np.zeros(3), np.zeros(0)
    while done < (stream.rounds or 0) and not _settled(seen, kept):
        start, done = done, min(max(2 * done, 8), stream.rounds or 0)
        targets = np.vstack([targets, *(own for own, _ in _by_learner(stream, start, done, hosted))])
        outermost = ends(np.vstack(world.share(ends(targets.reshape(-1, 1)))))[:, 0]
        kept = outermost[~np.isnan(outermost)]
        seen = _moments(targets, world)
        for limits in ordinary_ranges(kept) if seen[0] >= FEWEST else ():
            ordinary = kept[(limits[0] <= kept) & (kept <= limits[1])]
            rest = _moments(np.where(targets.clip(*limits) == targets, targets, np.nan), world)
            if len(kept) - len(ordinary) <= MOST_SLIPS and 2 * rest[0] > seen[0]:
                seen, kept = rest, ordinary
                break
    count, mean, squares = seen.tolist()
    deviation = (squares / max(count, 1)) ** 0.5
    if deviation <= ROUNDING * abs(mean):
        return mean, abs(mean) or 1.0, [], done
    return mean, deviation, kept[[0, -1]].tolist() if count >= FEWEST - MOST_SLIPS else [], done


def _settled(seen: Array, values: Array) -> bool:
    if seen[0] < 32 or seen[2] <= seen[0] * (ROUNDING * seen[1]) ** 2:
        return False
    return bool(len(values) > 2 or seen[2] > np.ptp(values) ** 2)


def _moments(targets: Array, world: World) -> Array:
    """Pooled learner by learner, so that they round alike wherever the learners are."""
    seen = np.zeros(3)
    for of_learner in chain(*world.share([moments(own.reshape(-1, 1).copy())[:, 0] for own in targets.T])):
        seen = pooled(seen, of_learner)
    return seen


def _by_learner(stream: Stream, start: int, stop: int, hosted: range) -> Iterator[tuple[Array, Array]]:
    """Targets and their rows' numbers ``[samples, learners]``, a few megabytes at a time."""
    length = max(8, BLOCK_NUMBERS // (len(hosted) * stream.batch * stream.row_size))
    for first in range(start, stop, length):
        samples = stream.read(first, min(first + length, stop), hosted)
        assert samples.rows is not None
        targets, rows = (
            part.swapaxes(1, 2).reshape(-1, len(hosted)) for part in (samples.targets, samples.rows)
        )
        yield targets, rows


def first_memory(learners: int, low: float, high: float) -> Array:
    """What :func:`limit` keeps for each learner.

    That is the range, the latest outlier below it and above it, and how many samples in a row repeated one.
    """
    return np.tile([low, high, np.nan, np.nan, 0.0], (learners, 1))


@kernel
def limit(targets: Array, memory: Array) -> Array:
    """What to learn in place of the next ``targets[samples, learners]``. It updates the memory."""
    learned = targets.copy()
    for t in range(len(targets)):
        for i in range(targets.shape[1]):
            y, low, high = targets[t, i], memory[i, 0], memory[i, 1]
            if np.isnan(y):
                continue
            side = int(y > high)
            edge, before = memory[i, side], memory[i, 2 + side]
            memory[i, 4] = memory[i, 4] + 1 if y == before else 0
            if max(low - y, y - high) > FAR * (high - low):
                memory[i, 2 + side] = y
                alike = 1 / ALIKE < (before - edge) / (y - edge) < ALIKE
                if not alike or (y == before and y != 0 and memory[i, 4] < STUCK):
                    learned[t, i] = edge
                    continue
            memory[i, 0], memory[i, 1] = min(low, y), max(high, y)
    return learned


def outlying_targets(stream: Stream, ordinary: list[float], extremes: list[float], world: World) -> Array:
    """``[3, rows]``: the ascending numbers of the rows with an outlying target, that, and what to learn.

    The stream's targets are not scaled yet. They lie within ``extremes``, and at first within ``ordinary``.
    """
    hosted, done, found = world.hosted(stream.learners), 0, [np.zeros((4, 0))]
    if ordinary and max(ordinary[0] - extremes[0], extremes[1] - ordinary[1]) > FAR * np.ptp(ordinary):
        memory = first_memory(len(hosted), *ordinary)
        for targets, numbers in _by_learner(stream, 0, stream.rounds or 0, hosted):
            limited = limit(np.ascontiguousarray(targets), memory)
            changed = np.nonzero(np.abs(limited - targets) > 0)
            found.append(np.array([numbers[changed], done + changed[0], targets[changed], limited[changed]]))
            done += len(targets)
    suspects = np.hstack(world.share(np.hstack(found)))
    suspects = suspects[:, np.lexsort(suspects[:2])]
    outliers = suspects[:, ~_confirmed(*suspects[1:])]
    return outliers[[0, 2, 3]][:, np.argsort(outliers[0])]


def _confirmed(turns: Array, values: Array, edges: Array) -> Array:
    """Which outliers are in a run of like ones, turn after turn, that has by then shown two values."""
    ratios = (values - edges)[1:] / (values - edges)[:-1]
    follows = np.r_[False, (ratios > 1 / ALIKE) & (ratios < ALIKE) & (np.diff(turns) <= 1)][: len(turns)]
    runs, differs = np.cumsum(~follows), follows & (values != np.roll(values, 1))
    since = np.full(len(turns) + 1, np.inf)
    np.minimum.at(since, runs[differs], turns[differs])
    return turns >= since[runs]


class LimitedStream(Stream):
    """A stream whose :func:`outlying_targets` are replaced."""

    def __init__(self, stream: Stream, outliers: Array, target: Target) -> None:
        self.learners, self.width, self.batch = stream.learners, stream.width, stream.batch
        self.rounds, self._stream, self._rows = stream.rounds, stream, outliers[0]
        self._values, self._learned = np.unique(target.encode(outliers[1])), target.encode(outliers[2])

    @property
    def row_size(self) -> int:
        return self._stream.row_size

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        samples = self._stream.read(start, stop, hosted)
        assert samples.rows is not None and samples.row_before is not None
        samples.row_before[np.isin(samples.row_before, self._values)] = np.nan  # baselines are spared too
        places = np.searchsorted(self._rows, samples.rows).clip(max=len(self._rows) - 1)
        if not (limited := self._rows[places] == samples.rows).any():
            return samples
        targets = np.where(limited, self._learned[places], samples.targets)
        return replace(samples, targets=targets, true_targets=samples.targets)
