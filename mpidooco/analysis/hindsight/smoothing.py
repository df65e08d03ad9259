"""Each loss as the solvers need it: with a curvature, and with its kinks rounded off."""

import numpy as np

from mpidooco.arrays import Array
from mpidooco.problems import kernels
from mpidooco.problems.losses import Loss

_WIDTHS = 8


def kinked(loss: Loss) -> bool:
    """A user's loss is taken to have kinks."""
    return loss.code in (kernels.ABSOLUTE, kernels.HINGE, None)


def smoothed(loss: Loss, p: Array, y: Array, width: Array) -> tuple[Array, Array, Array]:
    """The value and the slack of each row, and the slopes ``[rows, outputs]`` with kinks ``width`` wide."""
    values, slopes = loss.evaluate(p, y)
    if not kinked(loss):
        return values[:, 0], np.zeros(len(y)), slopes
    slack, slope, _ = _rounded(loss, p[:, 0], y, width)
    return values[:, 0], slack, slope[:, None]


def curvature(loss: Loss, p: Array, y: Array, width: Array, slopes: Array) -> Array:
    """The second derivatives ``[rows, outputs, outputs]`` that go with :func:`smoothed`'s slopes."""
    seen, slope = ~np.isnan(y), slopes[:, 0]
    match loss.code:
        case kernels.SOFTMAX:
            classes = np.arange(loss.outputs)
            chances = slopes + (y[:, None] == classes)
            return chances[:, :, None] * (np.eye(loss.outputs) - chances[:, None, :])
        case kernels.SQUARED:
            bend = seen * 1.0
        case kernels.HUBER:  # where it is straight, a little curvature keeps a step finite
            bend = np.where(np.abs(slope) < 1, seen, 1e-6 / np.abs(p[:, 0] - y))
        case kernels.LOGISTIC:
            bend = np.abs(slope) * (1 - np.abs(slope)) + 1e-12 * np.abs(slope)
        case kernels.PORTFOLIO:
            bend = slope**2
        case kernels.LINEAR:
            bend = np.zeros(len(y))
        case _:
            bend = _rounded(loss, p[:, 0], y, width)[2]
    return bend[:, None, None]


def _rounded(loss: Loss, p: Array, y: Array, width: Array) -> Array:
    """The slack, the slope and the curvature of a loss that may have kinks."""
    if loss.code == kernels.ABSOLUTE:
        parts = _barrier(p - y, width)
    elif loss.code == kernels.HINGE:  # max(z, 0) = (|z| + z) / 2
        slack, slope, bend = _barrier(1 - p * y, width)
        # Without the last term, the barrier would push a margin that costs nothing to infinity.
        parts = slack / 2, -y * (slope + 1) / 2, bend / 2 + 1e-4 * width
    else:
        parts = _blurred(loss, p, y, width)
    return np.where(np.isnan(y), 0.0, parts)


def _barrier(z: Array, width: Array) -> tuple[Array, Array, Array]:
    """|z| as an interior-point method sees it: the least of t - width log(t^2 - z^2) over t."""
    root = np.sqrt(z * z + width * width)
    slope = z / (width + root)
    return np.abs(z) - slope * z, slope, width / ((width + root) * root)


def _blurred(loss: Loss, p: Array, y: Array, width: Array) -> tuple[Array, Array, Array]:
    """A user's loss, averaged over p +- h for several h. The wider weigh less, like the barrier's tails."""
    middle = loss.evaluate(p[:, None], y)[0][:, 0]
    sums, twice, widest = np.zeros((4, len(p))), np.tile(y, 2), 4 * (1 + np.abs(p) + np.abs(y))
    for k in range(_WIDTHS):
        h = width * 4.0**k
        if k and not (h <= widest).any():
            break
        ends = loss.evaluate(np.concatenate([p - h, p + h])[:, None], twice)
        values, slopes = (part.reshape(2, -1) for part in ends)
        rise, turn = values[1] - values[0], slopes[1] - slopes[0]
        parts = np.array([np.ones(len(p)), values.mean(axis=0) - middle, rise / (2 * h), turn / (2 * h)])
        usable = np.isfinite(parts).all(axis=0) & ((k == 0) | (h <= widest))
        sums += np.where(usable, parts, 0.0) / 4.0**k
    slack, slope, bend = sums[1:] / sums[0]
    return np.maximum(slack, 0) + width * np.abs(slope), slope, np.maximum(bend, 0) + 1e-9 * np.abs(slope)
