"""What is known of a numeric field so far: its scale, its ordinary range, and whether it cycles."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from mpidooco.data.encoding.outliers import FEWEST, ROUNDING, ordinary_ranges
from mpidooco.data.encoding.target_scaling import FAR, MOST_SLIPS, first_memory, limit
from mpidooco.data.readers.base import MAX_MAGNITUDE

_MEMORY = 4096  # values, of the mean and the variance
_FAR_AT_FIRST = 100.0  # in place of FAR, among few values


class Number(msgspec.Struct, array_like=True):
    """A value is encoded as (value - centre) / scale. Those two change only in :meth:`rescale`."""

    centre: float = 0.0
    scale: float = 1.0
    count: int = 0
    mean: float = 0.0
    variance: float = 0.0
    low: float = MAX_MAGNITUDE
    high: float = -MAX_MAGNITUDE
    whole: bool = True
    last: float = 0.0
    changes: int = 0
    rises: int = 0  # changes of +1
    outliers: list[float | None] = []  # the rest of the memory of `limit`

    @property
    def bounds(self) -> tuple[float, float]:
        """Values outside these are far from all before."""
        reach = (FAR if self.count >= FEWEST else _FAR_AT_FIRST) * (self.high - self.low)
        return max(self.low - reach, -MAX_MAGNITUDE), min(self.high + reach, MAX_MAGNITUDE)

    @property
    def cycles(self) -> bool:
        """Whether it counts up through 4 to 24 whole numbers and starts again, as hours and months do."""
        span = self.high - self.low + 1
        return self.whole and 4 <= span <= min(24, self.changes) and 0.7 <= self.rises / self.changes < 1

    def admits(self, value: float) -> bool:
        """Whether a value outside the bounds is real, by the rule for targets. It is remembered."""
        if self.high <= self.low:
            return True
        memory = first_memory(1, self.low, self.high)
        if self.outliers:
            memory[0, 2:] = np.array(self.outliers, float)
        admitted = limit(np.array([[value]]), memory)[0, 0] == value
        self.outliers = [None if math.isnan(item) else item for item in memory[0, 2:].tolist()]
        return bool(admitted)

    def add(self, value: float) -> bool:
        """Count an ordinary value. Returns whether the range grew."""
        self.count = count = self.count + 1
        rate, gap = 1 / (count if count < _MEMORY else _MEMORY), value - self.mean
        self.mean += rate * gap
        self.variance = (1 - rate) * (self.variance + rate * gap * gap)
        if self.outliers:
            self.outliers[2] = 0.0
        if self.whole:
            self.whole = not value % 1
            self.changes += value != self.last and count > 1
            self.rises += value == self.last + 1 and count > 1
            self.last = value
        if self.low <= value <= self.high:
            return count == FEWEST
        self.low, self.high = min(self.low, value), max(self.high, value)
        return True

    def pool(self, other: "Number", share: float = 0.25) -> None:
        """Move toward another learner's, so that all come to judge a value alike."""
        share, gap = share if self.count else 1.0, other.mean - self.mean
        self.mean += share * gap
        self.variance = (1 - share) * (self.variance + share * gap * gap) + share * other.variance
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.count, self.whole = max(self.count, other.count), self.whole and other.whole

    def rescale(self, slack: float = 1.5, keep_flags: bool = True) -> bool:
        """Take the present mean and deviation, if the scaling is off by that factor. Returns whether."""
        centre, scale = self.mean, math.sqrt(self.variance)
        if keep_flags and self.whole and self.low >= 0 and self.high <= 1:
            centre, scale = 0.0, 1.0
        elif self.high - self.low <= ROUNDING * abs(centre):
            scale = abs(centre) or 1.0
        else:
            scale = max(scale, (self.high - self.low) / 20)
        scale = max(scale, 1 / MAX_MAGNITUDE)
        if 1 / slack <= scale / self.scale <= slack and abs(centre - self.centre) <= (slack - 1) * scale:
            return False
        self.centre, self.scale = centre, scale
        return True


def ordinary(values: Sequence[float]) -> tuple[float, float]:
    """The limits outside which a few of a field's first values are slips. The fewer, the farther out."""
    distinct, far = np.unique(values), FAR if len(values) >= FEWEST else _FAR_AT_FIRST
    for low, high in ordinary_ranges(distinct):
        kept = distinct[(low <= distinct) & (distinct <= high)]
        reach = far * (kept[-1] - kept[0])
        low, high = min(low, kept[0] - reach), max(high, kept[-1] + reach)
        if sum(not low <= value <= high for value in values) <= min(MOST_SLIPS, len(values) // 3):
            return low, high
    return -MAX_MAGNITUDE, MAX_MAGNITUDE
