"""LIBSVM and Vowpal Wabbit files: on each line a label, then the features that are not 0."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding import hashing
from mpidooco.data.readers import sparse_kernels as kernels
from mpidooco.data.readers.base import MAX_MAGNITUDE, Reader, Reading, Rows
from mpidooco.data.readers.files import text_blocks
from mpidooco.errors import InputError
from mpidooco.settings import MAX_DIMENSION

BLOCK_CHARACTERS = 2**20
_AHEAD = 2
_IGNORED = re.compile(r"#.*|\bqid:\d+")
_LABEL = r"(?:[-+]?[0-9.,]++(?:e[-+]?[0-9]++)?|nan)"
_LIBSVM = re.compile(rf"(?i)[ \t]*(?:{_LABEL}[ \t]+)?[0-9]+:[^\s:,;]+(?:\s|$)")
#: A label or two and perhaps a tag, or no label, and then the features.
_VOWPAL_WABBIT = re.compile(
    rf"(?i)(?:\s++|#.*+)*+(?:(?:{_LABEL}[ \t]++){{1,3}}[^\s|]*+ *|{_LABEL}|'[^\s|]*+ *)?\|(.*)"
)
_FAULTS = {
    kernels.BAD_LABEL: "label: {word!r} is not a finite number",
    kernels.BAD_PAIR: "{word!r}: expected INDEX:VALUE",
    kernels.BAD_VALUE: "feature {name}: {value!r} is not a finite number",
    kernels.BAD_INDEX: f"feature {{name}}: the limit on the dimension is {MAX_DIMENSION:,}",
    kernels.BAD_WEIGHT: "{word!r}: expected a weight of 0 or more and no base, or a tag that starts with '",
    kernels.NO_BAR: "{word!r}: expected a | before the features",
}


def is_libsvm(head: str) -> bool:
    """Whether the first line with two fields on it begins as LIBSVM does."""
    lines = _IGNORED.sub("", head).split("\n", 200)[:200]
    return bool(_LIBSVM.match(next((line for line in lines if ":" in line or len(line.split()) > 1), "")))


def is_vowpal_wabbit(head: str, known: Sequence[str]) -> bool:
    """Whether the first line is LABEL | FEATURES, and no row of a table with bars between its cells."""
    if not (found := _VOWPAL_WABBIT.match(head)):
        return False
    if not re.search(r"[^-+.,\d\s|]", found[1]) and all(
        len(part.split()) == 1 for part in found[1].split("|")
    ):
        return False  # a number in each cell
    return list(known) in ([], ["label"]) or bool(re.search(r"[A-Za-z]\d*+:[-+.\d]", found[1]))


@dataclass
class _Parsed:
    """A block of text, and the arrays that :func:`kernels.parse` filled."""

    text: bytes
    labels: Array
    weights: Array
    ends: Array
    keys: Array
    values: Array
    spans: Array


class LibsvmReader(Reader):
    """Column k of the features is index k, so files may count from 0 or from 1."""

    format = "LIBSVM"
    target = "label"

    def blocks(self, reading: Reading) -> Iterator[Rows]:
        first = 0
        for line, block in self._parsed():
            count = len(block.labels)
            targets = block.labels if reading.target else np.zeros(count)
            bits = reading.settings.hash
            matrix = _hashed(block, bits) if bits else self._matrix(block, line, reading)
            rows = Rows(matrix, targets, np.arange(first, first + count))
            if reading.target and (block.weights != 1).any():
                reading.weight, rows.weights = "importance", block.weights
                reading.skipped["rows of weight 0"] += int((block.weights == 0).sum())
                rows = rows.where(block.weights > 0)
            yield rows
            first += count

    def _parsed(self) -> Iterator[tuple[int, _Parsed]]:
        """A second thread parses ahead, while this one reads the text and uses the rows."""
        waiting: deque[tuple[int, Future[_Parsed]]] = deque()
        with ThreadPoolExecutor(1) as parser:
            for line, text in text_blocks(self.path, size=BLOCK_CHARACTERS):
                waiting.append((line, parser.submit(self._parse, text, line)))
                if len(waiting) > _AHEAD:
                    line, block = waiting.popleft()
                    yield line, block.result()
            yield from ((line, block.result()) for line, block in waiting)

    def _parse(self, lines: str, line: int) -> _Parsed:
        text = lines.encode() + kernels.END
        most = len(text) // 2 + 1  # a row or an entry takes two bytes, and pages not written cost nothing
        labels, values, keys = np.empty((most, 2)), np.empty(most), np.empty(most, np.uint64)
        ends, spans = np.empty(most + 1, np.int32), np.empty((most, 2), np.int32)
        ends[0] = 0
        arrays = labels, ends, keys, values, spans, np.zeros(1, np.intp)
        rows, fault, start, end = kernels.parse(
            np.frombuffer(text, np.uint8), self.named, MAX_MAGNITUDE, MAX_DIMENSION, *arrays
        )
        if fault:
            word = text[start:end].decode()[:60]
            name, _, value = word.partition(":")
            cause = _FAULTS[fault].format(word=word, name=name, value=value)
            raise self._refusal(line, text, start, cause)
        count, (labels, weights) = ends[rows], labels[:rows].T.copy()
        return _Parsed(text, labels, weights, ends[: rows + 1].copy(), keys[:count], values[:count], spans)

    def _matrix(self, block: _Parsed, line: int, reading: Reading) -> sparse.csr_array:
        columns = block.keys.astype(np.int32)
        matrix = _csr(block, columns, int(columns.max(initial=0)) + 1)
        for row in np.flatnonzero(np.diff(matrix.indptr) < np.diff(block.ends))[:1]:
            indices, counts = np.unique(block.keys[block.ends[row] : block.ends[row + 1]], return_counts=True)
            cause = f"feature {indices[counts.argmax()]}: it is given twice"
            raise self._refusal(line, block.text, block.spans[row, 0], cause)
        return matrix

    def _refusal(self, line: int, text: bytes, at: int, cause: str) -> InputError:
        line += text.count(b"\n", 0, at)
        return InputError(f"{self.path}, line {line}, {cause}")


class VowpalWabbitReader(LibsvmReader):
    """LIBSVM with names for indices. Features are numbered from 1 as they appear, and repeats add up."""

    named = True
    _slots = _known = np.empty(0)

    @property
    def layout(self) -> str:
        return "Vowpal Wabbit's text"

    def _matrix(self, block: _Parsed, line: int, reading: Reading) -> sparse.csr_array:
        names = reading.vocabulary
        if 2 * (len(names) + len(block.keys)) >= len(self._slots):
            self._make_room(names, len(block.keys))
        columns, fresh = self._number(block.keys, len(names))
        new = np.frombuffer(block.text, np.uint8), block.spans[fresh]
        spelled = np.empty(kernels.spell(*new, np.empty(0, np.uint8)), np.uint8)
        kernels.spell(*new, spelled)
        names += spelled.tobytes().decode().split("\n")[:-1]
        if len(names) >= MAX_DIMENSION:
            raise InputError(f"{self.path} is past the limit of {MAX_DIMENSION:,} features")
        return _csr(block, columns, len(names) + 1)

    def _make_room(self, names: list[str], more: int) -> None:
        size = 2 ** (4 * (len(names) + more) + 1).bit_length()
        self._slots, self._known = np.zeros(size, np.int32), np.empty(size, np.uint64)
        self._number(self._parse("| " + ":1 ".join([*names, ""]), 0).keys, 0)

    def _number(self, keys: Array, count: int) -> tuple[Array, Array]:
        """The keys' columns, and which entries are the first of their key."""
        columns, fresh = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
        added = kernels.number_keys(keys, self._slots, self._known, count, columns, fresh) - count
        return columns, fresh[:added]


def _hashed(block: _Parsed, bits: int) -> sparse.csr_array:
    return _csr(block, hashing.places(hashing.stirred(block.keys), bits), 2**bits)


def _csr(block: _Parsed, columns: Array, width: int) -> sparse.csr_array:
    ends = block.ends.copy()
    latest = np.full(
        2 ** min(width, 2**12 + 32 * int(np.diff(ends).max(initial=0))).bit_length(), -1, np.int32
    )
    count = kernels.add_repeats(block.values, columns, ends, latest)
    return sparse.csr_array((block.values[:count], columns[:count], ends), (len(block.labels), width))
