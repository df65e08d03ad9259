"""``evaluate --survey``: how far paths move, and the other measures of Li, Xie and Li (2023)."""

from collections import defaultdict
from typing import Any

import numpy as np

from mpidooco.analysis.best_responses import BestResponses
from mpidooco.analysis.variation import variations
from mpidooco.arrays import Array
from mpidooco.problems.kinds import Game
from mpidooco.runtime.experiment import Experiment

_OF_THE_COMPARATOR = "weighted_path_length", "squared_path_length", "path_deviation"


class Survey:
    """It is shown a run's rounds in order, a chunk at a time."""

    def __init__(self, experiment: Experiment, rounds: int, beta: float) -> None:
        self.experiment, self.rounds, self.beta = experiment, rounds, beta
        problem = experiment.problem
        self.responses = BestResponses(problem, rounds) if isinstance(problem, Game) else None
        self.sums: dict[str, Any] = defaultdict(float)
        self.t, self.has_path = 0, True
        self._last: dict[str, Array] = {}

    def add(self, x: Array | None, u: Array | None) -> None:
        """The decisions ``[rounds, n, d]`` and the comparator's ``[rounds, 1 or n, d]``, where known."""
        if x is not None:
            self._switches(self._continued("decisions", x))
            if self.responses:
                self.responses.add(x)
        self.has_path &= u is not None
        if u is not None and self.has_path:
            self.t += len(u)
            self._path(self._continued("comparator", u))

    def extend(self, figures: dict[str, Any]) -> dict[str, Any]:
        """The run's other figures, with these."""
        own = dict(self.sums) | dict.fromkeys(() if self.has_path else _OF_THE_COMPARATOR)
        varied, notes = variations(self.experiment, self.rounds)
        if self.responses:
            own, notes = self.responses.regrets() | own, self.responses.notes + notes
        notes += [f"The weighted path length has beta = {self.beta:g}."] * self.has_path
        said = {
            "notes": figures["notes"] + notes,
            "lower_bounds": [*figures.get("lower_bounds", ()), *varied],
        }
        return figures | own | varied | said

    def _switches(self, x: Array) -> None:
        """(59), with three distances."""
        steps = np.diff(x, axis=0)
        squares = np.vecdot(steps, steps)
        self.sums["switching_cost"] += np.sqrt(squares).sum(axis=0)
        self.sums["switching_cost_l1"] += np.abs(steps).sum(axis=(0, 2))
        self.sums["switching_cost_squared"] += squares.sum(axis=0) / 2

    def _path(self, u: Array) -> None:
        """(47), (49) and C_T."""
        dynamics = self.experiment.problem.dynamics
        lengths = np.linalg.norm(np.diff(u, axis=0), axis=(1, 2))
        expected = u[:-1] if dynamics is None else u[:-1] @ np.transpose(dynamics)
        self.sums["weighted_path_length"] += (
            np.arange(self.t - len(lengths) + 1, self.t + 1) ** self.beta @ lengths
        )
        self.sums["squared_path_length"] += lengths @ lengths
        self.sums["path_deviation"] += np.linalg.norm(u[1:] - expected, axis=(1, 2)).sum()

    def _continued(self, name: str, path: Array) -> Array:
        """With the round before it, if there was one."""
        whole = np.concatenate([self._last.get(name, path[:0]), path])
        self._last[name] = path[-1:].copy()
        return whole
