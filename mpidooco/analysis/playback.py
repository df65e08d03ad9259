"""A run's decisions, a chunk at a time: read where they were recorded, and otherwise played again."""

import dataclasses
import math
from collections.abc import Iterator
from copy import copy

import numpy as np
from msgspec.structs import replace

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import Experiment, prepare
from mpidooco.storage.folder import Run
from mpidooco.storage.origin import at_origin
from mpidooco.storage.records import read_records

#: The first round of a chunk, counting from 0, and all learners' decisions ``[rounds, n, d]`` in it.
Plays = Iterator[tuple[int, Array]]

_SNAPSHOTS = 400


class Unplayable(InputError):
    """The run's data or code is gone or has changed, or it never had results."""


def rebuild(run: Run, world: World, trust: bool = False) -> Experiment:
    """The run's problem, network and algorithm, dealt to the ranks of this world. Collective."""
    if run.summary.get("served"):
        raise Unplayable(f"{run.folder} is the folder of a service, which keeps no records to read again")
    if run.summary["status"] == "failed" or not run.summary["rounds"]:
        cause = run.summary.get("error") or "it failed, or has not ended yet"
        raise Unplayable(f"the run in {run.folder} has no results: {cause}")
    if not (run.settings.problem or run.settings.data):
        raise Unplayable(f"the run in {run.folder} took its data from generators, which cannot be read again")
    world.hosted(run.summary["learners"])
    origin = world.together(lambda: at_origin(run.folder, trust))
    # A rank of liars would have no loss to add, and a sparse model scores other learners' rows where it is.
    dealt = World() if run.settings.liars or run.settings.algorithm == "relay" else world
    try:
        with origin:
            settings, plays = replace(run.settings, ranks=None), "decisions" not in run.settings.record
            return world.together(lambda: prepare(settings, dealt, run.folder, plays=plays))
    except InputError as error:
        raise Unplayable(f"cannot rebuild the run in {run.folder}: {error}") from None


def check_loss(run: Run, experiment: Experiment, loss: float) -> None:
    """Refuse decisions or data whose summed loss is not the one that the run saved."""
    saved, samples = run.summary.get("as_learned", run.summary)["mean_loss"], run.summary["samples"]
    if own := run.summary.get("personal"):
        saved, samples = own["shared_mean_loss"], own["samples"]
    elif run.settings.ahead:  # it saved only the forecasts' loss, which is not in the sites' own scales
        return
    found = loss * experiment.problem.loss_unit / max(samples, 1)
    if saved is not None and not math.isclose(found, saved, rel_tol=1e-6, abs_tol=1e-14):
        raise Unplayable(
            f"the run in {run.folder} saved a mean loss of {saved:.9g}, but now it comes to {found:.9g}: "
            "its data or its code has changed since"
        )


class _Honest(Experiment):
    @property
    def hosted(self) -> range:
        return range(self.problem.learners)


def _measured(experiment: Experiment) -> Experiment:
    whole, liars = experiment.problem.unprotected, experiment.problem.liars
    if not liars:
        return dataclasses.replace(experiment, problem=whole)
    honest = copy(whole)
    vars(honest).update(learners=whole.learners - liars, liars=liars, feedback=whole.feedback)
    return _Honest(**vars(dataclasses.replace(experiment, problem=honest)))


class Playback:
    """One pass over a run. On the way it notes the disagreement and, in a replay, experts and bytes."""

    def __init__(self, run: Run, experiment: Experiment, replay: bool) -> None:
        self.run, self._played, self.rounds = run, experiment, run.summary["rounds"]
        #: Without any liars, whose decisions and losses count in no regret, and with the exact losses.
        self.experiment = _measured(experiment)
        self.replayed = (replay and not run.settings.privacy) or "decisions" not in run.settings.record
        #: The root mean square distance of the learners' decisions from their mean, in each round.
        self.disagreement = np.zeros(self.rounds)
        self._weights: dict[int, Array] = {}
        self._sent: dict[int, float] = {}

    def __iter__(self) -> Plays:
        for start, x in self._replay() if self.replayed else self._read():
            spread = x - x.mean(axis=1, keepdims=True)
            self.disagreement[start : start + len(x)] = np.sqrt(np.vecdot(spread, spread).mean(axis=1))
            yield start, x

    def experts(self) -> tuple[Array, Array] | None:
        """Some rounds, and the first learner's weights ``[rounds, K]`` on its experts in them."""
        if not self._weights:
            return None
        width = max(map(len, self._weights.values()))
        padded = [np.pad(weights, (0, width - len(weights))) for weights in self._weights.values()]
        return np.array(list(self._weights)), np.array(padded)

    def expert_names(self) -> list[str]:
        return self._played.algorithm.expert_names() if self._weights else []

    def sent(self) -> tuple[Array, Array]:
        """Some rounds, and the bytes that all had sent by their ends. Unless replayed, at an even pace."""
        rounds = np.unique(np.linspace(1, self.rounds, _SNAPSHOTS).astype(int))
        known = {0: 0} | self._sent | {self.rounds: self.run.summary["bytes_sent"]}
        return rounds, np.interp(rounds, list(known), list(known.values()))

    def _read(self) -> Plays:
        problem = self.experiment.problem
        length = max(1, min(2**19 // (problem.learners * problem.dimension), 4096))
        for start in range(0, self.rounds, length):
            rounds, learners = range(start, min(start + length, self.rounds)), range(problem.learners)
            yield start, read_records(self.run.folder, "decisions", rounds, learners, problem.dimension)

    def _replay(self) -> Plays:
        experiment, world, algorithm = self._played, self._played.world, self._played.algorithm
        mix = Exchange(experiment.network, world, experiment.settings.stall_timeout)
        engine, honest = Engine(algorithm, mix, watched=True), self.experiment.problem.learners
        stride, loss = -(-self.rounds // _SNAPSHOTS), 0.0
        sent: dict[int, int] = {}

        def watch(t: int, rounds: int, x: Array, state: State) -> None:
            played[:, t - start : t - start + rounds] = x[:, None]
            if -t % stride < rounds:
                sent[t] = mix.traffic[1]
                if (weights := algorithm.experts(state)) is not None:
                    self._weights[t + 1] = np.array(weights[0])

        while engine.t < self.rounds:
            start, feedback = engine.t, engine.read()
            rounds = min(feedback.rounds, self.rounds - start)
            played = np.empty((len(engine.hosted), rounds, engine.problem.dimension))
            world.barrier()
            engine.play(feedback, rounds, watch)
            loss += feedback.losses[:rounds, :honest].sum()
            yield start, world.join(played, engine.problem.learners)[:honest].swapaxes(0, 1)
        engine.mix.close()
        parts = world.share(sent)
        self._sent = {t: sum(part[t] for part in parts) for t in sent if all(t in part for part in parts)}
        check_loss(self.run, experiment, sum(world.share(loss)))
