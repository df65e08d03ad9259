"""Learners that share a capacity: the vehicles and the firms of section VII of Li, Xie and Li (2023)."""

import math

import numpy as np

from mpidooco.arrays import Array
from mpidooco.plugins import Count, NonNegative
from mpidooco.problems import draws
from mpidooco.problems.base import Request
from mpidooco.problems.formulas import RoundData
from mpidooco.problems.kinds import CoupledProblem, Game


class VehicleCharging(CoupledProblem):
    """Vehicles charge or discharge at changing prices, under a limit on their total: (55) and (56)."""

    def __init__(
        self, request: Request, *, dimension: Count = 1, load: float = 0.35, l1: NonNegative = 0.0
    ) -> None:
        super().__init__(request, dimension, "box:-1,1")
        self.load, self.l1, self.normals = load, l1, np.eye(dimension)

    def conditions(self, rounds: range, learners: range) -> dict[str, Array]:
        def drawn(name: str, width: int) -> Array:
            return draws.uniform(self.seed, name, rounds, learners, width)

        d = self.dimension
        return {"a": 0.5 + drawn("a", 1), "b": drawn("b", d), "d": self.load + 0.3 * (drawn("d", d) - 0.5)}

    def cost(self, x: Array, now: RoundData) -> Array:
        return np.vecdot(0.5 * now.a * x + now.b, x)

    def gradient(self, x: Array, now: RoundData) -> Array:
        return now.a * x + now.b

    def constraint(self, x: Array, now: RoundData) -> Array:
        return x + now.d

    def jacobian(self, x: Array, now: RoundData) -> Array:
        return self.normals

    def gradient_bound(self, hosted: range) -> float:
        return 1.5 * self.domain.radius + math.sqrt(self.dimension)


class NashCournot(Game):
    """Firms choose their output, and the price falls with the total, which has a capacity: (24)."""

    def __init__(self, request: Request, *, dimension: Count = 1, capacity: float = 10.0) -> None:
        super().__init__(request, dimension, "box:0,30")
        self.capacity, self.normals = capacity, np.eye(dimension)

    def conditions(self, rounds: range, learners: range) -> dict[str, Array]:
        """``margin`` is the price at no output, less the cost of a unit."""
        season = np.sin((np.array(rounds)[:, None, None] + 1) / 12)
        firm = np.array(learners)[:, None] + 1
        return {"margin": 20 + firm / 9 - (1 + firm / 2) * season, "quota": self.capacity + season}

    def cost(self, x: Array, everyone: Array, now: RoundData) -> Array:
        return np.vecdot(x, np.add.reduce(everyone, -2) - now.margin)

    def gradient(self, x: Array, everyone: Array, now: RoundData) -> Array:
        return x + np.add.reduce(everyone, -2) - now.margin

    def constraint(self, x: Array, now: RoundData) -> Array:
        return x - now.quota

    def jacobian(self, x: Array, now: RoundData) -> Array:
        return self.normals
