"""A line of JSON Lines or CSV as a record."""

import codecs
import csv
import json
from collections.abc import Callable
from typing import Any

import msgspec

from mpidooco.errors import InputError
from mpidooco.serving.source import MAX_LINE

_SEPARATORS = ",;\t|"
_MOST_TITLES = 20  # lines above the header


class Unreadable(InputError):
    """The input as a whole is of no use."""


class Lines:
    """CSV needs a header: the first line with two cells or more, of which ``names_column`` knows one."""

    def __init__(self, names_column: Callable[[str], bool], target: str) -> None:
        self._names_column, self._target = names_column, target
        self._decode = msgspec.json.Decoder().decode
        self.header, self._names, self._separator = "", list[str](), ","
        self._json, self._titles = False, 0
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

    def record(self, line: bytes, first: bool) -> dict[str, Any] | None:
        """None for a header or an empty line. ``first`` says that the input has just begun."""
        if first:
            line = line.removeprefix(codecs.BOM_UTF8)
        if line[:1] == b"{" or line.lstrip()[:1] == b"{":
            return self._object(line)
        text = line.decode(errors="backslashreplace").rstrip("\r")
        if text == self.header or not text.strip(_SEPARATORS + " "):
            return None
        if (first or not (self._names or self._json)) and self.take_header(text):
            return None
        if self._json:
            raise InputError("it is not a JSON object")
        if not self._names:
            self._titles += 1
            cause = f"no JSON object, and no CSV header with the column {self._target!r}"
            if self._titles > _MOST_TITLES:
                raise Unreadable(f"its first {_MOST_TITLES} lines have {cause}")
            raise InputError(f"it is {cause}")
        cells = self._cells(text, self._separator)
        if len(cells) != len(self._names):
            raise InputError(f"it has {len(cells):,} cell(s), but the header {len(self._names):,}")
        return dict(zip(self._names, cells, strict=True))

    def take_header(self, text: str) -> bool:
        separator = max(_SEPARATORS, key=text.count)
        names = [name.strip() for name in self._cells(text, separator)]
        if len(names) < 2 or not any(map(self._names_column, names)):
            return False
        if len(set(filter(None, names))) < sum(map(bool, names)):
            raise Unreadable("its header names a column twice")
        self.header, self._names, self._separator, self._json = text, names, separator, False
        return True

    def _object(self, line: bytes) -> dict[str, Any]:
        try:
            try:
                record = self._decode(line)
            except msgspec.DecodeError:
                text = json.dumps(json.loads(line), ensure_ascii=False)  # this takes NaN, and half an emoji
                record = json.loads(text.encode(errors="replace"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"it is not valid JSON: {error}") from None
        self._json = not self._names
        return record

    def _cells(self, text: str, separator: str) -> list[str]:
        if '"' not in text:
            return text.split(separator)
        try:
            return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise InputError(f"its quotes do not match ({error})") from None
