"""Secret Gaussian noise, correlated over the rounds so that it nearly cancels in a running sum.

A learner releases g + H z, for white noise z and a causal filter H near (1 - lag)^(1/2). That is a
function of C g + z, with C the inverse of H: one Gaussian mechanism, in which a round is one column of C.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from scipy.signal import sosfilt
from scipy.special import ndtri

from mpidooco.arrays import Array

#: The filter starts afresh after so many rounds, which bounds the noise that a resume must draw again.
SEGMENT = 2**16
_RATIO = 6.0  # between the time constants of neighbouring sections
_BLOCK_NUMBERS = 2**15


class Filter:
    """H, as first-order sections whose zeros and poles alternate from 1 / rounds up."""

    def __init__(self, rounds: int) -> None:
        length = min(rounds, SEGMENT)
        rates = 0.5 / length * _RATIO ** np.arange(math.ceil(math.log(2 * length, _RATIO)))
        self.sections = np.array([[1, -math.exp(-r), 0, 1, -math.exp(-r * _RATIO**0.5), 0] for r in rates])
        impulse = np.eye(1, length)[0]
        #: The length of C's longest column, its first.
        self.sensitivity = float(np.linalg.norm(sosfilt(np.roll(self.sections, 3, axis=1), impulse)))
        #: The deviation of the largest running sum of H z within a segment.
        self.summed = float(np.linalg.norm(sosfilt(self.sections, impulse).cumsum()))


class Noise:
    """H z for some learners. It depends on each one's key and on the round alone, so none of it is saved."""

    def __init__(self, keys: Sequence[bytes], width: int, shaping: Filter) -> None:
        self._keys, self._width, self._sections = keys, width, shaping.sections
        self._rounds = 2 ** min(max(_BLOCK_NUMBERS // width, 1).bit_length() - 1, 8)  # in a block
        self._number, self._block = -1, np.empty(0)
        self._memory = np.zeros((len(self._sections), len(keys), 2, width))

    def __call__(self, t: int) -> Array:
        """``[m, width]`` for a round, counting from 0. Rounds are cheapest in order."""
        number, place = divmod(t, self._rounds)
        first = t // SEGMENT * SEGMENT // self._rounds
        if not first <= self._number <= number:
            self._number = first - 1
            self._memory[:] = 0
        while self._number < number:
            self._number += 1
            white = np.array([self._white(key) for key in self._keys])
            self._block, self._memory = sosfilt(self._sections, white, axis=1, zi=self._memory)
        return self._block[:, place]

    def _white(self, key: bytes) -> Array:
        stream = hashlib.shake_256(key + self._number.to_bytes(8)).digest(8 * self._rounds * self._width)
        uniform = ((np.frombuffer(stream, "<u8") >> 12) + 0.5) / 2**52
        return ndtri(uniform).reshape(self._rounds, self._width)
