"""Set-up statistics whose size does not follow the number of features or of distinct values."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array

#: Sparse rows that are wider than this get no statistics for each feature.
WIDEST_SUMMARISED = 2**15
_KEPT_KEYS = 1024


@dataclass
class Extent:
    """Of sparse rows: their width, and the features that leave [-1, 1]."""

    width: int = 0
    too_wide: bool = False
    uses_zero: bool = False
    squares: float = 0.0  # of the entries, each counted as at most 1
    #: Features and magnitudes, which may repeat.
    large: list[tuple[Array, Array]] = field(default_factory=list)

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Extent":
        (rows, width), values, places = matrix.shape, matrix.data, matrix.indices
        too_wide = width > WIDEST_SUMMARISED and 2 * len(values) <= rows * width
        uses_zero = bool(places.min(initial=1) == 0 and values[places == 0].any())
        if values.max(initial=0) <= 1 and values.min(initial=0) >= -1:
            return cls(width, too_wide, uses_zero, float(values @ values))
        sizes = np.abs(values)
        large = _largest([(places[sizes > 1], sizes[sizes > 1])])
        return cls(width, too_wide, uses_zero, float((sizes.clip(max=1) ** 2).sum()), [large])

    def merge(self, other: "Extent") -> None:
        self.width, self.squares = max(self.width, other.width), self.squares + other.squares
        self.too_wide, self.uses_zero = self.too_wide or other.too_wide, self.uses_zero or other.uses_zero
        self.large += other.large
        if self.large and sum(len(places) for places, _ in self.large) > 2 * len(self.large[0][0]):
            self.large = [self.reach()]

    def reach(self) -> tuple[Array, Array]:
        """The features that leave [-1, 1], and the largest magnitude of each."""
        return _largest([(np.empty(0, int), np.empty(0)), *self.large])


def _largest(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    places, sizes = map(np.concatenate, zip(*parts, strict=True))
    distinct, which = np.unique(places, return_inverse=True)
    np.maximum.at(largest := np.zeros(len(distinct)), which, sizes)
    return distinct, largest


def least_keys(*parts: Array) -> Array:
    """The smallest distinct hash keys, from which :func:`distinct_count` tells how many there were."""
    return np.unique(np.concatenate(parts))[:_KEPT_KEYS].copy()


def distinct_count(least: Array) -> int:
    """Within about 3% (Bar-Yossef et al., 2002)."""
    return len(least) if len(least) < _KEPT_KEYS else round((_KEPT_KEYS - 1) * 2.0**64 / float(least[-1]))
