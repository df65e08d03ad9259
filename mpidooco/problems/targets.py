"""A moving target, to track or to surround: Examples 1 and 2 of Li, Xie and Li (2023)."""

import math

import numpy as np

from mpidooco.arrays import Array
from mpidooco.plugins import Count, NonNegative, Positive
from mpidooco.problems import draws
from mpidooco.problems.base import Request
from mpidooco.problems.formulas import RoundData
from mpidooco.problems.kinds import AggregativeProblem
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.regression import DrawnStream
from mpidooco.problems.samples import Samples

_LEG = 4096


class _Sensors(DrawnStream):
    """The state (east, north, and their velocities) follows (17), and a sensor reads one coordinate: (19)."""

    def __init__(self, request: Request, noise: float, interval: float, manoeuvre: float) -> None:
        super().__init__(request, 4, noise)
        self.interval, self.manoeuvre, self.scenario = interval, manoeuvre, request.scenario
        self.marks, self.reach = [np.array([0.0, 0.0, 1.0, 1.0])], 0.0  # the state where each leg starts
        for leg in range(-(-self.rounds // _LEG)):
            states = self._leg(leg)
            self.marks.append(states[-1].copy())
            self.reach = max(self.reach, np.linalg.norm(states[: self.rounds - leg * _LEG], axis=1).max())

    def _leg(self, leg: int) -> Array:
        """The states of one leg, and the first of the next."""
        kicks = draws.normal(self.scenario, "track", range(leg * _LEG, (leg + 1) * _LEG), range(1), 2)[:, 0]
        position, velocity = np.split(self.marks[leg], 2)
        velocities = np.vstack([velocity, self.manoeuvre * math.sqrt(self.interval) * kicks]).cumsum(axis=0)
        return np.hstack([np.vstack([position, self.interval * velocities[:-1]]).cumsum(axis=0), velocities])

    def comparator(self, start: int, stop: int) -> Array:
        legs = range(start // _LEG, max(stop - 1, start) // _LEG + 1)
        return np.vstack([self._leg(leg)[:-1] for leg in legs])[start % _LEG :][: stop - start]

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        """Fewer than four readings a round take the coordinates in turn."""
        readings = self.learners * self.batch
        t, i, row = np.ix_(range(start, stop), hosted, range(self.batch))
        coordinate = (i * self.batch + row + t * (readings if readings < 4 else 0)) % 4
        truth = self.comparator(start, stop)[t - start, coordinate]
        return Samples(np.eye(4)[coordinate], truth + self.errors(range(start, stop), hosted))


def target_tracking(
    request: Request, *, noise: NonNegative = 0.5, interval: Positive = 0.1, manoeuvre: NonNegative = 0.2
) -> LinearProblem:
    """Sensors on a grid follow a target of nearly constant velocity, each seeing one coordinate."""
    sensors = _Sensors(request, noise, interval, manoeuvre)
    problem = sensors.problem(request, math.ceil(1.25 * sensors.reach))
    problem.dynamics, problem.graph = np.kron([[1, interval], [0, 1]], np.eye(2)), "grid"
    return problem


class TargetSurrounding(AggregativeProblem):
    """Each defender stays near its own intruder, while their centre stays on a moving target."""

    def __init__(self, request: Request, *, dimension: Count = 2, period: Positive = 2000.0) -> None:
        super().__init__(request, dimension, "box:-10,10")
        self.period, self.axes = period, np.arange(dimension)

    def conditions(self, rounds: range, learners: range) -> dict[str, Array]:
        """The target goes round the origin, and the intruders circle a point beside it."""
        turn = 2 * math.pi * np.array(rounds)[:, None, None] / self.period
        spread = 2 * math.pi * np.array(learners)[:, None] / self.learners
        lag = self.axes * math.pi / 2
        target = 4 * np.cos(turn - lag)
        return {"target": target, "intruder": target + 1.5 + 3 * np.cos(spread - turn - lag)}

    def cost(self, x: Array, mean: Array, now: RoundData) -> Array:
        return 0.5 * ((x - now.intruder) ** 2 + (mean - now.target) ** 2).sum(axis=-1)

    def gradients(self, x: Array, mean: Array, now: RoundData) -> tuple[Array, Array]:
        return x - now.intruder, mean - now.target
