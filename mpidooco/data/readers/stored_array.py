"""An array inside a file that someone else may write to while a run reads it."""

import mmap
import os
import weakref
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from mpidooco.arrays import Array
from mpidooco.errors import InputError

#: Gaps of more bytes than this between the wanted parts are skipped, at one system call a part.
_GAP = 2**14


class StoredArray:
    """Slices are read by ``pread``: touching a mapped file that has shrunk would kill the process."""

    def __init__(
        self, path: Path, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, fortran: bool
    ) -> None:
        """The array begins at the file's position."""
        self.path, self._offset, self._descriptor = path, file.tell(), os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._version = self._current_version()
        pages = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)
        # Never touched: slicing it tells where a part lies.
        self._layout = np.ndarray(shape, dtype, pages, self._offset, order="F" if fortran else "C")

    def __getitem__(self, part: Any) -> Array:
        """Only slices, ``None`` and ``...``."""
        wanted = self._layout[part]
        if not wanted.size:
            return np.empty(wanted.shape, wanted.dtype)
        low, high = byte_bounds(wanted)
        start, strides = self._offset + low - byte_bounds(self._layout)[0], list(wanted.strides)
        count, step, length = 1, 0, high - low
        if wanted.size > 1:
            axis = int(np.argmax(np.where(np.array(wanted.shape) > 1, strides, 0)))
            piece = length - (wanted.shape[axis] - 1) * strides[axis]
            if strides[axis] - piece > _GAP:
                count, step, length, strides[axis] = wanted.shape[axis], strides[axis], piece, piece
        pieces = np.empty((count, length), np.uint8)
        found = sum(os.preadv(self._descriptor, [out.data], start + k * step) for k, out in enumerate(pieces))
        if found != pieces.size or self._current_version() != self._version:
            raise InputError(f"{self.path} has changed since the run started")
        return np.ndarray(wanted.shape, wanted.dtype, pieces, 0, strides)

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns
