"""LIBSVM files: on each line a label, then INDEX:VALUE for each feature that is not 0."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy import sparse

from mpidooco.data.readers.base import Reader, Reading, Rows, out_of_range
from mpidooco.data.readers.files import text_blocks
from mpidooco.errors import InputError
from mpidooco.settings import MAX_DIMENSION

_IGNORED = re.compile(r"#.*|\bqid:\d+")
_LINE = re.compile(r"\s*+[^\s:]++(?:\s++[0-9]++:[^\s:]++)*+\s*+")
_OPENING = re.compile(r"(?i)[ \t]*(?:(?:[-+]?[0-9.,]+(?:e[-+]?[0-9]+)?|nan)[ \t]+)?[0-9]+:[^\s:,;]+(?:\s|$)")


def is_libsvm(head: str) -> bool:
    """Whether the first line with two fields on it begins as LIBSVM does."""
    lines = _IGNORED.sub("", head).split("\n", 200)[:200]
    return bool(_OPENING.match(next((line for line in lines if ":" in line or len(line.split()) > 1), "")))


class LibsvmReader(Reader):
    """Column k of the features is index k, so files may count from 0 or from 1."""

    format = "LIBSVM"
    target = "label"

    def blocks(self, reading: Reading) -> Iterator[Rows]:
        first = 0
        for line, text in text_blocks(self.path, size=2**20):
            lines = (_IGNORED.sub("", text) if "#" in text or "qid" in text else text).split("\n")
            if not reading.target:  # labels are then optional
                lines = [f"0 {item}" if _unlabelled(item) else item for item in lines]
            rows = _parse([item for item in lines if item and not item.isspace()], first)
            if rows is None:
                at, cause = next((at, cause) for at, item in enumerate(lines) if (cause := _fault(item)))
                raise InputError(f"{self.path}, line {line + at}, {cause}")
            first += len(rows)
            if not reading.target:
                rows.targets[:] = 0.0
            yield rows


def _unlabelled(line: str) -> bool:
    return bool(re.match(r"\s*[0-9]+:", line))


def _parse(lines: list[str], first: int) -> Rows | None:
    """The rows, or ``None`` if a line is at fault."""
    if not all(map(_LINE.fullmatch, lines)):
        return None
    try:
        numbers = np.array(" ".join(lines).replace(":", " ").split(), dtype=float)
    except ValueError:
        return None
    indptr = np.cumsum([0, *(line.count(":") for line in lines)])
    labels = 2 * indptr[:-1] + np.arange(len(lines))
    indices, values = np.delete(numbers, labels).reshape(-1, 2).T
    width = indices.max(initial=0) + 1
    if width > MAX_DIMENSION or out_of_range(values).any() or np.isinf(numbers[labels]).any():
        return None
    matrix = sparse.csr_array((values.copy(), indices.astype(np.int32), indptr), (len(lines), int(width)))
    matrix.sum_duplicates()
    if matrix.nnz < len(values):
        return None
    return Rows(matrix, numbers[labels], np.arange(first, first + len(lines)))


def _fault(line: str) -> str | None:
    """What :func:`_parse` has against a line."""
    label, *pairs = line.split() or ["0"]
    if not _finite(label) and label.lower().lstrip("+-") != "nan":
        return f"label: {label[:60]!r} is not a finite number"
    seen = set()
    for pair in pairs:
        index, colon, value = pair.partition(":")
        if not (colon and index.isascii() and index.isdigit()):
            return f"{pair[:60]!r}: expected INDEX:VALUE"
        if float(index) >= MAX_DIMENSION:
            return f"feature {index[:60]}: the limit on the dimension is {MAX_DIMENSION:,}"
        if not _finite(value):
            return f"feature {index}: {value[:60]!r} is not a finite number"
        if float(index) in seen:
            return f"feature {index}: it is given twice"
        seen.add(float(index))
    return None


def _finite(text: str) -> bool:
    with suppress(ValueError):
        return not out_of_range(np.array(float(text)))
    return False
