"""Cells that lie far from the rest of their column, such as a typing slip or -9999 for "no reading".

Far means beyond an empty stretch that is wider than the range of all ordinary values, and ``GAP`` times as
wide as that of the ``TAIL`` outermost ones. A heavy tail thins out by degrees, so it leaves no such stretch.
"""

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers.base import MAX_MAGNITUDE

#: How many distinct values are kept from each end of a column.
ENDS = 64
TAIL = 8
GAP = 8
_LEVELS = 4  # times the range, where the tail beside the stretch is not known
#: Values that differ by less than this share of their size are the same but for rounding.
ROUNDING = 1e-12
#: Among fewer values than this, none is called an outlier.
FEWEST = 10


class Outliers(msgspec.Struct):
    """Cells of a column outside [``low``, ``high``] count as its ``mean``.

    Where they recur they may be real, so they get a feature of their own, which is 0 in all other rows:
    their distance from what replaces them in ``unit``s, unless it exceeds ``reach``. Where they are the same
    readings at another ``level``, those within ``width`` of it keep their distance from it.
    """

    column: int
    low: float
    high: float
    mean: float = 0.0
    unit: float = 0.0
    reach: float = 0.0
    level: float = 0.0
    width: float = 0.0

    def among(self, values: Array) -> Array:
        return (values < self.low) | (values > self.high)

    def replaced(self, values: Array) -> Array:
        """What these outliers count as in their column's own feature."""
        return self.mean + np.where(np.abs(values - self.level) < self.width, values - self.level, 0.0)

    def feature(self, values: Array) -> Array:
        distances = values - self.replaced(values)
        return np.where(self.among(values) & (np.abs(distances) <= self.reach), distances / self.unit, 0.0)


def ends(values: Array) -> Array:
    """The ``ENDS`` least and greatest distinct values of each column, ascending, and then NaN."""
    ordered = np.array(values.T, order="C")
    ordered.sort()
    np.copyto(ordered[:, 1:], np.nan, where=ordered[:, 1:] == ordered[:, :-1])
    ordered.sort()
    omitted = np.maximum((ordered == ordered).sum(axis=1, keepdims=True) - 2 * ENDS, 0)
    places = np.arange(min(2 * ENDS, len(values)))
    return np.take_along_axis(ordered, places + omitted * (places >= ENDS), axis=1).T


def ordinary_ranges(values: Array) -> list[tuple[float, float]]:
    """The limits beyond which some of a column's :func:`ends` are far from the rest, the narrowest first."""
    values = values[~np.isnan(values)]
    count = len(values)
    if count < 3:
        return []
    # Try each first and last ordinary value.
    depth = ENDS - TAIL if count == 2 * ENDS else count // 2 + 1
    first, last = np.arange(depth)[:, None], count - 1 - np.arange(depth)
    span, gaps = values[last] - values[first], np.diff(values, prepend=-np.inf, append=np.inf)
    below = np.maximum(span, GAP * (values[np.minimum(first + TAIL, last)] - values[first]))
    above = np.maximum(span, GAP * (values[last] - values[np.maximum(last - TAIL, first)]))
    apart = (gaps[first] > below) & (gaps[last + 1] > above) & (span > ROUNDING * np.abs(values[last]))
    apart &= (count == 2 * ENDS) | (2 * (last - first + 1) >= count)
    apart[0, 0] = False
    lows = np.where(first > 0, values[first] - below, -MAX_MAGNITUDE)[apart]
    highs = np.where(last < count - 1, values[last] + above, MAX_MAGNITUDE)[apart]
    return [(float(lows[at]), float(highs[at])) for at in np.argsort(span[apart], kind="stable")]


def either_level(values: Array, below: float, above: float) -> list[tuple[float, float]]:
    """The same for a stretch, from ``below`` to ``above``, that lies deeper than the ends reach."""
    if len(values) < 2 * ENDS or np.isnan(values[-1]):
        return []
    low, high, found = below - values[0], values[-1] - above, []
    if ROUNDING * abs(below) < low < (above - below) / _LEVELS:
        found.append((-MAX_MAGNITUDE, float(below + _LEVELS * low)))
    if ROUNDING * abs(above) < high < (above - below) / _LEVELS:
        found.append((float(above - _LEVELS * high), MAX_MAGNITUDE))
    return found


def usual_range(values: Array) -> tuple[float, float, float]:
    """Generous limits for some of a column's values, and the deviation of those within them, or 0."""
    values = values[~np.isnan(values)]
    if len(np.unique(values)) < 2 * FEWEST:
        return 0.0, 0.0, 0.0
    low, high = np.quantile(values, [0.02, 0.98]).tolist()
    low, high = 2 * low - high, 2 * high - low
    return low, high, float(values[(low <= values) & (values <= high)].std())


def named(cells: list[tuple[int, float]], count: int) -> str:
    """The first few of ``count`` cells, given as (row from 0, value), for a line of the log."""
    shown = [f"{value:.10g} in row {row + 1:,}" for row, value in sorted(cells)[:3]]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")
