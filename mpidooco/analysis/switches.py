"""Minima over intervals of all lengths: for weakly adaptive regret, and the best path with k switches."""

import math

import numpy as np

from mpidooco.analysis.hindsight.solver import Hindsight
from mpidooco.arrays import Array
from mpidooco.errors import InputError

#: Up to this many rounds every interval is tried, if that takes at most three budgets. Above, a grid.
ALL_INTERVALS = 1000
MAX_SWITCHES = 1000
_GRID = 256


class Grid:
    """The minimum between every two cuts of an even grid, which is as fine as the budget allows."""

    def __init__(self, hindsight: Hindsight, switches: int) -> None:
        self.hindsight, rounds = hindsight, hindsight.rounds
        affordable = math.sqrt(2 * hindsight.budget / hindsight.work(rounds / 3))
        needed, scale = min(2 * max(switches, 1), rounds), min(math.sqrt(hindsight.effort), 4)
        if needed > max(8 * affordable, 2):
            raise InputError(
                f"--switches {switches} is too much work for this run: lower it, or raise --effort"
            )
        self.complete = rounds <= max(min(math.sqrt(3) * affordable, ALL_INTERVALS * scale), needed)
        pieces = rounds if self.complete else max(int(min(affordable, _GRID * scale)), needed)
        self.cuts = np.unique(np.linspace(0, rounds, pieces + 1).round().astype(int))
        firsts, lasts = np.triu_indices(len(self.cuts), 1)
        order = np.argsort(lasts - firsts, kind="stable")  # like lengths are solved together
        self.pairs = firsts[order], lasts[order]
        self.starts, self.stops = self.cuts[firsts[order]], self.cuts[lasts[order]]
        if hindsight.sums:
            hindsight.sums.hold(self.cuts)
        self.least, self.gap = hindsight.least(self.starts, self.stops)

    def best_cuts(self, switches: int) -> Array:
        """The cuts, 0 to T, of the best path with at most this many switches; on a grid, of a good one."""
        cuts, step = self._cheapest(switches), self.hindsight.rounds / (len(self.cuts) - 1)
        while step > 1 and len(cuts) > 2:
            step /= 2
            for first in (1, 2):
                self._shift(cuts, np.arange(first, len(cuts) - 1, 2), math.ceil(step))
        return cuts

    def _cheapest(self, switches: int) -> Array:
        """Dynamic programming over the grid."""
        count = len(self.cuts)
        cost = np.where(np.eye(count, dtype=bool), 0.0, np.inf)
        cost[self.pairs] = self.least
        reach, choices = cost[0], []
        for _ in range(min(switches, count - 2)):
            ways = reach[:, None] + cost
            choices.append(ways.argmin(axis=0))
            reach = ways.min(axis=0)
        path = [count - 1]
        for choice in reversed(choices):
            path.append(choice[path[-1]])
        return self.cuts[np.unique([0, *path])]

    def _shift(self, cuts: Array, moving: Array, step: int) -> None:
        """Move each of these cuts, no two of them adjacent, by ``step`` either way if that is cheaper."""
        if len(moving):
            before, after = cuts[moving - 1, None], cuts[moving + 1, None]
            tried = np.clip(cuts[moving, None] + [0, -step, step], before + 1, after - 1)
            left = self.hindsight.least(np.repeat(before, 3), tried.ravel())[0]
            right = self.hindsight.least(tried.ravel(), np.repeat(after, 3))[0]
            cuts[moving] = tried[np.arange(len(moving)), (left + right).reshape(-1, 3).argmin(axis=1)]
