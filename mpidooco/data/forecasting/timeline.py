"""Parsed rows laid out by round and site, with their cells as they are."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.forecasting.clock import FIRST_INTERVALS, Clock
from mpidooco.data.readers.base import Rows
from mpidooco.data.readers.cells import positions
from mpidooco.data.streams.assignment import Assignment
from mpidooco.data.streams.parsing import Parsed
from mpidooco.errors import InputError

_MOST_EMPTY = 200  # rounds for each distinct time, beyond a first allowance
_ALLOWANCE = 100_000


def distinct_times(parsed: Parsed) -> Array:
    """Of all ranks' rows, with a target or not."""
    found = [np.zeros(0)]
    for rows in parsed.blocks([]):
        found.append(np.unique(np.array(rows.times)))
        if sum(map(len, found[1:])) > len(found[0]):
            found = [np.unique(np.concatenate(found))]
    return np.unique(np.concatenate([*chain(*parsed.world.share(found))]))


def first_clock(parsed: Parsed, times: Array) -> Clock:
    """The clock that the earliest rows show."""
    count, found = FIRST_INTERVALS // 4, np.zeros((2, 0))
    while found.shape[1] < FIRST_INTERVALS and count < 4 * len(times) + FIRST_INTERVALS:
        count, early = 4 * count + 1, [np.zeros((2, 0))]
        for rows in parsed.blocks([]):
            pairs = np.array([np.zeros(len(rows)) if rows.sites is None else rows.sites, rows.times])
            early.append(pairs[:, pairs[1] <= times[:count][-1]])
        sites, when = np.unique(np.hstack([*chain(*parsed.world.share(early))]), axis=1)
        found = np.array([when[1:], np.diff(when)])[:, np.diff(sites) == 0]
    ends, intervals = found[:, np.lexsort(found[::-1])[:FIRST_INTERVALS]]
    dates = parsed.reading.kinds.get(parsed.reading.time or "") == "date"
    return Clock.of(times[times <= ends.max(initial=-np.inf)], intervals, dates)


class Timeline:
    """Gives each row its round and site. Without ``--time``, a site's k-th row is in round k."""

    def __init__(self, parsed: Parsed, clock: Clock, times: Array, played: int = 0) -> None:
        """After some rounds were ``played``, the first time is that of the last, whose rows are left out."""
        self.played = played
        self.parsed, self.clock, self.times, self.sites = parsed, clock, times, parsed.sites()
        self.learners = len(self.sites) or 1
        if not parsed.reading.time:
            self._counted = Assignment(parsed.stats, parsed.reading, self.learners, self.sites)
            return
        self.rounds = clock.rounds(times)
        if self.rounds[-1] > _MOST_EMPTY * len(times) + _ALLOWANCE:
            raise InputError(
                f"the first rows are {clock.describe()} apart, so the {len(times):,} times of "
                f"{parsed.reading.time} would be spread over {self.rounds[-1] + 1:,} rounds. "
                "Leave out --time to count a site's rows as its rounds"
            )
        self._taken = np.zeros((self.learners, self.rounds[-1] + 1), bool)
        self.rounds += max(played - 1, 0)

    def placed(self, columns: list[str]) -> Iterator[tuple[Rows, Array]]:
        """This rank's rows with these columns, and their slots ``[rows, 3]``: round, site and 0."""
        for rows in self.parsed.blocks(columns):
            if rows.times is None:
                yield rows, self._counted.assign(replace(rows, targets=np.zeros(len(rows))))[1]
                continue
            slots = np.zeros((len(rows), 3), np.int64)
            slots[:, 0] = self.rounds[np.searchsorted(self.times, rows.times).clip(max=len(self.times) - 1)]
            if rows.sites is not None:
                slots[:, 1] = positions(rows.sites, list(self.sites))
            later = slots[:, 0] >= self.played
            if later.any():
                self._refuse_repeats(rows.times[later], slots[later])
                yield rows.where(later), slots[later]

    def _refuse_repeats(self, times: Array, slots: Array) -> None:
        places = slots[:, 1] * self._taken.shape[1] + slots[:, 0] - self.rounds[0]
        repeated = np.ones(len(places), bool)
        repeated[np.unique(places, return_index=True)[1]] = False
        for row in np.flatnonzero(repeated | self._taken.flat[places])[:1]:
            when = f"{self.parsed.reading.time} = {self.clock.spell(times[row : row + 1])[0]}"
            names: list[Any] = list(self.sites.values())
            raise InputError(
                f"site {names[slots[row, 1]]} has two rows in the round of {when}, and --ahead takes one"
                if names
                else f"two rows have {when}. If they are of different series, name the column with --site"
            )
        self._taken.flat[places] = True
