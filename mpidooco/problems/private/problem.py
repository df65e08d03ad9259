"""A linear model whose rows show only through one clipped, noisy gradient each.

Whatever an algorithm computes, sends and saves is a function of those gradients, and so is as private.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem
from mpidooco.problems.feedback import Feedback
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.private.budget import Budget
from mpidooco.problems.private.noise import Filter, Noise


class PrivateProblem(Problem):
    """It is no ``linear_model``, and is not ``nonnegative``, so nothing asks it for rows or for losses."""

    def __init__(self, source: LinearProblem, budget: Budget, clip: float) -> None:
        assert source.rounds is not None
        self.source, self.clip, self.shaping = source, clip, Filter(source.rounds)
        self.learners, self.rounds, self.domain = source.learners, source.rounds, source.domain
        self.l2, self.strong_convexity, self.batch = source.l2, source.strong_convexity, source.batch
        self.sites, self.graph, self.notes = source.sites, source.graph, source.notes
        #: Of z. Replacing a row moves its round's gradient by at most twice the clip.
        self.deviation = budget.multiplier * 2 * clip * self.shaping.sensitivity
        # A constant step, since only then does the noise cancel. It weighs the noise that is left in the
        # sum of the gradients against their own spread, and stays stable for any batch.
        spread = clip * math.sqrt(self.batch * source.rounds / self.learners)
        left = self.deviation * self.shaping.summed
        step = min(0.6 / math.hypot(left, spread), 0.5 / (self.batch * clip + self.l2))
        self.privacy = budget._asdict() | {"clip": clip, "deviation": self.deviation, "step": step}
        self._noise: dict[range, Noise] = {}

    def unlock(self, hosted: range, keys: Sequence[bytes]) -> None:
        """Give these learners their secret keys. Without them there is no feedback."""
        self._noise[hosted] = Noise(keys, self.dimension, self.shaping)

    @property
    def unprotected(self) -> Problem:
        return self.source

    @property
    def loss_unit(self) -> float:
        """No loss is reported."""
        return math.nan

    @property
    def numbers_per_round(self) -> int:
        return self.source.numbers_per_round

    def feedback(self, start: int, stop: int, hosted: range) -> Feedback:
        return PrivateFeedback(self, start, stop, hosted)

    def gradient_bound(self, hosted: range) -> float:
        """From the settings alone. The noise has no bound, so it counts with twice its usual length."""
        penalty = self.l2 * self.domain.radius if self.l2 else 0.0
        return self.batch * self.clip + 2 * self.deviation * math.sqrt(self.dimension) + penalty

    def release(self, clipped: Array, rounds: range, hosted: range) -> Array:
        """The noisy sum, on a grid so coarse that the last bits of a float say nothing of the rows."""
        held = next(held for held in self._noise if hosted.start in held)
        noise = sum(map(self._noise[held], rounds), np.zeros((len(held), 1)))
        noise = noise[hosted.start - held.start : hosted.stop - held.start]
        grid = 2.0 ** (math.frexp(self.deviation)[1] - 16)
        return np.rint((clipped + self.deviation * noise) / grid) * grid + 0.0  # no sign on a zero


class PrivateFeedback(Feedback):
    """The losses that it reports are zeros, and its targets say only where there is a row."""

    def __init__(self, problem: PrivateProblem, start: int, stop: int, hosted: range) -> None:
        self._problem, self._hosted = problem, hosted
        self._source = problem.source.feedback(start, stop, hosted)
        super().__init__(start, self._source.rounds, len(hosted))
        self.targets = np.where(np.isnan(self._source.targets), np.nan, 0.0)
        self.predictions = np.zeros((len(self.targets), 1))
        self._released: Array | None = None

    def reveal(self, x: Array, rounds: int = 1) -> None:
        self._x, self._rounds, self._released = np.array(x, float), range(self.t, self.t + rounds), None
        self.t += rounds

    @property
    def gradient(self) -> Array:  # type: ignore[override]
        """Made when it is asked for, which under a delay is only once the label has come."""
        if self._released is None:
            clipped = sum(map(self._clipped, self._rounds), np.zeros_like(self._x))
            self._released = self._problem.release(clipped, self._rounds, self._hosted)
            self._released += len(self._rounds) * self._problem.l2 * self._x
        return self._released

    def _clipped(self, t: int) -> Array:
        """The sum of a round's gradients, each row's at most the clip long. One that overflows is 0."""
        source, clip = self._source, self._problem.clip
        source.t = t + 1
        slopes, (rows, _) = source.borrow_probe(self._x[:, None], 0).slopes, source.rows()
        assert slopes is not None
        slopes = slopes[:, :, 0]
        lengths = np.sqrt(np.vecdot(slopes, slopes) * np.vecdot(rows, rows))[..., None]
        if not (finite := np.isfinite(lengths)).all():
            slopes, rows, lengths = (np.where(finite, each, 0) for each in (slopes, rows, lengths))
        return ((slopes * (clip / np.maximum(lengths, clip))).mT @ rows).reshape(self._x.shape)

    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        raise InputError(
            "the algorithm asks for values of the loss, or for gradients at other points, "
            "but --privacy releases one noisy gradient a round and nothing else"
        )
