"""Tables with named columns, converted a block at a time by DuckDB."""

from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers.base import MAX_MAGNITUDE, Reader, Reading, Rows, out_of_range
from mpidooco.data.readers.cells import BAD, Cells, decimal_mark, spread
from mpidooco.data.readers.clocks import candidates, choose_clock
from mpidooco.data.readers.queries import Block, connect
from mpidooco.data.readers.words import word_matrix
from mpidooco.errors import InputError
from mpidooco.problems.losses import takes_prices

_THREADS = 2
_UNCODED = "identifier", "text"


class TableReader(Reader):
    """The meaning of a table's cells. A subclass names the columns and cuts the file into blocks."""

    format = "a table"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._connection = connect()
        #: The columns that the format declares to be numbers, so that no decimal mark applies to them.
        self.typed: set[str] = set()
        #: Once it is known: an expression for the rows' times, unless there are none or a column gives them.
        self._clock: list[str] | None = None
        self._clock_cell = ""

    @abstractmethod
    def cut(self, reading: Reading) -> Iterator[Block]: ...

    def blocks(self, reading: Reading) -> Iterator[Rows]:
        special = (reading.target, reading.site, reading.time, reading.weight)
        names = list(dict.fromkeys([*reading.features, *filter(None, special)]))
        places, counts = self.find(names), Counter(self.columns)
        columns = {
            f"c{at}": Cells(name, reading, f"c{at}" in self.typed)
            for at, name in zip(places, names, strict=True)
        }
        for name in (self.columns[at] for at in places):
            if counts[name] > 1:
                raise InputError(
                    f"{self.path}: {counts[name]} columns are named {name!r}. Rename or --drop them"
                )
        first = 0
        for block in self._settled(self.cut(reading), columns, reading):
            values, filled, clock = self._convert(block, columns)
            self._require(block, reading, dict(zip(names, values, strict=True)), filled)
            target, site, time, weights = (values[names.index(name)] if name else None for name in special)
            targets = np.zeros(len(filled)) if target is None else target
            time = clock if time is None else time
            numbers = np.arange(first, first + len(filled))
            first += len(filled)
            reading.skipped["empty rows"] += int((~filled).sum())
            if weights is not None:
                filled = filled & self._weighed(block, reading, weights, filled & ~np.isnan(targets))
            features, words = values[: len(reading.features)].T, self._words(block, columns)
            yield Rows(features, targets, numbers, site, time, weights, words).where(filled)

    def _words(self, block: Block, columns: dict[str, Cells]) -> Any:
        own = {cell: column for cell, column in columns.items() if column.kind == "text"}
        texts = zip(own.values(), self._texts(block, list(own)), strict=True)
        return (
            word_matrix({each.name: each.read_texts(cells.tolist()) for each, cells in texts})
            if own
            else None
        )

    def _weighed(self, block: Block, reading: Reading, weights: Array, labelled: Array) -> Array:
        """Which rows to keep: those of weight 0 count for nothing."""
        if reading.kinds.get(reading.weight or "", "number") != "number":
            raise InputError(f"{self.path}: --weight {reading.weight} must hold numbers")
        for row in np.flatnonzero(labelled & ~(weights >= 0))[:1]:
            place = f"{self.path}, {block.locate(int(row))}, column {reading.weight!r}"
            raise InputError(f"{place}: every row needs a weight, of 0 or more")
        reading.skipped["rows of weight 0"] += int((labelled & (weights == 0)).sum())
        return ~labelled | (weights > 0)

    def _settled(
        self, blocks: Iterator[Block], columns: dict[str, Cells], reading: Reading
    ) -> Iterator[Block]:
        """The blocks in order, each after `_settle`, while other threads run the next ones' main queries."""
        ahead = deque(islice(blocks, _THREADS))
        with ThreadPoolExecutor(_THREADS) as pool:
            while ahead:
                block = ahead.popleft()
                self._settle(block, columns)
                if self._clock is None:
                    self._clock = self._find_clock(block, columns, reading)
                ahead.extend(islice(blocks, 1))
                for later in ahead:
                    if not later.started:
                        _, expressions = self._conversions(later, columns)
                        later.started[expressions] = pool.submit(later.run, connect(), expressions)
                yield block

    def _conversions(self, block: Block, columns: dict[str, Cells]) -> tuple[dict[str, str], tuple[str, ...]]:
        """The columns that SQL can convert, and the expressions of the block's main query."""
        plain = {
            cell: sql for cell, column in columns.items() if (sql := column.sql(cell, block.underscores))
        }
        return plain, (block.empty, block.ragged, *plain.values(), *(self._clock or []))

    def _find_clock(self, block: Block, columns: dict[str, Cells], reading: Reading) -> list[str]:
        """The dates that the rows are in order of. A column that is not learned from still tells that."""
        if not reading.in_order or reading.time:
            return []
        names = {f"c{place}": name for place, name in enumerate(self.columns)}
        unread = [cell for cell in names if cell not in columns]
        cells = dict(columns)
        for cell, texts in zip(unread, self._texts(block, unread), strict=True):
            cells[cell] = Cells(names[cell], reading, cell in self.typed)
            cells[cell].find_dates(cells[cell].present(texts), self._connection, strict=False)
        found = candidates({cell: cells[cell] for cell in names})
        if not found:
            return []
        cell = next(iter(found))
        if len(found) > 1:
            times = [np.ma.filled(each, np.nan) for each in self._select(block, list(found.values()))]
            cell = list(found)[choose_clock([names[cell] for cell in found], times, self.path)]
        reading.clock = names[cell]
        if cell in columns and columns[cell].kind == "date":
            self._clock_cell = cell
            return []
        return [found[cell]]

    def _select(self, block: Block, expressions: Sequence[str]) -> list[Any]:
        import duckdb

        try:
            started = block.started.pop(tuple(expressions), None)
            return started.result() if started else block.run(self._connection, expressions)
        except duckdb.Error as error:
            raise self._broken(block, str(error).splitlines()[0]) from None

    def _texts(self, block: Block, cells: list[str]) -> list[Array]:
        return self._select(block, [f"coalesce({cell}::VARCHAR, '')" for cell in cells]) if cells else []

    def _broken(self, block: Block, otherwise: str) -> InputError:
        return InputError(f"{self.path}, {block.diagnose() or otherwise}")

    def _settle(self, block: Block, columns: dict[str, Cells]) -> None:
        """Decide what the columns hold that have been empty so far."""
        unsettled = [cell for cell, column in columns.items() if column.kind is None]
        texts = dict(zip(unsettled, self._texts(block, unsettled), strict=True))
        distinct = {cell: columns[cell].present(texts[cell]) for cell in unsettled}
        mark = decimal_mark(
            text for cell in distinct.keys() - self.typed for text in spread(distinct[cell], 10)
        )
        for cell in filter(distinct.get, unsettled):
            try:
                columns[cell].settle(distinct[cell], int((texts[cell] != "").sum()), mark, self._connection)
            except InputError as error:
                raise InputError(f"{self.path}, column {columns[cell].name!r}: {error}") from None

    def _convert(self, block: Block, columns: dict[str, Cells]) -> tuple[Array, Array, Array | None]:
        """The values ``[columns, rows]``, which rows are not empty, and the rows' times."""
        plain, expressions = self._conversions(block, columns)
        empty, ragged, *converted = self._select(block, expressions)
        clock = np.ma.filled(converted.pop(), np.nan) if self._clock else None
        if len(empty) < block.lines and (cause := block.diagnose()):
            raise InputError(f"{self.path}, {cause}")
        for row in np.flatnonzero(ragged & ~empty)[:1]:
            raise self._broken(block, f"{block.locate(row)}: too few or too many cells")
        values = np.full((len(columns), len(empty)), np.nan)
        by_cell = dict(zip(columns, values, strict=True))
        for cell, found in zip(plain, converted, strict=True):
            by_cell[cell][:] = np.ma.filled(found, np.nan)
        left = {cell: out_of_range(by_cell[cell]) for cell in columns if columns[cell].kind not in _UNCODED}
        left = {cell: where for cell, where in left.items() if where.any()}
        wanted = [
            f"(CASE WHEN abs({plain[cell]}) <= {MAX_MAGNITUDE} THEN NULL ELSE {cell} END)"
            if cell in plain
            else cell
            for cell in left
        ]
        for (cell, where), texts in zip(left.items(), self._texts(block, wanted), strict=True):
            column, odd = columns[cell], texts[where].tolist()
            meanings = {text: column.read(text) for text in dict.fromkeys(odd)}
            by_cell[cell][where] = np.fromiter(map(meanings.__getitem__, odd), float, len(odd))
            if BAD in meanings.values():
                row = int(np.argmax(by_cell[cell] == BAD))
                cause = f"{block.locate(row)}, column {column.name!r}: {column.complaint(texts[row])}"
                raise InputError(f"{self.path}, {cause}")
        for cell, column in columns.items():
            column.blank_marked(by_cell[cell])
        return values, ~empty, by_cell.get(self._clock_cell, clock)

    def _require(self, block: Block, reading: Reading, values: dict[str, Array], filled: Array) -> None:
        """Refuse the gaps that cannot be imputed."""
        needed = {reading.site: "every row needs a site", reading.time: "every row needs a time"}
        if reading.verbatim and not takes_prices(reading.settings.loss):
            numeric = (name for name in reading.features if reading.kinds.get(name) == "number")
            needed |= dict.fromkeys(numeric, "this loss takes cells as they are, so none can be missing")
        for name, why in needed.items():
            if name and (gaps := np.isnan(values[name]) & filled).any():
                raise InputError(f"{self.path}, {block.locate(int(np.argmax(gaps)))}, column {name!r}: {why}")
