"""Decorrelating many features that move together, as a bank of like sensors does.

Steps taken coordinate by coordinate are slow when one direction holds most of the variance. With C the
correlation matrix of the standardised features, rows are multiplied by (C + RIDGE I)^(-1/2), the whitening
that stays nearest to the original features. The model is still linear in the columns.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.parallel.world import World

#: It pays when the leading direction holds the variance of this many features.
LEADING = 16
MOST_FEATURES = 512
RIDGE = 0.3


class Decorrelation(msgspec.Struct, dict=True):
    """A symmetric ``matrix`` on the encoded features at ``places``."""

    places: list[int]
    matrix: list[list[float]]

    @cached_property
    def _matrix(self) -> Array:
        return np.array(self.matrix)

    def apply(self, rows: Any) -> Any:
        """Transform encoded rows in place. Applied to weights, it gives those of the plain features."""
        if sparse.issparse(rows):  # a table's rows all have the same entries, the numbers first
            self.apply(rows.data.reshape(rows.shape[0], -1))
        else:
            rows[:, self.places] = rows[:, self.places] @ self._matrix
        return rows


def decorrelation(places: list[int], blocks: Iterable[Any], world: World) -> Decorrelation | None:
    """What the standardised features at ``places`` of the ranks' ``blocks`` call for, if anything."""
    if not LEADING < len(places) <= MOST_FEATURES:
        return None
    products, count = np.zeros((len(places), len(places))), 0
    for rows in blocks:
        chosen = rows[:, places].toarray() if sparse.issparse(rows) else rows[:, places]
        products, count = products + chosen.T @ chosen, count + len(chosen)
    world.barrier()  # a rank that has failed says so here
    sums = world.gather((products, count))

    def decide() -> Decorrelation | None:
        variances, axes = np.linalg.eigh(sum(part for part, _ in sums) / sum(rows for _, rows in sums))
        if variances[-1] < LEADING:
            return None
        return Decorrelation(places, (axes / np.sqrt(variances + RIDGE) @ axes.T).tolist())

    return world.from_root(decide)
