"""A Learner's rounds as feedback: when they are handed over, and again when a late label is due."""

from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.streams.live_rows import LiveRows, row_weights
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem
from mpidooco.problems.feedback import Feedback
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.problems.live import LiveFeedback, LossFunction, no_loss
from mpidooco.problems.samples import Samples
from mpidooco.runtime.pending import Example

_NO_TARGET: Any = object()


class RowBuffer:
    """One round of rows. Dense ones of the same number reuse a feedback, which is slow to make."""

    def __init__(self, model: LinearProblem) -> None:
        self.model, self._kind = model, (0, False)

    def holding(self, rows: Array | sparse.csr_array, weights: Array | None) -> LinearFeedback:
        """A feedback with these rows, whose targets are yet to be written."""
        kind = rows.shape[0], weights is not None
        if type(rows) is not np.ndarray:
            feedback = self._new(rows, *kind)
        else:
            if kind != self._kind or not kind[0]:
                self._dense, self._kind = self._new(np.empty((1, 1, *rows.shape)), *kind), kind
            feedback = self._dense
            feedback.layout[0][:], feedback.t = rows, 0
        if feedback.weights is not None:
            feedback.weights[:] = weights
        return feedback

    def _new(self, features: Array | sparse.csr_array, batch: int, weighted: bool) -> LinearFeedback:
        if not batch:
            raise InputError("features of the shape [0, width]: for no sample, call observe_nothing")
        targets, weights = np.empty((2, 1, 1, batch))
        samples = Samples(features, targets, weights=weights if weighted else None)
        return LinearFeedback(samples, self.model.loss, self.model.l2, 0)


class LiveRounds:
    """The :class:`Past` of a Learner. Its rounds cannot be read again, so the examples hold them."""

    def __init__(self, problem: Problem) -> None:
        self.model = model = problem.linear_model
        promised = problem.nonnegative and not model
        self._now, self._then = (
            LiveFeedback(problem.dimension, problem.l2, no_loss, promised) for _ in range(2)
        )
        self.checks = LiveRows(model.width, model.loss) if model else LiveRows(None)
        if model:
            self._rows, self._late_rows = RowBuffer(model), RowBuffer(model)

    def of_rows(self, features: Any, target: Any = _NO_TARGET, weight: Any = None) -> LinearFeedback:
        """Without a target, the rows have no sample yet."""
        if self.model is None:
            raise InputError("for rows, create the Learner with a `loss`")
        try:
            rows = self.checks.features(features)
            feedback = self._rows.holding(
                rows, None if weight is None else row_weights(weight, rows.shape[0])
            )
            self._label(feedback, target)
        except InputError as error:
            raise InputError(f"the Learner was given {error}") from None
        self._latest = feedback
        return feedback

    def of_function(self, function: LossFunction) -> LiveFeedback:
        if not callable(function):
            raise InputError(f"a {type(function).__name__} is not a function x -> (loss, gradient)")
        self._now.function, self._now.anywhere = function, True
        return self._now

    def of_gradient(self, gradient: Any) -> LiveFeedback:
        self._gradient = gradient
        self._now.function, self._now.anywhere = lambda x: (0.0, gradient), False
        return self._now

    def of_nothing(self) -> Feedback:
        return self.of_rows(np.zeros(self.model.width)) if self.model else self.of_function(no_loss)

    def keep(self, example: Example, feedback: Feedback) -> None:
        if feedback.targets is not None:
            values, indptr, indices = self._latest.layout
            parts = {"features": values, "indptr": indptr, "indices": indices}
            parts |= {"targets": feedback.targets, "weights": feedback.weights}
            example.arrays |= {name: part[None].copy() for name, part in parts.items() if part is not None}
        elif not self._now.anywhere:
            example.arrays["gradient"] = np.array(self._gradient, float, ndmin=2)
        elif self._now.function is not no_loss:
            example.function = self._now.function

    def recall(self, example: Example) -> Feedback:
        arrays, feedback = example.arrays, self._then
        if "features" in arrays:
            return self._rows_of(example)
        feedback.function, feedback.anywhere = example.function or no_loss, "gradient" not in arrays
        if "gradient" in arrays:
            feedback.function = lambda x: (0.0, arrays["gradient"][0])
        return feedback

    def labelled(self, example: Example, target: Any) -> LinearFeedback:
        """:meth:`recall`, for rows that came without their target."""
        feedback = self._rows_of(example)
        try:
            self._label(feedback, target)
        except InputError as error:
            raise InputError(f"the Learner was given {error}") from None
        return feedback

    def _rows_of(self, example: Example) -> LinearFeedback:
        rows, targets = example.arrays["features"][0], example.arrays["targets"][0]
        if "indptr" in example.arrays:
            parts = rows[0], example.arrays["indices"][0], example.arrays["indptr"][0]
            rows = sparse.csr_array(parts, shape=(len(targets), self.checks.width))
        feedback = self._late_rows.holding(rows, example.arrays.get("weights", [None])[0])
        feedback.targets[:] = targets
        return feedback

    def _label(self, feedback: LinearFeedback, target: Any) -> None:
        if target is _NO_TARGET:
            feedback.targets[:], gaps = np.nan, True
        elif feedback.loss.target == "none":
            feedback.targets[:], gaps = 0.0, False
        else:
            gaps = self.checks.targets(target, feedback.targets)
        self.checks.admit(feedback.layout[0], feedback.targets, gaps, dense=feedback.layout[1] is None)
