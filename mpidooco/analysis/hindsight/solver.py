"""The best fixed decision for an interval of rounds, in hindsight, and what it costs to find.

Work is counted in nominal microseconds, from the problem's sizes and not from a clock, so that the same run
gives the same figures on any machine and on any number of ranks.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mpidooco.analysis.hindsight.gradient import Minima, descend, magnitude
from mpidooco.analysis.hindsight.losses import WORKING_NUMBERS, ProbedSums, RowSums, round_numbers
from mpidooco.analysis.hindsight.newton import newton
from mpidooco.analysis.hindsight.quadratic import quadratic_work
from mpidooco.analysis.hindsight.rows import underdetermined
from mpidooco.analysis.hindsight.sums import RunningSums
from mpidooco.arrays import Array
from mpidooco.problems.domains import Domain
from mpidooco.problems.linear import LinearProblem
from mpidooco.runtime.experiment import Experiment

#: A minimum counts as exact if its gap is at most this share of it.
TOLERANCE = 1e-6
#: The work that one search may take at effort 1.
BUDGET = 5e6
#: The most weights for which Hessians are formed.
MAX_CURVED = 1500
_GRADIENT_STEPS = 200
#: Many classes are often all but separable, so that no affordable search ends. They get a share of the work.
_MANY_CLASSES, _MANY_WEIGHTS, _SHARE = 8, 150, 0.1


class Hindsight:
    """Minima of the global loss over intervals ``[start, stop)``, from round 0. Every call is collective."""

    def __init__(self, experiment: Experiment, rounds: int, effort: float = 1.0) -> None:
        self.experiment, self.rounds, self.budget = experiment, rounds, effort * BUDGET
        self.problem, self.domain, self.effort = experiment.problem, experiment.problem.domain, effort
        model = self.model = self.problem.linear_model
        outputs = model.loss.outputs if model else 1
        self._brief = outputs >= _MANY_CLASSES and self.problem.dimension > _MANY_WEIGHTS
        self._steps = (
            int(_GRADIENT_STEPS * np.clip(_SHARE * effort, _SHARE, 1)) if self._brief else _GRADIENT_STEPS
        )
        self.budget *= _SHARE if self._brief else 1
        self.sums = RunningSums(experiment, model, rounds) if model and self._has_sums(model) else None

    @cached_property
    def best(self) -> Minima:
        """The best fixed decision of the whole run."""
        return self.solve(np.array([0]), np.array([self.rounds]))

    def work(self, length: float) -> float:
        """What one interval of this length takes."""
        if self.sums:
            return 0.2 + self.sums.size / 60 + self.sums.squared * quadratic_work(self.domain, sliding=True)
        if self._takes_newton(length):
            return self._newton_work(length)
        return self._steps * self._gradient_work(length)

    def solve(self, starts: Array, stops: Array) -> Minima:
        """The minima. A gap within the tolerance is given as 0."""
        parts = zip(*self._batches(starts, stops), strict=True)
        return Minima(*map(np.concatenate, parts))

    def least(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        """The same values and gaps, without keeping the minimisers."""
        value, gap = zip(*((found.value, found.gap) for found in self._batches(starts, stops)), strict=True)
        return np.concatenate(value), np.concatenate(gap)

    def _batches(self, starts: Array, stops: Array) -> Iterator[Minima]:
        lengths, done, minimise = stops - starts, 0, self.sums.minima if self.sums else self._iterate
        while done < len(starts):
            longest = np.maximum.accumulate(lengths[done : done + 4096])
            fits = np.arange(1, len(longest) + 1) * self._numbers(longest) <= WORKING_NUMBERS
            part = slice(done, done + max(1, int(fits.sum())))
            (x, value, gap), first = minimise(starts[part], stops[part])
            yield Minima(x, value, np.where(gap <= TOLERANCE * magnitude(value, first) + 1e-14, 0.0, gap))
            done = part.stop

    def _iterate(self, starts: Array, stops: Array) -> tuple[Minima, Array]:
        count, length = len(starts), int((stops - starts).max())
        x, floor = np.tile(self.domain.start, (count, 1)), 0.0 if self.problem.nonnegative else -np.inf
        if warm := self._brief and "best" in vars(self):
            x[:] = self.best.x
        curved = self._takes_newton(length)
        sums: RowSums | ProbedSums
        if self.model:
            sums = RowSums(self.experiment, starts, stops, dense=curved)
        else:
            sums = ProbedSums(self.experiment, starts, stops)
        first = sums.sloped(np.arange(count), x, np.ones(count)).value
        if curved and isinstance(sums, RowSums):
            loose = underdetermined(sums.problem, stops - starts)
            return newton(sums.curved, sums.sloped, self.domain, x, floor, loose), first
        whole = length == self.rounds and not warm
        allowed = self.budget * (4 if self._brief else 1) if whole else self.budget / 100 / count
        fewest = min(5 * self._steps, _GRADIENT_STEPS) if whole else self._steps
        steps = int(np.clip(allowed / self._gradient_work(length), fewest, 20_000))
        return descend(sums.sloped, self.domain, x, steps, floor), first

    def _has_sums(self, model: LinearProblem) -> bool:
        if model.loss.form == "linear":
            return bool(self.problem.l2) or type(self.domain).minimise_linear is not Domain.minimise_linear
        solving = quadratic_work(self.domain, sliding=True) + self.problem.dimension**2 / 60
        affordable = self.problem.dimension <= MAX_CURVED and self.rounds * solving <= 20 * self.budget
        return model.loss.form == "squared" and affordable

    def _takes_newton(self, length: float) -> bool:
        """Newton's method is the surer, so it runs wherever the run's rounds can be covered that way."""
        if self.model is None or self.problem.dimension > MAX_CURVED:
            return False
        allowed = max(4 * self.budget * length / self.rounds, self._steps * self._gradient_work(length))
        return self._newton_work(length) <= allowed

    def _newton_work(self, length: float) -> float:
        model = self.model
        assert model is not None
        d, rows = model.dimension, length * model.learners * model.batch
        step = 3 * self._gradient_work(length) + (rows / 25_000 + 0.01) * d**2 + quadratic_work(self.domain)
        if self._brief:  # a Hessian has a block for each two classes, and the steps are many
            return 60 * (step + model.loss.outputs**2 * (10 + rows / 30))
        return step * (60 if model.loss.kinked else 12)

    def _gradient_work(self, length: float) -> float:
        problem = self.model
        if problem is None:
            return length * (30 + self.problem.learners * self.problem.numbers_per_round / 100)
        row = problem.loss.outputs * (0.04 + problem.stream.row_size / 800) + (problem.loss.code is None) / 2
        return length * problem.learners * problem.stream.batch * row + 0.3 + problem.dimension / 40

    def _numbers(self, lengths: Array) -> Array:
        """What one interval holds in memory, counted for all learners so that the ranks agree."""
        d = self.problem.dimension
        if self.sums or self.model is None:
            return np.full(len(lengths), 8 * (self.sums.size if self.sums else d))
        curved = self._takes_newton(lengths[-1])
        rows = lengths * self.problem.learners * round_numbers(self.model, curved)
        return rows + d * (d if curved else 4)
