"""Short codes for the vectors along an array's last axis. Each code leaves less than the vector unsent."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mpidooco.arrays import Array, lean_kernel

_BLOCK = 64
_LARGEST = float(np.finfo(np.float32).max)


class Compressor(Protocol):
    @property
    def gain(self) -> float:
        """The share of a gossip step that is safe to take with copies kept by this code."""

    @property
    def bits(self) -> float:
        """About how many it spends on each number."""

    def encode(self, vectors: Array) -> list[Array]: ...

    def decode(self, parts: list[Array], width: int) -> Array: ...


@dataclass(frozen=True)
class Halves:
    """bfloat16, rounded toward 0: a copy never overshoots, so that of a positive number stays positive."""

    gain, bits = 1.0, 16

    def encode(self, vectors: Array) -> list[Array]:
        halves = np.empty(vectors.shape, np.uint16)
        _halve_all(vectors.ravel(), halves.ravel())
        return [halves]

    def decode(self, parts: list[Array], width: int = 0) -> Array:
        vectors = np.empty(parts[0].shape)
        _widen_all(parts[0].ravel(), vectors.ravel())
        return vectors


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
        """One string of bytes for each vector: block after block, its scale and then its levels."""
        *lead, width = vectors.shape
        codes = np.empty((*lead, 2 * -(-width // _BLOCK) + -(-width * self.bits // 8)), np.uint8)
        _quantise(np.ascontiguousarray(vectors).reshape(-1, width), self.bits, codes.ravel())
        return [codes]

    def decode(self, parts: list[Array], width: int) -> Array:
        vectors = np.empty((*parts[0].shape[:-1], width))
        _dequantise(parts[0].ravel(), self.bits, vectors.reshape(-1, width))
        return vectors


@dataclass(frozen=True)
class Top:
    """That share of the entries, the largest, with their places."""

    share: float

    @property
    def gain(self) -> float:
        """An entry is renewed about every 1 / share rounds, and must not be overcorrected meanwhile."""
        return min(1.0, 2 * self.share)

    @property
    def bits(self) -> float:
        return 24 * self.share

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


@lean_kernel
def _halve(value: float) -> int:
    if abs(value) > _LARGEST:
        value = math.copysign(_LARGEST, value)
    return int(np.float32(value * (1 - 2**-20)).view(np.uint32)) >> 16


@lean_kernel
def _widen(half: int) -> float:
    return float(np.uint32(np.int64(half) << 16).view(np.float32))


@lean_kernel
def _halve_all(values: Array, halves: Array) -> None:
    for j in range(len(values)):
        halves[j] = _halve(values[j])


@lean_kernel
def _widen_all(halves: Array, values: Array) -> None:
    for j in range(len(values)):
        values[j] = _widen(halves[j])


@lean_kernel
def _quantise(vectors: Array, bits: int, codes: Array) -> None:
    top, at = (1 << (bits - 1)) - 1, 0
    for i in range(len(vectors)):
        for start in range(0, vectors.shape[1], _BLOCK):
            block, largest, total = vectors[i, start : start + _BLOCK], 0.0, 0.0
            for value in block:
                largest, total = max(largest, abs(value)), total + abs(value)
            half = _halve(largest / top if top and not math.isnan(total) else total / len(block))
            codes[at], codes[at + 1], at = half & 255, half >> 8, at + 2
            scale, held, count = _widen(half), 0, 0
            for value in block:
                if not top:
                    held |= int(value > 0) << count
                elif scale > 0:
                    held |= int(min(max(np.rint(value / scale), -top), top) + top) << count
                count += bits
                if count >= 8:
                    codes[at], held, count, at = held & 255, held >> 8, count - 8, at + 1
            if count:
                codes[at], at = held, at + 1


@lean_kernel
def _dequantise(codes: Array, bits: int, vectors: Array) -> None:
    top, at = (1 << (bits - 1)) - 1, 0
    for i in range(len(vectors)):
        for start in range(0, vectors.shape[1], _BLOCK):
            scale, held, count, at = _widen(int(codes[at]) | int(codes[at + 1]) << 8), 0, 0, at + 2
            for j in range(start, min(start + _BLOCK, vectors.shape[1])):
                if count < bits:
                    held, count, at = held | int(codes[at]) << count, count + 8, at + 1
                level, held, count = held & ((1 << bits) - 1), held >> bits, count - bits
                vectors[i, j] = (level - top if top else 2 * level - 1) * scale
