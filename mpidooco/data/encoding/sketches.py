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
    #: Of the entries outside [-1, 1]: their features, which may repeat, their squares and their number.
    large: list[tuple[Array, Array, Array]] = field(default_factory=list)

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Extent":
        (rows, width), values, places = matrix.shape, matrix.data, matrix.indices
        too_wide = width > WIDEST_SUMMARISED and 2 * len(values) <= rows * width
        uses_zero = bool(places.min(initial=1) == 0 and values[places == 0].any())
        if values.max(initial=0) <= 1 and values.min(initial=0) >= -1:
            return cls(width, too_wide, uses_zero, float(values @ values))
        squares = values * values
        beyond = np.flatnonzero(squares > 1)
        large = places[beyond], squares[beyond], np.ones(len(beyond))
        return cls(width, too_wide, uses_zero, float(squares.clip(max=1).sum()), [large])

    def merge(self, other: "Extent") -> None:
        self.width, self.squares = max(self.width, other.width), self.squares + other.squares
        self.too_wide, self.uses_zero = self.too_wide or other.too_wide, self.uses_zero or other.uses_zero
        self.large += other.large
        lengths = [len(part[0]) for part in self.large]
        if sum(lengths[1:]) > sum(lengths[:1]) + self.width // 4:
            self.large = [self._summed()]

    def scales(self) -> tuple[Array, Array]:
        """The features that leave [-1, 1], and the root mean square of each where it does.

        That is rounded to 8 bits, so that the order of the sums cannot matter.
        """
        places, squares, counts = self._summed()
        fractions, exponents = np.frexp(np.sqrt(squares / counts))
        return places, np.ldexp(np.round(256 * fractions), exponents - 8)

    def _summed(self) -> tuple[Array, Array, Array]:
        places, squares, counts = map(np.concatenate, zip(np.empty((3, 0), int), *self.large, strict=True))
        counts = np.bincount(places, counts)
        distinct = np.flatnonzero(counts)
        return distinct, np.bincount(places, squares)[distinct], counts[distinct]


def least_keys(*parts: Array) -> Array:
    """The smallest distinct hash keys, from which :func:`distinct_count` tells how many there were."""
    return np.unique(np.concatenate(parts))[:_KEPT_KEYS].copy()


def distinct_count(least: Array) -> int:
    """Within about 3% (Bar-Yossef et al., 2002)."""
    return len(least) if len(least) < _KEPT_KEYS else round((_KEPT_KEYS - 1) * 2.0**64 / float(least[-1]))
