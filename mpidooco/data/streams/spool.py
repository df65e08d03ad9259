"""Rows on the node's own disk, so that a file of any length streams in constant memory.

The space is a file without a name in ``TMPDIR``, which the system reclaims however the process ends.
"""

import os
import tempfile
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.targets import Target
from mpidooco.data.readers.base import BLOCK_NUMBERS
from mpidooco.data.readers.files import scratch_errors
from mpidooco.problems.samples import Samples, Stream


class SpillFile:
    """Lists of arrays, dense or CSR, filed under numbers. Only their offsets stay in memory."""

    def __init__(self) -> None:
        with scratch_errors():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._spans: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        self.close = weakref.finalize(self, self._file.close)

    def put(self, key: int, parts: Sequence[Any]) -> None:
        with scratch_errors():
            start = self._file.seek(0, os.SEEK_END)
            layouts = [self._write(part) for part in parts]
            self._spans[key].extend([start, self._file.tell()])
            self._file.write(msgspec.json.encode(layouts) + b"\n")
            self._file.flush()

    def get(self, key: int, skip: int = 0) -> Iterator[list[Any]]:
        """What was put under the key, in that order."""
        spans = self._spans[key][2 * skip :]
        for start, end in zip(spans[::2], spans[1::2], strict=True):
            self._file.seek(end)
            layouts = msgspec.json.decode(self._file.readline())
            self._file.seek(start)
            yield [self._read(layout) for layout in layouts]

    def _write(self, part: Any) -> Any:
        if part is None:
            return None
        if sparse.issparse(part):
            values = None if (part.data == 1).all() else part.data  # as in most clicks and categories
            content = [self._write(each) for each in (values, part.indices, part.indptr)]
            return "csr", [int(size) for size in part.shape], content
        order = "F" if part.flags.f_contiguous else "C"
        self._file.write(part.ravel(order))
        return order, part.shape, part.dtype.str

    def _read(self, layout: Any) -> Any:
        if layout is None:
            return None
        order, shape, content = layout
        if order == "csr":
            values, indices, indptr = map(self._read, content)
            values = np.ones(len(indices)) if values is None else values
            return sparse.csr_array((values, indices, indptr), tuple(shape))
        part = np.empty(shape, content, order)
        self._file.readinto(part.ravel(order).data)
        return part


def stack(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def row_span(part: Any, start: int, stop: int) -> Any:
    """Consecutive rows, as a view. scipy would copy those of a sparse matrix entry by entry."""
    if not sparse.issparse(part):
        return part[start:stop]
    span, (first, last) = sparse.csr_array((stop - start, part.shape[1])), part.indptr[[start, stop]]
    span.data, span.indices = part.data[first:last], part.indices[first:last]
    span.indptr = part.indptr[start : stop + 1] - first
    return span


def taken(part: Any, rows: Array) -> Any:
    if not sparse.issparse(part):
        return part.take(rows, 0)
    return row_span(part, rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else part[rows]


class SpooledStream(Stream):
    """The hosted learners' encoded rows. They arrive in any order, and are filed in pages of rounds."""

    rounds: int
    weighted = False  # whether rows come with one more column, their weights

    def __init__(self, shape: tuple[int, int, int], hosted: range, blank: Any, row_size: int) -> None:
        """``shape`` is (rounds, learners, batch), and ``blank`` the one row of zeros that fills a gap."""
        self.rounds, self.learners, self.batch = shape
        self.width, self.hosted, self._blank, self._row_size = blank.shape[1], hosted, blank, row_size
        self.target = Target()
        self._page_rounds = max(1, BLOCK_NUMBERS // (len(hosted) * self.batch * (row_size + 3)))
        self._page_slots = self._page_rounds * len(hosted) * self.batch
        self._spill = SpillFile()
        self._open: tuple[int, list[Any]] = -1, []

    @property
    def row_size(self) -> int:
        return self._row_size

    def add(self, slots: Array, *columns: Any) -> None:
        """File the columns of :class:`Samples` for rows whose slots are (round, learner, place)."""
        pages, positions = np.divmod(self._positions(slots), self._page_slots)
        parts = [positions, *columns]
        if (pages[1:] < pages[:-1]).any():
            order = np.argsort(pages, kind="stable")
            pages, parts = pages[order], [part[order] for part in parts]
        for start, stop in pairwise([*np.flatnonzero(np.diff(pages, prepend=-1)), len(pages)]):
            self._spill.put(int(pages[start]), [row_span(part, start, stop) for part in parts])

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        assert self.hosted.start <= hosted.start and hosted.stop <= self.hosted.stop, (
            "another rank has these rows"
        )
        learners = slice(hosted.start - self.hosted.start, hosted.stop - self.hosted.start)
        features, targets, numbers, before, *weighed = self._columns(start, stop, learners)
        shape = stop - start, len(hosted), self.batch
        if sparse.issparse(features):  # one index type, so that the kernels compile once
            features.indices = features.indices.astype(np.int32, copy=False)
            features.indptr = features.indptr.astype(np.int32, copy=False)
        else:
            features = features.reshape(*shape, self.width)
        targets, before = (self.target.encode(each).reshape(shape) for each in (targets, before))
        weights = weighed[0].reshape(shape) if self.weighted else None
        return Samples(features, targets, numbers.reshape(shape), row_before=before, weights=weights)

    def _columns(self, start: int, stop: int, learners: slice) -> list[Any]:
        pieces = []
        for page in range(start // self._page_rounds, max(stop - 1, start) // self._page_rounds + 1):
            where, *columns = self._page(page)
            first = page * self._page_rounds
            chosen = where[max(start - first, 0) : stop - first, learners].ravel()
            pieces.append([taken(part, chosen) for part in columns])
        return list(map(stack, zip(*pieces, strict=True)))

    def _positions(self, slots: Array) -> Array:
        return (slots[:, 0] * len(self.hosted) + slots[:, 1] - self.hosted.start) * self.batch + slots[:, 2]

    def _page(self, page: int) -> list[Any]:
        if self._open[0] != page:
            self._open = page, self._load(page)
        return self._open[1]

    def _load(self, page: int) -> list[Any]:
        """Which row is in each slot, and the rows' columns. The last is the gap."""
        gap = [np.empty(0, np.int64), self._blank, np.array([np.nan]), np.array([-1]), np.array([np.nan])]
        pieces = [*self._spill.get(page), gap + [np.zeros(1)] * self.weighted]
        positions, *columns = map(stack, zip(*pieces, strict=True))
        where = np.full(self._page_slots, len(positions))
        where[positions] = np.arange(len(positions))
        return [where.reshape(self._page_rounds, -1, self.batch), *columns]
