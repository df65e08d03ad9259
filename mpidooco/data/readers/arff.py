"""ARFF, the format of Weka and MOA: declared attributes, then dense or sparse rows."""

import re
from collections.abc import Iterator
from pathlib import Path

from mpidooco.data.readers.base import Reading
from mpidooco.data.readers.delimited import Texts, TextTable, as_texts
from mpidooco.data.readers.files import text_blocks, text_lines
from mpidooco.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(\S.*)")
#: A value, after its index in a sparse row, and then a comma or the end.
_VALUE = rf"\s*+({_QUOTED}|[^,%}}]*+)\s*+(,|(?=[%}}])|$)"
_DENSE, _SPARSE = re.compile(_VALUE), re.compile(r"\s*+([0-9]{1,9})\s" + _VALUE)
_ESCAPES = {"n": " ", "r": " ", "t": " "}


def is_arff(head: str) -> bool:
    return bool(re.match(r"(?i)(?:\s++|%.*+)*+@(relation|attribute)\s", head))


class ArffReader(TextTable):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        names, categories = list[str](), list[str]()
        #: What a sparse row means by leaving a cell out: 0, or the first label.
        self._omitted: list[str] = []
        for self._skip, line in text_lines(path):
            line = line.strip()
            if line.lower().startswith("@data"):
                break
            if not line or line.lower().startswith(("%", "@relation")):
                continue
            declared = _ATTRIBUTE.fullmatch(line)
            if not declared or declared[2].lower().startswith("relational"):
                raise self._refusal(self._skip, f"{line[:60]!r} is not a plain @attribute, or @data")
            name, kind = _unquoted(declared[1]), declared[2].lower()
            labels = self._dense(declared[2][1:], self._skip, "}") if kind[0] == "{" else []
            if labels and sorted(labels) != ["0", "1"]:
                categories.append(name)
            elif kind.startswith(("numeric", "real", "integer")):
                self.typed.add(f"c{len(names)}")
            self._omitted.append(labels[0] if labels else "" if kind.startswith(("string", "date")) else "0")
            names.append(name)
            self.check_width(len(names))
        else:
            raise InputError(f"{path} has no @data line")
        if not names:
            raise InputError(f"{path} has no @attribute")
        self.columns, self.categories = names, categories

    def texts(self, reading: Reading, size: int) -> Texts:
        for line, text in text_blocks(self.path, self._skip, size):
            if any(mark in text for mark in "'\"{%\t"):
                yield from as_texts(self._rows(text, line), line, size)
            else:
                yield line, text

    def _rows(self, text: str, first: int) -> Iterator[list[str]]:
        for number, line in enumerate(map(str.strip, text.removesuffix("\n").split("\n")), first):
            yield self._sparse(line, number) if line.startswith("{") else self._dense(line, number, "")

    def _dense(self, line: str, number: int, closing: str) -> list[str]:
        cells, at = [], 0
        while found := _DENSE.match(line, at):
            cells.append(_unquoted(found[1]))
            at = found.end()
            if not found[2]:
                break
        self._expect_end(line, at, number, closing, found is not None)
        return cells

    def _sparse(self, line: str, number: int) -> list[str]:
        cells, at = list(self._omitted), 1
        while found := _SPARSE.match(line, at):
            if int(found[1]) >= len(cells):
                raise self._refusal(number, f"index {found[1]}, but there are {len(cells)} attributes")
            cells[int(found[1])], at = _unquoted(found[2]), found.end()
        self._expect_end(line, at, number, "}")
        return cells

    def _expect_end(self, line: str, at: int, number: int, closing: str, whole: bool = True) -> None:
        if not (whole and re.fullmatch(rf"\s*+{closing}\s*+(%.*)?", line[at:])):
            cause = "rows cannot have weights" if re.search(r"\{[\d.]+\}$", line) else "a value is malformed"
            raise self._refusal(number, f"{cause}, in {line[max(at - 20, 0) : at + 40]!r}")

    def _refusal(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {number}: {cause}")


def _unquoted(value: str) -> str:
    value = value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1]).strip()
    return value
