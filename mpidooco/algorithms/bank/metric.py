"""The metric that the descents step in, and the ridges of the fits.

With u = g / sqrt(loss + mean loss), the mean of u u' is about the Hessian, whatever the units of the loss.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from mpidooco.algorithms.bank.first_order import SMALLEST_FORGETTING, forgetting, height
from mpidooco.algorithms.bank.recipe import DECISION, TINY
from mpidooco.algorithms.bank.second_order import ROW
from mpidooco.arrays import Array, State, lean_kernel


@lean_kernel
def track(
    constants: Array, mean_loss: Array, fourth: Array, drift: Array, t: int, losses: Array, gradient: Array
) -> None:
    """Update the running means of the loss, of u, and of u^4 over the outputs."""
    c, beta, (m, outputs, width) = constants[0], forgetting(t), drift.shape
    for i in range(m):
        loss = height(c, losses[i, DECISION])
        if loss > 0:  # a round with no sample says nothing about the size of a loss
            mean_loss[i] += beta * (loss - mean_loss[i])
        root = math.sqrt(c.batch / (loss + mean_loss[i] + TINY))
        for q in range(outputs):
            g, kept = gradient[i, q * width :], 1.0 if q else 1 - beta
            for j in range(width):
                u = root * g[j]
                fourth[i, j] = kept * fourth[i, j] + beta / outputs * (u * u) * (u * u)
                drift[i, q, j] += beta * (u - drift[i, q, j])


def renew(state: State, c: Any, t: int, constant: Array) -> Array:
    """Set ``metric``, which is ``[m, 1, width]`` if diagonal and else square, and the ridges of the fits.

    A coordinate's size is the root of its fourth moment, so that a feature that is seldom nonzero gets a
    longer step than a common one, but not in proportion. Returns the features that may be asleep:
    those that are ``constant`` and under the floor.
    """
    (_, outputs, width), beta = state.drift.shape, max(1 / t, SMALLEST_FORGETTING)
    sizes = np.sqrt(state.fourth / 5)  # on Gaussian rows, close to the second moment
    share = c["shrinkage"] + min(outputs * width / t, 30.0)
    floor = share * _typical(sizes)
    evidence = (state.drift**2).mean(axis=1) / (beta * sizes + TINY)
    asleep = constant & (sizes < floor)
    exempt = _stands_out(evidence, sizes < floor, c["evidence"]) & ~asleep
    np.maximum(state.exemption, exempt / (share * sizes + TINY), out=state.exemption)
    floor = 1 / (1 / floor + state.exemption)
    state.sizes[:] = (sizes + floor) / (1 + share)
    if state.responses.size:
        _set_ridges(state, c, t * asleep, sizes > floor / 100)
    if state.curvatures.size:
        roots = state.sizes[:, None] ** -0.5
        state.metric[:] = np.linalg.inv(_correlations(state, sizes / (sizes + floor), t)) * roots * roots.mT
    else:
        state.metric[:, 0] = 1 / state.sizes
    return asleep


def _set_ridges(state: State, c: Any, held: Array, active: Array) -> None:
    """The slowest fit's ridge is toward the start. The others' is toward the decision, by their ``pulls``.

    That would let the weight of a feature that is not ``active`` grow from round to round, so its ridge is
    toward the start too. One that may be asleep is ``held`` there by that many rounds more.
    """
    sizes, ridges = state.sizes[:, None], state.ridges
    ridges[:, :-1], ridges[:, -1:] = c["ridge"] * c["batch"] * sizes, c["prior"] / c["learners"] * sizes
    if c["margins"]:  # the ridge of a margin stays, however small the curvature gets
        ridges *= np.maximum(c["flatness"] * state.noise[:, ROW] / state.sizes.sum(axis=1), 1)[:, None, None]
    state.pulls[:, :-1] = ridges[:, :-1] * active[:, None]
    ridges += (held - 1).clip(0)[:, None] * sizes


def _correlations(state: State, above_floor: Array, t: int) -> Array:
    """Of the slowest fit's rows, shrunk while they are few, and where a size is mostly floor."""
    width = above_floor.shape[1]
    correlations = state.curvatures[:, -1].take(_places(width), axis=1)
    diagonal = correlations.reshape(len(correlations), -1)[:, :: width + 1]
    scales = np.sqrt(above_floor) / np.sqrt(np.maximum(diagonal, TINY))
    correlations *= scales[:, None]
    correlations *= scales[..., None] / (1.1 + 0.25 * width / t)
    diagonal[:] = 1.0
    return correlations


@cache
def _places(width: int) -> Array:
    """Where each entry of a symmetric matrix is in its lower triangle."""
    column, row = np.sort(np.indices((width, width)), axis=0)
    return row * (row + 1) // 2 + column


def _typical(sizes: Array) -> Array:
    """The upper median ``[m, 1]`` of the positive sizes, but at least a hundredth of the largest."""
    ordered, middle = np.sort(sizes, axis=1), -((np.count_nonzero(sizes, axis=1, keepdims=True) + 1) // 2)
    return np.maximum(np.take_along_axis(ordered, middle, axis=1), 0.01 * ordered[:, -1:]) + 1e-60


def _stands_out(evidence: Array, small: Array, needed: float) -> Array:
    """The small coordinates that may take the long steps that their size calls for.

    Without the floor, a feature that is nearly 0 would gather a huge weight from noise, and ruin the
    predictions when it wakes. One that is merely in small units shows it: the square of its mean gradient,
    in standard errors, stands out from chance and from those of the coordinates that are free to move.
    """
    return small & (evidence > needed + 4 * np.where(small, 0.0, evidence).max(axis=1, keepdims=True))


def watch_constants(steady: Array, features: Array) -> Array:
    """The features that have kept one value so far, within 1%, other than an intercept's 1.

    Such a feature can stand in for a missing intercept, so its mean gradient does stand out. But if it is
    tiny, that takes a huge weight, and it may only be asleep. ``steady`` holds the value, NaN before the
    first sighting, and 0 once it has varied.
    """
    steady[abs(features - steady) > 0.01 * abs(steady)] = 0.0
    np.copyto(steady, features, where=np.isnan(steady))
    return (steady != 0) & (steady != 1)
