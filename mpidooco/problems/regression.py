"""The regressions of Li, Xie and Li (2023): section VII's, with and without constraints, and Example 4."""

import math
from dataclasses import replace

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.plugins import Count, NonNegative, Positive
from mpidooco.problems import draws
from mpidooco.problems.base import Request
from mpidooco.problems.formulas import RoundData
from mpidooco.problems.kinds import ConstrainedProblem
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream


class DrawnStream(Stream):
    """Noisy numeric targets, drawn from the seed."""

    rounds: int

    def __init__(self, request: Request, width: int, noise: float) -> None:
        self.learners, self.batch, self.seed = request.learners, request.batch, request.seed
        self.rounds, self.width, self.noise = request.rounds or 2500, width, noise

    def inputs(self, rounds: range, hosted: range, size: int) -> Array:
        """``[rounds, learners, batch, size]`` draws from (-1, 1)."""
        drawn = draws.uniform(self.seed, "features", rounds, hosted, self.batch * size)
        return (2 * drawn - 1).reshape(len(rounds), len(hosted), self.batch, size)

    def errors(self, rounds: range, hosted: range) -> Array:
        return self.noise * draws.normal(self.seed, "noise", rounds, hosted, self.batch)

    def problem(self, request: Request, radius: float) -> LinearProblem:
        loss = make_loss(request.loss or "squared")
        if loss.target != "number":
            raise InputError(f"the {loss.name} loss does not fit this problem's targets, as squared does")
        return LinearProblem(self, loss, request.domain or f"ball:{radius}", request.l2)


class _UniformRows(DrawnStream):
    def read(self, start: int, stop: int, hosted: range) -> Samples:
        features = self.inputs(range(start, stop), hosted, self.width)
        signal = features[..., : max(1, self.width // 2)].sum(axis=-1)
        return Samples(features, signal + self.errors(range(start, stop), hosted))


def regression(request: Request, *, dimension: Count = 3, noise: NonNegative = 1.0) -> LinearProblem:
    """Least squares in the unit ball, with half of the true weights 1 and the rest 0: (53) and (54)."""
    return _UniformRows(request, dimension, noise).problem(request, 1.0)


class ConstrainedRegression(ConstrainedProblem):
    """The same least squares, with the long-term constraint that no weight exceeds a limit."""

    nonnegative = True

    def __init__(
        self, request: Request, *, dimension: Count = 3, noise: NonNegative = 1.0, limit: float = 0.1
    ) -> None:
        super().__init__(replace(request, l2=0.0), dimension, "ball:1")
        self.linear = regression(request, dimension=dimension, noise=noise)
        self.strong_convexity, self.limit, self.normals = request.l2, limit, np.eye(dimension)

    def conditions(self, rounds: range, learners: range) -> dict[str, Array]:
        samples = self.linear.stream.read(rounds.start, rounds.stop, learners)
        return {"features": samples.features[:, :, 0], "target": samples.targets}

    def cost(self, x: Array, now: RoundData) -> Array:
        loss = 0.5 * (np.vecdot(now.features, x) - now.target[..., 0]) ** 2
        return loss + self.strong_convexity / 2 * np.vecdot(x, x) if self.strong_convexity else loss

    def gradient(self, x: Array, now: RoundData) -> Array:
        slope = (np.vecdot(now.features, x)[..., None] - now.target) * now.features
        return slope + self.strong_convexity * x if self.strong_convexity else slope

    def constraint(self, x: Array, now: RoundData) -> Array:
        return x - self.limit

    def jacobian(self, x: Array, now: RoundData) -> Array:
        return self.normals

    def gradient_bound(self, hosted: range) -> float:
        return max(1.0, self.linear.gradient_bound(hosted))


class _KernelRows(DrawnStream):
    """Random Fourier features of the Gaussian kernel exp(-kappa |u - v|^2) (Rahimi and Recht, 2007)."""

    def __init__(self, request: Request, features: int, noise: float, kappa: float) -> None:
        super().__init__(request, features, noise)
        rng = draws.generator(request.scenario, "kernel")
        self.frequencies = math.sqrt(2 * kappa) * rng.normal(size=(2, features))
        self.phases = rng.uniform(0, 2 * math.pi, features)

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        u = self.inputs(range(start, stop), hosted, 2)
        angles = u[..., :1] * self.frequencies[0] + u[..., 1:] * self.frequencies[1] + self.phases
        surface = np.sin(3 * u[..., 0]) * np.cos(2 * u[..., 1])
        return Samples(
            math.sqrt(2 / self.width) * np.cos(angles), surface + self.errors(range(start, stop), hosted)
        )


def kernel_regression(
    request: Request, *, dimension: Count = 50, noise: NonNegative = 0.1, kappa: Positive = 2.0
) -> LinearProblem:
    """A curved surface, learned with random features that all learners share."""
    return _KernelRows(request, dimension, noise, kappa).problem(request, 4.0)
