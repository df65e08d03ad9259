"""The spanning tree that updates travel on."""

import numpy as np
from scipy.sparse import csgraph

from mpidooco.arrays import Array
from mpidooco.messaging.neighbours import Neighbours
from mpidooco.network.mixing import Network

_LANDMARKS = 256


class Tree:
    """Shortest paths from the most central learner. Every rank finds the same one."""

    def __init__(self, network: Network, neighbours: Neighbours) -> None:
        graph, n = network.matrix, network.learners
        landmarks = np.arange(0, n, -(-n // _LANDMARKS))
        root = int(csgraph.dijkstra(graph, indices=landmarks, unweighted=True).sum(axis=0).argmin())
        order, parents = csgraph.breadth_first_order(graph, root)
        own, others = np.array(neighbours.hosted)[:, None], neighbours.listeners
        #: ``[m, K]``: which of the hosted learners' links belong to it.
        self.links: Array = (others >= 0) & ((parents[own] == others) | (parents[others] == own))
        below = np.ones(n)
        for learner in order[:0:-1]:
            below[parents[learner]] += below[learner]
        #: The mean number of links between two learners, a learner and itself included.
        self.distance = float(2 * (below * (n - below)).sum() / n**2)


def far_ends(neighbours: Neighbours) -> Array:
    """``[n, K, 2]``: the learner at each link's other end, and the link's place there. All are hosted."""
    told = neighbours.told.ravel()
    order = np.argsort(told)
    flat = order[np.searchsorted(told, neighbours.heard, sorter=order)]
    return np.stack(np.divmod(flat, max(neighbours.shape[1], 1)), axis=-1)
