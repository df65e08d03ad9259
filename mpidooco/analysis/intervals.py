"""Adaptive regret: each learner's worst interval of a given length."""

from typing import NamedTuple

import numpy as np

from mpidooco.analysis.hindsight.solver import TOLERANCE, Hindsight
from mpidooco.arrays import Array
from mpidooco.errors import InputError


class Found(NamedTuple):
    """Each learner's regret, which is a lower bound unless it is exact."""

    regret: Array
    exact: bool


class Intervals:
    """Regrets on intervals, from the learners' losses ``paid[T, n]`` and a ``floor[T]`` under each round's.

    Losses are measured from the floor. Then none is negative, so an interval's minimum is at least that of
    any part of it. Without a floor, no start can be ruled out unseen.
    """

    def __init__(self, hindsight: Hindsight, paid: Array, floor: Array | None) -> None:
        self.hindsight, self.proves = hindsight, floor is not None
        floor = np.zeros(len(paid)) if floor is None else floor
        self.floor = np.concatenate([[0.0], np.cumsum(floor)])
        self.paid = np.vstack([np.zeros(paid.shape[1]), np.cumsum(paid - floor[:, None], axis=0)])

    def strongly_adaptive(self, length: int, budget: float) -> Found:
        """SAR(T, length, i), by branch and bound over the starts.

        The intervals that start in one block of rounds share a core, whose minimum bounds all their regrets.
        Starts that cannot be any learner's worst are dropped, and the blocks narrow until each is one start.
        If the budget cannot cover all starts, only the most promising blocks go on.
        """
        starts = np.arange(len(self.paid) - length)
        excess, below = self.paid[length:] - self.paid[: len(starts)], np.zeros(len(starts))
        tries = budget / self.hindsight.work(length)
        tries, width = np.inf if tries >= len(starts) else tries, max(length // 8, 1)
        best, ceiling = np.full((2, excess.shape[1]), -np.inf)
        exact = True

        def solve(firsts: Array) -> None:
            least, gap = self.hindsight.least(firsts, firsts + length)
            found, unproven = self.largest(firsts, firsts + length, least, gap)
            best[:], ceiling[:] = np.maximum(best, found), np.maximum(ceiling, unproven)

        while len(starts):
            hopes = excess[starts] - below[starts, None]
            leads = np.unique(hopes.argmax(axis=0)[np.argsort(-hopes.max(axis=0))[: 1 + _share(tries, 6)]])
            solve(starts[leads])
            promise = (hopes - best).max(axis=1)
            promise += 0 if self.proves else 1 - promise.min()
            promise[leads], tries = 0, tries - len(leads)
            starts, promise = starts[promise > 0], promise[promise > 0]
            blocks = _most_promising(starts // width, promise, _share(tries, 1 if width == 1 else 3))
            kept = np.isin(starts // width, blocks)
            starts, exact, tries = starts[kept], exact and bool(kept.all()), tries - len(blocks)
            if width == 1 and len(starts):
                solve(starts)
            if width == 1 or not len(starts):
                break
            _, firsts, counts = np.unique(starts // width, return_index=True, return_counts=True)
            core = starts[firsts + counts - 1], starts[firsts] + length
            least, gap = self.hindsight.least(*core)
            bound = np.repeat(least - gap - (self.floor[core[1]] - self.floor[core[0]]), counts)
            below[starts], width = np.maximum(below[starts], bound), max(width // 4, 1)
        return Found(best, exact and proven(best, ceiling))

    def largest(self, starts: Array, stops: Array, least: Array, gap: Array) -> tuple[Array, Array]:
        """Each learner's largest regret on these intervals, and the most that it could be, given the gaps."""
        least = least - (self.floor[stops] - self.floor[starts])
        regrets = (paid[stops] - paid[starts] - least for paid in self.paid.T)
        found, unproven = np.array([(regret.max(), (regret + gap).max()) for regret in regrets]).T
        return found, unproven


def proven(found: Array, ceiling: Array) -> bool:
    """Whether regrets that could be as large as the ``ceiling`` count as exact."""
    return bool((ceiling - found <= TOLERANCE * np.abs(found)).all())


def interval_lengths(asked: list[int] | None, rounds: int) -> list[int]:
    """The lengths asked for; by default, the powers of two."""
    for length in asked or ():
        if not 1 <= length <= rounds:
            raise InputError(f"bad --interval {length}: the run has {rounds:,} rounds")
    return [2**k for k in range(rounds.bit_length())] if asked is None else sorted(set(asked))


def _most_promising(blocks: Array, promise: Array, count: int) -> Array:
    """The ``count`` of the sorted ``blocks`` whose best start promises most."""
    names, firsts = np.unique(blocks, return_index=True)
    return names if len(names) <= count else names[np.argsort(-np.maximum.reduceat(promise, firsts))[:count]]


def _share(tries: float, parts: int) -> int:
    return int(np.clip(tries / parts, 0, 2**62))
