"""Squared and linear losses: an interval's minimum follows from a few sums over its rounds."""

from functools import lru_cache

import numpy as np

from mpidooco.analysis.hindsight.gradient import Minima
from mpidooco.analysis.hindsight.losses import total
from mpidooco.analysis.hindsight.quadratic import RIDGE, favouring_short_steps, minimise_quadratic
from mpidooco.analysis.hindsight.rows import read_rounds, underdetermined
from mpidooco.arrays import Array, kernel
from mpidooco.problems.linear import LinearProblem
from mpidooco.runtime.experiment import Experiment

_CHUNK_NUMBERS = 2**19
_CACHED_NUMBERS = 2**24
_FEW_PIECES = 4


class RunningSums:
    """A round adds v v' for each row v = (a, y) of a squared loss, and a for each row of a linear one.

    Sums are added and never subtracted, so a huge value in one round leaves no trace in other intervals.
    """

    def __init__(self, experiment: Experiment, problem: LinearProblem, rounds: int) -> None:
        self.experiment, self.problem, self.rounds = experiment, problem, rounds
        self.squared, d = self.problem.loss.form == "squared", self.problem.dimension
        self.size = (d + 1) ** 2 if self.squared else d
        rows = self.problem.learners * self.problem.stream.batch * (d + 1)
        self.chunk = max(1, min(_CHUNK_NUMBERS // self.size, 8 * _CHUNK_NUMBERS // rows))
        self._terms = lru_cache(max(1, _CACHED_NUMBERS // (self.chunk * self.size)))(self._read)
        self._total = lru_cache(_CACHED_NUMBERS // self.size // 2)(self._sum)
        self._held = np.empty(0, int), np.empty(0)

    def hold(self, cuts: Array) -> None:
        """Keep the sums between these cuts, if they fit: many intervals will run from one to another."""
        if 2 * len(cuts) * self.size <= _CACHED_NUMBERS:
            self._held = cuts, self._tree(cuts)

    def minima(self, starts: Array, stops: Array) -> tuple[Minima, Array]:
        """The minimum over each interval, and its loss at the domain's starting point."""
        domain, d = self.problem.domain, self.problem.dimension
        sums, x = self._over(starts, stops), np.tile(domain.start, (len(starts), 1))
        penalty = self.problem.l2 * self.problem.learners * (stops - starts)
        if not self.squared:
            z = domain.project(-sums / penalty[:, None]) if self.problem.l2 else domain.minimise_linear(sums)
            first, value = (np.vecdot(sums + penalty[:, None] / 2 * u, u) for u in (x, z))
            return Minima(z, value, np.zeros(len(z))), first
        sums[:, : -1 : d + 2] += penalty[:, None]
        gram = sums.reshape(-1, d + 1, d + 1)
        first, g = _at(gram, x)
        z, gap = minimise_quadratic(domain, gram[:, :d, :d], g, x, sliding=True)
        value = np.maximum(_at(gram, z)[0], 0)
        rounding = RIDGE * np.vecdot(sums[:, : -1 : d + 2], (z - x) ** 2)
        if (loose := underdetermined(self.problem, stops - starts) & (stops - starts == 1)).any():
            short, _ = minimise_quadratic(domain, favouring_short_steps(gram[:, :d, :d], loose), g, x)
            z = np.where((_at(gram, short)[0] <= value + 1e-12 * first)[:, None], short, z)
        return Minima(z, value, np.minimum(gap + rounding, value + rounding / 100)), first

    def _over(self, starts: Array, stops: Array) -> Array:
        """Cut at every interval's ends, sum each piece, and add up each interval's pieces."""
        cuts, tree = self._held
        if not np.isin([starts, stops], cuts).all():
            cuts = np.union1d(starts, stops)
            tree = self._tree(cuts)
        return _range_sums(tree, np.searchsorted(cuts, starts), np.searchsorted(cuts, stops))

    def _tree(self, cuts: Array) -> Array:
        """A segment tree with only its leaves filled in: the sums between the cuts."""
        count = len(cuts) - 1
        tree = np.zeros((2 * count, self.size))
        for c in range(cuts[0] // self.chunk, (cuts[-1] - 1) // self.chunk + 1):
            begin, end = c * self.chunk, min((c + 1) * self.chunk, self.rounds)
            first = max(int(np.searchsorted(cuts, begin, "right")) - 1, 0)
            last = min(int(np.searchsorted(cuts, end)), count)
            if last - first > _FEW_PIECES:
                _deal(self._terms(c), begin, cuts, tree[count:])
                continue
            for piece in range(first, last):  # searches come back to the same few long pieces
                tree[count + piece] += self._total(max(cuts[piece], begin), min(cuts[piece + 1], end))
        return tree

    def _sum(self, start: int, stop: int) -> Array:
        """Of some rounds within one chunk."""
        c, first = divmod(int(start), self.chunk)
        return self._terms(c)[first : first + stop - start].sum(axis=0)

    def _read(self, c: int) -> Array:
        start, stop = c * self.chunk, min((c + 1) * self.chunk, self.rounds)
        rows = read_rounds(self.problem.stream, self.experiment.hosted, start, stop)
        seen = ~np.isnan(rows.targets)[..., None]
        if self.squared:
            v = np.where(seen, np.concatenate([rows.dense().features, rows.targets[..., None]], axis=2), 0.0)
            terms = v.swapaxes(1, 2) @ (v * rows.weights[..., None])
        else:
            terms = rows.combine(seen * rows.weights[..., None])
        return total(self.experiment.world, np.ascontiguousarray(terms).reshape(stop - start, -1))


def _at(gram: Array, x: Array) -> tuple[Array, Array]:
    """The value and the gradient of (x, -1)' gram (x, -1) / 2."""
    v = np.column_stack([x, np.full(len(x), -1.0)])
    product = np.vecdot(gram, v[:, None])
    return np.vecdot(product, v) / 2, product[:, :-1]


@kernel
def _deal(terms: Array, begin: int, cuts: Array, pieces: Array) -> None:
    """Add the terms of the rounds from ``begin`` on to the pieces between the cuts."""
    piece = 0
    for t in range(max(begin, cuts[0]), min(begin + len(terms), cuts[-1])):
        while cuts[piece + 1] <= t:
            piece += 1
        for j in range(terms.shape[1]):
            pieces[piece, j] += terms[t - begin, j]


@kernel
def _range_sums(tree: Array, firsts: Array, ends: Array) -> Array:
    """Sums of the leaves ``first`` to ``end - 1`` of a segment tree, whose second half holds the leaves."""
    count, size = len(tree) // 2, tree.shape[1]
    for node in range(count - 1, 0, -1):
        for j in range(size):
            tree[node, j] = tree[2 * node, j] + tree[2 * node + 1, j]
    sums = np.zeros((len(firsts), size))
    for w in range(len(firsts)):
        left, right = firsts[w] + count, ends[w] + count
        while left < right:
            if left % 2:
                for j in range(size):
                    sums[w, j] += tree[left, j]
            if right % 2:
                for j in range(size):
                    sums[w, j] += tree[right - 1, j]
            left, right = (left + 1) // 2, right // 2
    return sums
