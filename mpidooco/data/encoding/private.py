"""The encoding under ``--privacy``: a row's features follow from that row and the settings alone."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import INTERCEPT
from mpidooco.data.encoding.hashing import crossed, name_key, places, value_keys
from mpidooco.data.readers.dates import FIELDS, calendar_field

#: A number up to this size is a feature as it is. A larger one, of unknown scale, is binned.
_ORDINARY = 4.0
_BINS_PER_DOUBLING = 2

_Entries = tuple[Array, Array, Array]  # rows, features, values


class Private(msgspec.Struct, tag="private"):
    """In order: a feature for each of the ``numbers``, 2^``bits`` slots unless that is 0, and the intercept.

    Categories, calendar fields, gaps and bins are hashed into the slots. So are numbered features, which
    have no ``columns``: feature k takes slot k, modulo their count. Lists of ints name places in ``columns``.
    """

    columns: list[str]
    numbers: list[int]
    categories: list[int]
    dates: list[int]
    #: The public range of some numbers, which is mapped to [-1, 1].
    ranges: dict[int, tuple[float, float]]
    bits: int
    row_size: int

    @property
    def width(self) -> int:
        return len(self.numbers) + (self.bits and 2**self.bits) + 1

    def blank(self) -> Any:
        return sparse.csr_array((1, self.width)) if self.bits else np.zeros((1, self.width))

    def aligned(self, cells: Any, format: str) -> Any:
        """Numbered features as LIBSVM counts them, from 1. A matrix counts from 0."""
        if self.columns or format == "LIBSVM":
            return cells
        return sparse.hstack([sparse.csr_array((cells.shape[0], 1)), cells], "csr")

    def encode(self, cells: Any) -> Any:
        count = cells.shape[0]
        entries = self._named(cells) if self.columns else self._numbered(sparse.coo_array(cells))
        intercept = np.arange(count), np.full(count, self.width - 1), np.ones(count)
        rows, features, values = map(np.concatenate, zip(*entries, intercept, strict=True))
        matrix = sparse.csr_array((values, (rows, features)), (count, self.width))
        return matrix if self.bits else matrix.toarray()

    def terms(self, weights: Array) -> tuple[list[str], Array]:
        weights = weights.copy()
        for at, (low, high) in self.ranges.items():
            place = self.numbers.index(at)
            weights[place] *= 2 / (high - low)
            weights[-1] -= weights[place] * (low + high) / 2
        slots = [f"slot {slot}" for slot in range(self.bits and 2**self.bits)]
        return [*(self.columns[at] for at in self.numbers), *slots, INTERCEPT], weights

    def _named(self, cells: Array) -> Iterator[_Entries]:
        rows, ones = np.arange(len(cells)), np.ones(len(cells))
        for place, at in enumerate(self.numbers):
            name, values, own = self.columns[at], cells[:, at], np.full(len(cells), place)
            if at in self.ranges:
                low, high = self.ranges[at]
                yield rows, own, np.nan_to_num(2 * (values.clip(low, high) - low) / (high - low) - 1)
            else:
                gaps = np.isnan(values)
                yield rows[gaps], self._slots(value_keys(name, values[gaps])), ones[gaps]
                yield from self._sized(rows, own, np.full(len(cells), name_key(name)), np.nan_to_num(values))
        for at in self.categories:
            yield rows, self._slots(value_keys(self.columns[at], cells[:, at])), ones
        for at in self.dates:
            for field in FIELDS:
                codes = np.asarray(calendar_field(cells[:, at], field), float)
                yield rows, self._slots(value_keys(f"{self.columns[at]} {field}", codes)), ones

    def _numbered(self, cells: sparse.coo_array) -> Iterator[_Entries]:
        return self._sized(cells.row, cells.col % 2**self.bits, cells.col.astype(np.uint64), cells.data)

    def _sized(self, rows: Array, own: Array, keys: Array, values: Array) -> Iterator[_Entries]:
        """A large number is shared between the two nearest bins of its logarithm."""
        large = np.abs(values) > _ORDINARY
        yield rows[~large], own[~large], values[~large]
        share, lower = np.modf(_BINS_PER_DOUBLING * np.log2(np.abs(values[large])))
        for level, weight in ((lower, 1 - share), (lower + 1, share)):
            bins = np.copysign(level, values[large]).view(np.uint64)
            yield rows[large], self._slots(crossed(keys[large], bins)), weight

    def _slots(self, keys: Array) -> Array:
        return len(self.numbers) + places(keys, self.bits)
