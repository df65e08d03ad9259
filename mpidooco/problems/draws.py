"""Random numbers keyed by seed, purpose, round and learner, so that any rank can make any part of them.

Each draw hashes its key with SplitMix64's finaliser (Steele, Lea and Flood, 2014). There is no
generator to save, and results do not depend on which rank hosts a learner or on where a chunk starts.
"""

import zlib
from functools import cache

import numpy as np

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


def _bits(seed: int, purpose: str, rounds: range, learners: range, size: int) -> Array:
    out = np.empty((len(rounds), len(learners), size), np.uint64)
    _fill(int(seed), zlib.crc32(purpose.encode()), rounds.start, learners.start, out)
    return out


@cache
def _quantiles() -> Array:
    from scipy.special import ndtri

    return ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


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
