"""Mixing matrices that meet Assumption 4: symmetric, doubly stochastic, positive semidefinite, sigma2 < 1."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.errors import InputError, unknown
from mpidooco.network.graphs import is_family, make_graph, require_connected
from mpidooco.network.spectrum import laplacian_spectrum

if TYPE_CHECKING:
    from mpidooco.settings import Settings

RULES = ("laplacian", "metropolis", "max-degree")
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Network:
    """Who hears whom: learner i averages with the weights in row i of ``matrix``, which is P."""

    matrix: sparse.csr_array
    sigma2: float  # the second largest singular value; 0 for one learner
    smallest: float  # the smallest eigenvalue, or a lower bound for a large graph
    eigenvalues: Array | None  # all of them, ascending, unless the graph is large
    directed: bool = False
    changing: bool = False

    @property
    def learners(self) -> int:
        return self.matrix.shape[0]

    @property
    def gap(self) -> float:
        return 1 - self.sigma2

    def weights(self, t: int) -> Array:
        """Round t's entries of P, laid out as ``matrix.data``. A zero is a link that is down."""
        return self.matrix.data

    def graph(self) -> nx.Graph:
        graph = nx.from_scipy_sparse_array(
            self.matrix.T, create_using=nx.DiGraph if self.directed else nx.Graph
        )
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        return graph

    def save(self, path: Path) -> None:
        matrix, spectrum = self.matrix, [] if self.eigenvalues is None else self.eigenvalues
        arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        np.savez(path, sigma2=self.sigma2, smallest=self.smallest, eigenvalues=spectrum, **arrays)


def load_network(path: Path) -> Network:
    with np.load(path) as saved:
        n = len(saved["indptr"]) - 1
        matrix = sparse.csr_array((saved["data"], saved["indices"], saved["indptr"]), shape=(n, n))
        eigenvalues = saved["eigenvalues"] if len(saved["eigenvalues"]) else None
        return Network(matrix, float(saved["sigma2"]), float(saved["smallest"]), eigenvalues)


def stated_learners(settings: "Settings") -> int | None:
    """How many learners the user, the graph file or the matrix file says there are."""
    if settings.learners is not None:
        return settings.learners
    if settings.mixing not in (None, *RULES):
        return len(_read_matrix(str(settings.mixing)))
    if settings.graph is not None and not is_family(settings.graph):
        return len(make_graph(settings.graph, None))
    return None


def make_network(settings: "Settings", learners: int, default_graph: str = "ring") -> Network:
    """The network for ``--graph`` and ``--mixing``."""
    if settings.mixing in (None, *RULES):
        graph = make_graph(settings.graph or default_graph, learners, settings.seed)
        return weigh(graph, settings.mixing or RULES[0])
    matrix = _read_matrix(str(settings.mixing))
    if len(matrix) != learners:
        raise InputError(f"the mixing matrix is for {len(matrix)} learners, but there are {learners}")
    network = checked_network(sparse.csr_array(np.asarray(matrix, dtype=float)))
    if settings.graph is not None:
        allowed = _adjacency(make_graph(settings.graph, learners, settings.seed))
        for i, j in network.graph().edges:
            if not allowed[i, j]:
                raise InputError(
                    f"the mixing matrix links {i} and {j}, but the graph {settings.graph} does not"
                )
    return network


def weigh(graph: nx.Graph, rule: str = RULES[0]) -> Network:
    """P = I - L / c, for the Laplacian L of the edge weights.

    - ``laplacian``: equal weights, and c the largest eigenvalue of L: the fastest such P that is PSD.
    - ``metropolis``: weights 1 / (1 + the larger degree), and c = 2, since the plain rule need not be PSD.
    - ``max-degree``: equal weights, and c twice the largest degree.
    """
    edges = _adjacency(graph).tocoo()
    degrees = edges.sum(axis=1)
    if rule == "metropolis":
        edges.data = 1 / (1 + np.maximum(degrees[edges.row], degrees[edges.col]))
    laplacian = sparse.csr_array(sparse.diags_array(edges.sum(axis=1)) - edges)
    spectrum = laplacian_spectrum(laplacian)
    scale = {"laplacian": spectrum[-1], "metropolis": 2.0, "max-degree": 2 * degrees.max()}[rule] or 1.0
    return _network(sparse.csr_array(sparse.eye_array(len(degrees)) - laplacian / scale), spectrum / scale)


def checked_network(matrix: sparse.csr_array) -> Network:
    """A user's matrix, refused with the part of Assumption 4 that it fails."""

    def refuse(cause: str) -> InputError:
        return InputError(f"the mixing matrix fails Assumption 4: {cause}")

    if not np.isfinite(matrix.data).all() or matrix.min() < -_TOLERANCE:
        raise refuse("it has an entry that is negative or not finite")
    if abs(matrix - matrix.T).max() > _TOLERANCE:
        raise refuse("it is not symmetric")
    sums = matrix.sum(axis=1)
    if abs(sums - 1).max() > _TOLERANCE:
        row = abs(sums - 1).argmax()
        raise refuse(f"it is not doubly stochastic (row {row} sums to {sums[row]:.12g})")
    matrix = matrix.maximum(matrix.T)  # so that both ends of a link agree that it exists
    require_connected(nx.from_scipy_sparse_array(matrix), "the graph of the mixing matrix")
    spectrum = laplacian_spectrum(sparse.csr_array(sparse.eye_array(len(sums)) - matrix), margin=False)
    if spectrum[-1] > 1 + _TOLERANCE:
        raise refuse(
            f"it is not positive semidefinite (eigenvalue {1 - spectrum[-1]:.3g}); (I + P) / 2 would be"
        )
    return _network(matrix, spectrum)


def _network(matrix: sparse.csr_array, spectrum: Array) -> Network:
    """From P and the ascending spectrum of I - P, whole or its ends."""
    matrix.sum_duplicates()
    eigenvalues = np.clip(1 - spectrum[::-1], 0, 1)
    eigenvalues[eigenvalues < 1e-12] = 0
    sigma2 = float(eigenvalues[-2]) if len(eigenvalues) > 1 else 0.0
    if sigma2 > 1 - 1e-13:
        raise InputError("the mixing matrix fails Assumption 4: its second singular value is 1")
    whole = len(eigenvalues) == matrix.shape[0]
    return Network(matrix, sigma2, float(eigenvalues[0]), eigenvalues if whole else None)


def _adjacency(graph: nx.Graph) -> sparse.csr_array:
    return nx.to_scipy_sparse_array(graph, weight=None, dtype=float)


def _read_matrix(spec: str) -> Array:
    if not Path(spec).is_file():
        raise unknown("mixing rule or file", spec, RULES)
    try:
        matrix = np.lib.format.open_memmap(spec, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the mixing matrix {spec} as a .npy file: {error}") from None
    if (
        matrix.ndim != 2
        or matrix.shape[0] != matrix.shape[1]
        or not matrix.size
        or matrix.dtype.kind not in "fiu"
    ):
        raise InputError(
            f"the mixing matrix {spec} must be square and real, not {matrix.dtype}{list(matrix.shape)}"
        )
    return matrix
