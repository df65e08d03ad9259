"""Test-then-train metrics, beside those of predictors that need no learning."""

from typing import Any

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.problems.base import Feedback, Problem
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.runtime import tally
from mpidooco.runtime.tally import CURVE_COLUMNS, ERROR, LEARNED, LOSS, NO_TARGET, NUMBER, SAMPLES, TRUE
from mpidooco.storage.folder import FORMAT

_BINS = 1024


class Metrics:
    """Sums for each hosted learner in ``learners``, and over them in ``curve``, whose bins double."""

    def __init__(self, problem: Problem, hosted: range) -> None:
        self.kind, self.loss_unit, self.target_scale, classes = NO_TARGET, problem.loss_unit, 1.0, 1
        self.model = model = problem.linear_model
        if model:
            self.kind = ("none", "number", "binary", "classes").index(model.loss.target)
            self.target_scale = model.target_scale
            classes = model.loss.outputs
        rows = problem.unprotected.linear_model
        m, self.batch, self.delay = len(hosted), rows.batch if rows else 1, problem.feedback_delay
        self.honest = max(problem.learners - problem.liars - hosted.start, 0)  # the first so many here
        #: ``seen`` holds the moments of the targets, or the count of each class.
        self.learners = State(
            sums=np.zeros((m, 2, tally.COLUMNS)),
            seen=np.zeros((m, max(classes, 3))),
            previous=np.zeros(m),
            pending=np.full((m, self.delay if model else 0, self.batch), np.nan),
        )
        self.curve = np.zeros((_BINS, CURVE_COLUMNS))
        self.shift = 0  # a bin holds 2^shift rounds

    def snapshot(self) -> State:
        """Its part of a checkpoint, but for the curve, which is a sum over learners."""
        return State(format=FORMAT, learners=self.learners, shift=self.shift)

    def restore(self, saved: State, curves: list[Array]) -> None:
        """Continue from a :meth:`snapshot`, and from the curves of the ranks that this one succeeds."""
        self.learners = self._upgraded(saved.learners) if saved.format == 1 else saved.learners
        self.shift = saved.shift
        for curve in curves:
            self.curve += curve

    def _upgraded(self, old: State) -> State:
        """Format 1 knew neither the previous row nor the targets' spread, so those stay unknown."""
        own = self.learners
        own.sums[..., :CURVE_COLUMNS], own.sums[..., CURVE_COLUMNS:] = old.sums[:, None], np.nan
        own.seen[:, : old.seen.shape[1]], own.previous[:] = old.seen, old.previous
        if self.kind == NUMBER:
            own.seen[:, tally.COUNT], own.seen[:, tally.SQUARES] = old.sums[:, SAMPLES], np.nan
        return own

    def add(self, feedback: Feedback, rounds: int) -> tuple[int, int] | None:
        """Count a chunk's first rounds. Returns the first (round, hosted learner) with a loss not finite."""
        while (feedback.start + rounds - 1) >> self.shift >= _BINS:
            self.curve = np.vstack(
                [self.curve[::2] + self.curve[1::2], np.zeros((_BINS // 2, CURVE_COLUMNS))]
            )
            self.shift += 1
        own, m = self.learners, len(self.learners.sums)
        losses = np.array([feedback.losses[:rounds]] * 2, dtype=float)
        if feedback.predictions is not None and feedback.targets is not None:
            predictions, targets = feedback.predictions, np.array([feedback.targets] * 2)
        else:
            predictions, targets = np.zeros((rounds * m, 1)), np.zeros((2, rounds * m))
        units = feedback.samples.units if isinstance(feedback, LinearFeedback) else None
        if (
            self.model
            and isinstance(feedback, LinearFeedback)
            and (units or feedback.true_targets is not None)
        ):
            targets[TRUE] = feedback.samples.scored().ravel()
            values = self.model.loss.evaluate(predictions, targets[TRUE])[0]
            values = values if feedback.weights is None else values * feedback.weights[:, None]
            values = (
                values * units.scales.reshape(-1, 1) ** (self.model.loss.degree or 0) if units else values
            )
            losses[TRUE] = values.reshape(-1, m, self.batch)[:rounds].sum(axis=2)
        if self.model and self.model.loss.linked:
            predictions = self.model.loss.link(predictions.copy())
        if self.honest < m:
            losses[..., self.honest :] = 0
            targets.reshape(2, -1, m, self.batch)[:, :, self.honest :] = np.nan
        before = np.zeros(0) if feedback.row_before is None or self.delay else feedback.row_before.ravel()
        if units:
            before, targets[:], losses[LEARNED] = units.last.ravel(), units.truth.ravel(), losses[TRUE]
            predictions = units.offsets.reshape(-1, 1) + units.scales.reshape(-1, 1) * predictions
        kept = bool(units), own.sums, own.seen, own.previous, own.pending, self.curve
        bad = tally.add(self.kind, feedback.start, self.shift, losses, predictions, targets, before, *kept)
        return None if bad < 0 else (feedback.start + bad // m + 1, bad % m)

    def means(self, sums: Array) -> dict[str, Any]:
        """Means in the target's units, from sums whose last axis is the columns."""
        with np.errstate(invalid="ignore"):
            means = np.moveaxis(sums / sums[..., SAMPLES, None], -1, 0)
        found = {"samples": sums[..., SAMPLES].astype(int), "mean_loss": means[LOSS] * self.loss_unit}
        if self.kind == NUMBER:
            names = "rmse", "rmse_running_mean", "rmse_previous_target", "rmse_previous_row"
            found |= dict(zip(names, np.sqrt(means[ERROR:]) * self.target_scale, strict=False))
        elif self.kind != NO_TARGET:
            names = "accuracy", "accuracy_majority", "accuracy_previous_target", "accuracy_previous_row"
            found |= dict(zip(names, 1 - means[ERROR:], strict=False))
        return found

    def totals(self, sums: Array, seen: Array) -> dict[str, Any]:
        """The summary's figures, from all learners' ``sums`` and ``seen``."""
        sums = sums.sum(axis=0)
        if sums[TRUE, tally.ROW_ERROR] == sums[TRUE, tally.PREVIOUS_ERROR]:  # it is no other predictor
            sums = sums[:, :CURVE_COLUMNS]
        true, learned = self.means(sums[TRUE]), self.means(sums[LEARNED]) | self._constant(seen)
        return learned if np.array_equal(sums[0], sums[1], equal_nan=True) else true | {"as_learned": learned}

    def _constant(self, seen: Array) -> dict[str, Any]:
        """How the best constant prediction, in hindsight, does."""
        if self.kind == NO_TARGET or not seen.any():
            return {}
        if self.kind != NUMBER:
            return {"accuracy_constant": seen.sum(axis=0).max() / seen.sum()}
        totals, counts, squares = seen.T
        between = counts * (totals / np.maximum(counts, 1) - totals.sum() / counts.sum()) ** 2
        return {"rmse_constant": np.sqrt((squares + between).sum() / counts.sum()) * self.target_scale}

    def table(self, curve: Array, rounds: int) -> dict[str, Any]:
        """The metrics of each bin of a curve, by the bin's last round."""
        ends = np.minimum(np.arange(1, ((rounds - 1) >> self.shift) + 2) << self.shift, rounds)
        return {"round": ends} | self.means(curve[: len(ends)])
