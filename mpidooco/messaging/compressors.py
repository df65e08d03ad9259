"""Short codes for the vectors along an array's last axis. Each code leaves less than the vector unsent."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mpidooco.arrays import Array

_BLOCK = 64
_LARGEST = float(np.finfo(np.float32).max)


class Compressor(Protocol):
    @property
    def gain(self) -> float:
        """The share of a gossip step that is safe to take with copies kept by this code."""

    def encode(self, vectors: Array) -> list[Array]: ...

    def decode(self, parts: list[Array], width: int) -> Array: ...


@dataclass(frozen=True)
class Halves:
    """bfloat16, rounded toward 0: a copy never overshoots, so that of a positive number stays positive."""

    gain = 1.0

    def encode(self, vectors: Array) -> list[Array]:
        singles = (np.minimum(np.maximum(vectors, -_LARGEST), _LARGEST) * (1 - 2**-20)).astype(np.float32)
        return [(singles.view(np.uint32) >> 16).astype(np.uint16)]

    def decode(self, parts: list[Array], width: int = 0) -> Array:
        return (parts[0].astype(np.uint32) << 16).view(np.float32).astype(float)


HALVES = Halves()


@dataclass(frozen=True)
class Quantiser:
    """Each block of 64 entries takes even levels up to its largest, with 0 among them, and a 16-bit scale.

    One bit has no room for 0: it is the sign, times the block's mean size.
    """

    bits: int

    @property
    def gain(self) -> float:
        return {1: 0.2, 2: 0.4, 3: 0.8}.get(self.bits, 1.0)

    def encode(self, vectors: Array) -> list[Array]:
        width, top = vectors.shape[-1], 2 ** (self.bits - 1) - 1
        starts, sizes = np.arange(0, width, _BLOCK), np.abs(vectors)
        if top:
            scale = HALVES.encode(np.maximum.reduceat(sizes, starts, -1) / top)
            levels = np.rint(vectors / (_spread(scale, width) + 1e-300))
            codes = np.fmax(np.fmin(levels, top), -top) + top
        else:
            scale = HALVES.encode(np.add.reduceat(sizes, starts, -1) / np.minimum(width - starts, _BLOCK))
            codes = vectors > 0
        digits = np.unpackbits(codes.astype(np.uint8)[..., None], -1, self.bits, "little")
        return [np.packbits(digits.reshape(*vectors.shape[:-1], width * self.bits), -1), *scale]

    def decode(self, parts: list[Array], width: int) -> Array:
        (packed, *scale), top = parts, 2 ** (self.bits - 1) - 1
        digits = np.unpackbits(packed, -1, width * self.bits).reshape(*packed.shape[:-1], width, self.bits)
        codes = digits @ (1 << np.arange(self.bits, dtype=np.uint8))
        return (codes - float(top) if top else 2.0 * codes - 1) * _spread(scale, width)


def _spread(scale: list[Array], width: int) -> Array:
    return HALVES.decode(scale).repeat(min(_BLOCK, width), -1)[..., :width]


@dataclass(frozen=True)
class Top:
    """That share of the entries, the largest, with their places."""

    share: float

    @property
    def gain(self) -> float:
        """An entry is renewed about every 1 / share rounds, and must not be overcorrected meanwhile."""
        return min(1.0, 2 * self.share)

    def encode(self, vectors: Array) -> list[Array]:
        width = vectors.shape[-1]
        count = math.ceil(self.share * width * (1 - 1e-12))
        places = np.argpartition(np.abs(vectors), -count)[..., -count:]
        values = np.take_along_axis(vectors, places, -1)
        return [places.astype(np.min_scalar_type(width - 1)), *HALVES.encode(values)]

    def decode(self, parts: list[Array], width: int) -> Array:
        places, values = parts
        vectors = np.zeros((*places.shape[:-1], width))
        np.put_along_axis(vectors, places, HALVES.decode([values]), -1)
        return vectors
