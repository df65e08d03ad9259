"""Rows of fields as bytes, and back. Both ends know the dtypes and shapes, so only lengths are added."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from mpidooco.arrays import Array
from mpidooco.messaging.ragged import Ragged

Rows = Array | Ragged
_LENGTH = np.dtype("<u4")


def pack(fields: Iterable[Rows]) -> bytes:
    parts = [(f.lengths.astype(_LENGTH), f.data) if isinstance(f, Ragged) else (f,) for f in fields]
    return b"".join(array.tobytes() for arrays in parts for array in arrays)


def unpack(payload: bytes | bytearray, like: Sequence[Rows], counts: Sequence[int]) -> list[Rows]:
    """So many rows of each field, from what :func:`pack` made of them."""
    offset = 0

    def read(dtype: np.dtype, *shape: int) -> Array:
        nonlocal offset
        array = np.frombuffer(payload, dtype, math.prod(shape), offset)
        offset += array.nbytes
        return array.reshape(shape)

    fields: list[Rows] = []
    for field, count in zip(like, counts, strict=True):
        if isinstance(field, Ragged):
            lengths = read(_LENGTH, count).astype(np.int64)
            fields.append(Ragged(read(field.data.dtype, lengths.sum()), lengths))
        else:
            fields.append(read(field.dtype, count, *field.shape[1:]))
    if offset != len(payload):
        raise ValueError("a neighbour sent fields of other shapes or dtypes than the learners here")
    return fields


def size(field: Rows, rows: Array) -> int:
    """The bytes that :func:`pack` makes of these rows."""
    if isinstance(field, Ragged):
        return ragged_size(len(rows), field.lengths[rows].sum(), field.dtype)
    return len(rows) * math.prod(field.shape[1:]) * field.itemsize


def ragged_size(rows: int | np.integer, items: int, dtype: np.dtype) -> int:
    return int(rows * _LENGTH.itemsize + items * dtype.itemsize)


def stack(parts: Sequence[Rows]) -> Rows:
    """The parts' rows one after another, and last a row of zeros, or of length 0."""
    if ragged := [part for part in parts if isinstance(part, Ragged)]:
        lengths = np.concatenate([*(part.lengths for part in ragged), [0]])
        return Ragged(np.concatenate([part.data for part in ragged]), lengths)
    dense = [np.asarray(part) for part in parts]
    return np.concatenate([*dense, np.zeros((1, *dense[0].shape[1:]), dense[0].dtype)])
