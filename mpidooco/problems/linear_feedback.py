"""The losses of a linear model on a chunk of samples."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, bind
from mpidooco.problems import kernels
from mpidooco.problems.feedback import Feedback, Probe
from mpidooco.problems.losses import Loss
from mpidooco.problems.samples import Samples

#: Arrays, and a function (x, first row, where to write, rows) that fills them.
_Assessor = tuple[Probe, Callable[..., None]]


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
        self.weights = None if samples.weights is None else samples.weights.reshape(-1)
        self._evaluate = partial(_weighted, loss, self.targets, self.weights)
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
        self._checked: Array | None = None
        self.predictions = np.zeros((len(self.targets), loss.outputs))
        self.row_losses = np.zeros((len(self.targets), 1))
        self._by_round = self.row_losses.reshape(self.rounds, self._learners, self.batch)
        self._probed: Array | None = None
        self._wanted: int | None = None
        self._probers: dict[tuple[tuple[int, ...], int | None], _Assessor] = {}

    @property
    def losses(self) -> Array:  # type: ignore[override]
        """Without the penalty, which says nothing about the predictions."""
        return self._by_round.sum(axis=2)

    @cached_property
    def sparse_rows(self) -> tuple[Array, Array, Array]:
        """All rows as CSR, even if they came dense: the values, each row's start, and the columns."""
        matrix = self.samples.matrix()
        matrix = sparse.csr_array(matrix) if isinstance(matrix, np.ndarray) else matrix
        starts, columns = (np.require(part, np.int32, ["C", "W"]) for part in (matrix.indptr, matrix.indices))
        return np.require(matrix.data, float, ["C", "W"]), starts, columns

    def features(self) -> Array:
        k = self.t - self.start - 1
        if self._dense is not None:
            return self._dense[k].copy()
        rows = np.empty((self._per_round, 1, self._dimension // self.loss.outputs))
        kernels.combine(*self.layout, k * self._per_round, 1, np.ones((self._per_round, 1)), rows)
        return rows.reshape(self._learners, self.batch, -1)

    def rows(self) -> tuple[Array, Array]:
        return self.features(), self._targets[self.t - self.start - 1].copy()

    def total(self) -> float:
        """The sum of :attr:`losses`."""
        return sum(self.row_losses.ravel().tolist())

    def filled(self) -> int:
        seen = np.flatnonzero(~np.isnan(self.targets))
        return int(seen[-1]) // self._per_round + 1 if len(seen) else 0

    def reveal(self, x: Array, rounds: int = 1) -> None:
        if x is not self._checked:  # most algorithms play the same array every round
            x = np.ascontiguousarray(x, float)
            if x.shape != self._shape:
                raise ValueError(f"the decisions have the shape {x.shape}, not {self._shape}")
            if self._checked is None:  # only now, since a sparse algorithm has no use for a dense gradient
                self.gradient = like = np.zeros(self._shape)
                self._score = self._assessor(self.predictions, self.row_losses, like, self.gradient)[1]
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

    def suffered_over(self, x: Array, rounds: int) -> Array:
        end = self.t - self.start
        total = np.add.reduce(self._by_round[end - rounds : end], axis=(0, 2))[:, None]
        return total + rounds * self.l2 / 2 * np.vecdot(x, x)[:, None] if self.l2 else total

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
        return found._replace(values=values)

    def forecast(self, points: Array) -> Array:
        """For each point, its predictions and then its penalty."""
        predictions = self.borrow_probe(points, 0).predictions
        assert predictions is not None
        penalty = 0.5 * self.l2 * np.vecdot(points, points) if self.l2 else np.zeros(points.shape[:2])
        return np.concatenate([predictions.reshape(self._learners, -1), penalty], axis=1)

    def judge(self, forecast: Array) -> Array:
        points = forecast.shape[1] // (self.batch * self.loss.outputs + 1)
        predictions = forecast[:, :-points].reshape(self._per_round, -1)
        values, _ = self._evaluate(predictions, (self.t - self.start - 1) * self._per_round)
        return values.reshape(self._learners, self.batch, points).sum(axis=1) + forecast[:, -points:]

    def _new_prober(self, points: Array, gradients: int | None) -> _Assessor:
        if points.ndim != 3 or points.shape[::2] != self._shape:
            raise ValueError(f"the points {points.shape} are not [m, K, d], with [m, d] = {self._shape}")
        values = np.zeros((self._per_round, points.shape[1]))
        predictions = np.zeros((self._per_round, points.shape[1] * self.loss.outputs))
        prober = self._assessor(predictions, values, points, np.empty(points[:, :gradients].shape))
        self._probers[points.shape, gradients] = prober
        return prober

    def _assessor(self, predictions: Array, values: Array, like: Array, gradients: Array) -> _Assessor:
        """To fill these arrays, for points that are laid out as ``like``."""
        points, slopes = values.shape[1], np.zeros(predictions.shape)
        shape = -1, self.batch, points, self.loss.outputs
        found = Probe(
            values, gradients, predictions.reshape(shape), slopes.reshape(shape), values.reshape(shape[:3])
        )
        by_output = gradients.reshape(self._learners, -1, self._dimension // self.loss.outputs)
        loss, layout, batch, targets = self.loss, self.layout, self.batch, self.targets
        if loss.code is not None and self.weights is None:
            fixed = loss.code, loss.parameter, *layout, batch, targets, predictions, values, slopes, by_output
            return found, bind(kernels.assess, fixed, (like, 0, 0, 0))

        evaluate = self._evaluate

        def assess(x: Array, first: int, at: int, rows: int) -> None:
            part = slice(at, at + rows)
            kernels.predict(*layout, first, batch, x, predictions[part])
            values[part], slopes[part] = evaluate(predictions[part], first)
            kernels.combine(*layout, first, batch, slopes[part], by_output)

        return found, assess


def _weighted(
    loss: Loss, targets: Array, weights: Array | None, predictions: Array, first: int
) -> tuple[Array, Array]:
    """The values and slopes for the rows from ``first`` on. As a method, it would put a chunk in a cycle."""
    rows = slice(first, first + len(predictions))
    values, slopes = loss.evaluate(predictions, targets[rows])
    return (
        (values, slopes) if weights is None else (values * weights[rows, None], slopes * weights[rows, None])
    )
