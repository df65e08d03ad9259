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

_LONGEST_WAIT = 256  # rounds between two renewals
# The arrays of the state that a renewal uses.
_READ = "clock", "fourth", "drift", "noise"
_WRITTEN = "renewal", "steady", "asleep", "intercept", "exemption", "sizes", "metric", "ridges", "pulls"


@lean_kernel
def track(
    constants: Array, mean_loss: Array, fourth: Array, drift: Array, clock: Array, renewal: Array,
    losses: Array, gradient: Array,
) -> bool:  # fmt: skip
    """Update the running means of the loss, of u, and of u^4 over the outputs. Returns whether to renew.

    A learner's ``clock`` starts when it first has, or hears of, a gradient. A round without a loss says
    nothing about sizes, and changes no mean.
    """
    c, (m, outputs, width), due = constants[0], drift.shape, False
    for i in range(m):
        loss, beta = height(c, losses[i, DECISION]), forgetting(clock[i] + 1)
        if loss > 0:
            mean_loss[i] += beta * (loss - mean_loss[i])
            root = math.sqrt(c.batch / (loss + mean_loss[i]))
            for q in range(outputs):
                g, kept = gradient[i, q * width :], 1.0 if q else 1 - beta
                for j in range(width):
                    u = root * g[j]
                    fourth[i, j] = kept * fourth[i, j] + beta / outputs * (u * u) * (u * u)
                    drift[i, q, j] += beta * (u - drift[i, q, j])
        started = clock[i] > 0
        for j in range(0 if started else width):
            started = started or fourth[i, j] > 0
        clock[i] += started
        due = due or clock[i] >= renewal[i]
    return due


def renew(state: State, c: Any, features: Array | None) -> None:
    """Renew the learners that are due. ``features[m, width]`` are a row of the round, or NaN."""
    due = np.flatnonzero(state.clock >= state.renewal)
    part = State(**{name: getattr(state, name)[due] for name in _READ + _WRITTEN})
    part.curvatures = state.curvatures[due, -1:]
    constant = (
        np.zeros(part.steady.shape, bool) if features is None else _constant(part.steady, features[due])
    )
    ones = part.steady == 1
    part.intercept = np.where(ones.any(axis=1), ones.argmax(axis=1), -1)
    _renew(part, c, part.clock[:, None], constant)
    part.renewal = part.clock + np.minimum(1 + part.clock // 4, _LONGEST_WAIT)
    for name in _WRITTEN:
        getattr(state, name)[due] = getattr(part, name)


def _renew(state: State, c: Any, t: Array, constant: Array) -> None:
    """Set ``metric``, which is ``[m, 1, width]`` if diagonal and else square, and the ridges of the fits.

    A coordinate's size is the root of its fourth moment, so that a feature that is seldom nonzero gets a
    longer step than a common one, but not in proportion. A feature that is ``constant`` and under the floor
    may be asleep.
    """
    (_, outputs, width), beta = state.drift.shape, np.maximum(1 / t, SMALLEST_FORGETTING)
    sizes = np.sqrt(state.fourth / 5)  # on Gaussian rows, close to the second moment
    share = c["shrinkage"] + np.minimum(outputs * width / t, 30.0)
    floor = share * _typical(sizes)
    evidence = (state.drift**2).mean(axis=1) / (beta * sizes + TINY)
    state.asleep = constant & (sizes < floor)
    exempt = _stands_out(evidence, sizes < floor, c["evidence"]) & ~state.asleep
    exempt &= sizes > 0  # a fourth power underflows before the mean does
    state.exemption = np.maximum(state.exemption, exempt / (share * sizes + TINY))
    floor = 1 / (1 / floor + state.exemption)
    state.sizes = (sizes + floor) / (1 + share)
    if state.ridges.size:
        _set_ridges(state, c, t * state.asleep, sizes > floor / 100)
    if state.curvatures.size:
        roots = state.sizes[:, None] ** -0.5
        state.metric = np.linalg.inv(_correlations(state, sizes / (sizes + floor), t)) * roots * roots.mT
    else:
        state.metric = 1 / state.sizes[:, None]


def _set_ridges(state: State, c: Any, held: Array, active: Array) -> None:
    """The slowest fit's ridge is toward the start. The others' is toward the centre, by their ``pulls``.

    That would let the weight of a feature that is not ``active`` grow from round to round, so its ridge is
    toward the start too. One that may be asleep is ``held`` there by that many rounds more.
    """
    sizes, ridges = state.sizes[:, None], state.ridges
    ridges[:, :-1], ridges[:, -1:] = c["ridge"] * c["batch"] * sizes, c["prior"] / c["learners"] * sizes
    if c["margins"]:  # the ridge of a margin stays, however small the curvature gets
        ridges *= np.maximum(c["flatness"] * state.noise[:, ROW] / state.sizes.sum(axis=1), 1)[:, None, None]
    state.pulls[:, :-1] = ridges[:, :-1] * active[:, None]
    ridges += (held - 1).clip(0)[:, None] * sizes


def _correlations(state: State, above_floor: Array, t: Array) -> Array:
    """Of the slowest fit's rows, shrunk while they are few, and where a size is mostly floor."""
    width = above_floor.shape[1]
    correlations = state.curvatures[:, -1].take(_places(width), axis=1)
    diagonal = correlations.reshape(len(correlations), -1)[:, :: width + 1]
    scales = np.sqrt(above_floor) / np.sqrt(np.maximum(diagonal, TINY))
    correlations *= scales[:, None]
    correlations *= scales[..., None] / (1.1 + 0.25 * width / t[..., None])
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


def _constant(steady: Array, features: Array) -> Array:
    """The features that have kept one value so far, within 1%, other than an intercept's 1.

    Such a feature can stand in for a missing intercept, so its mean gradient does stand out. But if it is
    tiny, that takes a huge weight, and it may only be asleep. ``steady`` holds the value, NaN before the
    first sighting, and 0 once it has varied.
    """
    steady[abs(features - steady) > 0.01 * abs(steady)] = 0.0
    np.copyto(steady, features, where=np.isnan(steady))
    return (steady != 0) & (steady != 1)
