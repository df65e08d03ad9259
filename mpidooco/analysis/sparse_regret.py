"""The regrets of a wide sparse model, from a replay in which no round makes a dense copy of it."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.algorithms.sparse import SparseAlgorithm
from mpidooco.analysis.bounds import theorem_bounds
from mpidooco.analysis.hindsight.solver import Hindsight
from mpidooco.analysis.playback import Playback, check_loss
from mpidooco.analysis.regret import Ledger, Wanted, regrets
from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.messaging.exchange import Exchange
from mpidooco.problems.domains import Domain
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.samples import Samples, Stream
from mpidooco.runtime.engine import Engine

#: Up to so many numbers in all of a run's decisions, they are evaluated as dense ones are.
_MOST_DENSE = 2**25
_SNAPSHOTS = 64


def too_wide(playback: Playback) -> bool:
    experiment = playback.experiment
    size = playback.rounds * experiment.problem.learners * experiment.problem.dimension
    return isinstance(experiment.algorithm, SparseAlgorithm) and size > _MOST_DENSE


class _Occurring(Stream):
    """A stream without the features that no row has, whose best weights are 0."""

    def __init__(self, problem: LinearProblem) -> None:
        self.whole = whole = problem.stream
        self.learners, self.rounds, self.batch = whole.learners, whole.rounds, whole.batch
        occurs = np.zeros(whole.width, bool)
        for samples in problem.chunks(range(whole.learners)):
            occurs[sparse.csr_array(samples.matrix()).indices] = True
        self.width, self.places = int(occurs.sum()), occurs.cumsum(dtype=np.int32) - 1

    @property
    def row_size(self) -> int:
        return self.whole.row_size

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        samples = self.whole.read(start, stop, hosted)
        rows = sparse.csr_array(samples.matrix())
        narrow = sparse.csr_array(
            (rows.data, self.places[rows.indices], rows.indptr), (rows.shape[0], self.width)
        )
        return dataclasses.replace(samples, features=narrow)


def measure_sparse(
    playback: Playback, wanted: Wanted, step: Callable[[], None]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """As ``measure_regret``, in one process that hosts all learners."""
    lengths, asked, given, switches, effort, survey = wanted
    if given is not None or survey:
        flag = "--survey" if survey else "--comparator"
        raise InputError(f"{flag} needs dense decisions, and this model is too wide for them")
    problem, whole = copy.copy(playback.experiment.problem.linear_model), np.array([0, playback.rounds])
    assert problem is not None
    problem.stream = _Occurring(problem)
    problem.width, problem.domain = problem.stream.width, Domain(problem.stream.width * problem.outputs)
    hindsight = Hindsight(dataclasses.replace(playback.experiment, problem=problem), playback.rounds, effort)
    ledger = Ledger(hindsight, given, switches or 0, problem.learners)
    ledger.least, ledger.fixed = None, _losses(problem, whole, hindsight.best.x)
    if ledger.grid and switches and (path := ledger.comparator.path):
        cuts = ledger.grid.best_cuts(switches)
        x = np.vstack([path(cut, cut + 1) for cut in cuts[:-1].tolist()])
        ledger.moving = _losses(problem, cuts, x)
        ledger.path_length = np.linalg.norm(np.diff(x, axis=0), axis=1).sum()
    else:
        ledger.moving = ledger.fixed
        ledger.comparator = dataclasses.replace(ledger.comparator, stand_in=switches is None)
    step()
    ledger.paid, ledger.own = _replay(playback)
    step()
    figures, curves = regrets(ledger, lengths, asked, step, network=False)
    sampled = "The disagreement" + (" and the learners' penalties are" if problem.l2 else " is")
    notes = [f"The model is wide. {sampled} interpolated between about {2 * _SNAPSHOTS} rounds."]
    notes += ["Dynamic regret needs --switches K."] * (switches is None)
    notes += ["Adaptive regret needs --interval LENGTH."] * (not lengths)
    return figures | {
        "tracking_error": None,
        "notes": notes,
        "bounds": theorem_bounds(playback.run, playback.experiment, lengths, None),
        "trivial_bounds": [],
    }, curves


def _losses(problem: LinearProblem, cuts: Array, x: Array) -> Array:
    """Each round's global loss at ``x[k]``, from the round ``cuts[k]`` on."""
    everyone, losses = range(problem.learners), np.zeros(cuts[-1])
    length = max(1, 2**19 // (problem.learners * problem.numbers_per_round))
    for first, end, point in zip(cuts[:-1].tolist(), cuts[1:].tolist(), x, strict=True):
        weights = np.ascontiguousarray(point.reshape(problem.outputs, -1).T)
        losses[first:end] = problem.learners * problem.l2 / 2 * (point @ point)
        for start in range(first, end, length):
            samples = problem.stream.read(start, min(start + length, end), everyone)
            values = problem.loss.evaluate(samples.matrix() @ weights, samples.targets.ravel())[0]
            values = values.reshape(samples.targets.shape) * (
                1 if samples.weights is None else samples.weights
            )
            losses[start : start + len(values)] += values.sum(axis=(1, 2))
    return losses


def _replay(playback: Playback) -> tuple[Array, Array]:
    """The global loss ``[rounds, n]`` at each learner's decision, and the sum ``[rounds]`` of their own."""
    experiment, rounds = playback.experiment, playback.rounds
    problem, n = experiment.problem.linear_model, experiment.problem.learners
    engine = Engine(experiment.algorithm, Exchange(experiment.network, experiment.world))
    assert engine.sparse is not None and problem is not None
    paid, own = np.zeros((rounds, n)), np.zeros(rounds)
    spaced = np.r_[np.linspace(1, rounds, _SNAPSHOTS), np.geomspace(1, rounds, _SNAPSHOTS)]
    sizes: dict[int, Array] = dict.fromkeys(np.unique(spaced.astype(int) - 1).tolist(), np.empty(0))
    while (start := engine.t) < rounds:
        feedback, stop = engine.read(), min(start + engine.chunk, rounds)
        shown = problem.feedback(start, stop, engine.hosted)
        for t in range(start, stop):
            if t in sizes:
                x = engine.model.data.reshape(n, -1)  # the learners' rows have the same columns
                sizes[t] = np.append(np.vecdot(x, x), np.sqrt(x.var(axis=0).sum()))
            for learner in range(n):
                shown.t = t
                engine.sparse.score(engine.state, shown, learner)
                paid[t, learner] = shown.row_losses.reshape(stop - start, -1)[t - start].sum()
            engine.play(feedback, 1)
        own[start:stop] = feedback.losses[: stop - start].sum(axis=1)
    check_loss(playback.run, experiment, own.sum())
    *squares, playback.disagreement = (
        np.interp(np.arange(rounds), list(sizes), column) for column in np.array(list(sizes.values())).T
    )
    playback.replayed, penalties = True, problem.l2 / 2 * np.transpose(squares)
    return paid + n * penalties, own + penalties.sum(axis=1)
