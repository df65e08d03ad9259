"""Wide rows that one process takes in turn. They lie in the order of play already, so none is filed again."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from mpidooco.data.encoding.saved import Saved
from mpidooco.data.streams.assignment import Assignment
from mpidooco.data.streams.parsing import Parsed
from mpidooco.data.streams.spool import SpooledStream, row_span


class UndealtStream(SpooledStream):
    """A page is encoded when it is wanted, by a second thread while the page before it is played."""

    def __init__(
        self, shape: tuple[int, int, int], parsed: Parsed, assignment: Assignment, saved: Saved
    ) -> None:
        super().__init__(shape, range(shape[1]), saved.encoding.blank(), saved.encoding.row_size)
        self._parsed, self._assignment, self._saved = parsed, assignment, saved
        self._starts = np.cumsum([0, *parsed.scored])
        self._rows = min(int(self._starts[-1]), self.rounds * self.learners * self.batch)
        self._loader = ThreadPoolExecutor(1)
        self._next: Future[list[Any]] | None = None

    def _load(self, page: int) -> list[Any]:
        follows, load = page == self._open[0] + 1, super()._load
        ready, self._next = self._next and self._next.result(), None
        loaded = ready if ready and follows else load(page)
        if follows and (page + 1) * self._page_slots < self._rows:
            self._next = self._loader.submit(load, page + 1)
        return loaded

    def _pieces(self, page: int) -> Iterator[list[Any]]:
        first, stop = page * self._page_slots, min((page + 1) * self._page_slots, self._rows)
        skip = max(int(np.searchsorted(self._starts, first)) - 1, 0)  # to the block with the row before
        start, last = int(self._starts[skip]), np.array([np.nan])
        for block in self._parsed.blocks(self._saved.columns, skip):
            rows = block.where(~np.isnan(block.targets))
            before = np.concatenate([last, rows.targets])
            if (low := max(first - start, 0)) < (high := min(stop - start, len(rows))):
                slots = self._assignment.slots(*np.divmod(start + np.arange(low, high), self.learners))
                columns = rows.targets, rows.numbers, before, rows.weights
                yield [
                    self._positions(slots) - first,
                    self._saved.encode(row_span(rows.features, low, high)),
                    *(column[low:high] for column in columns if column is not None),
                ]
            start, last = start + len(rows), before[-1:]
            if start >= stop:
                return
