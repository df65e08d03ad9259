"""JSON Lines: an object on each line. A key that a line lacks is a missing cell."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mpidooco.data.readers.base import Reading
from mpidooco.data.readers.cells import without_mark
from mpidooco.data.readers.delimited import Texts, TextTable, as_texts
from mpidooco.data.readers.files import text_lines
from mpidooco.errors import InputError

_COMMENT = re.compile(r"(?:#|//|```).*+")


def is_json(head: str) -> bool:
    return bool(re.match(rf'(?:\s++|{_COMMENT.pattern})*+(\[\s*+)?\{{\s*+("[^"\n]*+"\s*+:|\}}\s*\n)', head))


class JsonLinesReader(TextTable):
    """What is nested gets a dotted name, such as ``wind.speed``, or ``x.0`` in a list."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        keys: dict[str, str] = {}
        for record in self._records(json.JSONDecoder(parse_float=str, parse_int=str)):
            keys |= record
            self.check_width(len(keys))
        if not keys:
            raise InputError(f"{path} is empty")
        self._keys, self.columns = list(keys), [key.strip() for key in keys]

    def texts(self, reading: Reading, size: int) -> Texts:
        records = self._records(json.JSONDecoder(parse_float=without_mark, parse_int=str, parse_constant=str))
        rows = ([record.get(key, "") for key in self._keys] if record else [""] for record in records)
        return as_texts(rows, 1, size)

    def _records(self, decoder: json.JSONDecoder) -> Iterator[dict[str, str]]:
        for number, line in text_lines(self.path):
            try:
                record = decoder.decode(line) if line.strip() and not _COMMENT.match(line) else {}
                if not isinstance(record, dict):
                    raise ValueError("it is not an object")
                yield record if {*map(type, record.values())} <= {str} else dict(_flat(record, ""))
            except (ValueError, RecursionError) as error:
                cause = f"{getattr(error, 'msg', error)}. JSON Lines has one whole object on each line"
                cause += ", and no array around them" * line.lstrip().startswith("[")
                raise InputError(f"{self.path}, line {number}: {cause}") from None


def _flat(value: Any, prefix: str) -> Iterator[tuple[str, str]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _flat(item, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", "" if item is None else str(item)
