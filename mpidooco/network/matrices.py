"""Users' own mixing matrices: reading and checking them."""

from pathlib import Path

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.errors import InputError, unknown
from mpidooco.network.spectrum import laplacian_spectrum

TOLERANCE = 1e-9


def read_matrix(spec: str, rules: tuple[str, ...]) -> Array:
    if not Path(spec).is_file():
        raise unknown("mixing rule or file", spec, rules)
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


def check_assumption_4(matrix: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    """The matrix, exactly symmetric, and the spectrum of I - P."""
    refusal = "the mixing matrix fails Assumption 4"
    _check_entries(matrix, refusal)
    if abs(matrix - matrix.T).max() > TOLERANCE:
        raise InputError(f"{refusal}: it is not symmetric. For one-way links, also give a directed --graph")
    _check_sums(matrix.sum(axis=1), f"{refusal}: it is not doubly stochastic", "row")
    matrix = matrix.maximum(matrix.T)  # so that both ends of a link agree that it exists
    _check_connected(matrix, directed=False)
    spectrum = laplacian_spectrum(sparse.csr_array(sparse.eye_array(matrix.shape[0]) - matrix), margin=False)
    if spectrum[-1] > 1 + TOLERANCE:
        raise InputError(
            f"{refusal}: it is not positive semidefinite (eigenvalue {1 - spectrum[-1]:.3g}); "
            "(I + P) / 2 would be"
        )
    return matrix, spectrum


def check_column_stochastic(matrix: sparse.csr_array) -> None:
    refusal = "the mixing matrix cannot serve a directed graph"
    _check_entries(matrix, refusal)
    _check_sums(matrix.sum(axis=0), f"{refusal}: it is not column stochastic", "column")
    if matrix.diagonal().min() <= 0:
        raise InputError(f"{refusal}: learner {matrix.diagonal().argmin()} keeps no weight for itself")
    _check_connected(matrix, directed=True)


def _check_connected(matrix: sparse.csr_array, directed: bool) -> None:
    import networkx as nx

    from mpidooco.network.graphs import require_connected

    graph = nx.from_scipy_sparse_array(matrix.T, create_using=nx.DiGraph if directed else nx.Graph)
    require_connected(graph, "the graph of the mixing matrix")


def _check_entries(matrix: sparse.csr_array, refusal: str) -> None:
    if not np.isfinite(matrix.data).all() or matrix.min() < -TOLERANCE:
        raise InputError(f"{refusal}: it has an entry that is negative or not finite")


def _check_sums(sums: Array, refusal: str, line: str) -> None:
    worst = abs(sums - 1).argmax()
    if abs(sums[worst] - 1) > TOLERANCE:
        raise InputError(f"{refusal} ({line} {worst} sums to {sums[worst]:.12g})")
