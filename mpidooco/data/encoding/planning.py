"""Choosing the encoding from what the set-up pass saw, and saying what was chosen."""

from collections import defaultdict
from collections.abc import Container

import numpy as np
from msgspec.structs import replace

from mpidooco.data.encoding.features import CLASSIFIER_LIMIT, AsIs, Levels, Numbered, Tabular
from mpidooco.data.encoding.saved import Encoding
from mpidooco.data.encoding.screening import Screened
from mpidooco.data.encoding.statistics import Statistics
from mpidooco.data.encoding.wide_planning import hashed_columns, plan_hashed, plan_wide
from mpidooco.data.readers.base import MAX_MAGNITUDE, Kind, Reader, Reading, listed
from mpidooco.data.readers.cells import in_order, label
from mpidooco.data.readers.dates import FIELDS
from mpidooco.errors import InputError
from mpidooco.problems.losses.base import Loss


def plan(reader: Reader, screened: Screened, reading: Reading, loss: Loss) -> tuple[Encoding, list[str]]:
    """The encoding, and lines for the log."""
    stats = screened.stats
    limit = MAX_MAGNITUDE if loss.target == "number" or reading.verbatim else CLASSIFIER_LIMIT
    if reader.exact:
        width = max(stats.moments.shape[1], stats.extent.width)
        return AsIs(width), [f"{width:,} features, used as they are"]
    if stats.extent.too_wide:
        return plan_wide(stats, reading, counts_from_one=reader.format == "LIBSVM")
    if not reader.columns:
        numbered, lines = _numbered(stats, reading, counts_from_one=reader.format == "LIBSVM")
        numbered.limit, numbered.outliers = (
            limit,
            [replace(each, column=at - numbered.first) for at, each in screened.outliers.items()],
        )
        return numbered, lines + _outlying({f"feature {at}": words for at, words in screened.words.items()})
    categories = hashed_columns(stats, reading)
    table, lines = _tabular(stats, reading, categories, unnamed=list(reader.columns).count(""))
    used = {at: name for at in screened.outliers if (name := reading.features[at]) in table.columns}
    table.limit, table.outliers = (
        limit,
        [replace(screened.outliers[at], column=table.columns.index(name)) for at, name in used.items()],
    )
    hashed, said = plan_hashed(table, categories, stats, reading, loss.outputs)
    if not (encoding := hashed or table).columns:
        raise InputError("; ".join([f"no column is left to learn from in {stats.samples:,} row(s)", *lines]))
    size = f"{len(encoding.columns):,} column(s) give {encoding.width:,} features"
    lines = [size + (", with the intercept" if table.intercept else ""), *said, *lines]
    return encoding, lines + _outlying({name: screened.words[at] for at, name in used.items()})


def _outlying(words: dict[str, str]) -> list[str]:
    cells = listed([f"{name} ({which})" for name, which in words.items()], 8)
    return [f"outliers, kept apart from the rest of their column: {cells}"] if words else []


def _numbered(stats: Statistics, reading: Reading, counts_from_one: bool) -> tuple[Numbered, list[str]]:
    reach = np.maximum(stats.extremes[0], stats.extremes[1])
    first = int(counts_from_one and reach[0] == 0)
    width, entries = len(reach) - first, -(-stats.stored // stats.samples)
    if reading.verbatim:
        encoding, how = Numbered(first, [1.0] * width, [], 0.0, entries + 1), "used as they are"
    elif 2 * entries > width:
        scaled = stats.varies & ~stats.binary
        scale = np.where(scaled, stats.deviation, 1.0)[first:].tolist()
        centre = np.where(stats.varies & stats.binary, 0.0, stats.moments[1])[first:].tolist()
        encoding, how = (
            Numbered(first, scale, centre, 1.0, width + 1),
            "standardised unless 0/1, and an intercept",
        )
    else:
        # An intercept of 1 would outweigh rows of small entries, so it is as large as the largest feature.
        divisor = np.maximum(reach, 1.0)
        intercept = float((np.hypot(stats.moments[1], stats.deviation) / divisor).max()) or 1.0
        encoding = Numbered(first, divisor[first:].tolist(), [], intercept, entries + 1)
        how = f"about {entries:,} a row, kept sparse and within [-1, 1], and an intercept"
    return encoding, [f"{width:,} features, {how}"]


class _TablePlan:
    """Builds a table's encoding a column at a time, and groups the columns by what was done with them."""

    def __init__(self, stats: Statistics, reading: Reading, hashed: Container[str]) -> None:
        self.stats, self.reading = stats, reading
        self.encoding = Tabular([], [], [], [], [], [], [], not reading.verbatim, [])
        self.used: defaultdict[str, list[str]] = defaultdict(list)
        self.dropped: defaultdict[str, list[str]] = defaultdict(list)
        self.varies, self.binary, self.cyclic = stats.varies, stats.binary, stats.cyclic
        self.deviation = stats.deviation
        for place, name in enumerate(reading.features):
            if name not in hashed and (kind := reading.kinds.get(name, "number")) != "text":
                self._add(place, name, kind)

    def _add(self, place: int, name: str, kind: Kind) -> None:
        encoding, stats = self.encoding, self.stats
        count, mean, _ = stats.moments[:, place].tolist()
        gaps, at = stats.samples - int(count), len(encoding.columns)
        if reason := self._useless(name, kind, count > 0, self.varies[place] or gaps > 0):
            self.dropped[reason].append(name)
            return
        encoding.columns.append(name)
        encoding.mean.append(0.0 if kind == "category" else mean)
        if kind == "category":
            self._one_hot(at, in_order(stats.levels[place, ""], self.reading.texts), "one-hot")
            return
        as_is = self.reading.verbatim or self.binary[place]
        if self.varies[place] or self.reading.verbatim:
            encoding.numbers.append(at)
            encoding.centre.append(0.0 if as_is else mean)
            encoding.scale.append(1.0 if as_is else float(self.deviation[place]))
        if kind == "date":
            self._calendar(place, at)
        elif at in encoding.numbers[-1:]:
            self.used["used as they are" if as_is else "standardised"].append(name)
        if kind == "number" and self.cyclic[place] and not as_is:
            codes = np.arange(-stats.extremes[1, place], stats.extremes[0, place] + 1).tolist()
            self._one_hot(at, codes, "also one-hot, because they cycle")
        if gaps:
            encoding.gaps.append(at)
            self.used["gaps filled with the mean, and flagged"].append(f"{name} ({gaps:,})")

    def _useless(self, name: str, kind: Kind, filled: bool, varies: bool) -> str | None:
        if kind in ("id", "identifier"):
            return "identifiers (--category keeps one)"
        if not filled:
            return "empty"
        if self.reading.verbatim:
            return None if kind == "number" else "not numbers"
        if name == self.reading.time and kind == "number" and not self.reading.settings.feature:
            return "the clock"
        return None if varies else "constant"

    def _one_hot(self, at: int, codes: list[float], how: str) -> None:
        self.encoding.levels.append(
            Levels(at, "", codes, [label(code, self.reading.texts) for code in codes])
        )
        self.used[how].append(f"{self.encoding.columns[at]} ({len(codes):,})")

    def _calendar(self, place: int, at: int) -> None:
        self.encoding.dates.append(at)
        parts = ["trend"]
        for field, labels in FIELDS.items():
            codes = sorted(self.stats.levels[place, field])
            if len(codes) > 1:
                self.encoding.levels.append(Levels(at, field, codes, [labels[int(code)] for code in codes]))
                parts.append(field)
        self.used["dates"].append(f"{self.encoding.columns[at]} ({', '.join(parts)})")


def _tabular(
    stats: Statistics, reading: Reading, hashed: Container[str], unnamed: int
) -> tuple[Tabular, list[str]]:
    table = _TablePlan(stats, reading, hashed)
    lines = [f"{how}: {listed(names)}" for how, names in table.used.items()]
    lines += [f"dropped as {why}: {listed(names)}" for why, names in table.dropped.items()]
    if unnamed:
        lines.append(f"dropped as unnamed or nested: {unnamed} column(s)")
    return table.encoding, lines
