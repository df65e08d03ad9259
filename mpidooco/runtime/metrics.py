"""Test-then-train metrics, beside two predictors that need no learning."""

import math
from typing import Any

import numpy as np

from mpidooco.arrays import Array, State, kernel
from mpidooco.problems.base import Feedback, Problem
from mpidooco.storage.states import FORMAT

# The columns of the sums. An error is a squared error, or a wrong class. The baselines predict a learner's
# running mean (or majority class), and its previous target.
SAMPLES, LOSS, ERROR, MEAN_ERROR, PREVIOUS_ERROR = range(5)
_NO_TARGET, _NUMBER, _BINARY, _CLASSES = range(4)
_BINS = 1024


class Metrics:
    """Sums for each hosted learner in ``learners``, and over them in ``curve``, whose bins double."""

    def __init__(self, problem: Problem, hosted: range) -> None:
        self.kind, self.loss_unit, self.target_scale, classes = _NO_TARGET, 1.0, 1.0, 1
        self.model = model = problem.linear_model
        if model:
            self.kind = ("none", "number", "binary", "classes").index(model.loss.target)
            self.loss_unit, self.target_scale = model.loss_unit, model.target_scale
            classes = max(model.loss.outputs, 2)
        m, self.batch = len(hosted), model.batch if model else 1
        #: ``seen`` holds the sum of the targets, or the count of each class.
        self.learners = State(sums=np.zeros((m, 5)), seen=np.zeros((m, classes)), previous=np.zeros(m))
        self.curve = np.zeros((_BINS, 5))
        self.shift = 0  # a bin holds 2^shift rounds

    def snapshot(self) -> State:
        """Its part of a checkpoint, but for the curve, which is a sum over learners."""
        return State(format=FORMAT, learners=self.learners, shift=self.shift)

    def restore(self, saved: State, curves: list[Array]) -> None:
        """Continue from a :meth:`snapshot`, and from the curves of the ranks that this one succeeds."""
        self.learners, self.shift = saved.learners, saved.shift
        for curve in curves:
            self.curve += curve

    def add(self, feedback: Feedback, rounds: int) -> tuple[int, int] | None:
        """Count a chunk's first rounds. Returns the first (round, hosted learner) with a loss not finite."""
        while (feedback.start + rounds - 1) >> self.shift >= _BINS:
            self.curve = np.vstack([self.curve[::2] + self.curve[1::2], np.zeros((_BINS // 2, 5))])
            self.shift += 1
        losses, own = np.ascontiguousarray(feedback.losses[:rounds], dtype=float), self.learners
        if feedback.predictions is not None and feedback.targets is not None:
            predictions, targets, batch = feedback.predictions, feedback.targets, self.batch
        else:
            predictions, targets, batch = np.zeros((losses.size, 1)), np.zeros(losses.size), 1
        truth = targets
        if self.model and feedback.true_targets is not None:
            truth = feedback.true_targets.ravel()
            values = self.model.loss.evaluate(predictions, truth)[0]
            losses = values.reshape(-1, losses.shape[1], batch)[:rounds].sum(axis=2)
        arrays = losses, predictions, truth, targets, own.sums, own.seen, own.previous, self.curve
        bad = _add(self.kind, batch, feedback.start, self.shift, *arrays)
        return None if bad < 0 else (feedback.start + bad // len(own.sums) + 1, bad % len(own.sums))

    def means(self, sums: Array) -> dict[str, Any]:
        """Means in the target's units, from sums whose last axis is the columns."""
        with np.errstate(invalid="ignore"):
            means = np.moveaxis(sums / sums[..., SAMPLES, None], -1, 0)
        found = {"samples": sums[..., SAMPLES].astype(int), "mean_loss": means[LOSS] * self.loss_unit}
        if self.kind == _NUMBER:
            names = "rmse", "rmse_running_mean", "rmse_previous_target"
            found |= dict(zip(names, np.sqrt(means[ERROR:]) * self.target_scale, strict=True))
        elif self.kind != _NO_TARGET:
            names = "accuracy", "accuracy_majority", "accuracy_previous_target"
            found |= dict(zip(names, 1 - means[ERROR:], strict=True))
        return found

    def table(self, curve: Array, rounds: int) -> dict[str, Any]:
        """The metrics of each bin of a curve, by the bin's last round."""
        ends = np.minimum(np.arange(1, ((rounds - 1) >> self.shift) + 2) << self.shift, rounds)
        return {"round": ends} | self.means(curve[: len(ends)])


@kernel
def _largest(values: Array, row: int) -> int:
    best = 0
    for c in range(1, values.shape[1]):
        if values[row, c] > values[row, best]:
            best = c
    return best


@kernel
def _add(
    kind: int,
    batch: int,
    start: int,
    shift: int,
    losses: Array,
    predictions: Array,
    targets: Array,
    learned: Array,
    sums: Array,
    seen: Array,
    previous: Array,
    curve: Array,
) -> int:
    rounds, learners = losses.shape
    for t in range(rounds):
        place = (start + t) >> shift
        for i in range(learners):
            if not math.isfinite(sums[i, LOSS] + losses[t, i]):
                return t * learners + i
            samples = error = mean_error = previous_error = 0.0
            for row in range((t * learners + i) * batch, (t * learners + i + 1) * batch):
                y = targets[row]
                if math.isnan(y):
                    continue
                if kind == _NUMBER:
                    error += (predictions[row, 0] - y) ** 2
                    mean_error += (seen[i, 0] / max(sums[i, SAMPLES] + samples, 1.0) - y) ** 2
                    previous_error += (previous[i] - y) ** 2
                    y = learned[row]  # the baselines are spared outliers as the model is
                    seen[i, 0] += y
                elif kind != _NO_TARGET:
                    y = max(y, 0.0)
                    guess = int(predictions[row, 0] > 0) if kind == _BINARY else _largest(predictions, row)
                    error += guess != y
                    mean_error += _largest(seen, i) != y
                    previous_error += previous[i] != y
                    seen[i, int(y)] += 1
                previous[i] = y
                samples += 1
            gains = samples, losses[t, i], error, mean_error, previous_error
            for column in range(5):
                sums[i, column] += gains[column]
                curve[place, column] += gains[column]
    return -1
