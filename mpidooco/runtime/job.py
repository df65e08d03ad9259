"""One rank's work, from settings to a finished run folder."""

import platform
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError, RunError
from mpidooco.network.exchange import Exchange
from mpidooco.network.world import World
from mpidooco.problems.linear import LinearFeedback, LinearProblem
from mpidooco.runtime import faults, summary
from mpidooco.runtime.engine import Engine, rehearse
from mpidooco.runtime.experiment import NETWORK_FILE, Experiment, prepare
from mpidooco.runtime.folder import write_json, write_table
from mpidooco.runtime.progress import Progress
from mpidooco.runtime.records import Recorder
from mpidooco.runtime.tally import Tally
from mpidooco.settings import Settings

_NO_FAULT = -(2**62)


def execute(settings: Settings, world: World, folder: Path, progress: bool, live: Any = None) -> None:
    """Run on every rank of the world, in a folder that has been claimed."""
    speaks = progress and world.rank == 0
    with threadpool_limits(1):
        experiment = world.together(lambda: _set_up(settings, world, folder, live))
        if speaks:
            print(
                *summary.opening_lines(experiment, settings.algorithm), sep="\n", file=sys.stderr, flush=True
            )
        job = Job(experiment, folder)
        with faults.ending_the_job(job.engine, folder), np.errstate(all="ignore"):
            fault = job.loop(speaks)
            job.finish(fault)
    if fault:
        raise RunError(fault)


def _set_up(settings: Settings, world: World, folder: Path, live: Any) -> Experiment:
    experiment = prepare(settings, world, folder, live)
    if "predictions" in settings.record and not isinstance(experiment.problem, LinearProblem):
        raise InputError("--record predictions needs a model that predicts a target")
    leads_host = world.share(platform.node()).index(platform.node()) == world.rank
    for turn in (leads_host, not leads_host):  # one rank a host compiles; the others then load its work
        if turn:
            feedback = rehearse(experiment.algorithm, Exchange(experiment.network, world, silent=True))
            Tally(experiment.problem, experiment.hosted).add(feedback, 1)
        world.share()
    if world.rank == 0:
        experiment.network.save(folder / NETWORK_FILE)
        write_json(folder / "settings.json", msgspec.to_builtins(experiment.settings))
        write_json(folder / "environment.json", summary.environment(world))
        write_json(folder / "summary.json", summary.outline(experiment))
    return experiment


class Job:
    def __init__(self, experiment: Experiment, folder: Path) -> None:
        self.experiment, self.folder, self.world = experiment, folder, experiment.world
        mix = Exchange(experiment.network, self.world, experiment.settings.stall_timeout)
        self.engine = Engine(experiment.algorithm, mix)
        self.tally = Tally(experiment.problem, experiment.hosted)
        self.seconds = 0.0

    def loop(self, speaks: bool) -> str | None:
        """Play chunk after chunk. Returns the fault that all ranks agreed on, if one ended the run."""
        engine, problem, hosted = self.engine, self.experiment.problem, self.experiment.hosted
        with ExitStack() as stack:
            progress = stack.enter_context(closing(Progress(problem.rounds, speaks)))
            recorders = {
                what: stack.enter_context(closing(Recorder(self.folder, what, engine.t, hosted)))
                for what in set(self.experiment.settings.record)
            }
            played = np.empty(
                (engine.chunk if "decisions" in recorders else 0, len(hosted), problem.dimension)
            )

            def keep(t: int, rounds: int, x: Array, state: State) -> None:
                played[t - feedback.start : t - feedback.start + rounds] = x

            self.world.highest(np.zeros(2, np.int64))  # start the clock together
            began, fault = time.perf_counter(), _NO_FAULT
            while True:
                rounds = 0
                if engine.t != problem.rounds:
                    feedback = engine.read()
                    rounds = feedback.rounds if problem.rounds else feedback.filled()
                rounds, fault = self.world.highest(np.array([rounds, fault])).tolist()
                if fault != _NO_FAULT or not rounds:
                    break
                engine.play(feedback, rounds, keep if "decisions" in recorders else None)
                if bad := self.tally.add(feedback, rounds) or self._bad_decision():
                    fault = -(
                        bad[0] * problem.learners + hosted[bad[1]]
                    )  # so that the earliest is the highest
                if "decisions" in recorders:
                    recorders["decisions"].write(played[:rounds])
                if "predictions" in recorders and isinstance(feedback, LinearFeedback):
                    recorders["predictions"].write(feedback.predictions.reshape(feedback.rounds, -1)[:rounds])
                progress.update(engine.t)
            self.seconds += time.perf_counter() - began
        if fault == _NO_FAULT:
            return None
        t, learner = divmod(-fault, problem.learners)
        return f"learner {learner} reached a value that is not finite in round {t}: the run diverged"

    def _bad_decision(self) -> tuple[int, int] | None:
        finite = np.isfinite(self.engine.decisions)
        return None if finite.all() else (self.engine.t + 1, int(finite.all(axis=1).argmin()))

    def finish(self, fault: str | None) -> None:
        engine, tally = self.engine, self.tally
        engine.mix.close()
        parts = self.world.gather(
            (engine.decisions, tally.learners.sums, tally.curve, engine.mix.bytes_sent, self.seconds)
        )
        if parts:
            models, sums, curves, sent, seconds = zip(*parts, strict=True)
            result = summary.outline(self.experiment) | {"rounds": engine.t, "exchanges": engine.mix.count}
            result["bytes_sent"], result["bytes_between_ranks"] = np.sum(sent, axis=0).tolist()
            result |= {"world_collectives": engine.joints, "loop_seconds": max(seconds)}
            if fault:
                result["error"] = fault
            else:
                result |= summary.plain_numbers(tally.metrics(np.vstack(sums).sum(axis=0))) | {
                    "status": "finished"
                }
                np.save(self.folder / "model.npy", np.vstack(models))
                write_table(self.folder / "metrics.csv", tally.table(np.sum(curves, axis=0), engine.t))
            write_json(self.folder / "summary.json", result)
        self.world.share()
