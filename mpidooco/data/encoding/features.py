"""From a row's cells to the vector that the model sees, and from its weights back to the cells' own units."""

from collections import Counter
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.outliers import Outliers
from mpidooco.data.readers.base import MAX_MAGNITUDE
from mpidooco.data.readers.cells import positions
from mpidooco.data.readers.dates import DAY, FIELDS, calendar_field
from mpidooco.errors import InputError

INTERCEPT = "(intercept)"
#: A classifier's standardised features are held within this many deviations of their mean. A margin that
#: grew with a heavy tail would be sure of itself just where it has seen the fewest rows.
CLASSIFIER_LIMIT = 8.0


class AsIs(msgspec.Struct, tag="as-is"):
    """Features that are used exactly as they are."""

    width: int

    @property
    def row_size(self) -> int:
        return self.width

    def blank(self) -> Any:
        return np.zeros((1, self.width))

    def encode(self, cells: Any) -> Any:
        if cells.shape[1] != self.width:
            raise InputError(f"rows have {cells.shape[1]} features here, but {self.width} in the model")
        return cells

    def terms(self, weights: Array) -> tuple[list[str], Array]:
        return [f"x{place}" for place in range(self.width)], weights


class Numbered(msgspec.Struct, tag="numbered", dict=True):
    """Features from index ``first`` on, each (value - centre) / scale. With no ``centre`` they stay sparse.

    A last feature has the constant value ``intercept``, unless that is 0.
    """

    first: int
    scale: list[float]
    centre: list[float]
    intercept: float
    row_size: int
    outliers: list[Outliers] = []
    limit: float = MAX_MAGNITUDE

    @property
    def count(self) -> int:
        return len(self.scale)

    @property
    def width(self) -> int:
        return self.count + bool(self.intercept)

    @cached_property
    def _scale(self) -> Array:
        return np.array(self.scale)

    def blank(self) -> Any:
        return np.zeros((1, self.width)) if self.centre else sparse.csr_array((1, self.width))

    def encode(self, cells: Any) -> Any:
        """A feature that the set-up pass never saw has no weight, and is left out."""
        matrix = sparse.csr_array(cells)[:, self.first : self.first + len(self.scale)]
        matrix.resize(matrix.shape[0], len(self.scale))
        for outliers in self.outliers:
            far = (matrix.indices == outliers.column) & outliers.among(matrix.data)
            matrix.data = np.where(far, outliers.mean, matrix.data)
        ones = np.full((matrix.shape[0], 1 if self.intercept else 0), self.intercept)
        if self.centre:
            numbers = (matrix.toarray() - self.centre) / self._scale
            return np.hstack([numbers.clip(-self.limit, self.limit), ones])
        matrix.data = matrix.data / self._scale[matrix.indices]
        return sparse.hstack([matrix, sparse.csr_array(ones)], format="csr")

    def terms(self, weights: Array) -> tuple[list[str], Array]:
        names = [str(self.first + place) for place in range(len(self.scale))]
        slopes = weights[: len(names)] / self._scale[:, None]
        if not self.intercept:
            return names, slopes
        return [*names, INTERCEPT], np.vstack(
            [slopes, self.intercept * weights[-1] - (self.centre @ slopes if self.centre else 0)]
        )


class Levels(msgspec.Struct):
    """A 0/1 feature for each value of a column, or of a calendar ``field`` of it."""

    column: int
    field: str
    codes: list[float]
    labels: list[str]

    def place(self, cells: Array) -> Array:
        values = cells[:, self.column]
        return positions(calendar_field(values, self.field) if self.field in FIELDS else values, self.codes)


class Tabular(msgspec.Struct, tag="table", dict=True):
    """A table's features, in order: ``numbers``, flags for ``gaps``, ``outliers``, intercept, ``levels``.

    Those name places in ``columns``. A number is (value - centre) / scale, held within the ``limit``, and a
    missing one is its ``mean``.
    """

    columns: list[str]
    dates: list[int]
    mean: list[float]
    numbers: list[int]
    centre: list[float]
    scale: list[float]
    gaps: list[int]
    intercept: bool
    levels: list[Levels]
    outliers: list[Outliers] = []
    limit: float = MAX_MAGNITUDE

    @property
    def _recurring(self) -> list[Outliers]:
        return [outliers for outliers in self.outliers if outliers.unit]

    @property
    def _fixed(self) -> int:
        return len(self.numbers) + len(self.gaps) + len(self._recurring) + self.intercept

    @property
    def width(self) -> int:
        return self._fixed + sum(len(levels.codes) for levels in self.levels)

    @property
    def row_size(self) -> int:
        """Rows are sparse where fewer than half of their entries are set."""
        entries = self._fixed + len(self.levels)
        return entries if 2 * entries < self.width else self.width

    def blank(self) -> Any:
        return np.zeros((1, self.width)) if self.row_size == self.width else sparse.csr_array((1, self.width))

    def encode(self, cells: Array) -> Any:
        count, fixed = len(self.numbers), self._fixed
        numbers = cells[:, self.numbers]
        np.copyto(numbers, np.array(self.mean)[self.numbers], where=np.isnan(numbers))
        for outliers in self.outliers:
            far = outliers.among(cells[:, outliers.column])
            numbers[far, self.numbers.index(outliers.column)] = outliers.replaced(cells[far, outliers.column])
        numbers -= self.centre
        numbers /= self.scale
        values = np.empty((len(cells), fixed + len(self.levels)))
        numbers.clip(-self.limit, self.limit, out=values[:, :count])
        values[:, count : count + len(self.gaps)] = np.isnan(cells[:, self.gaps])
        values[:, count + len(self.gaps) : fixed] = 1.0
        for at, outliers in enumerate(self._recurring, count + len(self.gaps)):
            values[:, at] = outliers.feature(cells[:, outliers.column])
        if not self.levels:
            return values
        indices, offset = np.tile(np.arange(values.shape[1], dtype=np.int32), (len(cells), 1)), fixed
        for at, levels in enumerate(self.levels, fixed):
            place = levels.place(cells)
            values[:, at], indices[:, at] = place >= 0, offset + place.clip(min=0)
            offset += len(levels.codes)
        indptr = values.shape[1] * np.arange(len(cells) + 1)
        matrix = sparse.csr_array((values.ravel(), indices.ravel(), indptr), (len(cells), self.width))
        return matrix.toarray() if self.row_size == self.width else matrix

    def surprises(self, cells: Array) -> Counter[str]:
        """How many cells of each column have a category that the model never saw, or are outliers."""
        found = Counter[str]()
        for levels in self.levels:
            if not levels.field and levels.column not in self.numbers:
                unseen = (levels.place(cells) < 0) & ~np.isnan(cells[:, levels.column])
                found[f"an unseen category of {self.columns[levels.column]}, which adds nothing"] = int(
                    unseen.sum()
                )
        for outliers in self.outliers:
            far = outliers.among(cells[:, outliers.column])
            found[f"an outlier in {self.columns[outliers.column]}"] = int(far.sum())
        return +found

    def terms(self, weights: Array) -> tuple[list[str], Array]:
        """A prediction is the sum of value times coefficient; a missing cell adds its own term instead."""
        count, fixed = len(self.numbers), self._fixed
        slopes = np.zeros((len(self.columns), weights.shape[1]))
        slopes[self.numbers] = weights[:count] / np.array(self.scale)[:, None]
        constant = weights[fixed - 1] - self.centre @ slopes[self.numbers]
        missing = weights[count : count + len(self.gaps)] + (np.array(self.mean)[:, None] * slopes)[self.gaps]
        effects, offset = dict[str, Array](), fixed
        for at, outliers in enumerate(self._recurring, count + len(self.gaps)):
            effects[f"{self.columns[outliers.column]} outlying"] = weights[at] / outliers.unit
        for levels in self.levels:
            own, offset = weights[offset : offset + len(levels.codes)], offset + len(levels.codes)
            if not levels.field and levels.column in self.numbers:  # its slope carries the whole trend
                trend = np.polyfit(levels.codes, own, 1)[0]
                slopes[levels.column] += trend
                own = own - np.outer(levels.codes, trend)
            name = self.columns[levels.column] + (f" {levels.field}" if levels.field else "")
            effects |= {f"{name}={label}": effect for label, effect in zip(levels.labels, own, strict=True)}
        slopes[self.dates] *= DAY
        names = [self.columns[at] + (" (days since 1970)" if at in self.dates else "") for at in self.numbers]
        names += [
            *(f"{self.columns[at]} missing" for at in self.gaps),
            *effects,
            *[INTERCEPT] * self.intercept,
        ]
        return names, np.vstack(
            [slopes[self.numbers], missing, *effects.values(), *[constant] * self.intercept]
        )


def standardised(encoding: object) -> list[int]:
    """Which of the encoded features have mean 0 and variance 1."""
    scalings = (
        zip(encoding.centre, encoding.scale, strict=False) if isinstance(encoding, Numbered | Tabular) else ()
    )
    return [place for place, scaling in enumerate(scalings) if scaling != (0, 1)]
