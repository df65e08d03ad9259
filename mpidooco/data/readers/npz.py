"""Arrays in an ``.npz``, read a part at a time.

``features[T, n, d]`` and ``targets[T, n]`` are used as they are. ``X[rows, d]`` and ``y[rows]`` are a
table; a sparse X is stored as the ``data``, ``indices``, ``indptr`` and ``shape`` of a CSR matrix.
"""

import math
import os
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.readers.base import (
    BLOCK_NUMBERS,
    MAX_MAGNITUDE,
    Reader,
    Reading,
    Rows,
    listed,
    out_of_range,
)
from mpidooco.data.readers.cells import Cells
from mpidooco.data.readers.stored_array import StoredArray
from mpidooco.errors import InputError
from mpidooco.settings import MAX_DIMENSION, MAX_LEARNERS
from mpidooco.text import reading_errors


class Member:
    """One array of the archive. Indexing reads a part of it."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, name: str) -> None:
        self.path, self.name = path, name
        entry = archive.getinfo(f"{name}.npy")
        if entry.compress_type == zipfile.ZIP_STORED:
            with path.open("rb") as file:
                file.seek(entry.header_offset + 26)  # the lengths of the local header's two last fields
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
                self._map(file, entry.file_size)
        else:
            with archive.open(entry) as packed, tempfile.TemporaryFile() as unpacked:
                shutil.copyfileobj(packed, unpacked)
                unpacked.seek(0)
                self._map(unpacked, entry.file_size)

    def _map(self, file: IO[bytes], size: int) -> None:
        end = file.tell() + size
        try:
            old = npy.read_magic(file) == (1, 0)
            shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
        except (ValueError, SyntaxError, TokenError) as error:
            raise InputError(f"{self.path}: {self.name} is not a numpy array ({error})") from None
        if dtype.kind not in ("biufUS" if self.name in ("y", "format") else "biuf"):
            raise InputError(f"{self.path}: {self.name} holds {dtype}, not real numbers")
        room = min(end, os.fstat(file.fileno()).st_size) - file.tell()
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > room:
            raise InputError(f"{self.path}: {self.name} is shorter than its shape {shape} says")
        self._array = StoredArray(self.path, file, shape, dtype, fortran)
        self.shape, self.is_text = shape, dtype.kind in "US"

    def __getitem__(self, part: Any) -> Array:
        return np.asarray(self._array[part], dtype=str if self.is_text else float, order="C")

    def checked(self, start: int, stop: int, gaps: bool = False) -> Array:
        """A range of the first axis, refused if it is not finite. With ``gaps``, NaN is allowed."""
        values = self[start:stop]
        if not -MAX_MAGNITUDE <= values.min(initial=0) <= values.max(initial=0) <= MAX_MAGNITUDE:
            for place in np.argwhere(out_of_range(values) & ~(gaps & np.isnan(values)))[:1]:
                index = ", ".join(map(str, [start + place[0], *place[1:]]))
                value = str(values[tuple(place)]).replace("nan", "NaN")
                raise InputError(f"{self.path}: {self.name}[{index}] is {value}")
        return values

    def ranges(self) -> list[tuple[int, int]]:
        """The first axis, in pieces of a few megabytes."""
        step = max(1, BLOCK_NUMBERS // max(1, math.prod(self.shape[1:])))
        return [(start, min(start + step, self.shape[0])) for start in range(0, self.shape[0], step)]

    def expect(self, shape: tuple[int, ...], why: str) -> None:
        if self.shape != shape:
            raise InputError(
                f"{self.path}: {self.name} has the shape {self.shape}, but {why} it must be {shape}"
            )


def open_archive(path: Path, legacy: bool) -> Reader:
    with reading_errors(path), zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if "format" in names and "shape" in names and not legacy:  # as scipy.sparse.save_npz writes it
            layout = str(Member(path, archive, "format")[...])
            if layout != "csr":
                raise InputError(f"{path} holds a sparse matrix as {layout[:20]}, not csr: save X.tocsr()")
        for reader in (RoundsReader, MatrixReader, SparseReader):
            if set(reader.needs) <= set(names):
                present = [name for name in (*reader.needs, *reader.takes) if name in names]
                return reader(path, {name: Member(path, archive, name) for name in present})
    raise InputError(
        f"{path} holds {listed(names)}, but needs features[T, n, d] and targets[T, n], or X and y"
    )


class RoundsReader(Reader):
    """``features[T, n, d]``, or one learner's ``features[T, d]``."""

    format, target, exact = "npz", "targets", True
    needs: tuple[str, ...] = ("features",)
    takes: tuple[str, ...] = ("targets", "comparator")

    def __init__(self, path: Path, members: dict[str, Member]) -> None:
        super().__init__(path)
        self.features, self.targets = members["features"], members.get("targets")
        self.comparator = members.get("comparator")
        shape = self.features.shape
        if len(shape) not in (2, 3) or 0 in shape:
            raise InputError(
                f"{path}: features has the shape {shape}, but must be [rounds, learners, d], none 0"
            )
        if self.targets:
            self.targets.expect(shape[:-1], f"for features of the shape {shape}")
        self.learners = shape[1] if len(shape) == 3 else None
        if shape[-1] > MAX_DIMENSION or (self.learners or 0) > MAX_LEARNERS:
            raise InputError(
                f"{path}: the limits are {MAX_LEARNERS:,} learners and {MAX_DIMENSION:,} features"
            )

    @property
    def layout(self) -> str:
        return f"an .npz of the shape [T, {', '.join(map(str, self.features.shape[1:]))}]"

    def targets_of(self, start: int, stop: int, needed: bool) -> Array:
        if not needed:
            return np.zeros((stop - start, self.learners or 1))
        if not self.targets:
            raise InputError(f"{self.path} has no array named targets")
        return self.targets.checked(start, stop)

    def blocks(self, reading: Reading) -> Iterator[Rows]:
        learners = self.learners or 1
        for start, stop in self.features.ranges():
            numbers = np.arange(start * learners, stop * learners)
            features = self.features.checked(start, stop).reshape(len(numbers), -1)
            targets = self.targets_of(start, stop, bool(reading.target)).reshape(-1)
            yield Rows(
                features, targets, numbers, (numbers % learners).astype(float) if self.learners else None
            )


class MatrixReader(Reader):
    """``X[rows, d]``, as a table whose columns are x0, x1..."""

    format, target = "a matrix", "y"
    needs: tuple[str, ...] = ("X",)
    takes: tuple[str, ...] = ("y",)

    def __init__(self, path: Path, members: dict[str, Member]) -> None:
        super().__init__(path)
        self.members = members
        self.shape = self._shape()
        if "y" in members:
            members["y"].expect(self.shape[:1], f"for an X of {self.shape[0]:,} rows")

    def _shape(self) -> tuple[int, ...]:
        shape = self.members["X"].shape
        if len(shape) != 2:
            raise InputError(f"{self.path}: X has the shape {shape}, but must be [rows, d]")
        self.check_width(shape[1])
        self.columns = [f"x{place}" for place in range(shape[1])]
        return shape

    def _matrices(self, reading: Reading) -> Iterator[tuple[int, Any]]:
        member, places = self.members["X"], self.find(reading.features)
        for start, stop in member.ranges():
            matrix = member.checked(start, stop, gaps=not reading.verbatim).take(places, axis=1)
            Cells("X", reading).blank_marked(matrix)
            yield start, matrix

    def blocks(self, reading: Reading) -> Iterator[Rows]:
        for start, matrix in self._matrices(reading):
            stop = start + matrix.shape[0]
            targets = self._targets(start, stop, reading) if reading.target else np.zeros(stop - start)
            yield Rows(matrix, targets, np.arange(start, stop))

    def _targets(self, start: int, stop: int, reading: Reading) -> Array:
        if "y" not in self.members:
            raise InputError(f"{self.path} has no array named y")
        member, cells = self.members["y"], Cells("y", reading)
        if member.is_text:
            texts, places = np.unique(member[start:stop], return_inverse=True)
            return np.array([cells.read_category(text) for text in texts.tolist()])[places]
        targets = member.checked(start, stop, gaps=True)
        cells.blank_marked(targets)
        return targets


class SparseReader(MatrixReader):
    format = "a sparse matrix"
    needs = ("data", "indices", "indptr", "shape")

    def _shape(self) -> tuple[int, ...]:
        self.members["shape"].expect((2,), "for a matrix")
        rows, width = map(int, self.members["shape"].checked(0, 2))
        self.members["indptr"].expect((rows + 1,), f"for a CSR matrix of {rows:,} rows")
        if width >= MAX_DIMENSION:
            raise InputError(f"{self.path} has {width:,} features; the limit is {MAX_DIMENSION:,}")
        return rows, width

    def _matrices(self, reading: Reading) -> Iterator[tuple[int, Any]]:
        data, indices, indptr = (self.members[name] for name in self.needs[:3])
        step = max(1, BLOCK_NUMBERS * self.shape[0] // (data.shape[0] + self.shape[0] + 1))
        for start in range(0, self.shape[0], step):
            ends = indptr[start : start + step + 1].astype(np.int64)
            parts = (
                data.checked(ends[0], ends[-1]),
                indices[ends[0] : ends[-1]].astype(np.int32),
                ends - ends[0],
            )
            try:
                matrix = sparse.csr_array(parts, (len(ends) - 1, self.shape[1]))
                matrix.check_format()
                if (np.diff(ends) < 0).any():
                    raise ValueError("indptr decreases")
            except ValueError as error:
                raise InputError(f"{self.path} is not a CSR matrix: {error}") from None
            matrix.sum_duplicates()
            yield start, matrix
