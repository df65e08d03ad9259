"""The global loss f(t) = sum over the learners of f(t, i). Each rank adds its own learners' share."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from mpidooco.analysis.hindsight.gradient import Slopes
from mpidooco.analysis.hindsight.rows import IntervalRows, read_intervals, read_rounds
from mpidooco.arrays import Array
from mpidooco.parallel.world import World
from mpidooco.problems.linear import LinearProblem
from mpidooco.runtime.experiment import Experiment

#: How many numbers an array of working data may hold.
WORKING_NUMBERS = 2**21
_RESIDENT_NUMBERS = 2**24


def total(world: World, values: Array) -> Array:
    """The sum over the ranks, on every rank. For use inside ``world.together``."""
    if world.size == 1:
        return values
    world.barrier()  # a rank that has failed says so here, and leaves nobody waiting
    return world.reduce(np.asarray(values, dtype=float), "SUM")


def score(experiment: Experiment, start: int, points: Array) -> tuple[Array, Array]:
    """The global loss ``[rounds, K]`` at ``points[rounds, K, d]``, of which the first n are the learners'.

    Also the sum ``[rounds]`` of what each learner paid for its own decision.
    """
    problem, hosted = experiment.problem, experiment.hosted
    rounds, count, _ = points.shape
    sums = np.zeros((rounds, count + 1))
    scored = _score_rows if problem.linear_model else _score_probes
    for when, which, values in scored(experiment, start, points):
        sums[when, which] += values.sum(axis=1)
        sums[when, -1] += np.trace(values, hosted.start - which.start, 1, 2)
    sums = total(experiment.world, sums)
    return sums[:, :-1], sums[:, -1]


def _score_rows(experiment: Experiment, start: int, points: Array) -> Iterator[tuple[slice, slice, Array]]:
    """Some rounds, some points, and the hosted learners' losses ``[rounds, m, points]`` there."""
    problem, m, (rounds, count, _) = experiment.problem.linear_model, len(experiment.hosted), points.shape
    assert problem is not None
    each = m * problem.stream.batch * problem.loss.outputs
    wide = max(1, min(WORKING_NUMBERS // each, count))
    long = max(1, WORKING_NUMBERS // max(each * wide, m * problem.numbers_per_round))
    for t in range(0, rounds, long):
        when = slice(t, min(t + long, rounds))
        rows = read_rounds(problem.stream, experiment.hosted, start + t, start + when.stop)
        for k in range(0, count, wide):
            which = slice(k, min(k + wide, count))
            x = points[when, which]
            p = rows.predict(x.reshape(len(x), -1, problem.stream.width))
            values, _ = problem.loss.evaluate(p.reshape(rows.targets.size, -1), rows.targets.ravel())
            values = (values * rows.weights.reshape(-1, 1)).reshape(len(x), m, -1, x.shape[1]).sum(axis=2)
            yield when, which, values + problem.l2 / 2 * np.vecdot(x, x)[:, None] if problem.l2 else values


def _score_probes(experiment: Experiment, start: int, points: Array) -> Iterator[tuple[slice, slice, Array]]:
    for t, (values, _) in enumerate(probed(experiment, start, points)):
        yield slice(t, t + 1), slice(0, points.shape[1]), values[None]


def probed(experiment: Experiment, start: int, points: Array) -> Iterator[tuple[Array, Array]]:
    """Round by round, the hosted learners' losses and gradients at ``points[rounds, K, d]``."""
    m = len(experiment.hosted)
    for t, x in enumerate(points):
        if t % 256 == 0:
            stop = start + min(t + 256, len(points))
            feedback = experiment.problem.feedback(start + t, stop, experiment.hosted)
        feedback.reveal(np.tile(x[0], (m, 1)))
        yield feedback.probe(np.tile(x, (m, 1, 1)))


class ProbedSums:
    """The summed loss of each of some intervals, for any problem: it is asked round by round."""

    def __init__(self, experiment: Experiment, starts: Array, stops: Array) -> None:
        self.experiment, self.starts, self.stops = experiment, starts.tolist(), stops.tolist()

    def sloped(self, which: Array, x: Array, softness: Array) -> Slopes:
        sums = np.zeros((len(which), 1 + x.shape[1]))
        for row, w, point in zip(sums, which, x, strict=True):
            held = np.broadcast_to(point, (self.stops[w] - self.starts[w], 1, len(point)))
            for values, gradients in probed(self.experiment, self.starts[w], held):
                row[0] += values.sum()
                row[1:] += gradients.sum(axis=(0, 1))
        sums = total(self.experiment.world, sums)
        return Slopes(sums[:, 0], sums[:, 1:], np.zeros(len(which)))


class RowSums:
    """The same for a linear model, with Hessians. Rows too many to hold are read again for every answer."""

    def __init__(self, experiment: Experiment, starts: Array, stops: Array, dense: bool) -> None:
        assert experiment.problem.linear_model is not None
        self.problem, self.hosted, self.world = (
            experiment.problem.linear_model,
            experiment.hosted,
            experiment.world,
        )
        self.starts, self.stops, self.dense = starts, stops, dense
        self.penalty = self.problem.l2 * self.problem.learners * (stops - starts)
        numbers = len(starts) * len(self.hosted) * round_numbers(self.problem, dense)
        longest = int((stops - starts).max())
        self._length = max(1, WORKING_NUMBERS // numbers)
        self._offsets = range(0, longest, self._length)
        self._held = list(self._read()) if longest * numbers <= _RESIDENT_NUMBERS else None
        sizes = sum(
            np.nansum([np.abs(rows.targets), rows.targets * 0 + 1], axis=2) for rows in self._pieces()
        )
        size, count = total(self.world, np.asarray(sizes))
        self._scale = np.where(size > 0, size / np.maximum(count, 1), 1.0)  # of a prediction

    def sloped(self, which: Array, x: Array, softness: Array, curved: bool = False) -> Slopes:
        loss, (count, d) = self.problem.loss, x.shape
        sums = np.zeros((count, 2 + d + curved * d * d))
        for piece in self._pieces():
            rows = piece[which]
            shape, y = (*rows.targets.shape, loss.outputs), rows.targets.ravel()
            p = rows.predict(x.reshape(count, loss.outputs, -1)).reshape(len(y), -1)
            (values, slopes), weights = loss.evaluate(p, y), rows.weights
            if loss.kinked:
                rounded = loss.rounded(p[:, 0], y, np.repeat(softness * self._scale[which], shape[1]))
                slack, slopes, bends = np.where(np.isnan(y), 0.0, rounded)
                sums[:, 1] += np.vecdot(slack.reshape(count, -1), weights)
            elif curved:
                bends = loss.curvature(p, y, slopes)
            sums[:, 0] += np.vecdot(values.reshape(count, -1), weights)
            sums[:, 2 : 2 + d] += rows.combine(slopes.reshape(shape) * weights[..., None]).reshape(count, d)
            if curved:
                bends = bends.reshape(*shape, loss.outputs) * weights[..., None, None]
                sums[:, 2 + d :] += _hessians(rows.features, bends).reshape(count, -1)
        sums, penalty = total(self.world, sums), self.penalty[which]
        value, gradient = (
            sums[:, 0] + penalty / 2 * np.vecdot(x, x),
            sums[:, 2 : 2 + d] + penalty[:, None] * x,
        )
        sums[:, 2 + d :: d + 1] += penalty[:, None]
        return Slopes(value, gradient, sums[:, 1], sums[:, 2 + d :].reshape(count, d, d) if curved else None)

    def curved(self, which: Array, x: Array, softness: Array) -> Slopes:
        return self.sloped(which, x, softness, curved=True)

    def _pieces(self) -> Iterator[IntervalRows]:
        return iter(self._held) if self._held else self._read()

    def _read(self) -> Iterator[IntervalRows]:
        for offset in self._offsets:
            starts = np.minimum(self.starts + offset, self.stops)
            stops = np.minimum(starts + self._length, self.stops)
            rows = read_intervals(self.problem.stream, self.hosted, starts, stops)
            yield rows.dense() if self.dense else rows


def round_numbers(problem: LinearProblem, dense: bool) -> int:
    """About how many numbers one learner's round takes while it is worked on."""
    stream = problem.stream
    return stream.batch * ((stream.width if dense else stream.row_size) + 4 * problem.loss.outputs**2)


def _hessians(features: Array, bends: Array) -> Array:
    count, _, width = features.shape
    outputs = bends.shape[-1]
    blocks = np.empty((count, outputs, width, outputs, width))
    for c, e in product(range(outputs), repeat=2):
        if c == e:  # a matrix times its own transpose is half the work
            scaled = features * np.sqrt(bends[:, :, c, c, None].clip(min=0))
            np.matmul(scaled.swapaxes(1, 2), scaled, out=blocks[:, c, :, c])
        elif c < e:
            block = (features * bends[:, :, c, e, None]).swapaxes(1, 2) @ features
            blocks[:, c, :, e] = blocks[:, e, :, c] = block
    return blocks
