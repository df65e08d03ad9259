"""Weights for directed graphs. ``heard[i, j]`` is 1 where j sends to i."""

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array

_WALK = 200


def push_weights(heard: sparse.csr_array) -> sparse.csr_array:
    """Each sender splits equally among its listeners and itself, so the columns sum to 1."""
    links = heard + sparse.eye_array(heard.shape[0])
    return sparse.csr_array(links / links.sum(axis=0))


def balanced_weights(heard: sparse.csr_array) -> sparse.csr_array:
    """A doubly stochastic matrix on a strongly connected graph, from flows that circulate.

    The flows of a random walk nearly circulate, but may all but miss some links. So it also tries them with
    an equal flow added, and keeps whichever gives the weakest link more.
    """
    n, walk = heard.shape[0], push_weights(heard)
    mass = np.ones(n)
    for _ in range(_WALK):
        mass = walk @ mass
    tries = [_circulate(sparse.csr_array(heard * ((mass + more) * walk.diagonal()))) for more in (1e-3, 1.0)]
    flows = max(
        (flows / (2 * flows.sum(axis=0).max()) for flows in tries), key=lambda flows: flows.data.min()
    )
    return sparse.csr_array(sparse.diags_array(1 - flows.sum(axis=0)) + flows)


def _circulate(flows: sparse.csr_array) -> sparse.csr_array:
    """Send each node's surplus along one tree into node 0, and make up each shortfall along another."""
    surplus = flows.sum(axis=1) - flows.sum(axis=0)
    return flows + _along_tree(flows, surplus.clip(min=0)) + _along_tree(flows.T, (-surplus).clip(min=0)).T


def _along_tree(heard: sparse.sparray, loads: Array) -> sparse.csr_array:
    """The flows that carry each node's load to node 0."""
    order, towards = sparse.csgraph.breadth_first_order(heard, 0)
    for node in order[:0:-1]:
        loads[towards[node]] += loads[node]
    nodes = order[1:]
    return sparse.csr_array((loads[nodes], (towards[nodes], nodes)), shape=heard.shape)


def contraction(matrix: sparse.csr_array) -> float:
    """The factor by which disagreement shrinks in a round, in the long run: the second largest |eigenvalue|.

    Above 256 nodes it is estimated by power iteration.
    """
    n = matrix.shape[0]
    if n <= 256:
        return float(np.sort(np.abs(np.linalg.eigvals(matrix.toarray())))[-2])
    vector, factors = np.random.default_rng(0).normal(size=n), []
    for _ in range(2 * _WALK):
        vector -= vector.mean()  # columns sum to 1, so this only undoes rounding
        vector = matrix @ (vector / np.linalg.norm(vector))
        factors.append(np.linalg.norm(vector))
    return float(np.exp(np.log(factors[_WALK:]).mean()))
