"""Rows of varying length: how a field is sparse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpidooco.arrays import Array


@dataclass(frozen=True)
class Ragged:
    """The rows end to end in ``data``, which has one axis and any dtype, such as (index, value) pairs.

    ``lengths`` is ``[m]``, or ``[m, K]`` with a row for each neighbour.
    """

    data: Array
    lengths: Array

    def __post_init__(self) -> None:
        if self.data.shape != (self.lengths.sum(),):
            raise ValueError("a Ragged's data must have one axis, as long as its lengths add up to")

    @classmethod
    def of(cls, rows: Sequence[Array]) -> "Ragged":
        return cls(np.concatenate(rows), np.array([len(row) for row in rows]))

    def rows(self) -> list[Array]:
        """One array for each of the lengths, in C order."""
        return np.split(self.data, self.lengths.cumsum())[:-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lengths.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    def reshape(self, shape: tuple[int, ...]) -> "Ragged":
        return Ragged(self.data, self.lengths.reshape(shape))

    def __getitem__(self, index: Array | slice) -> "Ragged":
        lengths = self.lengths[index]
        ends, flat = self.lengths.cumsum().reshape(self.shape)[index].ravel(), lengths.ravel()
        places = np.repeat(ends - flat.cumsum(), flat)
        return Ragged(self.data.take(places + np.arange(len(places))), lengths)
