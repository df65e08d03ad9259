"""The ways that the best weights drift: paths on the unit sphere, any stretch of which can be asked for."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems import draws

Drift = Literal["still", "switch", "walk", "rotate", "mixed"]
#: From consecutive rounds, counted from 0, to unit vectors ``[rounds, d]``.
Path = Callable[[Array], Array]


def make_path(
    drift: Drift, seed: int, rounds: int, dimension: int, switches: int, period: int | None
) -> Path:
    """``switches`` goes with ``switch``, and ``period`` with the three kinds that move every round."""
    if drift in ("still", "switch"):
        return _jumps(seed, rounds, dimension, switches if drift == "switch" else 0)
    if drift == "walk":
        return _walk(seed, dimension, period or 2**14)
    if dimension < 2:
        raise InputError(f"drift={drift} turns in a plane, so it needs dimension=2 or more")
    plane = np.linalg.qr(draws.generator(seed, "path").normal(size=(dimension, 2)))[0].T
    if drift == "rotate":
        return _turn(plane, period or rounds / 2, 0, rounds)
    return _turn(plane, period or 500, 0.45 * rounds, 0.55 * rounds)


def _jumps(seed: int, rounds: int, dimension: int, switches: int) -> Path:
    """A new direction at each of some random rounds."""
    rng = draws.generator(seed, "path")
    cuts = np.sort(rng.integers(rounds, size=switches))
    directions = _unit(rng.normal(size=(switches + 1, dimension)))
    return lambda t: directions[np.searchsorted(cuts, t)]


def _turn(plane: Array, period: float, first: float, last: float) -> Path:
    """One turn every ``period`` rounds between these two rounds, and none outside."""

    def path(t: Array) -> Array:
        angle = 2 * math.pi / period * t.clip(first, last)
        return np.stack([np.cos(angle), np.sin(angle)], axis=1) @ plane

    return path


def _walk(seed: int, dimension: int, period: int) -> Path:
    """A Brownian motion through independent Gaussian points, about ``period`` rounds apart.

    Levy's construction adds the bridges between them as tents of halving width, so no round needs the last.
    """
    levels = round(math.log2(period))

    def heights(purpose: str, places: Array) -> Array:
        drawn = draws.normal(seed, purpose, range(places[0], places[-1] + 1), range(1), dimension)
        return drawn[places - places[0], 0]

    def path(t: Array) -> Array:
        place, part = np.divmod(t, 2**levels)
        share = part[:, None] / 2**levels
        points = (1 - share) * heights("walk", place) + share * heights("walk", place + 1)
        for level in range(levels):
            width = 2 ** (levels - level)
            place, part = np.divmod(t, width)
            tent = np.minimum(part, width - part)[:, None] / width
            points += math.sqrt(2 / 2**level) * tent * heights(f"walk {level}", place)
        return _unit(points)

    return path


def _unit(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
