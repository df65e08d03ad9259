"""A linear model on a stream: f(t, i)(x) = sum over its rows of loss(<a, x>, y) + (l2 / 2) |x|^2."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import make_domain
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.problems.losses import Loss
from mpidooco.problems.losses.own import check_own_loss
from mpidooco.problems.samples import Samples, Stream
from mpidooco.settings import MAX_DIMENSION

#: Rows are wide from so many features, and sparse if at most one in so many is set.
WIDE, _SPARSE = 2000, 16


class LinearProblem(Problem):
    """A stream and a loss. The stream's targets are (y - ``target_centre``) / ``target_scale``."""

    def __init__(
        self,
        stream: Stream,
        loss: Loss,
        domain: str | None = None,
        l2: float = 0.0,
        target_centre: float = 0.0,
        target_scale: float = 1.0,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        dimension = stream.width * loss.outputs
        if dimension > MAX_DIMENSION:
            raise InputError(f"the model has {dimension:,} weights; the limit is {MAX_DIMENSION:,}")
        if loss.code is None:
            check_own_loss(loss.for_scaled(0.0, 1.0))
        loss = loss.for_scaled(target_centre, target_scale)
        self.domain = make_domain(domain or loss.default_domain, dimension)
        loss.check(self.domain, l2)
        self.stream, self.loss, self.l2 = stream, loss, l2
        self.width, self.outputs, self.batch = stream.width, loss.outputs, stream.batch
        self.target_centre, self.target_scale = target_centre, target_scale
        self.learners, self.rounds, self.seekable = stream.learners, stream.rounds, stream.seekable
        self.nonnegative, self.strong_convexity = loss.nonnegative, l2
        self.notes = notes or {}

    @property
    def linear_model(self) -> "LinearProblem":
        return self

    @property
    def wide_and_sparse(self) -> bool:
        """Whether nearly all the work on a dense model would be spent on zeros."""
        return self.width >= max(WIDE, _SPARSE * self.stream.row_size)

    @property
    def loss_unit(self) -> float:
        return self.target_scale ** (self.loss.degree or 0)

    @property
    def numbers_per_round(self) -> int:
        return self.stream.batch * (self.stream.row_size + 3 * self.loss.outputs)

    def feedback(self, start: int, stop: int, hosted: range) -> LinearFeedback:
        samples = self.stream.read(start, stop, hosted)
        if self.loss.least_target > -np.inf:
            self._refuse_low_targets(samples, start)
        return LinearFeedback(samples, self.loss, self.l2, start)

    def comparator(self, start: int, stop: int) -> Array | None:
        return self.stream.comparator(start, stop)

    def chunks(self, hosted: range) -> Iterator[Samples]:
        """One pass over a stream that can seek, a few megabytes at a time."""
        assert self.rounds is not None
        length = max(1, 2**19 // (len(hosted) * self.numbers_per_round))
        for start in range(0, self.rounds, length):
            yield self.stream.read(start, min(start + length, self.rounds), hosted)

    def gradient_bound(self, hosted: range) -> float:
        if not self.seekable or not self.domain.bounded:
            cause = "data that can be read twice" if self.domain.bounded else "a bounded --domain"
            raise InputError(f"bounding the gradients needs {cause}; otherwise pass --set G=BOUND")
        bound = 0.0
        for samples in self.chunks(hosted):
            rows, targets = samples.matrix(), samples.targets.reshape(-1)
            norms = np.sqrt((rows * rows).sum(axis=1))
            slopes = self.loss.row_slope_bound(rows, norms * self.domain.radius, targets)
            sizes = norms * np.where(np.isnan(targets), 0.0, slopes)
            sizes = sizes if samples.weights is None else sizes * samples.weights.reshape(-1)
            bound = max(bound, float(sizes.reshape(-1, self.stream.batch).sum(axis=1).max()))
        return bound + self.l2 * self.domain.radius

    def _refuse_low_targets(self, samples: Samples, start: int) -> None:
        targets = samples.targets * self.target_scale + self.target_centre
        for place in map(tuple, np.argwhere(targets < self.loss.least_target - 1e-9 * self.target_scale)[:1]):
            raise InputError(
                f"the {self.loss.name} loss needs targets of at least {self.loss.least_target:g}, "
                f"but round {start + place[0] + 1:,} has {targets[place]:g}"
            )
