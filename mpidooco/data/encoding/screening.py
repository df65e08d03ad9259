"""Finding the features' outliers in the set-up pass, so that they have no part in the statistics."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.outliers import (
    FEWEST,
    GAP,
    Outliers,
    either_level,
    ends,
    named,
    ordinary_ranges,
    usual_range,
)
from mpidooco.data.encoding.statistics import Statistics, moments, of_dense, pooled
from mpidooco.data.readers.base import BLOCK_NUMBERS, Reading, Rows
from mpidooco.parallel.world import World

#: Sparse features are divided by their largest magnitude. The widest are searched, if that is this large.
_SPARSE_REACH = 8
_SPARSE_COLUMNS = 256
#: Outliers of this many distinct values are more like events than like slips or codes.
_EVENTS = 3
#: A column whose first or last rows are this many times narrower than all of it would be mute in those rows.
_WIDENED = 5
_END_ROWS = 256
#: If values near theirs spread this much more than those, they drift, and have not changed at once.
_DRIFT = 1.6


@dataclass
class Screened:
    """The statistics of the ordinary cells, and the outliers by feature, with words that name them."""

    stats: Statistics
    outliers: dict[int, Outliers] = field(default_factory=dict)
    words: dict[int, str] = field(default_factory=dict)


def screen(
    blocks: Callable[[], Iterable[Rows]], stats: Statistics, reading: Reading, world: World
) -> Screened:
    """Every rank calls it, with a function that goes through its own rows. All get the same answer."""
    places = _searched(stats, reading)
    if not len(places):
        return Screened(stats)
    middles = (stats.extremes[0, places] - stats.extremes[1, places]) / 2
    own, inner = np.full((1, len(places)), np.nan), np.full((2, len(places)), np.inf)
    opening = closing = own[:0]
    for rows in _dense(blocks(), places):
        opening = opening if len(opening) else rows.features[:_END_ROWS].copy()
        closing = np.vstack([closing, rows.features[-_END_ROWS:]])[-_END_ROWS:]
        own, cells = ends(np.vstack([own, rows.features])), rows.features
        inner[0] = np.minimum(inner[0], -cells.max(axis=0, where=cells <= middles, initial=-np.inf))
        inner[1] = np.minimum(inner[1], cells.min(axis=0, where=cells > middles, initial=np.inf))
    found_at_ends = [
        _narrow(cells, places, stats) for cells in (opening, closing) if len(cells) and reading.features
    ]
    of_ranks, inners, at_ends = zip(*world.share((own, inner, found_at_ends)), strict=True)
    in_order = list(chain(*at_ends))
    narrow = in_order[0] + in_order[-1] if in_order else []
    outermost = dict(zip(places.tolist(), ends(np.vstack(of_ranks)).T, strict=True))
    suspects = [
        Outliers(place, *limits)
        for (place, values), (below, above) in zip(outermost.items(), np.min(inners, axis=0).T, strict=True)
        for limits in ordinary_ranges(values) + either_level(values, -below, above)
    ]
    at_an_end = {len(suspects) + at: deviation for at, (_, deviation) in enumerate(narrow)}
    suspects += [outliers for outliers, _ in narrow]
    arrays = {name: getattr(stats, name).copy() for name in ("moments", "extremes", "steps")}
    found = Screened(replace(stats, **arrays))
    for place in (place for place, values in outermost.items() if _only_rounding(values)):
        arrays["moments"][2, place] = 0
    if not suspects:
        return found
    ordinary, apart, first = _without(suspects, blocks(), reading, world)
    for at, outliers in enumerate(suspects):
        place, (kept, mean, _) = outliers.column, ordinary.moments[:, at].tolist()
        far = np.sort(np.abs(outermost[place][outliers.among(outermost[place])] - mean))
        count = int(stats.moments[0, place] - kept)
        deviation = ordinary.deviation[at]
        if at in at_an_end:
            if deviation > _DRIFT * at_an_end[at] or found.stats.deviation[place] < _WIDENED * deviation:
                continue
        elif place in found.outliers or count >= kept or (len(far) >= _EVENTS and not reading.features):
            continue  # they are the rule, or are events in a format that has no room for another feature
        for name, array in arrays.items():
            array[:, place] = getattr(ordinary, name)[:, at]
        arrays["moments"][::2, place] *= (kept + count) / kept  # so that they are not taken for gaps
        arrays["moments"][0, place] = kept + count
        outliers.mean = mean
        if count > 1 and reading.features:
            typical = float(far[(len(far) - 1) // 2])
            outliers.unit = typical * ((count / stats.samples) ** 0.5 if len(far) >= _EVENTS else 1)
            outliers.reach = 30 * typical
            spread = float(apart[2, at] / count) ** 0.5
            if count >= FEWEST and len(far) >= _EVENTS and spread < _WIDENED * deviation:
                outliers.level, outliers.width = float(apart[1, at]), GAP * spread
            elif at in at_an_end:  # too many for the ends to tell their usual size
                outliers.unit = min(outliers.unit, float(np.hypot(spread, apart[1, at] - mean)))
        found.outliers[place], found.words[place] = outliers, named(first[at], count)
    return found


def _narrow(cells: Array, places: Array, stats: Statistics) -> list[tuple[Outliers, float]]:
    """The limits and the deviation of some rows, in the columns that spread much further elsewhere."""
    filled = np.where(np.isnan(cells), stats.moments[1, places], cells)
    whole, middle = stats.deviation[places], np.ptp(np.quantile(filled, [0.3, 0.7], axis=0), axis=0)
    ranges = {at: usual_range(cells[:, at]) for at in np.flatnonzero(whole > 2 * middle)}
    return [
        (Outliers(int(places[at]), low, high), deviation)
        for at, (low, high, deviation) in ranges.items()
        if 0 < _WIDENED * deviation < whole[at]
    ]


def _only_rounding(values: Array) -> bool:
    """Whether a column's ends are one number that went through single precision, or 0 that was computed."""
    values = values[~np.isnan(values)]
    if len(values) > 8 or not (values % 1).any():
        return False
    return bool(np.ptp(values) <= 2**-23 * abs(values[0]) or (0 in values and np.ptp(values) < 1e-14))


def _searched(stats: Statistics, reading: Reading) -> Array:
    searched = stats.varies & ~stats.binary & (stats.moments[0] >= FEWEST) & (not reading.verbatim)
    if not stats.samples:
        return np.empty(0, int)
    if reading.features:
        numeric = [reading.kinds.get(name, "number") in ("number", "date") for name in reading.features]
        return np.flatnonzero(searched & numeric)
    if 2 * stats.stored > stats.samples * len(searched):
        return np.flatnonzero(searched)
    reach = searched * stats.extremes[:2].max(axis=0)
    places = np.flatnonzero(reach > _SPARSE_REACH)
    return np.sort(places[np.argsort(-reach[places], kind="stable")[:_SPARSE_COLUMNS]])


def _dense(blocks: Iterable[Rows], places: Array) -> Iterator[Rows]:
    """The rows that have a target, with a dense copy of these features."""
    length = max(1, BLOCK_NUMBERS // len(places))
    for block in blocks:
        rows = block.where(~np.isnan(block.targets))
        if is_sparse := sparse.issparse(rows.features):
            rows.features.resize(len(rows), max(rows.features.shape[1], places[-1] + 1))
        chosen = rows.features[:, places]
        for start in range(0, len(rows), length):
            part = slice(start, start + length)
            yield Rows(
                chosen[part].toarray() if is_sparse else chosen[part], rows.targets[part], rows.numbers[part]
            )


def _without(
    suspects: list[Outliers], blocks: Iterable[Rows], reading: Reading, world: World
) -> tuple[Statistics, Array, list[list[tuple[int, float]]]]:
    """The statistics of these features without their outliers, and the moments and the first few of those."""
    own, cells = Statistics(), [list[tuple[int, float]]() for _ in suspects]
    apart = np.zeros((3, len(suspects)))
    lows, highs = np.array([[outliers.low, outliers.high] for outliers in suspects]).T
    for rows in _dense(blocks, np.array([outliers.column for outliers in suspects])):
        outside = (rows.features < lows) | (rows.features > highs)
        for far, values, first in zip(outside.T, rows.features.T, cells, strict=True):
            earliest = np.flatnonzero(far)[np.argsort(rows.numbers[far])[:3]]
            found = zip(rows.numbers[earliest].tolist(), values[earliest].tolist(), strict=True)
            first[:] = sorted([*first, *found])[:3]
        apart = pooled(apart, moments(np.where(outside, rows.features, np.nan)))
        own.merge(of_dense(np.where(outside, np.nan, rows.features)), reading)
    of_ranks, aparts, their_cells = zip(*world.share((own, apart, cells)), strict=True)
    ordinary = Statistics()
    for of_rank in of_ranks:
        ordinary.merge(of_rank, reading)
    return ordinary, reduce(pooled, aparts), [list(chain(*each)) for each in zip(*their_cells, strict=True)]
