"""The set-up pass: statistics of the rows that have a target. They, and no rows, are shared between ranks."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.hashing import value_keys
from mpidooco.data.encoding.outliers import ROUNDING
from mpidooco.data.encoding.sketches import Extent, least_keys
from mpidooco.data.readers.base import MAX_CATEGORIES, MAX_CLASSES, Reading, Rows
from mpidooco.data.readers.dates import FIELDS, calendar_field
from mpidooco.errors import InputError
from mpidooco.settings import MAX_LEARNERS


def _none(rows: int) -> Array:
    return np.zeros((rows, 0))


@dataclass
class Statistics:
    """What some rows hold. Arrays have one column per feature."""

    samples: int = 0
    stored: int = 0  # cells that a sparse format spells out, or words and word pairs
    moments: Array = field(default_factory=lambda: _none(3))
    #: The largest value, the largest negated value, and 1 if a value is not a whole number.
    extremes: Array = field(default_factory=lambda: _none(3))
    #: How often a whole number changes from one row to the next, and how often by +1.
    steps: Array = field(default_factory=lambda: _none(2))
    #: By (feature, calendar field or ""), the values seen.
    levels: dict[tuple[int, str], set[float]] = field(default_factory=dict)
    #: By feature, the least hash keys of a category's values.
    least_keys: dict[int, Array] = field(default_factory=dict)
    #: Of sparse rows. If they are too wide, the arrays above are empty.
    extent: Extent = field(default_factory=Extent)
    #: Rows by target, until there are more targets than there can be classes.
    targets: Counter[float] = field(default_factory=Counter)
    #: The least and the greatest target.
    target_range: list[float] = field(default_factory=lambda: [np.inf, -np.inf])
    #: Rows by site, those without a target too.
    sites: Counter[float] = field(default_factory=Counter)
    times: list[Array] = field(default_factory=list)

    def add(self, rows: Rows, reading: Reading) -> None:
        if rows.sites is not None:
            sites, counts = np.unique(rows.sites, return_counts=True)
            self.sites.update(dict(zip(sites.tolist(), counts.tolist(), strict=True)))
            if len(self.sites) > MAX_LEARNERS:
                raise InputError(
                    f"--site {reading.site} has too many values: the limit is {MAX_LEARNERS:,} learners"
                )
        scored = rows.where(~np.isnan(rows.targets))
        reading.skipped["rows with no target"] += len(rows) - len(scored)
        if not len(scored):
            return
        part = _of_sparse(scored.features) if sparse.issparse(scored.features) else _of_table(scored, reading)
        part.stored += 0 if scored.words is None else scored.words.nnz
        part.target_range = [scored.targets.min(), scored.targets.max()]
        if len(self.targets) <= MAX_CLASSES:
            values, counts = (each[: MAX_CLASSES + 1].tolist() for each in np.unique_counts(scored.targets))
            part.targets.update(dict(zip(values, counts, strict=True)))
        part.times = [] if scored.times is None else [np.unique(scored.times)]
        self.merge(part, reading)

    def merge(self, other: "Statistics", reading: Reading) -> None:
        self.extent.merge(other.extent)
        if self.extent.too_wide:
            self.moments, self.extremes, self.steps = _none(3), _none(3), _none(2)
        else:
            width = max(self.moments.shape[1], other.moments.shape[1])
            mine, theirs = self._padded(width), other._padded(width)
            self.moments, self.steps = pooled(mine[0], theirs[0]), mine[2] + theirs[2]
            self.extremes = np.fmax(mine[1], theirs[1])
        self.samples, self.stored = self.samples + other.samples, self.stored + other.stored
        self.targets.update(other.targets)
        lows, highs = zip(self.target_range, other.target_range, strict=True)
        self.target_range = [min(lows), max(highs)]
        self.sites.update(other.sites)
        self.times += other.times
        if sum(map(len, self.times[1:])) > sum(map(len, self.times[:1])):
            self.times = [self.distinct_times()]
        for key, seen in other.levels.items():
            if len(self.levels.setdefault(key, set())) <= MAX_CATEGORIES:  # or else it will be hashed
                self.levels[key].update(seen)
        for place, keys in other.least_keys.items():
            self.least_keys[place] = least_keys(keys, self.least_keys.get(place, keys))

    def distinct_times(self) -> Array:
        return np.unique(np.concatenate(self.times))

    def _padded(self, width: int) -> tuple[Array, Array, Array]:
        """With more features, which were 0 in all of these rows."""
        more = width - self.moments.shape[1]
        if not more:
            return self.moments, self.extremes, self.steps
        fills = [self.samples, 0, 0], [0 if self.samples else np.nan] * 3, [0, 0]
        moments, extremes, steps = (
            np.hstack([array, np.repeat(np.array(fill, float)[:, None], more, axis=1)])
            for array, fill in zip((self.moments, self.extremes, self.steps), fills, strict=True)
        )
        return moments, extremes, steps

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.moments[2] / np.maximum(self.moments[0], 1))

    @property
    def varies(self) -> Array:
        """Which features differ by more than rounding, as 0.3 and 0.1 + 0.2 do not."""
        rounding = ROUNDING * np.abs(self.extremes[0]) * self.extremes[2]
        return (self.extremes[0] + self.extremes[1] > rounding) & (self.deviation > 0)

    @property
    def binary(self) -> Array:
        return (self.extremes[0] <= 1) & (self.extremes[1] <= 0) & (self.extremes[2] == 0)

    @property
    def cyclic(self) -> Array:
        """Which features count up through 4 to 24 whole numbers and start again, as hours and months do."""
        span, (changes, rises) = self.extremes[0] + self.extremes[1] + 1, self.steps
        counts_up = (changes > span + 2) & (0.7 * changes <= rises) & (rises < changes)
        return (self.extremes[2] == 0) & (span >= 4) & (span <= 24) & counts_up


def of_dense(values: Array) -> Statistics:
    broken = np.asarray((np.floor(values[:64]) < values[:64]).any(axis=0))
    whole = values[:, ~broken]
    steps, jumps = np.zeros((2, values.shape[1])), np.diff(whole, axis=0)
    steps[:, ~broken] = (np.abs(jumps) > 0).sum(axis=0), (jumps == 1).sum(axis=0)
    broken[~broken] = (np.floor(whole) < whole).any(axis=0)
    extremes = np.array([np.fmax.reduce(values), -np.fmin.reduce(values), broken])
    return Statistics(len(values), 0, moments(values), extremes, steps)


def _of_table(rows: Rows, reading: Reading) -> Statistics:
    values, part = rows.features, of_dense(rows.features)
    for place, name in enumerate(reading.features):
        if reading.kinds.get(name) in ("category", "id"):
            codes = np.unique(values[:, place])
            part.least_keys[place] = least_keys(value_keys(name, codes[~np.isnan(codes)]))
        if reading.kinds.get(name) == "category":
            add_distinct(part.levels.setdefault((place, ""), set()), values[:, place], MAX_CATEGORIES)
        elif reading.kinds.get(name) == "date":
            for unit in FIELDS:
                add_distinct(
                    part.levels.setdefault((place, unit), set()), calendar_field(values[:, place], unit)
                )
    return part


def _of_sparse(matrix: sparse.csr_array) -> Statistics:
    (count, width), values, places = matrix.shape, matrix.data, matrix.indices
    if (extent := Extent.of(matrix)).too_wide:
        return Statistics(count, len(values), extent=extent)
    zeros = count - np.bincount(places, minlength=width)
    mean = np.bincount(places, values, width) / count
    squares = np.bincount(places, (values - mean[places]) ** 2, width) + zeros * mean**2
    extremes = np.tile(np.where(zeros > 0, 0.0, -np.inf), (3, 1))
    for extreme, each in zip(extremes, (values, -values, 1.0 * (np.floor(values) < values)), strict=True):
        np.maximum.at(extreme, places, each)
    return Statistics(
        count,
        len(values),
        np.array([np.full(width, count), mean, squares]),
        extremes,
        np.zeros((2, width)),
        extent=extent,
    )


def add_distinct(seen: set[float], values: Array, most: int = MAX_CLASSES) -> None:
    """Collect distinct values, until there are more than ``most``."""
    if len(seen) <= most:
        seen.update(np.unique(values[~np.isnan(values)])[: most + 1].tolist())


def moments(values: Array) -> Array:
    """``[3, columns]``: the count, mean and sum of squared deviations of each column, leaving out NaN."""
    gaps = np.isnan(values)
    if complete := not gaps.any():
        count = np.full(values.shape[1], len(values))
    else:
        count, values = len(values) - gaps.sum(axis=0), np.where(gaps, 0.0, values)
    mean = values.sum(axis=0) / np.maximum(count, 1)
    deviations = values - mean if complete else np.where(gaps, 0.0, values - mean)
    return np.array([count, mean, np.einsum("rc,rc->c", deviations, deviations)])


def pooled(first: Array, second: Array) -> Array:
    """The :func:`moments` of two sets of rows together (Chan, Golub and LeVeque, 1979)."""
    count, step = first[0] + second[0], second[1] - first[1]
    share = second[0] / np.maximum(count, 1)
    return np.array([count, first[1] + share * step, first[2] + second[2] + first[0] * share * step**2])
