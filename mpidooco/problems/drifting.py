"""Regression and classification whose best weights move, on learners whose data may differ."""

import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.plugins import Count, Fraction, NonNegative
from mpidooco.problems import draws
from mpidooco.problems.base import Request
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.paths import Drift, Path, make_path
from mpidooco.problems.samples import Samples, Stream

Switches = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]
Spread = Annotated[float, msgspec.Meta(ge=1, le=1e12)]
_ROUNDS = 20_000


@dataclass(frozen=True)
class Features:
    """Standard Gaussian rows, but for these settings."""

    dimension: int
    correlation: float  # of neighbouring coordinates; it falls geometrically with their distance
    density: float  # the chance that an entry is not 0
    view: int | None  # how many adjacent coordinates a learner sees; neighbours on a ring see similar ones
    spread: float  # the ratio of the largest coordinate's unit to the smallest's

    @property
    def units(self) -> Array:
        return self.spread ** np.linspace(-0.5, 0.5, self.dimension)

    def seen(self, hosted: range, learners: int) -> Array:
        """Which coordinates ``[m, d]`` each learner sees."""
        first = np.array(hosted)[:, None] * self.dimension // learners
        return (np.arange(self.dimension) - first) % self.dimension < (self.view or self.dimension)

    def draw(self, request: Request, rounds: range, hosted: range) -> Array:
        """``[rounds, m, batch, d]``, before the change of units."""
        size = request.batch * self.dimension
        shape = len(rounds), len(hosted), request.batch, self.dimension
        rows = draws.normal(request.seed, "features", rounds, hosted, size).reshape(shape)
        if self.correlation:
            fresh = math.sqrt(1 - self.correlation**2)
            for j in range(1, self.dimension):
                rows[..., j] = self.correlation * rows[..., j - 1] + fresh * rows[..., j]
        if self.density < 1:
            rows *= draws.uniform(request.seed, "density", rounds, hosted, size).reshape(shape) < self.density
        if self.view:
            rows *= self.seen(hosted, request.learners)[:, None]
        return rows


class DriftingStream(Stream):
    """Targets <a, u(t) + b_i> plus Gaussian ``noise``, or with none given a label of those log-odds.

    u(t) has the length ``norm``. The offsets b_i have a length near ``bias``, and cancel over the learners.
    """

    rounds: int

    def __init__(
        self,
        request: Request,
        features: Features,
        path: Path,
        norm: float,
        noise: float | None,
        bias: float = 0.0,
    ) -> None:
        self.request, self.features, self.path, self.norm, self.noise = request, features, path, norm, noise
        self.learners, self.batch, self.width = request.learners, request.batch, features.dimension
        self.rounds, self.units = request.rounds or _ROUNDS, features.units
        self.offsets = bias * self._offsets() if bias else None

    def comparator(self, start: int, stop: int) -> Array:
        return self.path(np.arange(start, stop)) * (self.norm / self.units)

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        rounds, seed = range(start, stop), self.request.seed
        rows = self.features.draw(self.request, rounds, hosted)
        margins = self.norm * np.vecdot(rows, self.path(np.arange(start, stop))[:, None, None])
        if self.offsets is not None:
            margins += np.vecdot(rows, self.offsets[hosted.start : hosted.stop, None])
        if self.features.spread > 1:
            rows *= self.units
        if self.noise is None:
            chance = draws.uniform(seed, "labels", rounds, hosted, self.batch)
            return Samples(rows, np.where(chance * (1 + np.exp(-margins)) < 1, 1.0, -1.0))
        return Samples(rows, margins + self.noise * draws.normal(seed, "noise", rounds, hosted, self.batch))

    def _offsets(self) -> Array:
        seen = self.features.seen(range(self.learners), self.learners)
        offsets = draws.generator(self.request.scenario, "bias").normal(size=seen.shape) * seen
        return (offsets - offsets.sum(axis=0) / seen.sum(axis=0).clip(1)) / math.sqrt(self.width)


def drifting_regression(
    request: Request,
    *,
    dimension: Count = 10,
    drift: Drift = "switch",
    switches: Switches = 4,
    period: Count | None = None,
    correlation: Fraction = 0.0,
    density: Fraction = 1.0,
    view: Count | None = None,
    spread: Spread = 1.0,
    noise: NonNegative = 0.5,
    bias: NonNegative = 0.0,
) -> LinearProblem:
    """Least squares whose true weights move."""
    features = Features(dimension, correlation, density, view, spread)
    path = make_path(drift, request.scenario, request.rounds or _ROUNDS, dimension, switches, period)
    return _problem(DriftingStream(request, features, path, 2.0, noise, bias), "squared")


def drifting_classification(
    request: Request,
    *,
    dimension: Count = 10,
    drift: Drift = "switch",
    switches: Switches = 4,
    period: Count | None = None,
    correlation: Fraction = 0.0,
    density: Fraction = 1.0,
    view: Count | None = None,
    spread: Spread = 1.0,
) -> LinearProblem:
    """Logistic regression whose true weights move."""
    features = Features(dimension, correlation, density, view, spread)
    path = make_path(drift, request.scenario, request.rounds or _ROUNDS, dimension, switches, period)
    return _problem(DriftingStream(request, features, path, 3.0, None), "logistic")


def _problem(stream: DriftingStream, default_loss: str) -> LinearProblem:
    """By default in a ball half as large again as the longest that u can be."""
    request = stream.request
    loss = make_loss(request.loss or default_loss)
    if loss.target != make_loss(default_loss).target:
        raise InputError(f"the {loss.name} loss does not fit this problem's targets, as {default_loss} does")
    radius = 1.5 * stream.norm / stream.units.min()
    return LinearProblem(stream, loss, request.domain or f"ball:{radius}", request.l2)
