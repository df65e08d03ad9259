"""Rows in the order of time. Those that must wait for it wait on disk, and keep their numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers.base import BLOCK_NUMBERS, Reading, Rows
from mpidooco.data.readers.clocks import descends, steps
from mpidooco.data.readers.words import no_words
from mpidooco.data.streams.spool import SpillFile, stack
from mpidooco.problems.losses import takes_prices


@dataclass
class _Period:
    """One file: the keys of its blocks, and what its times do."""

    keys: list[int] = field(default_factory=list)
    steps: Array = field(default_factory=lambda: np.zeros(2, int))
    start: float = np.inf
    end: float = -np.inf
    last: float = np.nan

    def add(self, key: int, rows: Rows) -> None:
        self.keys.append(key)
        if rows.times is not None:
            self.steps += steps(rows.times, rows.sites) + steps(np.array([self.last, rows.times[0]]))
            self.start = np.fmin.reduce(rows.times, initial=self.start)
            self.end, self.last = np.fmax.reduce(rows.times, initial=self.end), rows.times[-1]


def in_time_order(files: Iterable[Iterator[Rows]], reading: Reading, count: int) -> Iterator[Rows]:
    """The rows of ``count`` files: sorted by ``--time``, or else turned round where their dates descend.

    A portfolio's rows come only after all are read, when it is known which columns hold prices.
    """
    blocks: Iterator[tuple[int, Rows]] = (
        (file, rows) for file, of_file in enumerate(files) for rows in of_file
    )
    if not (first := next(blocks, None)):
        return
    blocks, rows, portfolio = chain([first], blocks), first[1], takes_prices(reading.settings.loss)
    sorts = bool(reading.time) and (portfolio or not reading.settings.site)
    opening = None if rows.times is None else steps(rows.times, rows.sites)
    forward = opening is None or (count == 1 and opening.any() and not descends(opening))
    if not reading.in_order or (forward and not (sorts or portfolio)):
        yield from (rows for _, rows in blocks)
        return
    held, periods = SpillFile(), [_Period() for _ in range(count)]
    for key, (file, rows) in enumerate(blocks):
        held.put(key, rows.parts())
        periods[file].add(key, rows)
    periods = [period for period in periods if period.keys]
    by_date = sorted(periods, key=lambda period: (period.start, period.end))
    apart = all(a.start <= a.end <= b.start <= b.end for a, b in pairwise(by_date))
    if apart and any(a is not b for a, b in zip(periods, by_date, strict=True)):
        periods = by_date
        reading.remarks.append("the files are taken in the order of their dates")
    if not reading.time and any(descends(period.steps) for period in periods):
        reading.remarks.append(
            f"{reading.clock or 'the index'} descends, so rows are taken from last to first"
        )
    yield from _sorted(held, periods) if sorts else _forward(held, periods)
    held.close()


def _forward(held: SpillFile, periods: list[_Period]) -> Iterator[Rows]:
    for period in periods:
        if not descends(period.steps):
            yield from (Rows(*next(held.get(key))) for key in period.keys)
            continue
        # A file's last block may be short, and much is decided from the first: so two go together.
        for keys in [period.keys[-2:], *([key] for key in period.keys[-3::-1])]:
            yield _joined([next(held.get(key)) for key in keys], slice(None, None, -1))


def _sorted(held: SpillFile, periods: list[_Period]) -> Iterator[Rows]:
    """Rows of equal times keep their order. Each is filed on the page of its rank, and pages are sorted."""
    times = np.concatenate([np.array(rows.times) for rows in _forward(held, periods)])
    if (times[1:] >= times[:-1]).all():
        yield from _forward(held, periods)
        return
    ranks, pages, done = np.empty(len(times), np.int64), SpillFile(), 0
    ranks[np.argsort(times, kind="stable")] = np.arange(len(times))
    for rows in _forward(held, periods):
        size = max(1000, BLOCK_NUMBERS // rows.features.shape[1])
        own, done = ranks[done : done + len(rows)], done + len(rows)
        order = np.argsort(own)
        for places in np.split(order, np.flatnonzero(np.diff(own[order] // size)) + 1):
            pages.put(own[places[0]] // size, [*_joined([rows.parts()], places).parts(), own[places]])
    for page in range(-(-len(ranks) // size)):
        pieces = list(pages.get(page))
        yield _joined([piece[:-1] for piece in pieces], np.argsort(stack([piece[-1] for piece in pieces])))
    pages.close()


def _joined(pieces: list[list], order: Array | slice) -> Rows:
    """Blocks as one, with its rows in this order, and laid out by column as a reader gives them."""
    if any(piece[-1] is not None for piece in pieces):
        pieces = [[*rest, no_words(len(rest[1])) if words is None else words] for *rest, words in pieces]
    columns = zip(*pieces, strict=True)
    parts: list = [None if each[0] is None else stack(each)[order] for each in columns]
    return Rows(*(np.asfortranarray(part) if isinstance(part, np.ndarray) else part for part in parts))
