"""Rows of data, as streams hand them to the round loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array


@dataclass(frozen=True)
class Units:
    """For rows that each have units of their own: a value v stands for ``offsets + scales * v``.

    ``truth`` holds the targets as they were read, and ``last`` the latest known before each.
    ``staleness`` is 1, or after a gap how much larger errors are likely to be. All are ``[k, m, b]``.
    """

    offsets: Array
    scales: Array
    staleness: Array
    last: Array
    truth: Array


@dataclass(frozen=True)
class Samples:
    """The rows of k rounds for m learners, in batches of b. All numbers are float64.

    ``targets[k, m, b]`` is NaN where a learner has no sample; that row's features are finite, and ignored.
    Two classes are -1 and +1, and more are 0, 1, 2... ``features`` is ``[k, m, b, width]``, or a
    ``csr_array`` of k m b rows in that order. ``rows[k, m, b]``, where known, numbers each sample
    in the user's input from 0. ``true_targets`` are what is scored, where some ``targets`` stand in for
    outliers. ``row_before`` is the target of the row before each in the input, NaN if that means nothing.
    """

    features: Array | sparse.csr_array
    targets: Array
    rows: Array | None = None
    true_targets: Array | None = None
    row_before: Array | None = None
    weights: Array | None = None  # [k, m, b], which multiply the rows' losses
    units: Units | None = None

    def scored(self) -> Array:
        """The targets that predictions are scored against, scaled as ``targets`` are."""
        if self.units:
            return (self.units.truth - self.units.offsets) / self.units.scales
        return self.targets if self.true_targets is None else self.true_targets

    def matrix(self) -> Array | sparse.csr_array:
        """The features as one row per sample."""
        if isinstance(self.features, np.ndarray):
            return self.features.reshape(-1, self.features.shape[-1])
        return self.features


class Stream(ABC):
    """A source of samples. Rounds count from 0 here, as array indices do."""

    learners: int
    width: int
    rounds: int | None  # None where only running out tells, as with a generator
    batch: int = 1
    seekable: bool = True
    relative: bool = (
        False  # whether its targets are changes from a last value, so that samples have ``units``
    )

    @property
    def row_size(self) -> int:
        """About how many numbers a row takes: less than the width if sparse. The same on all ranks."""
        return self.width

    @abstractmethod
    def read(self, start: int, stop: int, hosted: range) -> Samples:
        """The samples of these rounds and learners: the same whatever was read before.

        A stream that cannot seek is asked for consecutive ranges, and again for rounds up to the delay before
        the last start. If its length is unknown, it pads with NaN targets past its end: the run ends after
        the last sample of any learner.
        """

    def comparator(self, start: int, stop: int) -> Array | None:
        """The decisions ``[rounds, dimension]`` for dynamic regret, if the source has its own."""
        return None
