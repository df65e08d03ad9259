"""The mirror step (30) of Li, Xie and Li (2023), and the known dynamics that may follow it."""

import math
from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Setup
from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.domains import Domain, Simplex

Divergence = Literal["euclidean", "entropic"]
Dynamics = Literal["problem", "none"] | list[list[float]]


class Mirror:
    """argmin over the domain of alpha <x, g> + D(x, y), where D is |x - y|^2 / 2 or the relative entropy."""

    def __init__(self, domain: Domain, divergence: Divergence) -> None:
        self.domain, self.entropic = domain, divergence == "entropic"
        if self.entropic and not isinstance(domain, Simplex):
            raise InputError("--set mirror=entropic needs --domain simplex")
        #: R^2, the largest divergence; in the entropic case, from the centre.
        self.spread = math.log(domain.dimension) if self.entropic else domain.diameter**2 / 2
        #: The distance for :class:`Steps`, where a Euclidean one would mislead.
        self.reach = math.sqrt(2 * self.spread) if self.entropic else None

    def __call__(self, y: Array, g: Array, alpha: Array) -> Array:
        if not self.entropic:
            return self.domain.project(y - alpha * g)
        y = np.maximum(y, 0)  # a stage of the channel may leave it just outside
        x = y * np.exp(alpha * (g.min(axis=1, keepdims=True) - g)) + 1e-200  # from 0 it could not return
        return x / x.sum(axis=1, keepdims=True)


class Motion:
    """x -> A x, projected, since that can leave the domain."""

    def __init__(self, setup: Setup, dynamics: Dynamics) -> None:
        problem = setup.problem
        matrix = (
            {"problem": problem.dynamics, "none": None}[dynamics] if isinstance(dynamics, str) else dynamics
        )
        d = problem.dimension
        if matrix is not None and (len(matrix) != d or any(len(row) != d for row in matrix)):
            raise InputError(f"the dynamics must be a {d} by {d} matrix")
        self.domain, self.transposed = setup.domain, None if matrix is None else np.array(matrix, float).T

    def __call__(self, x: Array) -> Array:
        return x if self.transposed is None else self.domain.project(np.dot(x, self.transposed))
