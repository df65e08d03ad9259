"""The metric that the experts of :class:`~mpidooco.algorithms.bank.algorithm.Bank` step in.

With u = g / sqrt(loss + mean loss), the mean of u u' is about the Hessian, whatever the units of the loss.
"""

import numpy as np

from mpidooco.algorithms.bank.kernels import FOURTH, LICENCE, MEAN, SECOND, TINY, forgetting
from mpidooco.arrays import Array


def inverse_curvature(moments: Array, t: int, first: Array, shrinkage: float, proof: Array) -> Array:
    """``[m, 1, d]`` for a diagonal metric, or ``[m, d, d]`` where the moments include those of u u'.

    A coordinate's size is the root of its fourth moment, so that a feature that is seldom nonzero gets a
    longer step than a common one, but not in proportion. A learner with no past takes the sizes ``first``.
    """
    d = moments.shape[2]
    sizes = np.sqrt(moments[:, FOURTH] / 5)  # on Gaussian rows, close to the second moment
    sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, first)
    share = shrinkage + min(d / t, 30.0)
    floor = share * _typical(sizes)
    proven = _proven(moments[:, MEAN] ** 2 / (forgetting(t) * sizes + TINY), sizes < floor, proof)
    np.maximum(moments[:, LICENCE], proven / (share * sizes + TINY), out=moments[:, LICENCE])
    floor = 1 / (1 / floor + moments[:, LICENCE])
    diagonal = ((1 + share) / (sizes + floor))[:, None]
    if moments.shape[1] == SECOND:
        return diagonal
    second = moments[:, SECOND:]
    scales = 1 / np.sqrt(second.diagonal(axis1=1, axis2=2) + floor)[:, None]
    correlations = second * scales * scales.mT / (1.1 + 0.25 * d / t)
    correlations[:, range(d), range(d)] = 1.0
    return np.linalg.inv(correlations) * np.sqrt(diagonal) * np.sqrt(diagonal).mT


def _typical(sizes: Array) -> Array:
    """The upper median ``[m, 1]`` of the positive sizes, but at least a hundredth of the largest."""
    ordered, middle = np.sort(sizes, axis=1), -((np.count_nonzero(sizes, axis=1, keepdims=True) + 1) // 2)
    return np.maximum(np.take_along_axis(ordered, middle, axis=1), 0.01 * ordered[:, -1:]) + 1e-60


def _proven(evidence: Array, small: Array, proof: Array) -> Array:
    """The small coordinates that may take the long steps that their size calls for.

    Without the floor, a feature that is nearly 0 would gather a huge weight from noise, and ruin the
    predictions when it wakes. One that is merely in small units shows it: the square of its mean gradient,
    in standard errors, stands out from chance and from those of the coordinates that are free to move.
    """
    return small & (evidence > proof + 4 * np.where(small, 0.0, evidence).max(axis=1, keepdims=True))


def watch_constants(steady: Array, features: Array) -> Array:
    """The features that have kept one value so far, within 1%, other than an intercept's 1.

    Such a feature can stand in for a missing intercept, so its mean gradient does stand out. But if it is
    tiny, that takes a huge weight, and it may only be asleep. ``steady`` holds the value, NaN before the
    first sighting, and 0 once it has varied.
    """
    steady[abs(features - steady) > 0.01 * abs(steady)] = 0.0
    np.copyto(steady, features, where=np.isnan(steady))
    return (steady != 0) & (steady != 1)
