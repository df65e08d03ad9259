"""Searches over intervals: strongly and weakly adaptive regret, and the best path with k switches.

A search covers every candidate where the budget allows. Otherwise it takes an even grid and then closes in
on the best that it found, and what it reports is a lower bound on the regret.
"""

import math
from typing import NamedTuple

import numpy as np

from mpidooco.analysis.hindsight import Hindsight
from mpidooco.arrays import Array
from mpidooco.errors import InputError

#: Up to this many rounds, all intervals are tried, as far as the budget goes.
ALL_INTERVALS = 1000
_GRID = 256


class Found(NamedTuple):
    """Each learner's regret, and whether it is exact."""

    regret: Array
    exact: bool


class Intervals:
    """The learners' worst intervals, from their losses ``paid[T, n]``."""

    def __init__(self, hindsight: Hindsight, paid: Array) -> None:
        self.hindsight, self.rounds = hindsight, len(paid)
        self.paid = np.vstack([np.zeros(paid.shape[1]), np.cumsum(paid, axis=0)])

    def strongly_adaptive(self, length: int, budget: float) -> Found:
        """SAR(T, length, i): the largest regret over the intervals of this length."""
        count, work = self.rounds - length + 1, self.hindsight.work(length)
        if count * work <= budget or count <= 3:
            starts = np.arange(count)
            return self._worst(starts, starts + length)[0]
        tries = int(budget / work)
        costliest = (self.paid[length:] - self.paid[:count]).max(axis=1).argmax()
        starts = np.union1d(_grid(count - 1, max(tries // 2, 1)), [costliest])
        best, step = np.full(self.paid.shape[1], -np.inf), count / len(starts)
        while True:
            found, w = self._worst(starts, starts + length)
            best, tries = np.maximum(best, found.regret), tries - len(starts)
            if tries < 5 or step <= 1:
                return Found(best, False)
            step /= 3
            starts = np.unique(np.clip(starts[w] + math.ceil(step) * np.arange(-2, 3), 0, count - 1))

    def single_rounds(self, least: Array, gap: Array) -> Found:
        """The same for the length 1, from every round's minimum."""
        starts = np.arange(self.rounds)
        return self._regrets(starts, starts + 1, least, gap)[0]

    def weakly_adaptive(self, table: "Table") -> Found:
        """The largest regret over intervals of any length."""
        found, _ = self._regrets(table.cuts[table.firsts], table.cuts[table.lasts], table.least, table.gap)
        return Found(found.regret, found.exact and table.complete)

    def _worst(self, starts: Array, stops: Array) -> tuple[Found, int]:
        return self._regrets(starts, stops, *self.hindsight.least(starts, stops))

    def _regrets(self, starts: Array, stops: Array, least: Array, gap: Array) -> tuple[Found, int]:
        """The worst of these intervals for each learner, and which is the worst for any."""
        worst, where, exact = np.empty(self.paid.shape[1]), np.empty(self.paid.shape[1], int), True
        for i, paid in enumerate(self.paid.T):
            regrets = paid[stops] - paid[starts] - least
            where[i] = regrets.argmax()
            worst[i] = regrets[where[i]]
            exact &= bool((regrets + gap).max() <= worst[i])
        return Found(worst, exact), int(where[worst.argmax()])


class Table:
    """The minimum between every two of some cuts: by default, as many even ones as the budget allows."""

    def __init__(self, hindsight: Hindsight, cuts: Array | None = None, pieces: int = 1) -> None:
        rounds = hindsight.rounds
        if cuts is None:
            affordable = int(math.sqrt(2 * hindsight.budget / hindsight.work(rounds / 3)))
            every = rounds <= min(affordable, ALL_INTERVALS * math.sqrt(hindsight.effort))
            cuts = _grid(rounds, rounds if every else max(min(affordable, _GRID), pieces, 2))
        firsts, lasts = np.triu_indices(len(cuts), 1)
        order = np.argsort(lasts - firsts, kind="stable")  # like lengths are solved together
        self.cuts, self.firsts, self.lasts = cuts, firsts[order], lasts[order]
        self.least, self.gap = hindsight.least(cuts[self.firsts], cuts[self.lasts])
        self.complete = len(cuts) == rounds + 1

    def cheapest(self, switches: int) -> Array:
        """The cuts, from 0 to T, of the cheapest path with at most this many switches."""
        count = len(self.cuts)
        cost = np.where(np.eye(count, dtype=bool), 0.0, np.inf)
        cost[self.firsts, self.lasts] = self.least
        reach, choices = cost[0], []
        for _ in range(min(switches, count - 2)):
            ways = reach[:, None] + cost
            choices.append(ways.argmin(axis=0))
            reach = ways.min(axis=0)
        path = [count - 1]
        for choice in reversed(choices):
            path.append(choice[path[-1]])
        return self.cuts[np.unique([0, *path])]


def best_switches(hindsight: Hindsight, table: Table, switches: int) -> tuple[Array, bool]:
    """The cuts of the best path with at most this many switches, and whether no other can be better."""
    cuts, rounds = table.cheapest(switches), hindsight.rounds
    step = rounds / (len(table.cuts) - 1)
    while step > 1 and len(cuts) > 2:
        step /= 2
        cuts = _shifted(hindsight, cuts, math.ceil(step))
    return cuts, table.complete and not table.gap.any()


def _shifted(hindsight: Hindsight, cuts: Array, step: int) -> Array:
    """Move every other cut by ``step`` either way if that is cheaper, and then the rest."""
    cuts = cuts.copy()
    for first in (1, 2):
        moving = np.arange(first, len(cuts) - 1, 2)
        if len(moving):
            before, after = cuts[moving - 1, None], cuts[moving + 1, None]
            tried = np.clip(cuts[moving, None] + [0, -step, step], before + 1, after - 1)
            left = hindsight.least(np.repeat(before, 3), tried.ravel())[0]
            right = hindsight.least(tried.ravel(), np.repeat(after, 3))[0]
            cuts[moving] = tried[np.arange(len(moving)), (left + right).reshape(-1, 3).argmin(axis=1)]
    return cuts


def interval_lengths(asked: list[int] | None, rounds: int) -> list[int]:
    """The lengths asked for; by default, the powers of two."""
    for length in asked or ():
        if not 1 <= length <= rounds:
            raise InputError(f"bad --interval {length}: the run has {rounds:,} rounds")
    return [2**k for k in range(rounds.bit_length())] if asked is None else sorted(set(asked))


def _grid(end: int, pieces: int) -> Array:
    return np.unique(np.linspace(0, end, pieces + 1).round().astype(int))
