"""Losses with their kinks rounded off, as the hindsight solver needs them."""

from collections.abc import Callable

import numpy as np

from mpidooco.arrays import Array

#: For each row: how far the rounding can be from the loss, the slope, and the curvature.
Rounded = tuple[Array, Array, Array]

_WIDTHS = 8


def barrier(z: Array, width: Array) -> Rounded:
    """|z| as an interior-point method sees it: the least of t - width log(t^2 - z^2) over t."""
    root = np.sqrt(z * z + width * width)
    slope = z / (width + root)
    return np.abs(z) - slope * z, slope, width / ((width + root) * root)


def blurred(
    evaluate: Callable[[Array, Array], tuple[Array, Array]], p: Array, y: Array, width: Array
) -> Rounded:
    """A user's loss, averaged over p +- h for several h. The wider weigh less, like the barrier's tails."""
    middle = evaluate(p[:, None], y)[0][:, 0]
    sums, twice, widest = np.zeros((4, len(p))), np.tile(y, 2), 4 * (1 + np.abs(p) + np.abs(y))
    for k in range(_WIDTHS):
        h = width * 4.0**k
        if k and not (h <= widest).any():
            break
        ends = evaluate(np.concatenate([p - h, p + h])[:, None], twice)
        values, slopes = (part.reshape(2, -1) for part in ends)
        rise, turn = values[1] - values[0], slopes[1] - slopes[0]
        parts = np.array([np.ones(len(p)), values.mean(axis=0) - middle, rise / (2 * h), turn / (2 * h)])
        usable = np.isfinite(parts).all(axis=0) & ((k == 0) | (h <= widest))
        sums += np.where(usable, parts, 0.0) / 4.0**k
    slack, slope, bend = sums[1:] / sums[0]
    return np.maximum(slack, 0) + width * np.abs(slope), slope, np.maximum(bend, 0) + 1e-9 * np.abs(slope)
