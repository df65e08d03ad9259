"""A place for each of a learner's neighbours, in arrays ``[m, K, ...]``."""

import numpy as np

from mpidooco.arrays import Array
from mpidooco.network.mixing import Network


class Neighbours:
    """K is the largest degree in the whole graph, so a state with this axis suits any number of ranks.

    ``speakers[i, k]`` is the k-th learner that i hears, ascending, and ``listeners[i, k]`` the k-th that
    hears i. On an undirected graph they are the same. Places that are left over hold -1.
    """

    def __init__(self, network: Network, hosted: range) -> None:
        self.hosted, self.changing, self.directed = hosted, network.changing, network.directed
        listener, speaker = network.matrix.tocoo().coords
        links = np.flatnonzero(listener != speaker)
        degree = max(int(np.bincount(end[links], minlength=1).max()) for end in (listener, speaker))
        self.shape = len(hosted), degree
        #: The entries of P behind ``speakers`` and ``listeners``.
        self.heard, self.told = self._table(links, listener, speaker), self._table(links, speaker, listener)
        self.speakers = np.where(self.heard < 0, -1, speaker[self.heard])
        self.listeners = np.where(self.told < 0, -1, listener[self.told])

    def up(self, network: Network, rounds: range) -> Array:
        """``[rounds, m, K]``: whether each listener hears the hosted learner, in rounds that count from 1."""
        if not self.changing:
            return np.tile(self.told >= 0, (len(rounds), 1, 1))
        weights = np.array([network.weights(t) for t in rounds])
        return (weights.take(self.told, axis=1) != 0) & (self.told >= 0)

    def _table(self, links: Array, near: Array, far: Array) -> Array:
        mine = links[(near[links] >= self.hosted.start) & (near[links] < self.hosted.stop)]
        mine = mine[np.lexsort((far[mine], near[mine]))]
        rows, table = near[mine] - self.hosted.start, np.full(self.shape, -1)
        table[rows, np.arange(len(rows)) - np.searchsorted(rows, rows)] = mine
        return table
