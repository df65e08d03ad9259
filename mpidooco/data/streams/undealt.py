"""Wide rows that one process takes in turn. They lie in the order of play already, so none is filed again."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from mpidooco.data.encoding.wide import Wide
from mpidooco.data.readers.base import Rows
from mpidooco.data.streams.parsing import Parsed
from mpidooco.data.streams.spool import SpooledStream, row_span, taken


class UndealtStream(SpooledStream):
    """Rounds are encoded when they are wanted, by a second thread while those before them are played."""

    def __init__(self, shape: tuple[int, int, int], parsed: Parsed, encoding: Wide) -> None:
        super().__init__(shape, range(shape[1]), encoding.blank(), encoding.row_size)
        self._parsed, self._encoding, self._starts = parsed, encoding, np.cumsum([0, *parsed.scored])
        self._loader = ThreadPoolExecutor(1)
        self._next: Future[list[Any]] | None = None
        self._coming = 0, 0  # the rounds after the last that were read
        self._held: dict[int, Rows] = {}

    def _columns(self, start: int, stop: int, learners: slice) -> list[Any]:
        ready, self._next = self._next and self._next.result(), None
        columns = ready if ready and (start, stop) == self._coming else self._rounds(start, stop)
        follows, self._coming = start == self._coming[0], (stop, min(2 * stop - start, self.rounds))
        if follows and stop < self.rounds:
            self._next = self._loader.submit(self._rounds, *self._coming)
        turns = np.arange(len(columns[1])).reshape(-1, self.batch, self.learners)
        chosen = turns.swapaxes(1, 2)[:, learners].ravel()
        return [taken(column, chosen) for column in columns]

    def _rounds(self, start: int, stop: int) -> list[Any]:
        """The columns of their rows in the file's order, and of the gaps after its end."""
        first, end = (self.learners * self.batch * t for t in (start, stop))
        spans, parts, blocks = [], [], range(len(self._starts) - 1)
        low, high = np.searchsorted(self._starts, [first, end])
        held, self._held = self._held, {}
        for block in blocks[max(low - 1, 0) : high]:  # from the one with the row before
            rows = self._held[block] = held[block] if block in held else self._block(block)
            span = np.clip([first, end] - self._starts[block], 0, len(rows)).tolist()
            weights = [] if rows.weights is None else [rows.weights]
            spans.append(row_span(rows.features, *span))
            parts.append([column[slice(*span)] for column in (rows.targets, rows.numbers, *weights)])
        gaps = end - first - sum(len(part[0]) for part in parts)
        parts.append([np.full(gaps, gap) for gap in (np.nan, -1, 0.0)[: 2 + self.weighted]])
        targets, numbers, *weights = map(np.concatenate, zip(*parts, strict=True))
        above = self._held.get(low - 1)
        last = above.targets[first - 1 - self._starts[low - 1]] if above else np.nan
        before = np.where(numbers < 0, np.nan, np.append(last, targets)[:-1])
        return [self._encoding.stacked(spans, gaps), targets, numbers, before, *weights]

    def _block(self, block: int) -> Rows:
        rows = next(self._parsed.blocks([], block))
        return rows.where(~np.isnan(rows.targets))
