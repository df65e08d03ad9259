"""Regression and classification whose best weights move."""

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.plugins import Count, NonNegative
from mpidooco.problems import draws
from mpidooco.problems.base import Request
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream


class DriftingStream(Stream):
    """Gaussian features, and targets from weights u(t) that jump to a new direction now and then."""

    rounds: int

    def __init__(
        self, request: Request, dimension: int, switches: int, norm: float, noise: float | None
    ) -> None:
        self.learners, self.batch, self.seed = request.learners, request.batch, request.seed
        self.rounds, self.width, self.noise = request.rounds or 20_000, dimension, noise
        rng = draws.generator(self.seed, "path")
        self.cuts = np.sort(rng.integers(self.rounds, size=switches))
        self.weights = rng.normal(size=(switches + 1, dimension))
        self.weights *= norm / np.linalg.norm(self.weights, axis=1, keepdims=True)

    def comparator(self, start: int, stop: int) -> Array:
        return self.weights[np.searchsorted(self.cuts, np.arange(start, stop))]

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        rounds = range(start, stop)
        features = draws.normal(self.seed, "features", rounds, hosted, self.batch * self.width)
        features = features.reshape(len(rounds), len(hosted), self.batch, self.width)
        margins = np.vecdot(features, self.comparator(start, stop)[:, None, None])
        if self.noise is None:
            chance = draws.uniform(self.seed, "labels", rounds, hosted, self.batch)
            return Samples(features, np.where(chance * (1 + np.exp(-margins)) < 1, 1.0, -1.0))
        return Samples(
            features, margins + self.noise * draws.normal(self.seed, "noise", rounds, hosted, self.batch)
        )


def _problem(request: Request, stream: DriftingStream, default_loss: str, radius: float) -> LinearProblem:
    loss = make_loss(request.loss or default_loss)
    if loss.target != make_loss(default_loss).target:
        raise InputError(f"the {loss.name} loss does not fit this problem's targets, as {default_loss} does")
    return LinearProblem(stream, loss, request.domain or f"ball:{radius}", request.l2)


def drifting_regression(
    request: Request, *, dimension: Count = 10, switches: int = 4, noise: NonNegative = 0.5
) -> LinearProblem:
    """Least squares whose true weights move."""
    return _problem(request, DriftingStream(request, dimension, switches, 2.0, noise), "squared", 3.0)


def drifting_classification(request: Request, *, dimension: Count = 10, switches: int = 4) -> LinearProblem:
    """Logistic regression whose true weights move."""
    return _problem(request, DriftingStream(request, dimension, switches, 3.0, None), "logistic", 4.5)
