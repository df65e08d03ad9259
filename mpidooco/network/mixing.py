"""Mixing matrices. On an undirected graph they meet Assumption 4: symmetric, doubly stochastic, positive
semidefinite, and sigma2 < 1. On a directed one the columns sum to 1, and the rows may not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.network.changing import Changes, overlay
from mpidooco.network.directed import balanced_weights, contraction, push_weights
from mpidooco.network.graph_names import is_family, members
from mpidooco.network.matrices import TOLERANCE, check_assumption_4, check_column_stochastic, read_matrix
from mpidooco.network.spectrum import laplacian_spectrum, largest_eigenvalue
from mpidooco.settings import NetworkSettings

if TYPE_CHECKING:
    import networkx as nx

RULES = ("laplacian", "metropolis", "max-degree", "balanced")
MAX_WEIGHTS = 50_000_000


@dataclass(frozen=True)
class Network:
    """Who hears whom: learner i averages with the weights in row i of ``matrix``, which is P.

    Where the weights change, ``matrix`` is their mean without failures, and ``sigma2`` is their mean's.
    """

    matrix: sparse.csr_array
    sigma2: float  # the second largest singular value, or |eigenvalue| if directed; 0 for one learner
    smallest: float  # the smallest eigenvalue, or a lower bound
    eigenvalues: Array | None  # all of them, ascending, unless the graph is large, directed or changing
    directed: bool = False  # P is not symmetric
    balanced: bool = True  # P is doubly stochastic in every round
    changes: Changes | None = None

    @property
    def changing(self) -> bool:
        return self.changes is not None

    @property
    def learners(self) -> int:
        return self.matrix.shape[0]

    @property
    def gap(self) -> float:
        return 1 - self.sigma2

    def weights(self, t: int) -> Array:
        """Round t's entries of P, laid out as ``matrix.data``. A zero is a link that is down."""
        return self.matrix.data if self.changes is None else self.changes.weights(t)

    def graph(self) -> "nx.Graph":
        import networkx as nx

        graph = nx.from_scipy_sparse_array(
            self.matrix.T, create_using=nx.DiGraph if self.directed else nx.Graph
        )
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        return graph

    def save(self, path: Path) -> None:
        matrix, spectrum = self.matrix, np.empty(0) if self.eigenvalues is None else self.eigenvalues
        arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        arrays |= {"directed": self.directed, "balanced": self.balanced}
        if self.changes:
            arrays |= {name: getattr(self.changes, name) for name in ("phases", "failure", "seed")}
        np.savez(path, sigma2=self.sigma2, smallest=self.smallest, eigenvalues=spectrum, **arrays)


def load_network(path: Path) -> Network:
    with np.load(path) as saved:
        n, directed, changes = len(saved["indptr"]) - 1, bool(saved["directed"]), None
        matrix = sparse.csr_array((saved["data"], saved["indices"], saved["indptr"]), shape=(n, n))
        eigenvalues = saved["eigenvalues"] if len(saved["eigenvalues"]) else None
        if "phases" in saved:
            changes = Changes(matrix, saved["phases"], float(saved["failure"]), int(saved["seed"]), directed)
        spectrum = float(saved["sigma2"]), float(saved["smallest"]), eigenvalues
        return Network(matrix, *spectrum, directed, bool(saved["balanced"]), changes)


def stated_learners(settings: NetworkSettings) -> int | None:
    """How many learners the user, the graph file or the matrix file says there are."""
    if settings.learners is not None:
        return settings.learners
    if settings.mixing not in (None, *RULES):
        return len(read_matrix(str(settings.mixing), RULES))
    if settings.graph is not None and not all(map(is_family, members(settings.graph))):
        from mpidooco.network.graphs import make_graphs

        return len(make_graphs(settings.graph, None)[0])
    return None


def make_network(
    settings: NetworkSettings,
    learners: int,
    default_graph: str = "ring",
    default_rule: str = RULES[0],
    sites: Sequence[str] = (),
    places: Array | None = None,
) -> Network:
    """The network for ``--graph``, ``--mixing`` and ``--link-failure``."""
    spec, rule = settings.graph or default_graph, settings.mixing or default_rule
    if rule not in RULES:
        network = _given_network(settings, learners)
    elif spec == "ring":  # the default need not wait for networkx to be imported
        network = _network(*_symmetric_weights(_ring(learners), rule, laplacian_spectrum))
    else:
        from mpidooco.network.graphs import make_graphs

        graphs = make_graphs(spec, learners, settings.graph_seed, sites, places)
        network = weigh(graphs[0], rule) if len(graphs) == 1 else _take_turns(graphs, rule)
    if not settings.link_failure or learners == 1:
        return network
    phases = network.changes.phases if network.changes else network.matrix.data[None]
    return replace(
        network,
        sigma2=1 - (1 - settings.link_failure) * network.gap,
        eigenvalues=None,
        balanced=not network.directed,
        changes=Changes(network.matrix, phases, settings.link_failure, settings.seed, network.directed),
    )


def weigh(graph: "nx.Graph", rule: str = RULES[0]) -> Network:
    """The network of one connected graph."""
    matrix, spectrum = _weights(graph, rule, laplacian_spectrum)
    return _directed_network(matrix) if spectrum is None else _network(matrix, spectrum)


def _weights(
    graph: "nx.Graph", rule: str, solve: Callable[[sparse.csr_array], Array]
) -> tuple[sparse.csr_array, Array | None]:
    """:func:`_symmetric_weights`. A graph with a one-way edge gets push weights, or ``balanced`` ones."""
    from mpidooco.network.graphs import require_connected

    heard = _heard(graph)
    if (heard != heard.T).nnz:
        if rule == "balanced":
            require_connected(graph, "a graph of the sequence, which --mixing balanced weighs on its own,")
        elif rule != RULES[0]:
            raise InputError(f"--mixing {rule} needs an undirected graph: leave it out, or use balanced")
        return (balanced_weights if rule == "balanced" else push_weights)(heard), None
    return _symmetric_weights(heard, rule, solve)


def _symmetric_weights(
    heard: sparse.csr_array, rule: str, solve: Callable[[sparse.csr_array], Array]
) -> tuple[sparse.csr_array, Array]:
    """P = I - L / c, for the Laplacian L of the edge weights, and the spectrum of I - P by ``solve``.

    - ``laplacian``: equal weights, and c the largest eigenvalue of L: the fastest such P that is PSD.
    - ``metropolis``: weights 1 / (1 + the larger degree), and c = 2, since the plain rule need not be PSD.
    - ``max-degree``: equal weights, and c twice the largest degree.
    """
    edges, degrees = heard.tocoo(), heard.sum(axis=1)
    if rule == "metropolis":
        edges.data = 1 / (1 + np.maximum(degrees[edges.row], degrees[edges.col]))
    laplacian = sparse.csr_array(sparse.diags_array(edges.sum(axis=1)) - edges)
    spectrum = solve(laplacian)
    scale = {"metropolis": 2.0, "max-degree": 2 * degrees.max()}.get(rule, spectrum[-1]) or 1.0
    return sparse.csr_array(sparse.eye_array(len(degrees)) - laplacian / scale), spectrum / scale


def _take_turns(graphs: "list[nx.Graph]", rule: str) -> Network:
    """Each graph of a sequence is weighed on its own, and need not be connected."""
    edges = len({edge for graph in graphs for edge in graph.edges})
    if len(graphs) * (2 * edges + len(graphs[0])) > MAX_WEIGHTS:
        raise InputError(
            f"{len(graphs):,} graphs on {edges:,} links need over {MAX_WEIGHTS:,} weights, the limit"
        )
    weighed = [_weights(graph, rule, lambda part: np.array([largest_eigenvalue(part)])) for graph in graphs]
    mean, phases = overlay([matrix for matrix, _ in weighed])
    if directed := any(spectrum is None for _, spectrum in weighed):
        network = _directed_network(mean)
    else:
        network = _network(
            mean, laplacian_spectrum(sparse.csr_array(sparse.eye_array(len(graphs[0])) - mean))
        )
    balanced = all(_rows_sum_to_one(matrix) for matrix, _ in weighed)
    return replace(
        network, eigenvalues=None, balanced=balanced, changes=Changes(mean, phases, 0.0, 0, directed)
    )


def _given_network(settings: NetworkSettings, learners: int) -> Network:
    """A user's matrix. It may be other than symmetric only where ``--graph`` is directed."""
    from mpidooco.network.graphs import make_graphs

    dense = read_matrix(str(settings.mixing), RULES)
    if len(dense) != learners:
        raise InputError(f"the mixing matrix is for {len(dense)} learners, but there are {learners}")
    matrix = sparse.csr_array(np.asarray(dense, dtype=float))
    if settings.graph is None:
        return checked_network(matrix)
    graph, *others = make_graphs(settings.graph, learners, settings.graph_seed)
    if others:
        raise InputError("one mixing matrix cannot serve a sequence of graphs: give --mixing a rule")
    network, allowed = checked_network(matrix, graph.is_directed()), _heard(graph)
    for i, j in network.graph().edges:
        if not allowed[j, i]:
            raise InputError(f"the mixing matrix links {i} and {j}, but the graph {settings.graph} does not")
    return network


def checked_network(matrix: sparse.csr_array, directed: bool = False) -> Network:
    """A user's matrix, refused with the part of Assumption 4, or of push-sum's, that it fails."""
    if directed and abs(matrix - matrix.T).max() > TOLERANCE:
        check_column_stochastic(matrix)
        return _directed_network(matrix)
    return _network(*check_assumption_4(matrix))


def _directed_network(matrix: sparse.csr_array) -> Network:
    matrix.sum_duplicates()
    rate = min(contraction(matrix), 1 - 1e-13)
    return Network(matrix, rate, -1.0, None, directed=True, balanced=_rows_sum_to_one(matrix))


def _rows_sum_to_one(matrix: sparse.csr_array) -> bool:
    return bool(abs(matrix.sum(axis=1) - 1).max() <= TOLERANCE)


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


def _heard(graph: "nx.Graph") -> sparse.csr_array:
    """1 at [i, j] where j sends to another learner i."""
    import networkx as nx

    edges = nx.to_scipy_sparse_array(graph, weight=None, dtype=float).T
    return sparse.csr_array(edges - sparse.diags_array(edges.diagonal()))


def _ring(n: int) -> sparse.csr_array:
    """:func:`_heard` of a ring."""
    nodes = np.arange(n if n > 2 else n - 1)
    onward = sparse.csr_array((np.ones(len(nodes)), (nodes, (nodes + 1) % n)), (n, n))
    return sparse.csr_array(onward + onward.T)
