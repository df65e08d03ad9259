"""The descents: gossiping gradient descent at eight rates, in the metric of metric.py."""

import math
from typing import Any

from mpidooco.algorithms.bank.recipe import (
    DECISION,
    DESCENT,
    DESCENTS,
    EXTRAPOLATION,
    FIT,
    TINY,
    WEALTH,
)
from mpidooco.arrays import Array, lean_kernel, subkernel

SMALLEST_FORGETTING = 0.002
_WILD = 30.0  # times the usual loss


@subkernel
def forgetting(t: float) -> float:
    """The weight of round t in a running mean."""
    return max(1 / t, SMALLEST_FORGETTING)


@subkernel
def height(c: Any, loss: float) -> float:
    """How far a loss is above its least. That of wealth has none, but bends as if it were 1/2 above it."""
    return 0.5 if c.form == WEALTH else loss


@subkernel
def is_wild(loss: float, mean_loss: float, sound_loss: float) -> bool:
    """Whether a loss is far above both the usual one and that of a sound point in the same round."""
    return loss > _WILD * (mean_loss + sound_loss) > 0


@subkernel
def restart_share(c: Any, score: float, slower: bool) -> float:
    """An expert below the floor starts again: at once if ``slower`` than the best, else as it runs wild."""
    return min(1.0, (c.restart if slower else c.rescue) * max(c.floor - score, 0.0))


@lean_kernel
def descend(
    constants: Array, descents: Array, duals: Array, metric: Array, points: Array, scores: Array,
    scratch: Array, t: int, losses: Array, gradients: Array, rows: Array, slopes: Array,
) -> None:  # fmt: skip
    """Step each descent on its own gradient. With one row that is its slope times the row."""
    c, width, outputs = constants[0], rows.shape[2], slopes.shape[3]
    ratio = _ratio(c, t)
    for i in range(len(descents)):
        direction, bold, best, rate, row_square = scratch[0], scores[i, 0], DESCENT, c.fastest, 0.0
        for k in range(DESCENT, FIT):
            best = k if bold[k] > bold[best] else best
        if c.one_row:
            row_square = _precondition(metric[i], rows[i, 0], direction)
        for k in range(DESCENTS):
            z, dual, place = descents[i, k], duals[i, k], DESCENT + k
            if c.constrained:
                _return_to_domain(z, points[i, place], metric[i], scratch[1], scratch[2])
            if c.one_row:
                square = 0.0
                for q in range(outputs):
                    square += row_square * slopes[i, 0, place, q] ** 2
            else:
                square = _precondition(metric[i], gradients[i, place], direction)
            step = rate / math.sqrt(
                1 + (rate * square / (c.cap[k] * height(c, losses[i, place]) + TINY)) ** 2
            )
            for q in range(outputs):
                part = slice(q * width, (q + 1) * width)
                if c.one_row:
                    _move(z[part], rate, dual[part], step * slopes[i, 0, place, q], direction)
                else:
                    _move(z[part], rate, dual[part], step, direction[part])
            # An extrapolation needs its lag. The slowest is never restarted, so that one is always sound.
            score = max(bold[place], bold[EXTRAPOLATION + k - 1]) if k else bold[place]
            pull = restart_share(c, score, k > (best - DESCENT) % DESCENTS)
            if pull and k < DESCENTS - 1:
                extrapolate(z, points[i, DECISION], -pull, z)
            rate /= ratio


@lean_kernel
def rescue(descents: Array, duals: Array, velocities: Array, mean_loss: Array, losses: Array) -> None:
    """Restart a descent whose present loss is wild. Under late labels its score would show that too late."""
    for i in range(len(descents)):
        for k in range(DESCENTS - 1):
            if is_wild(losses[i, DESCENT + k], mean_loss[i], losses[i, EXTRAPOLATION - 1]):
                for j in range(descents.shape[2]):
                    descents[i, k, j], duals[i, k, j], velocities[i, k, j] = descents[i, -1, j], 0.0, 0.0


@lean_kernel
def agree(
    constants: Array, descents: Array, heard: Array, duals: Array, velocities: Array, points: Array, t: int
) -> None:
    """Take in the neighbours' average, and form the points, which are still to be projected."""
    c, d = constants[0], points.shape[2]
    ratio = _ratio(c, t)
    reach = c.extrapolation / (max(ratio, 2.0) - 1)
    for i in range(len(descents)):
        rate = c.fastest
        for k in range(DESCENTS):
            speed = math.sqrt(min(1.0, c.spread + 0.2 * rate))
            theta = c.momentum * (1 - speed) / (1 + speed)
            z, dual, velocity, mean = descents[i, k], duals[i, k], velocities[i, k], heard[i, k]
            for j in range(d):
                gap = mean[j] - z[j]
                dual[j] += c.dual * gap
                velocity[j] = theta * velocity[j] + (1 + theta) * gap
                z[j] += velocity[j]
            extrapolate(z, z, 0.0, points[i, DESCENT + k])
            if k:
                extrapolate(descents[i, k - 1], z, reach, points[i, EXTRAPOLATION + k - 1])
            rate /= ratio


@subkernel
def extrapolate(point: Array, behind: Array, reach: float, out: Array) -> None:
    for j in range(len(out)):
        out[j] = point[j] + reach * (point[j] - behind[j])


@subkernel
def _ratio(c: Any, t: int) -> float:
    """Of one descent's rate to the next one's."""
    return max(c.fastest * (t + c.head_start) / c.slowest, 1.0) ** (1 / (DESCENTS - 1))


@subkernel
def _move(z: Array, rate: float, dual: Array, step: float, direction: Array) -> None:
    for j in range(len(z)):
        z[j] += rate * dual[j] - step * direction[j]


@subkernel
def _precondition(metric: Array, v: Array, out: Array) -> float:
    """out = M v, with the same M for each output's weights. Returns <v, M v>."""
    width, square = metric.shape[1], 0.0
    for first in range(0, len(v), width):
        part, product = v[first : first + width], out[first : first + width]
        if len(metric) == 1:
            for j in range(width):
                product[j] = metric[0, j] * part[j]
        else:
            for r in range(width):
                total = 0.0
                for j in range(width):
                    total += metric[r, j] * part[j]
                product[r] = total
        for j in range(width):
            square += product[j] * part[j]
    return square


@subkernel
def _return_to_domain(z: Array, inside: Array, metric: Array, normal: Array, direction: Array) -> None:
    """Project z, in the metric, onto the half-space that touches the domain at ``inside``, its nearest point.

    Steps in a metric need projections in that metric, or they settle on the wrong point. This one needs
    only the Euclidean projection, and has the same fixed points as the exact one.
    """
    square = 0.0
    for j in range(len(z)):
        normal[j] = z[j] - inside[j]
        square += normal[j] * normal[j]
    if square > 0:
        length = square / (_precondition(metric, normal, direction) + TINY)
        for j in range(len(z)):
            z[j] -= length * direction[j]
