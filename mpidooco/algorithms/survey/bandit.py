"""Gradients estimated from function values: (37) of Li, Xie and Li (2023)."""

import math

import numpy as np

from mpidooco.algorithms.base import Setup
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.problems import draws

NO_ROOM = "bandit feedback needs a bounded --domain with room to explore, such as a ball or a box"
_MEMORY = 20


class Explorer:
    """Random directions, and a domain shrunk so that a step along one stays inside.

    A fraction s of exploration shrinks the domain by s towards its centre, and steps delta = s r, where r is
    the radius of a ball that fits inside. If ``centred``, the mean of recent values comes off each value.
    That keeps the estimate's expected direction, and removes most of its noise.
    """

    def __init__(self, setup: Setup, centred: bool) -> None:
        self.setup, self.domain, self.centred = setup, setup.domain, centred
        self.radius = self.domain.inradius
        if not self.radius:
            raise InputError(NO_ROOM)
        self._length = max(1, min(1024, 2**15 // (len(setup.hosted) * self.domain.dimension)))
        self._drawn: tuple[int, Array] = -1, np.empty(0)

    def direction(self, t: int) -> Array:
        """u ``[m, d]``, uniform on the unit sphere."""
        block, place = divmod(t - 1, self._length)
        if self._drawn[0] != block:
            setup, rounds = self.setup, range(block * self._length, (block + 1) * self._length)
            u = draws.normal(setup.seed, "exploration", rounds, setup.hosted, self.domain.dimension)
            self._drawn = block, u / np.linalg.norm(u, axis=-1, keepdims=True)
        return self._drawn[1][place]

    def around(self, z: Array, t: int, fraction: float) -> Array:
        """z + delta u(t)."""
        return z + fraction * self.radius * self.direction(t)

    def pair(self, z: Array, t: int, fraction: float) -> Array:
        """z and z + delta u(t), as ``[m, 2, d]``."""
        return np.concatenate((z, self.around(z, t, fraction)), 1).reshape(len(z), 2, -1)

    def project(self, x: Array, fraction: float) -> Array:
        """The nearest point of the shrunk domain."""
        shift, kept = fraction * self.domain.centre, 1 - fraction
        return shift + kept * self.domain.project((x - shift) / (kept or math.inf))

    def estimate(self, state: State, t: int, fraction: float, values: Array) -> Array:
        """(d / delta) value u(t), as ``[m, q, d]``, from ``values[m, q]``. Updates ``state.usual``."""
        if self.centred:
            state.usual = state.usual + (values - state.usual) / min(t, _MEMORY)
            values = values - state.usual
        return self._along(t, fraction, values)

    def slopes(self, state: State, t: int, fraction: float, f: Array, g: Array) -> tuple[Array, Array]:
        """The :meth:`estimate` of the gradient of f, and of the Jacobian of g."""
        both = self.estimate(state, t, fraction, np.concatenate((f[:, None], g), 1))
        return both[:, 0], both[:, 1:]

    def difference(self, t: int, fraction: float, values: Array) -> Array:
        """The two-point estimate ``[m, q, d]``, from the ``values[m, 2, q]`` at a :meth:`pair`."""
        return self._along(t, fraction, values[:, 1] - values[:, 0])

    def _along(self, t: int, fraction: float, values: Array) -> Array:
        delta = fraction * self.radius
        return (self.domain.dimension / delta * values)[:, :, None] * self.direction(t)[:, None]
