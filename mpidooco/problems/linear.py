"""A linear model on a stream: f(t, i)(x) = sum over its rows of loss(<a, x>, y) + (l2 / 2) |x|^2."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, bind
from mpidooco.errors import InputError
from mpidooco.problems import kernels
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import make_domain
from mpidooco.problems.feedback import Feedback, Probe
from mpidooco.problems.losses import Loss
from mpidooco.problems.losses.own import check_own_loss
from mpidooco.problems.samples import Samples, Stream
from mpidooco.settings import MAX_DIMENSION

#: Arrays, and a function (x, first row, where to write, rows) that fills them.
_Assessor = tuple[Probe, Callable[..., None]]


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
    def loss_unit(self) -> float:
        return self.target_scale ** (self.loss.degree or 0)

    @property
    def numbers_per_round(self) -> int:
        return self.stream.batch * (self.stream.row_size + 3 * self.loss.outputs)

    def feedback(self, start: int, stop: int, hosted: range) -> "LinearFeedback":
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
            bound = max(bound, float(sizes.reshape(-1, self.stream.batch).sum(axis=1).max()))
        return bound + self.l2 * self.domain.radius

    def _refuse_low_targets(self, samples: Samples, start: int) -> None:
        targets = samples.targets * self.target_scale + self.target_centre
        for place in map(tuple, np.argwhere(targets < self.loss.least_target - 1e-9 * self.target_scale)[:1]):
            raise InputError(
                f"the {self.loss.name} loss needs targets of at least {self.loss.least_target:g}, "
                f"but round {start + place[0] + 1:,} has {targets[place]:g}"
            )


class LinearFeedback(Feedback):
    """A chunk of samples. ``predictions[rows, outputs]`` are those of the decisions played."""

    predictions: Array
    targets: Array

    def __init__(self, samples: Samples, loss: Loss, l2: float, start: int) -> None:
        self.rounds, self._learners, self.batch = samples.targets.shape
        self.start = self.t = start
        self.samples, self.loss, self.l2 = samples, loss, l2
        self.targets = np.require(samples.targets, float, ["C", "W"]).reshape(-1)
        self.true_targets, self.row_before = samples.true_targets, samples.row_before
        matrix = samples.matrix()
        #: The arguments that describe the rows to :mod:`mpidooco.problems.kernels`.
        self.layout: tuple[Any, Any, Any]
        if isinstance(matrix, np.ndarray):
            self.layout = np.require(matrix, float, ["C", "W"]), None, None
        else:
            self.layout = matrix.data.reshape(1, -1), matrix.indptr, matrix.indices
        self._dense = (
            None if self.layout[1] is not None else self.layout[0].reshape(*samples.targets.shape, -1)
        )
        self._targets = self.targets.reshape(samples.targets.shape)
        self._dimension = matrix.shape[1] * loss.outputs
        self._per_round = self._learners * self.batch
        self._shape = self._learners, self._dimension
        self.gradient = self._checked = np.zeros(self._shape)
        scored, self._score = self._assessor(len(self.targets), self.gradient, self.gradient)
        assert scored.predictions is not None
        self.predictions, self._values = scored.predictions.reshape(-1, loss.outputs), scored.values
        self._by_round = self._values.reshape(self.rounds, self._learners, self.batch)
        self._probed: Array | None = None
        self._wanted: int | None = None
        self._probers: dict[tuple[tuple[int, ...], int | None], _Assessor] = {}

    @property
    def losses(self) -> Array:  # type: ignore[override]
        """Without the penalty, which says nothing about the predictions."""
        return self._by_round.sum(axis=2)

    def rows(self) -> tuple[Array, Array]:
        k = self.t - self.start - 1
        if self._dense is not None:
            return self._dense[k].copy(), self._targets[k].copy()
        rows = sparse.csr_array(self.samples.features)[k * self._per_round : (k + 1) * self._per_round]
        return rows.toarray().reshape(self._learners, self.batch, -1), self._targets[k].copy()

    def total(self) -> float:
        """The sum of :attr:`losses`."""
        return sum(self._values.ravel().tolist())

    def filled(self) -> int:
        seen = np.flatnonzero(~np.isnan(self.targets))
        return int(seen[-1]) // self._per_round + 1 if len(seen) else 0

    def reveal(self, x: Array, rounds: int = 1) -> None:
        if x is not self._checked:  # most algorithms play the same array every round
            x = np.ascontiguousarray(x, float)
            if x.shape != self._shape:
                raise ValueError(f"the decisions have the shape {x.shape}, not {self._shape}")
            self._checked = x
        first = (self.t - self.start) * self._per_round
        self._score(x, first, first, rounds * self._per_round)
        self.t += rounds
        if self.l2:
            self.gradient += (rounds * self.l2) * x

    def suffered(self, x: Array) -> Array:
        if self.batch > 1 or self.l2:
            return self.values(x[:, None])
        return self._by_round[self.t - self.start - 1]

    def borrow_gradient(self) -> Array:
        return self.gradient

    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        return self.borrow_probe(points, gradients)[:2]

    def borrow_probe(self, points: Array, gradients: int | None = None) -> Probe:
        if points is not self._probed or gradients != self._wanted:
            points = np.ascontiguousarray(points, float)
            self._prober = self._probers.get((points.shape, gradients)) or self._new_prober(points, gradients)
            self._probed, self._wanted = points, gradients
        found, assess = self._prober
        assess(points, (self.t - 1 - self.start) * self._per_round, 0, self._per_round)
        if self.batch == 1 and not self.l2:
            return found
        values, steepest = found.values, found.gradients
        if self.batch > 1:
            values = values.reshape(self._learners, self.batch, -1).sum(axis=1)
        if self.l2:
            values = values + 0.5 * self.l2 * np.vecdot(points, points)
            steepest += self.l2 * points[:, :gradients]
        return Probe(values, steepest, found.predictions, found.slopes)

    def _new_prober(self, points: Array, gradients: int | None) -> _Assessor:
        if points.ndim != 3 or points.shape[::2] != self._shape:
            raise ValueError(f"the points {points.shape} are not [m, K, D], with [m, D] = {self._shape}")
        prober = self._assessor(self._per_round, points, np.empty(points[:, :gradients].shape))
        self._probers[points.shape, gradients] = prober
        return prober

    def _assessor(self, rows: int, like: Array, gradients: Array) -> _Assessor:
        """For that many rows, and points that are laid out as ``like``."""
        points = like.shape[1] if like.ndim == 3 else 1
        predictions, slopes = np.zeros((2, rows, points * self.loss.outputs))
        values = np.zeros((rows, points))
        shape = -1, self.batch, points, self.loss.outputs
        found = Probe(values, gradients, predictions.reshape(shape), slopes.reshape(shape))
        by_output = gradients.reshape(self._learners, -1, self._dimension // self.loss.outputs)
        loss, layout, batch, targets = self.loss, self.layout, self.batch, self.targets
        if loss.code is not None:
            fixed = loss.code, loss.parameter, *layout, batch, targets, predictions, values, slopes, by_output
            return found, bind(kernels.assess, fixed, (like, 0, 0, 0))

        def assess(x: Array, first: int, at: int, rows: int) -> None:
            part = slice(at, at + rows)
            kernels.predict(*layout, first, batch, x, predictions[part])
            values[part], slopes[part] = loss.evaluate(predictions[part], targets[first : first + rows])
            kernels.combine(*layout, first, batch, slopes[part], by_output)

        return found, assess
