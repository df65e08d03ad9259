"""The regrets of learners that seek one common decision, each on the global loss."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mpidooco.analysis.bounds import NO_BOUNDS, theorem_bounds
from mpidooco.analysis.comparators import (
    choose_comparator,
    fixed_comparator,
    minimisers_are_due,
    switching_comparator,
    unsettled,
)
from mpidooco.analysis.guard_bound import loss_bounds
from mpidooco.analysis.hindsight.losses import score
from mpidooco.analysis.hindsight.solver import TOLERANCE, Hindsight
from mpidooco.analysis.intervals import Found, Intervals, proven
from mpidooco.analysis.playback import Playback, check_loss
from mpidooco.analysis.survey import Survey
from mpidooco.analysis.switches import Grid
from mpidooco.arrays import Array
from mpidooco.storage.origin import superseded

_OF_A_PATH = "dynamic_regret", "network_dynamic_regret", "path_length", "tracking_error", "comparator"


class Wanted(NamedTuple):
    """What ``evaluate`` is to measure."""

    lengths: list[int]  # of the intervals
    asked: bool  # the user named them, so they get a larger budget
    comparator: Any
    switches: int | None
    effort: float
    survey: Survey | None


class Ledger:
    """What n learners and their comparators paid in each round, in the units of the stream."""

    def __init__(self, hindsight: Hindsight, given: Any, switches: int | None, n: int) -> None:
        self.hindsight, rounds = hindsight, hindsight.rounds
        self.grid = Grid(hindsight, switches) if switches else None
        if self.grid and switches:
            comparator = switching_comparator(self.grid, switches)
        else:
            comparator = fixed_comparator(hindsight) if switches == 0 else choose_comparator(hindsight, given)
        self.comparator = comparator
        minimisers = comparator.path is None or minimisers_are_due(hindsight)
        self.paid = np.zeros((rounds, n))  # f(t) at each learner's decision
        self.own, self.fixed, self.moving = np.zeros((3, rounds))
        self.least = np.zeros((2, rounds)) if minimisers else None  # each round's minimum, and its gap
        self.distance = np.zeros(n)
        self.path_length = self.penalty = 0.0
        self.outside = False  # whether the comparator leaves the domain
        self._last: Array | None = None

    def add(self, start: int, x: Array) -> Array:
        """Enter the decisions ``[rounds, n, d]``. Returns the comparator's."""
        problem, (rounds, n, d) = self.hindsight.problem, x.shape
        when, t = slice(start, start + rounds), np.arange(start, start + rounds)
        if self.least is not None:
            u, self.least[0, when], self.least[1, when] = self.hindsight.solve(t, t + 1)
        if self.comparator.path is not None:
            u = np.array(self.comparator.path(start, start + rounds), dtype=float)
            self.outside |= not np.allclose(problem.domain.project(u.copy()), u, rtol=1e-6, atol=1e-9)
        points = np.concatenate(
            [x, np.broadcast_to(self.hindsight.best.x, (rounds, 1, d)), u[:, None]], axis=1
        )
        losses, self.own[when] = score(self.hindsight.experiment, start, points)
        self.paid[when], self.fixed[when], self.moving[when] = losses[:, :n], losses[:, n], losses[:, n + 1]
        self.distance += np.linalg.norm(x - u[:, None], axis=2).sum(axis=0)
        steps = np.diff(u, axis=0, prepend=u[:1] if self._last is None else self._last)
        self.path_length, self._last = self.path_length + np.linalg.norm(steps, axis=1).sum(), u[-1:]
        self.penalty += problem.l2 / 2 * np.vecdot(x, x).sum()
        return u


def steps(lengths: list[int]) -> int:
    """The comparator, the replay, the grid of intervals, and each length."""
    return 3 + len(lengths) if lengths else 2


def measure_regret(
    playback: Playback, wanted: Wanted, step: Callable[[], None]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The figures, and cumulative curves. ``step`` is called as each of the :func:`steps` ends."""
    lengths, asked, given, switches, effort, survey = wanted
    hindsight = Hindsight(playback.experiment, playback.rounds, effort)
    ledger = Ledger(hindsight, given, switches, hindsight.problem.learners)
    step()
    for start, x in playback:
        u = ledger.add(start, x)
        if survey:
            survey.add(x, None if ledger.comparator.stand_in else u[:, None])
    if hindsight.problem.linear_model:
        check_loss(playback.run, playback.experiment, ledger.own.sum() - ledger.penalty)
    step()
    figures, curves = regrets(ledger, lengths, asked, step, network=survey is not None)
    if playback.run.settings.privacy:  # the run withheld its loss
        loss = (ledger.own.sum() - ledger.penalty) * hindsight.problem.loss_unit
        figures["mean_loss"] = loss / playback.run.summary["samples"]
        unmet = ["they assume exact gradients, and --privacy clips them and adds noise"]
        return figures | {"bounds": {"unmet": unmet}, "trivial_bounds": []}, curves
    if superseded(playback.run):
        return figures | {"bounds": NO_BOUNDS, "trivial_bounds": []}, curves
    path_length = None if ledger.outside or ledger.comparator.stand_in else float(ledger.path_length)
    figures["bounds"] = theorem_bounds(playback.run, playback.experiment, lengths, path_length)
    figures["bounds"] |= loss_bounds(playback.run, playback.experiment)
    figures["trivial_bounds"] = _trivial(figures["bounds"], hindsight)
    return figures, curves


def regrets(
    ledger: Ledger, lengths: list[int], asked: bool, step: Callable[[], None], network: bool
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The figures and curves of a complete ledger, with or without the ``network``'s adaptive regrets."""
    unit = ledger.hindsight.problem.loss_unit
    curves = {
        "static_regret": unit * np.cumsum(ledger.paid - ledger.fixed[:, None], axis=0),
        "dynamic_regret": unit * np.cumsum(ledger.paid - ledger.moving[:, None], axis=0),
        "network_regret": unit * np.cumsum(ledger.own - ledger.fixed),
        "network_dynamic_regret": unit * np.cumsum(ledger.own - ledger.moving),
    }
    figures: dict[str, Any] = {name: curve[-1] for name, curve in curves.items()}
    figures |= _beside_regret(ledger, unit) | {"notes": _notes(ledger), "tolerance": TOLERANCE}
    figures["lower_bounds"] = _inexact(ledger)
    payers = {"": ledger.paid} if ledger.paid.size else {}
    payers |= {"network_": ledger.own[:, None]} if network else {}
    for whose, paid in payers.items() if lengths else ():
        adaptive, weak = _adaptive(ledger, paid, lengths, asked, (lambda: None) if whose else step)
        each, name = 0 if whose else slice(None), f"{whose}adaptive_regret"
        figures[name] = {length: unit * found.regret[each] for length, found in adaptive.items()}
        figures[f"{whose}weakly_adaptive_regret"] = unit * weak.regret[each]
        named = {f"{name}.{length}": found for length, found in adaptive.items()}
        named[f"{whose}weakly_adaptive_regret"] = weak
        figures["lower_bounds"] += [name for name, found in named.items() if not found.exact]
    if ledger.comparator.stand_in:
        figures |= dict.fromkeys(_OF_A_PATH)
        curves = {name: curve for name, curve in curves.items() if name not in _OF_A_PATH}
    return figures, curves


def _trivial(bounds: dict[str, Any], hindsight: Hindsight) -> list[str]:
    """The bounds that are no less than n G D a round, which any decisions in the domain keep."""
    if not (bounds.get("G") and bounds.get("D")):
        return []
    most = hindsight.problem.loss_unit * hindsight.problem.learners * bounds["G"] * bounds["D"]
    spans = {name: (bounds.get(name), hindsight.rounds) for name in ("static_regret", "dynamic_regret")}
    for length, bound in (bounds.get("adaptive_regret") or {}).items():
        spans[f"adaptive_regret.{length}"] = bound, length
    return [name for name, (bound, rounds) in spans.items() if bound is not None and bound >= most * rounds]


def _adaptive(
    ledger: Ledger, paid: Array, lengths: list[int], asked: bool, step: Callable[[], None]
) -> tuple[dict[int, Found], Found]:
    """The strongly adaptive regret for each length, and the weakly adaptive regret."""
    hindsight = ledger.hindsight
    grid = ledger.grid = ledger.grid or Grid(hindsight, 0)
    floor = np.zeros(hindsight.rounds) if hindsight.problem.nonnegative else None
    intervals = Intervals(hindsight, paid, floor if ledger.least is None else np.subtract(*ledger.least))
    budget = math.inf if hindsight.sums else 4 * hindsight.budget / (1 if asked else len(lengths))
    adaptive = {}
    for length in lengths:
        step()
        adaptive[length] = intervals.strongly_adaptive(length, budget)
    weak, unproven = intervals.largest(grid.starts, grid.stops, grid.least, grid.gap)
    exact = grid.complete and proven(weak, unproven)
    return adaptive, Found(np.max([weak, *(found.regret for found in adaptive.values())], axis=0), exact)


def _beside_regret(ledger: Ledger, unit: float) -> dict[str, Any]:
    problem, own, fixed = ledger.hindsight.problem, ledger.own.sum(), ledger.fixed.sum()
    least, gap = (0.0, 0.0) if ledger.least is None else ledger.least.sum(axis=1)
    positive = least - gap > TOLERANCE * abs(own) and not unsettled(problem)
    figures = {
        "comparator": ledger.comparator.name,
        "path_length": ledger.path_length,
        "tracking_error": ledger.distance / len(ledger.paid),
        "competitive_ratio": own / least if positive else None,
        "best_fixed_loss": unit * fixed,
    }
    if problem.linear_model and problem.linear_model.loss.prices and not problem.l2:
        figures |= {"wealth": np.exp(-own), "best_constant_wealth": np.exp(-fixed)}
    return figures


def _inexact(ledger: Ledger) -> list[str]:
    static = np.append(ledger.paid.sum(axis=0), ledger.own.sum()) - ledger.fixed.sum()
    exact = proven(static, static + ledger.hindsight.best.gap)
    names = [] if exact else ["static_regret", "network_regret", "best_constant_wealth"]
    rough = ledger.least is not None and ledger.least[1].sum() > TOLERANCE * abs(ledger.own.sum())
    if not ledger.comparator.exact or (rough and ledger.comparator.path is None):
        names += ["dynamic_regret", "network_dynamic_regret"]
    return [*names, "competitive_ratio"] if rough else names


def _notes(ledger: Ledger) -> list[str]:
    notes = [ledger.comparator.note] if ledger.comparator.note else []
    if ledger.least is None and not notes and not unsettled(ledger.hindsight.problem):
        notes.append("The competitive ratio needs every round's minimum: --comparator minimisers finds them.")
    if ledger.outside:
        notes.append("The comparator leaves the run's domain, where no learner can follow it.")
    return notes
