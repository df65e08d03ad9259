"""What each learner makes of its model's scores, from its own earlier errors: shrinkage, and intervals."""

from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.runtime.intervals import Intervals
from mpidooco.runtime.shrinkage import Shrinkage
from mpidooco.storage.folder import read_json, write_json

NAME = "calibration.json"


class Calibration:
    """For the hosted learners. It does nothing unless the run has ``--ahead`` or ``--coverage``."""

    def __init__(self, problem: Problem, hosted: range, coverage: float | None) -> None:
        self.shrinkage: Shrinkage | None = None
        self.intervals: Intervals | None = None
        self._arrays: dict[str, Array] = {}
        self._promised = np.zeros((len(hosted), 0, 3))
        model, m, delay = problem.linear_model, len(hosted), problem.feedback_delay
        if model and model.stream.relative:
            self.shrinkage = Shrinkage(m, model.loss, delay)
            self._arrays |= {"record": self.shrinkage.state, "losses": self.shrinkage.waiting}
            self._arrays["latest"] = np.full((m, delay, 3), np.nan)  # the last rounds' scores and margins
        if coverage:
            if not model or model.loss.target != "number":
                raise InputError("--coverage gives intervals for numbers, and this run predicts none")
            self._unit = model.target_scale
            self.intervals = Intervals(m, coverage, delay, self._unit)
            self._arrays |= {
                "trackers": self.intervals.state,
                "errors": np.full((m, delay + 1, model.batch, 3), np.nan),
                "counts": np.zeros((m, 3)),  # the rows, those covered, and the sum of their widths
            }

    def inherit(self, start: dict[str, Array], hosted: range) -> None:
        """Go on from an earlier run's ``records`` and ``trackers``, which are NaN for a site that is new."""
        for name, part in ("records", self.shrinkage), ("trackers", self.intervals):
            if part and name in start:
                np.copyto(part.state, start[name][hosted], where=~np.isnan(start[name][hosted]))
        if "latest" in start:
            self._promised = start["latest"][hosted]

    def snapshot(self) -> State:
        return State(**self._arrays)

    def restore(self, saved: State) -> None:
        for name, array in self._arrays.items():
            array[:] = getattr(saved.calibration, name)

    def apply(self, feedback: Any, rounds: int) -> Array | None:
        """Shrink the predictions of a chunk's first rounds in place. Returns their intervals' margins."""
        if not self._arrays:
            return None
        assert isinstance(feedback, LinearFeedback)
        samples, loss = feedback.samples, feedback.loss
        scores = feedback.predictions.reshape(samples.targets.shape)[:rounds]
        if self.shrinkage:
            scores[..., 0] = self.shrinkage.follow(
                feedback.start, scores[..., 0], samples.targets[:rounds, :, 0]
            )
            self._hand_on(feedback.start, scores, slice(0, 1))
        if not self.intervals:
            return None
        predicted, truth = loss.link(scores.copy()), samples.scored()[:rounds]
        scales, spread, guesses = np.array(self._unit), np.ones(()), np.zeros(truth.shape)
        if units := samples.units:
            scales, spread = units.scales[:rounds], units.staleness[:rounds]
            guesses = np.where(np.isnan(truth), 0.0, 1.0 if loss.linked else scales / spread)
        spread = spread * spread_of(loss.name, predicted * scales if units else predicted)
        errors = (truth - predicted) * scales / spread
        margins = self.intervals.follow(
            feedback.start, errors, guesses[..., 0].copy(), self._arrays["errors"]
        )
        if self.shrinkage:
            self._hand_on(feedback.start, margins[:, :, 0], slice(1, 3))
        seen, covered = ~np.isnan(truth), (-margins[..., 0] <= errors) & (errors <= margins[..., 1])
        margins *= spread[..., None]
        tallies = np.stack([seen, covered, np.where(seen, margins.sum(axis=-1), 0)], axis=-1).sum(axis=2)
        counts = self._arrays["counts"]  # added round by round, so that the sums do not depend on the chunks
        counts[:] = np.concatenate([counts[None], tallies]).cumsum(axis=0)[-1]
        return margins

    def _hand_on(self, start: int, values: Array, columns: slice) -> None:
        """Put in ``values[rounds, m, ...]`` those that the earlier run made, and keep the last for the next.

        That run has since learned its last rows, which came after the forecasts of this one's first rounds.
        """
        values, latest = values.swapaxes(0, 1), self._arrays["latest"][..., columns]
        promised = self._promised[:, start : start + values.shape[1], columns]
        np.copyto(values[:, : promised.shape[1]], promised, where=~np.isnan(promised))
        latest[:] = np.hstack([latest, values])[:, values.shape[1] :]

    def results(self) -> dict[str, Array]:
        """What ``predict`` and the summary need of each learner."""
        found = {"shares": self.shrinkage.shares(), "records": self.shrinkage.state} if self.shrinkage else {}
        if self.shrinkage:
            found["latest"] = self._arrays["latest"]
        if self.intervals:
            found |= {"margins": self.intervals.lasting(), "counts": self._arrays["counts"]}
            found["trackers"] = self.intervals.state
        return found


def spread_of(loss: str, predictions: Array) -> Array:
    """What the errors of these predictions are in proportion to: for counts, the root of the mean."""
    return np.sqrt(np.maximum(predictions, 1e-3)) if loss == "poisson" else np.ones(predictions.shape)


def bounds(loss: str, predictions: Array, margins: Array) -> dict[str, Array]:
    """The columns of the intervals that have these ``margins[rows, 2]``."""
    lower = predictions - margins[:, 0]
    return {"lower": lower.clip(min=0) if loss == "poisson" else lower, "upper": predictions + margins[:, 1]}


def publish(folder: Path, parts: list[dict[str, Array]]) -> dict[str, float]:
    """Write the ranks' :meth:`Calibration.results`, and return the figures for the summary."""
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rows, covered, width = found.pop("counts", np.zeros((0, 3))).sum(axis=0)
    if found:
        write_json(folder / NAME, {name: np.nan_to_num(values).tolist() for name, values in found.items()})
    return {"coverage": float(covered / rows), "interval_width": float(width / rows)} if rows else {}


def read_calibration(folder: Path) -> dict[str, Array]:
    return {name: np.array(values, float) for name, values in read_json(folder, NAME).items()}
