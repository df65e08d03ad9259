"""Feature hashing (Weinberger et al., 2009): a feature's place follows from its name, with no dictionary.

A key is 64 bits, and the same on every machine. Saved models depend on these functions, so they never change.
"""

import hashlib

import numpy as np

from mpidooco.arrays import Array
from mpidooco.text import fold


def name_key(column: str) -> np.uint64:
    """A column's key, whatever its letter case."""
    return np.uint64(int.from_bytes(hashlib.blake2b(fold(column).encode(), digest_size=8).digest()))


def value_keys(column: str, codes: Array) -> Array:
    """The keys of a column's values: numbers, or categories' codes. NaN, a gap, is a value too."""
    plain = np.where(np.isnan(codes), np.inf, codes + 0.0)  # one spelling for NaN, and one for 0
    return crossed(name_key(column), plain.view(np.uint64))


def crossed(first: Array | np.uint64, second: Array) -> Array:
    """The keys of pairs of keys."""
    return stirred(first ^ stirred(second))


def places(keys: Array, bits: int) -> Array:
    """Where the keys fall among 2^bits weights."""
    return (keys >> np.uint64(64 - bits)).astype(np.int32)


def stirred(keys: Array) -> Array:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
