"""Encodings too wide for a list of their features: numbered sparse rows, and tables with hashed columns."""

from collections import Counter
from functools import cached_property

import msgspec
import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, parallel_kernel
from mpidooco.data.encoding import hashing
from mpidooco.data.encoding.features import INTERCEPT, Tabular
from mpidooco.data.readers.words import no_words, words_of


class Wide(msgspec.Struct, tag="wide", dict=True):
    """``count`` features from index ``first`` on. Those that are ``scaled`` are divided by their ``scale``.

    A last feature has the constant value ``intercept``, unless that is 0.
    """

    first: int
    count: int
    scaled: list[int]
    scale: list[float]
    intercept: float
    row_size: int

    @property
    def width(self) -> int:
        return self.count + bool(self.intercept)

    @cached_property
    def _scale(self) -> Array:
        """0 stands for 1, so that the array takes no memory there."""
        scale = np.zeros(self.count if self.scaled else 0)
        scale[self.scaled] = self.scale
        return scale

    def blank(self) -> sparse.csr_array:
        return sparse.csr_array((1, self.width))

    def encode(self, cells: Array | sparse.csr_array) -> sparse.csr_array:
        """A feature beyond those of the set-up pass has no weight, and is left out."""
        return self.stacked([sparse.csr_array(cells)])

    def stacked(self, parts: list[sparse.csr_array], blanks: int = 0) -> sparse.csr_array:
        """The encoded rows of all parts, and then some rows of zeros."""
        rows, done = blanks + sum(part.shape[0] for part in parts), 0
        most = rows + sum(part.nnz for part in parts)
        values, columns, ends = np.empty(most), np.empty(most, np.int32), np.zeros(rows + 1, np.int32)
        for part in parts:
            given = part.data, part.indices.astype(np.int32, copy=False), part.indptr.astype(np.int32)
            _renumber(
                *given, self.first, self.count, self._scale, self.intercept, values, columns, ends[done:]
            )
            done += part.shape[0]
        ends[done:] = ends[done]
        return sparse.csr_array((values[: ends[-1]], columns[: ends[-1]], ends), (rows, self.width))

    def terms(self, weights: Array) -> tuple[list[str], Array]:
        """Only those that are not 0."""
        used = np.flatnonzero(weights[: self.count].any(axis=1))
        slopes = weights[used] / (np.maximum(self._scale[used, None], 1) if self.scaled else 1)
        names = list(map(str, (self.first + used).tolist()))
        if not self.intercept:
            return names, slopes
        return [*names, INTERCEPT], np.vstack([slopes, self.intercept * weights[-1]])


@parallel_kernel
def _renumber(
    data: Array,
    indices: Array,
    indptr: Array,
    first: int,
    count: int,
    scale: Array,
    intercept: float,
    values: Array,
    columns: Array,
    ends: Array,
) -> None:
    end = np.intp(ends[0])
    for row in range(len(indptr) - 1):
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            column = indices[at] - first
            if 0 <= column < count:
                values[np.uintp(end)] = data[at] / max(scale[column], 1.0) if len(scale) else data[at]
                columns[np.uintp(end)] = column
                end += 1
        if intercept:
            values[end], columns[end] = intercept, count
            end += 1
        ends[row + 1] = end


class Hashed(msgspec.Struct, tag="hashed"):
    """2^``bits`` hashed features, and after them those of ``table``, whose columns come first in ``columns``.

    The values of ``categories``, the words of ``texts``, and the pairs of two ``crosses``' are hashed.
    """

    columns: list[str]
    table: Tabular
    bits: int
    categories: list[str]
    texts: list[str]
    crosses: list[tuple[str, str]]
    row_size: int

    @property
    def width(self) -> int:
        return 2**self.bits + self.table.width

    def blank(self) -> sparse.csr_array:
        return sparse.csr_array((1, self.width))

    def encode(self, cells: Array, words: sparse.csr_array | None = None) -> sparse.csr_array:
        """``words`` is the ``word_matrix`` of the rows' texts."""

        def entries(name: str) -> tuple[Array, Array, Array]:
            if name in self.texts:
                return words_of(no_words(len(cells)) if words is None else words, name)
            keys = hashing.value_keys(name, cells[:, self.columns.index(name)])
            return np.arange(len(cells)), keys, np.ones(len(cells))

        parts = [entries(name) for name in (*self.categories, *self.texts)]
        for text, category in self.crosses:
            rows, keys, values = entries(text)
            parts.append((rows, hashing.crossed(keys, entries(category)[1][rows]), values))
        rows, keys, values = map(np.concatenate, zip(*parts, strict=True))
        places = rows.astype(np.int32), hashing.places(keys, self.bits)
        hashed = sparse.csr_array((values, places), (len(cells), 2**self.bits))
        return sparse.hstack([hashed, sparse.csr_array(self.table.encode(cells))], format="csr")

    def surprises(self, cells: Array) -> Counter[str]:
        """A hashed category is no surprise, even where a service has also named a few of its values."""
        named = [levels for levels in self.table.levels if self.columns[levels.column] not in self.categories]
        return msgspec.structs.replace(self.table, levels=named).surprises(cells)

    def terms(self, weights: Array) -> tuple[list[str], Array]:
        """Of the hashed ones, only those that are not 0."""
        used = np.flatnonzero(weights[: 2**self.bits].any(axis=1))
        names, values = self.table.terms(weights[2**self.bits :])
        return [*(f"hash {place}" for place in used.tolist()), *names], np.vstack([weights[used], values])
