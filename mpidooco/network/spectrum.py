"""Eigenvalues of a graph Laplacian, without a dense matrix where the graph is large."""

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array

DENSE_LIMIT = 1024
_TOP_ACCURACY = 1e-3


def laplacian_spectrum(laplacian: sparse.csr_array, margin: bool = True) -> Array:
    """All eigenvalues, ascending; above ``DENSE_LIMIT`` nodes only 0, the next and the largest.

    With ``margin``, that largest one is rounded up by the solver's tolerance.
    """
    n = laplacian.shape[0]
    if n <= DENSE_LIMIT:
        return np.linalg.eigvalsh(laplacian.toarray())

    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

    common = {"v0": np.random.default_rng(0).normal(size=n), "return_eigenvectors": False}
    top = largest_eigenvalue(laplacian, margin)
    # The constant vector is the eigenvector of 0: lift it out of the way.
    lifted = LinearOperator((n, n), lambda x: laplacian @ x + top * x.mean(), dtype=float)
    try:
        second = eigsh(lifted, k=1, which="SA", ncv=40, maxiter=40, tol=1e-7, **common)[0]
    except ArpackNoConvergence:  # a tiny gap means small cuts, and with those the LU factors stay sparse
        second = eigsh(laplacian.tocsc(), k=2, sigma=-1e-10 * top, **common).max()
    return np.array([0.0, second, top])


def largest_eigenvalue(laplacian: sparse.csr_array, margin: bool = True) -> float:
    """The last entry of :func:`laplacian_spectrum`, for a graph that need not be connected."""
    n, bound = laplacian.shape[0], 2 * laplacian.diagonal().max()
    if n <= DENSE_LIMIT or not bound:
        return float(np.linalg.eigvalsh(laplacian.toarray())[-1]) if bound else 0.0

    from scipy.sparse.linalg import eigsh

    start = np.random.default_rng(0).normal(size=n)
    top = eigsh(laplacian, k=1, which="LA", tol=_TOP_ACCURACY / 10, v0=start, return_eigenvectors=False)[0]
    return float(min(top * (1 + _TOP_ACCURACY), bound) if margin else top)
