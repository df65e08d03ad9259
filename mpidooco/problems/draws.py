"""Random numbers keyed by seed, purpose, round and learner, so that any rank can make any part of them.

Each draw hashes its key with SplitMix64's finaliser (Steele, Lea and Flood, 2014). There is no
generator to save, and results do not depend on which rank hosts a learner or on where a chunk starts.
"""

import zlib
from functools import cache

import numpy as np
import scipy

from mpidooco.arrays import Array, kernel

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def uniform(seed: int, purpose: str, rounds: range, learners: range, size: int) -> Array:
    """``[rounds, learners, size]`` draws from (0, 1)."""
    return ((_bits(seed, purpose, rounds, learners, size) >> np.uint64(12)) + 0.5) * 2.0**-52


def normal(seed: int, purpose: str, rounds: range, learners: range, size: int) -> Array:
    """``[rounds, learners, size]`` standard normal draws, each one of 65,536 quantiles (within 4.33 of 0)."""
    out = np.empty((len(rounds), len(learners), size))
    _look_up(_quantiles(), _bits(seed, purpose, rounds, learners, -(-size // 4)).view(np.uint16), out)
    return out


def generator(seed: int, purpose: str) -> np.random.Generator:
    """For what all learners share and draw once, such as a graph or a comparator's switches."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


class Draws:
    """An algorithm's random numbers: ``[m, size]`` a round, one row for each learner in ``hosted``.

    The same round gives the same numbers, so two uses in one round need two purposes. Each distribution
    has a key of its own.

    >>> Draws(0, "noise", range(2)).signs(1, 3).shape
    (2, 3)
    """

    def __init__(self, seed: int, purpose: str, hosted: range) -> None:
        self.seed, self.purpose, self.hosted = seed, purpose, hosted

    def uniform(self, t: int, size: int) -> Array:
        """From (0, 1)."""
        return self._uniform("uniform", t, size)

    def normal(self, t: int, size: int) -> Array:
        """Standard normal, tails included."""
        return scipy.special.ndtri(self._uniform("normal", t, size))

    def exponential(self, t: int, size: int) -> Array:
        """With mean 1."""
        return -np.log(self._uniform("exponential", t, size))

    def laplace(self, t: int, size: int) -> Array:
        """With scale 1."""
        centred = 2 * self._uniform("laplace", t, size) - 1
        return np.copysign(np.log1p(-np.abs(centred)), centred)

    def bernoulli(self, t: int, size: int, chance: float | Array) -> Array:
        """True with this chance."""
        return self._uniform("bernoulli", t, size) < chance

    def signs(self, t: int, size: int) -> Array:
        """-1 or +1."""
        return np.where(self._uniform("signs", t, size) < 0.5, -1.0, 1.0)

    def integers(self, t: int, size: int, count: int) -> Array:
        """From 0 to ``count - 1``."""
        return (self._uniform("integers", t, size) * count).astype(np.int64)

    def permutation(self, t: int, size: int) -> Array:
        """Of 0 to ``size - 1``; its first k entries are a sample without replacement."""
        return self._uniform("permutation", t, size).argsort(axis=1)

    def sphere(self, t: int, size: int) -> Array:
        """A unit vector."""
        return _unit(scipy.special.ndtri(self._uniform("sphere", t, size)))

    def ball(self, t: int, size: int) -> Array:
        """A point of the unit ball: one of a sphere in two more dimensions, without those."""
        return _unit(scipy.special.ndtri(self._uniform("ball", t, size + 2)))[:, :size]

    def _uniform(self, kind: str, t: int, size: int) -> Array:
        return uniform(self.seed, f"{self.purpose}: {kind}", range(t, t + 1), self.hosted, size)[0]


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _bits(seed: int, purpose: str, rounds: range, learners: range, size: int) -> Array:
    out = np.empty((len(rounds), len(learners), size), np.uint64)
    _fill(int(seed), zlib.crc32(purpose.encode()), rounds.start, learners.start, out)
    return out


@cache
def _quantiles() -> Array:
    return scipy.special.ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


@kernel
def _hash(key: np.uint64, number: int) -> np.uint64:
    z = key + _STRIDE * np.uint64(number + 1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def _fill(seed: int, purpose: int, first_round: int, first_learner: int, out: Array) -> None:
    stream = _hash(_hash(np.uint64(0), seed), purpose)
    for t in range(out.shape[0]):
        this_round = _hash(stream, first_round + t)
        for i in range(out.shape[1]):
            key = _hash(this_round, first_learner + i)
            for j in range(out.shape[2]):
                out[t, i, j] = _hash(key, j)


@kernel
def _look_up(table: Array, places: Array, out: Array) -> None:
    for t in range(out.shape[0]):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                out[t, i, j] = table[places[t, i, j]]
