"""A record's value as a gap, a number, a date or a category, by the rules for a table's cells."""

import datetime as dt
import math
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from mpidooco.data.readers import cells, dates
from mpidooco.data.readers.base import MAX_MAGNITUDE
from mpidooco.errors import InputError
from mpidooco.settings import Settings
from mpidooco.text import fold

Value = float | dt.datetime | str | None


class Values:
    """How one field is spelled. Each value speaks for itself, so a field may hold both numbers and words."""

    def __init__(self, name: str, settings: Settings, category: bool = False) -> None:
        self.name, self.mark = name, settings.decimal
        self.category = category or fold(name) in map(fold, settings.category)
        self.formats = [settings.dates] if settings.dates else []
        self._gaps = cells.MISSING | set(map(fold, settings.missing))
        self._gap_numbers = {cells.number(mark, "," if "," in mark else ".") for mark in settings.missing}
        #: Whether a number is just what Python's `float` makes of it.
        self.plain = not (self.category or settings.missing or self.mark == ",")

    def read(self, value: Any, numeric: bool = False) -> Value:
        """``numeric`` says that the field has held numbers, among which a dash is a gap."""
        if isinstance(value, str):
            if (folded := fold(value)) in self._gaps or (numeric and folded in cells.MISSING_NUMBER):
                return None
            if not cells.is_number(value):
                return (None if self.category else self._date(value.strip())) or value.strip()
            value = self._number(value)
        elif isinstance(value, dt.date):
            return _in_utc(value)
        elif not isinstance(value, float | int | Real | Decimal | np.bool_):
            return None  # as a table's nested columns are left out
        if not abs(value) <= MAX_MAGNITUDE or value in self._gap_numbers:
            return None
        if self.category:
            return str(value) if isinstance(value, int) else cells.label(float(value), {})
        return float(value)

    def text(self, value: Any) -> str | None:
        """As free text."""
        text = str(value) if isinstance(value, str | int | float) else ""
        return None if len(text) < 30 and fold(text) in self._gaps else text

    def _number(self, text: str) -> float:
        if self.category and text.strip().isdecimal():
            return int(text[:100])
        if not self.mark and "," in text:
            self.mark = cells.decimal_mark([text])  # type: ignore[assignment]
            self.plain = self.plain and self.mark != ","
        number = cells.number(text, self.mark)
        if number is None and not self.mark:
            raise InputError(
                f"{text[:60]!r} in {self.name} may have decimals or thousands: pass --decimal , or ."
            )
        if number is None:
            raise InputError(f"{text[:60]!r} in {self.name} has another decimal mark. See --decimal")
        return number if math.isfinite(number) else math.nan

    def _date(self, text: str) -> dt.datetime | None:
        """A date that can be read in two ways is refused, unless an earlier one has settled which."""
        if len(text) > 40:
            return None
        for formats in (self.formats, dates.spellings(text)):
            found = {spelling: date for spelling in formats if (date := _parsed(text, spelling))}
            if len(set(found.values())) > 1:
                choices = " or ".join(f"--dates '{spelling}'" for spelling in found)
                raise InputError(f"{text!r} in {self.name} can be read in two ways: pass {choices}")
            if found:
                self.formats = list(found)
                return next(iter(found.values()))
        return None


def _parsed(text: str, spelling: str) -> dt.datetime | None:
    if spelling == dates.ISO:
        with suppress(ValueError, OverflowError):
            return _in_utc(dt.datetime.fromisoformat(text.replace("/", "-")))
    for form in dates.variants("%Y-%m-%d" if spelling == dates.ISO else spelling):
        with suppress(ValueError, OverflowError):
            return _in_utc(
                dt.datetime.strptime(text.replace("/", "-") if spelling == dates.ISO else text, form)
            )
    return None


def _in_utc(date: dt.date) -> dt.datetime | None:
    if date != date:  # pandas' NaT
        return None
    if not isinstance(date, dt.datetime):
        date = dt.datetime.combine(date, dt.time())
    return date.astimezone(dt.UTC) if date.tzinfo else date.replace(tzinfo=dt.UTC)
