"""Predictions that wait for their labels, and the way back to their rounds' losses."""

import json
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem
from mpidooco.problems.feedback import Feedback

#: A round, or the id of a record.
Key = int | str
#: Past this many predictions that wait for a label by id, the oldest is forgotten.
MAX_PENDING = 100_000


@dataclass(slots=True)
class Example:
    """What was known in round ``t``, when the prediction was made. Each array is ``[m, ...]``."""

    t: int
    arrays: dict[str, Array]
    function: Callable[[Array], tuple[float, Array]] | None = None  # a Learner's loss, which no file can hold


class Pending(OrderedDict[Key, Example]):
    """The queue, oldest first."""

    def snapshot(self, learners: int) -> State:
        """All numbers in one array, as float64, which holds any index exactly."""
        if any(example.function for example in self.values()):
            raise InputError("losses given as functions are waiting out the delay, and cannot be saved")
        layout = [
            (key, example.t, {name: (a.shape[1:], a.dtype.str) for name, a in example.arrays.items()})
            for key, example in self.items()
        ]
        parts = [a.reshape(learners, -1) for example in self.values() for a in example.arrays.values()]
        return State(layout=json.dumps(layout), numbers=np.hstack([np.empty((learners, 0)), *parts]))

    def restore(self, saved: State) -> None:
        end = 0
        for key, t, fields in json.loads(saved.layout):
            example = self[key] = Example(t, {})
            for name, (shape, dtype) in fields.items():
                start, end = end, end + math.prod(shape)
                example.arrays[name] = (
                    saved.numbers[:, start:end].astype(dtype).reshape(len(saved.numbers), *shape)
                )


class Past(Protocol):
    """Where the loss of an earlier round comes from."""

    def keep(self, example: Example, feedback: Feedback) -> None:
        """Add to the example what :meth:`recall` will need of the round just revealed."""

    def recall(self, example: Example) -> Feedback:
        """A feedback whose next round to reveal is the example's."""


class Reread:
    """A problem's earlier rounds, read a second time, so that the queue need not hold their rows."""

    def __init__(self, problem: Problem, hosted: range, chunk: int) -> None:
        self.problem, self.hosted, self.chunk = problem, hosted, chunk
        self._late: Feedback | None = None

    def keep(self, example: Example, feedback: Feedback) -> None:
        self._current = feedback

    def recall(self, example: Example) -> Feedback:
        late, current, start = self._late, self._current, example.t - 1
        if late is None or late.t != start or start == late.start + late.rounds:
            stop = min(start + self.chunk, current.start + current.rounds)
            late = self._late = self.problem.feedback(start, stop, self.hosted)
            late.joint = self._joint
        return late

    def _joint(self, rows: Array) -> Array:
        return self._current.joint(rows)
