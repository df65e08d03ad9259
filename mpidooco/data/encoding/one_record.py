"""A table's encoding applied to one record, without the readers, whose set-up takes milliseconds."""

import math
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import Tabular
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.readers import dates
from mpidooco.data.readers.base import MAX_MAGNITUDE, Reading
from mpidooco.data.readers.cells import Cells, number
from mpidooco.settings import ReadSettings

_EPOCH = datetime(1970, 1, 1)
_REMEMBERED = 4096  # categories and dates, in each column


class RecordEncoder:
    """It takes plainly spelled cells. Any other raises ValueError or KeyError, and is for the readers."""

    def __init__(self, saved: Saved, table: Tabular, settings: ReadSettings) -> None:
        self.table, reading = table, Reading(settings)
        self.marks = {number(mark.replace(",", "."), ".") for mark in settings.missing}
        self.read: list[Callable[[Any], float]] = []
        for name in table.columns:
            cells, kind = Cells(name, reading), saved.kinds.get(name, "number")
            if kind == "category":
                self.read.append(lru_cache(_REMEMBERED, typed=True)(partial(_category, cells)))
            elif kind == "date":
                self.read.append(lru_cache(_REMEMBERED)(partial(_date, saved.date_formats.get(name, ""))))
            else:
                self.read.append(partial(_number, settings.decimal))
        self.numbers = [
            (at, table.mean[at], centre, scale)
            for at, centre, scale in zip(table.numbers, table.centre, table.scale, strict=True)
        ]
        self.fixed = list(range(offset := table.width - sum(len(levels.codes) for levels in table.levels)))
        self.rest = [0.0] * (offset - len(table.numbers) - len(table.gaps) - table.intercept) + [
            1.0
        ] * table.intercept
        self.levels = []
        for levels in table.levels:
            self.levels.append(
                (levels.column, levels.field, {c: offset + k for k, c in enumerate(levels.codes)})
            )
            offset += len(levels.codes)

    def encode(self, record: Mapping[str, Any]) -> tuple[list[int], Array]:
        """The places and values of the features that are set, before any decorrelation."""
        table, marks = self.table, self.marks
        cells = [read(record[name]) for name, read in zip(table.columns, self.read, strict=True)]
        if not marks.isdisjoint(cells):
            cells = [math.nan if cell in marks else cell for cell in cells]
        if any(not each.low <= cells[each.column] <= each.high for each in table.outliers):
            raise ValueError("an outlier")
        values = [
            ((v if (v := cells[at]) == v else mean) - centre) / scale
            for at, mean, centre, scale in self.numbers
        ]
        if values and max(map(abs, values)) > table.limit:
            raise ValueError("past the limit")
        values += [cells[at] != cells[at] for at in table.gaps]
        found = [
            known.get(_field(cells[at], field) if field else cells[at]) for at, field, known in self.levels
        ]
        places = [place for place in found if place is not None]
        return self.fixed + places, np.array(values + self.rest + [1.0] * len(places), float)


def _number(decimal: str | None, cell: Any) -> float:
    if type(cell) is not float:
        if cell is None:
            return math.nan
        if isinstance(cell, str) and (decimal == "," or (cell := number(cell, decimal)) is None):
            raise ValueError("no plain number")
        cell = float(cell)
    if abs(cell) > MAX_MAGNITUDE:
        raise ValueError("too large")
    return cell


def _category(cells: Cells, cell: Any) -> float:
    cells.reading.texts.clear()
    return math.nan if cell is None else cells.read_category(str(cell))


def _date(spelling: str, cell: Any) -> float:
    if cell is None:
        return math.nan
    if isinstance(cell, str) and (spelling == dates.ISO or "%Y" in spelling):
        cell = datetime.fromisoformat(cell) if spelling == dates.ISO else datetime.strptime(cell, spelling)
    if not isinstance(cell, date):
        raise ValueError("no plain date")
    moment = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _field(seconds: float, field: str) -> float:
    """``dates.calendar_field`` of one date."""
    if seconds != seconds:
        return seconds
    moment = _EPOCH + timedelta(seconds=math.floor(seconds))
    return moment.hour if field == "hour" else moment.weekday() if field == "weekday" else moment.month - 1
