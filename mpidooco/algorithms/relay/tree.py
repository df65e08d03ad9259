"""The spanning tree that updates travel on."""

import numpy as np

from mpidooco.arrays import Array
from mpidooco.messaging.neighbours import Neighbours
from mpidooco.network.mixing import Network

#: The centre is sought from at most so many learners, and along about so many links in all.
_LANDMARKS, _STEPS = 256, 2**18


class Tree:
    """Shortest paths from the most central learner. Every rank finds the same one."""

    def __init__(self, network: Network, neighbours: Neighbours) -> None:
        graph, n = network.matrix, network.learners
        links = [part.tolist() for part in np.split(graph.indices, graph.indptr[1:-1])]
        landmarks = range(0, n, -(-n // np.clip(_STEPS // graph.nnz, 4, _LANDMARKS)))
        root = int(np.sum([_search(links, landmark)[2] for landmark in landmarks], axis=0).argmin())
        order, parents, _ = map(np.array, _search(links, root))
        own, others = np.array(neighbours.hosted)[:, None], neighbours.listeners
        #: ``[m, K]``: which of the hosted learners' links belong to it.
        self.links: Array = (others >= 0) & ((parents[own] == others) | (parents[others] == own))
        below = np.ones(n)
        for learner in order[:0:-1]:
            below[parents[learner]] += below[learner]
        #: The mean number of links between two learners, a learner and itself included.
        self.distance = float(2 * (below * (n - below)).sum() / n**2)


def _search(links: list[list[int]], root: int) -> tuple[list[int], list[int], list[int]]:
    """Breadth first: the order, the parents and the distances. scipy's would import its linear algebra."""
    order, parents, distances = [root], [-1] * len(links), [-1] * len(links)
    distances[root] = 0
    for node in order:
        if len(order) == len(links):
            break
        for other in links[node]:
            if distances[other] < 0:
                parents[other], distances[other] = node, distances[node] + 1
                order.append(other)
    return order, parents, distances


def far_ends(neighbours: Neighbours) -> Array:
    """``[n, K, 2]``: the learner at each link's other end, and the link's place there. All are hosted."""
    told = neighbours.told.ravel()
    order = np.argsort(told)
    flat = order[np.searchsorted(told, neighbours.heard, sorter=order)]
    return np.stack(np.divmod(flat, max(neighbours.shape[1], 1)), axis=-1)
