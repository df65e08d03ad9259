"""What every file format is read into: blocks of rows whose cells are all numbers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError, unknown
from mpidooco.settings import ReadSettings
from mpidooco.text import fold

MAX_COLUMNS = 20_000
MAX_CATEGORIES = 100_000
MAX_CLASSES = 1_000
MAX_MAGNITUDE = 1e100  # squares, and sums of them, stay finite
BLOCK_NUMBERS = 2**19

#: An id is a category of so many values that their texts are not kept. An identifier's never recur.
Kind = Literal["number", "category", "date", "text", "id", "identifier"]


@dataclass
class Rows:
    """Consecutive rows. NaN is a missing cell, a date is seconds since 1970, and a text is its code.

    ``features`` is ``[rows, columns]``, dense or CSR. ``numbers`` counts a file's rows from 0.
    Free text is NaN there, and is in ``words``: see :func:`mpidooco.data.readers.words.word_matrix`.
    """

    features: Any
    targets: Array
    numbers: Array
    sites: Array | None = None
    times: Array | None = None
    weights: Array | None = None
    words: Any = None

    def __len__(self) -> int:
        return len(self.targets)

    def parts(self) -> list[Any]:
        return [self.features, self.targets, self.numbers, self.sites, self.times, self.weights, self.words]

    def where(self, kept: Array) -> "Rows":
        if kept.all():
            return self
        chosen: list[Any] = [None if part is None else part[kept] for part in self.parts()]
        return Rows(*chosen)


@dataclass
class Reading:
    """Which columns to read, and what the files read so far have shown about them."""

    settings: ReadSettings
    features: list[str] = field(default_factory=list)
    target: str | None = None
    site: str | None = None
    time: str | None = None
    weight: str | None = None
    crosses: list[tuple[str, str]] = field(default_factory=list)
    #: Whether the cells reach the loss as they are, so that none may be missing.
    verbatim: bool = False
    #: Whether rows are to come with the dates that they are in order of, and the column that has those.
    in_order: bool = False
    clock: str = ""
    layout: str = ""
    kinds: dict[str, Kind] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    texts: dict[float, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    #: The features' names so far, in a sparse format that names them. Feature k is entry k - 1.
    vocabulary: list[str] = field(default_factory=list)


class Reader(ABC):
    """One file."""

    format: str
    #: The columns' names. Empty where features are only numbered, and need no choosing.
    columns: Sequence[str] = ()
    #: The columns that the format declares to hold categories.
    categories: Sequence[str] = ()
    #: The target's name, where the format fixes it.
    target: str | None = None
    #: Whether the format promises to be used as it is: no scaling and no intercept.
    exact: bool = False
    #: Whether a sparse format spells out its features' names.
    named: bool = False
    #: How many learners the file is laid out for, if it says.
    learners: int | None = None

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def layout(self) -> str:
        """What all files of a run must have in common."""
        return self.format

    @abstractmethod
    def blocks(self, reading: Reading) -> Iterator[Rows]:
        """All rows, a few megabytes at a time."""

    def find(self, names: Sequence[str]) -> list[int]:
        """Where these columns are. Letter case matters only between columns that differ in nothing else."""
        exact = {name: place for place, name in enumerate(self.columns) if name}
        folded: dict[str, list[str]] = {}
        for name in exact:
            folded.setdefault(fold(name), []).append(name)
        places = []
        for name in names:
            matches = [name] if name in exact else folded.get(fold(name), [])
            if not matches:
                raise InputError(f"{self.path}: {unknown('column', name, exact)}{self.header_hint()}")
            if len(matches) > 1:
                raise InputError(
                    f"{self.path}: {name!r} could be the column {' or '.join(map(repr, matches))}"
                )
            places.append(exact[matches[0]])
        return places

    def header_hint(self) -> str:
        """What to add to a list of the columns, where their names may be a row of data."""
        return ""

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise InputError(
                f"{self.path} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
                "Wider data can come as LIBSVM, a sparse matrix or an .npz of features and targets"
            )


def out_of_range(values: Array) -> Array:
    """Where values are NaN, infinite or too large to square."""
    return ~(np.abs(values) <= MAX_MAGNITUDE)


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names for a line of the log."""
    shown = ", ".join(name if name.isprintable() else repr(name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
