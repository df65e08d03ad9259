"""Violation and regret where there are constraints, or a decision for each learner.

Equation numbers are those of Li, Xie and Li (2023). The dynamic comparator solves each round on its own. The
static one solves the sum of the rounds, within the constraints of every round.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mpidooco.analysis.equilibrium import Unsolved, solve
from mpidooco.analysis.survey import Survey
from mpidooco.arrays import Array
from mpidooco.problems.formulas import Formulas, RoundData, each
from mpidooco.problems.kinds import FunctionProblem, Game

if TYPE_CHECKING:
    from mpidooco.runtime.experiment import Experiment

MAX_STATIC_NUMBERS = 20_000_000
_PART_NUMBERS = 2**20


def measure(
    experiment: "Experiment", plays: Iterable[tuple[int, Array]], rounds: int, survey: Survey | None
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The final figures and their cumulative curves, from all learners' decisions ``(start, x[k, n, d])``."""
    problem = experiment.problem
    if not isinstance(problem, Formulas):
        for _ in plays:
            pass
        return {"notes": [f"No regret is defined for a problem of the kind {problem.kind}."]}, {}
    scores = _Scores(problem, rounds, survey)
    for start, x in plays:
        scores.add(start, x)
    curves = scores.curves()
    return {name: curve[-1] for name, curve in curves.items()} | {"notes": scores.notes}, curves


class _Scores:
    def __init__(self, problem: Formulas, rounds: int, survey: Survey | None) -> None:
        self.survey = survey
        self.problem, self.everyone = problem, range(problem.learners)
        self.notes: list[str] = []
        self.parts: dict[str, list[Array]] = defaultdict(list)
        self.dynamic, self.last = True, np.empty(0)
        self.static = None
        if rounds * problem.learners * problem.dimension > MAX_STATIC_NUMBERS:
            self.notes.append(f"No static regret: it is limited to T n d = {MAX_STATIC_NUMBERS:,}.")
        else:
            self.static = self._solve(
                "static", each(problem.over(0, rounds, self.everyone), lambda v: v[None])
            )

    def add(self, start: int, played: Array) -> None:
        problem = self.problem
        now = problem.over(start, start + len(played), self.everyone)
        best = self._solve("dynamic", each(now, lambda v: v[:, None])) if self.dynamic else None
        self.dynamic = best is not None
        if self.survey:
            self.survey.add(played, best)
        if best is not None:
            path = best if not start else np.concatenate([self.last, best])
            moves = np.linalg.norm(np.diff(path, axis=0, prepend=best[: int(not start)]), axis=(1, 2))
            self.parts["path_length"].append(moves)
            self.last = best[-1:]
        # Each learner is scored on every learner's cost, so take a few rounds at a time.
        width = played[0].size * (problem.learners if problem.shared or isinstance(problem, Game) else 1)
        length = max(1, _PART_NUMBERS // width)
        for first in range(0, len(played), length):
            part = slice(first, first + length)
            x, then = played[part], RoundData(**{name: values[part] for name, values in vars(now).items()})
            comparators = {"static": self.static, "dynamic": None if best is None else best[part]}
            for name, values in (*_regrets(problem, x, comparators, then), *_violations(problem, x, then)):
                self.parts[name].append(values)

    def curves(self) -> dict[str, Array]:
        curves = {
            name: np.concatenate(parts).cumsum(axis=0)
            for name, parts in self.parts.items()
            if self.dynamic or not ("dynamic" in name or name == "path_length")
        }
        if "net_violation" in curves:
            curves["net_violation"] = np.linalg.norm(np.maximum(curves["net_violation"], 0), axis=1)
        return curves

    def _solve(self, which: str, now: RoundData) -> Array | None:
        try:
            return solve(self.problem, now)[:, 0]
        except Unsolved as cause:
            self.notes.append(f"No {which} regret: {cause}.")
            return None


def _regrets(
    problem: Formulas, x: Array, comparators: dict[str, Array | None], now: RoundData
) -> Iterator[tuple[str, Array]]:
    """Each round's share of the regrets: (9) to (12), or in a game (51) and (52)."""
    paid = problem.charge(x, lambda: x, now)
    if isinstance(problem, FunctionProblem) and problem.shared:
        whole = problem.cost(x[:, :, None], each(now, lambda values: values[:, None])).sum(axis=2)
    for which, comparator in comparators.items():
        if comparator is None:
            continue
        best = np.broadcast_to(comparator, x.shape)
        least = problem.charge(best, best.view, now)
        if isinstance(problem, Game):
            yield f"{which}_regret", problem.deviate(x, best[:, None], now) - least
            continue
        yield "network_regret" if which == "static" else "network_dynamic_regret", (paid - least).sum(axis=1)
        if problem.shared:
            yield f"{which}_regret", whole - least.sum(axis=1, keepdims=True)
        else:  # every learner is charged the global loss, at the joint decision
            yield f"{which}_regret", (paid - least).sum(axis=1, keepdims=True).repeat(x.shape[1], axis=1)


def _violations(problem: Formulas, x: Array, now: RoundData) -> Iterator[tuple[str, Array]]:
    """Each round's share of (40), (41) and the sum in (42)."""
    if not problem.constraint_count:
        return
    g = problem.inequalities(x, now)
    if problem.shared:
        everyones = np.maximum(problem.inequalities(x[:, :, None], each(now, lambda v: v[:, None])), 0)
        copies = problem.learners / everyones.shape[2]  # of a constraint that is the same for all learners
        yield "violation", np.sqrt(copies * (everyones**2).sum(axis=(2, 3))).mean(axis=1)
        yield "absolute_violation", np.maximum(g, 0).sum(axis=(1, 2))
    else:
        yield "violation", np.linalg.norm(np.maximum(g.sum(axis=1), 0), axis=1)
        yield "absolute_violation", np.maximum(g.sum(axis=1), 0).sum(axis=1)
    yield "net_violation", g.reshape(len(g), -1) if problem.shared else g.sum(axis=1)
