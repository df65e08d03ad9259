"""The hosted learners' rows in several intervals of rounds, side by side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.samples import Samples, Stream


@dataclass(frozen=True)
class IntervalRows:
    """``features[W, L, width]`` or W L sparse rows, their ``targets[W, L]`` (NaN for no row) and weights."""

    features: Array | sparse.csr_array
    targets: Array
    weights: Array

    def __getitem__(self, which: Array) -> "IntervalRows":
        count, length = self.targets.shape
        if len(which) == count:
            return self
        if isinstance(self.features, np.ndarray):
            return IntervalRows(self.features[which], self.targets[which], self.weights[which])
        return IntervalRows(
            self.features[(which[:, None] * length + np.arange(length)).ravel()],
            self.targets[which],
            self.weights[which],
        )

    def dense(self) -> "IntervalRows":
        if isinstance(self.features, np.ndarray):
            return self
        return IntervalRows(
            self.features.toarray().reshape(*self.targets.shape, -1), self.targets, self.weights
        )

    def predict(self, weights: Array) -> Array:
        """``[W, L, K]``, from each interval's own ``weights[W, K, width]``."""
        if isinstance(self.features, np.ndarray):
            return self.features @ weights.swapaxes(1, 2)
        stacked = weights.swapaxes(1, 2).reshape(-1, weights.shape[1])
        return (self._blocks @ stacked).reshape(*self.targets.shape, -1)

    def combine(self, slopes: Array) -> Array:
        """``[W, K, width]``: each interval's rows, summed with the weights ``slopes[W, L, K]``."""
        if isinstance(self.features, np.ndarray):
            return slopes.swapaxes(1, 2) @ self.features
        count, _, each = slopes.shape
        return (self._transposed @ slopes.reshape(-1, each)).reshape(count, -1, each).swapaxes(1, 2)

    @cached_property
    def _blocks(self) -> sparse.csr_array:
        """The sparse rows, with each interval in columns of its own."""
        rows, (count, length) = sparse.csr_array(self.features), self.targets.shape
        shift = np.repeat(np.arange(count) * rows.shape[1], np.diff(rows.indptr[::length]))
        shape = count * length, count * rows.shape[1]
        return sparse.csr_array((rows.data, rows.indices + shift, rows.indptr), shape=shape)

    @cached_property
    def _transposed(self) -> sparse.csc_array:
        return self._blocks.T


def underdetermined(problem: LinearProblem, lengths: Array) -> Array:
    """Whether intervals of these lengths have too few rows to settle a minimiser.

    For classes that is twice the features, up to which rows can usually be separated (Cover, 1965).
    """
    needed = problem.stream.width * (2 if problem.loss.target in ("binary", "classes") else 1)
    return (lengths * problem.learners * problem.stream.batch < needed) & (not problem.l2)


def read_rounds(stream: Stream, hosted: range, start: int, stop: int) -> IntervalRows:
    """Each round as an interval of its own."""
    samples = stream.read(start, stop, hosted)
    features, targets = samples.features, np.asarray(samples.targets, float).reshape(stop - start, -1)
    return IntervalRows(
        features.reshape(*targets.shape, -1) if isinstance(features, np.ndarray) else features,
        targets,
        _weights(samples).reshape(targets.shape),
    )


def read_intervals(stream: Stream, hosted: range, starts: Array, stops: Array) -> IntervalRows:
    """The intervals, padded to the longest. Where they overlap, their whole span is read once."""
    lengths, each = stops - starts, len(hosted) * stream.batch
    if stops.max() - starts.min() <= lengths.sum():
        parts, firsts = [stream.read(int(starts.min()), int(stops.max()), hosted)], starts - starts.min()
    else:
        spans = np.column_stack([starts, stops])[lengths > 0].tolist()
        parts = [stream.read(start, stop, hosted) for start, stop in spans]
        firsts = np.cumsum(lengths) - lengths
    places = np.arange(lengths.max() * each)
    inside = places < lengths[:, None] * each
    index = np.where(inside, firsts[:, None] * each + places, 0)
    targets = np.where(inside, np.concatenate([part.targets.ravel() for part in parts])[index], np.nan)
    weights = np.concatenate([_weights(part) for part in parts])[index]
    matrices = [part.matrix() for part in parts]
    if isinstance(matrices[0], np.ndarray):
        return IntervalRows(np.concatenate(matrices)[index], targets, weights)
    return IntervalRows(sparse.vstack(matrices, format="csr")[index.ravel()], targets, weights)


def _weights(samples: Samples) -> Array:
    return np.ones(samples.targets.size) if samples.weights is None else samples.weights.ravel()
