"""Weights that change with the round: a cycle of matrices, and links that fail at random."""

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array

_BLOCK_NUMBERS = 2**15


class Changes:
    """Round t has the entries ``phases[(t - 1) % Q]``, laid out as ``pattern.data``, less the failed links.

    Each link is down with the probability ``failure``, and its sender keeps the weight, so columns still sum
    to 1. An undirected link fails both ways at once, so a symmetric matrix stays symmetric, and positive
    semidefinite. Failures depend on the seed and the round alone: ranks agree on them without a message.
    """

    def __init__(
        self, pattern: sparse.csr_array, phases: Array, failure: float, seed: int, directed: bool
    ) -> None:
        self.phases, self.failure, self.seed = phases, failure, seed
        ends = np.array(pattern.tocoo().coords, np.int64)
        n, senders = pattern.shape[0], ends[1]
        self._own = np.flatnonzero(ends[0] == senders)
        self._by_sender = sparse.csr_array((np.ones(pattern.nnz), (senders, np.arange(pattern.nnz))))
        first, second = ends if directed else np.sort(ends, axis=0)
        self._link = np.unique(first * n + second, return_inverse=True)[1]
        self._length = max(1, _BLOCK_NUMBERS // pattern.nnz)
        self._drawn: tuple[int, Array] = -1, phases

    def weights(self, t: int) -> Array:
        if not self.failure:
            return self.phases[(t - 1) % len(self.phases)]
        block, place = divmod(t - 1, self._length)
        if self._drawn[0] != block:
            self._drawn = block, self._draw(block)
        return self._drawn[1][place]

    def _draw(self, block: int) -> Array:
        """The entries of a block of rounds."""
        weights = self.phases[(block * self._length + np.arange(self._length)) % len(self.phases)]
        chances = np.random.default_rng([self.seed, block]).random(weights.shape)
        lost = weights * (chances[:, self._link] < self.failure)
        weights -= lost
        weights[:, self._own] += (self._by_sender @ lost.T).T
        return weights


def overlay(matrices: list[sparse.csr_array]) -> tuple[sparse.csr_array, Array]:
    """The mean of the matrices, and the entries of each, laid out as that mean's."""
    mean = sparse.csr_array(sum(matrices[1:], start=matrices[0]) / len(matrices))
    mean.sum_duplicates()
    places = mean.tocoo().coords
    return mean, np.array([matrix[places] for matrix in matrices])
