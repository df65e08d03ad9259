"""Free text, as hashed words and pairs of neighbouring words.

A word is a run of letters and digits. A symbol, a mark of punctuation or a wide East Asian character is
a word of its own. Letter case and Unicode form do not matter. Saved models depend on these rules.
"""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, lean_kernel
from mpidooco.data.encoding.hashing import crossed, name_key

_GAP, _LETTER, _ALONE = range(3)
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
#: A matrix's index is 30 bits that stand for the column, and then 32 of the word's key.
_WIDTH, _KEY_BITS = 2**62, 32


def word_keys(column: str, texts: Sequence[str]) -> tuple[Array, Array]:
    """The keys of the texts' words and then of their word pairs, and which text each is from."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    points = np.frombuffer(" ".join([*folded, ""]).encode("utf-32-le", "replace"), np.uint32)
    kinds = np.bincount(points)
    present = np.flatnonzero(kinds)
    kinds[present] = [_kind(chr(point)) for point in present.tolist()]
    keys, starts = np.empty(len(points), np.uint64), np.empty(len(points), np.int64)
    count = _split(points, kinds, keys, starts)
    rows = np.searchsorted(np.cumsum([len(text) + 1 for text in folded]), starts[:count], "right")
    words, paired = crossed(name_key(column), keys[:count]), rows[1:] == rows[:-1]
    return np.r_[words, crossed(words[:-1], words[1:])[paired]], np.r_[rows, rows[1:][paired]]


def word_matrix(columns: Mapping[str, Sequence[str]]) -> sparse.csr_array:
    """A row for each text, in which each column's words and pairs make a vector of length 1."""
    parts = []
    for column, texts in columns.items():
        keys, rows = word_keys(column, texts)
        indices = _tag(column) << _KEY_BITS | (keys >> np.uint64(64 - _KEY_BITS)).astype(np.int64)
        part = sparse.csr_array((np.ones(len(rows)), (rows, indices)), (len(texts), _WIDTH))
        part.data = np.sqrt(
            part.data / np.repeat(np.bincount(rows, minlength=len(texts)), np.diff(part.indptr))
        )
        parts.append(part)
    return sum(parts[1:], start=parts[0])


def no_words(rows: int) -> sparse.csr_array:
    """For rows that came before a column's first text."""
    return sparse.csr_array((rows, _WIDTH))


def words_of(matrix: sparse.csr_array, column: str) -> tuple[Array, Array, Array]:
    """One column's entries in a :func:`word_matrix`: their rows, keys and values."""
    own = matrix.indices >> _KEY_BITS == _tag(column)
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return rows[own], matrix.indices[own].astype(np.uint64) << np.uint64(64 - _KEY_BITS), matrix.data[own]


def _tag(column: str) -> int:
    return int(name_key(column)) >> 34


def _kind(character: str) -> int:
    group = unicodedata.category(character)[0]
    if group in "LMN":
        return _ALONE if unicodedata.east_asian_width(character) == "W" else _LETTER
    return _ALONE if group in "PS" else _GAP


@lean_kernel
def _split(points: Array, kinds: Array, keys: Array, starts: Array) -> int:
    """Each word's FNV-1a hash, and its first character's place. Returns how many there are."""
    count, before = 0, _GAP
    for at in range(len(points)):
        kind = kinds[points[at]]
        if kind != _GAP:
            if kind == _ALONE or before != _LETTER:
                keys[count], starts[count] = _FNV_START, at
                count += 1
            keys[count - 1] = (keys[count - 1] ^ np.uint64(points[at])) * _FNV_PRIME
        before = kind
    return count
