"""Chunk after chunk of rounds. Between them the coordinator says whether to go on, to save, or to end."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from mpidooco.algorithms.base import Blocked
from mpidooco.arrays import Array, State
from mpidooco.messaging.exchange import Exchange
from mpidooco.problems.base import Feedback
from mpidooco.processes import parent_link, signals
from mpidooco.processes.faults import FaultReporter
from mpidooco.runtime import calibration, summary
from mpidooco.runtime.coordinator import Coordinator, Vote
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import Experiment
from mpidooco.runtime.final import choice, keeper, starting
from mpidooco.runtime.metrics import Metrics
from mpidooco.runtime.progress import Progress
from mpidooco.storage.records import Recorder
from mpidooco.storage.saved_model import read_saved_model

_FIRST_PACE = 16
#: A chunk that takes longer is played in pieces, so that a signal need not wait for its end.
_SLOW_SECONDS = 1.0


class Loop:
    def __init__(self, experiment: Experiment, coordinator: Coordinator, reporter: FaultReporter) -> None:
        self.experiment, self.coordinator, self.reporter = experiment, coordinator, reporter
        self.folder, self.problem = reporter.folder, experiment.problem
        mix = Exchange(experiment.network, experiment.world, experiment.settings.stall_timeout)
        self.engine = Engine(experiment.algorithm, mix, watched="decisions" in experiment.settings.record)
        self.keeper = keeper.Keeper(self.engine, experiment.own)
        self.metrics = Metrics(self.problem, experiment.hosted)
        self.calibration = calibration.Calibration(
            self.problem, experiment.hosted, experiment.settings.coverage
        )
        self.calibration.inherit(read_saved_model(self.folder, starting.NAME), experiment.hosted)
        self.recorders: dict[str, Recorder] = {}
        self.earlier_traffic, self.earlier_seconds = np.zeros(3, np.int64), 0.0  # of the jobs before this one
        self.began = self.due = self.told = 0.0
        self.pace = _FIRST_PACE  # the rounds that take about _SLOW_SECONDS
        self.fault: tuple[int, int] | None = None

    def snapshot(self) -> State:
        """The hosted learners' state, as each part gives it."""
        parts: dict[str, Any] = {
            "engine": self.engine,
            "metrics": self.metrics,
            "calibration": self.calibration,
            "keeper": self.keeper,
        }
        return State(**{name: part.snapshot() for name, part in parts.items()})

    def restore(self, saved: State) -> None:
        self.engine.restore(saved.learners.engine)
        self.metrics.restore(saved.learners.metrics, [totals.curve for totals in saved.totals])
        self.calibration.restore(saved.learners)
        self.keeper.restore(getattr(saved.learners, "keeper", None))
        for totals in saved.totals:
            self.earlier_traffic += totals.traffic
            self.earlier_seconds = max(self.earlier_seconds, totals.seconds)

    def clock(self) -> tuple[int, int]:
        """The round being played, and the exchanges made so far."""
        coming = self.engine.t + 1
        return min(coming, self.problem.rounds or coming), self.engine.mix.count

    def run(self, speaks: bool) -> None:
        """Play to the end or to a stop, and write the results."""
        try:
            for what in self.experiment.settings.recorded:
                self.recorders[what] = Recorder(self.folder, what, self.engine.t, self.experiment.hosted)
            with closing(Progress(self.problem.rounds, speaks)) as self.progress:
                status = self._chunks()
            self._save(status)
            self.engine.mix.close()
            self.coordinator.end(status == "finished")
        finally:
            for recorder in self.recorders.values():
                recorder.close()

    def _chunks(self) -> str:
        engine, horizon = self.engine, self.problem.rounds
        self.coordinator.begin()
        self.began = time.monotonic()
        self._schedule()
        while True:
            rounds = 0
            if engine.t != horizon:
                feedback = engine.read()
                rounds = feedback.rounds if horizon else feedback.filled()
            # Chunks end at fixed rounds, wherever a job began, so that sums over a block round alike.
            agreed = self._vote(min(rounds, engine.chunk - engine.t % engine.chunk))
            if agreed.fault:
                engine.mix.close()
                raise self.reporter.diverged(*agreed.fault)
            if not agreed.rounds or agreed.stop:
                return "stopped" if agreed.rounds else "finished"
            if agreed.save:
                self._save("failed")  # until it says otherwise: a job that is killed gets no last word
                self._schedule()
            self._chunk(feedback, agreed.rounds)

    def _vote(self, rounds: int, ready: bool = True) -> Vote:
        now = time.monotonic()
        stop, save = ready and bool(signals.received), ready and now >= self.due
        agreed = self.coordinator.decide(Vote(rounds, stop, save, self.pace, self.fault))
        self.pace = agreed.pace
        self.progress.update(self.engine.t)
        if now > self.told + 0.1:
            who = self.reporter.who(self.experiment.world.rank)
            parent_link.tell(place=f"{who}, after round {self.engine.t}")
            self.told = now
        return agreed

    def _schedule(self) -> None:
        every = self.problem.seekable and self.experiment.settings.checkpoint_every
        self.due = time.monotonic() + (every or math.inf)

    def _chunk(self, feedback: Feedback, rounds: int) -> None:
        """Play, count and record a chunk, or as much of a slow one as comes before a stop or a checkpoint."""
        engine, hosted, recorders = self.engine, self.experiment.hosted, self.recorders
        start, began = engine.t, time.monotonic()
        played = np.empty((rounds, len(hosted), self.problem.dimension)) if "decisions" in recorders else None

        def keep(t: int, span: int, x: Array, state: State) -> None:
            played[t - start : t - start + span] = x  # type: ignore[index]

        while True:
            for piece in self._pieces(start + rounds):
                self.keeper.play(feedback, piece, None if played is None else keep)
            seconds = time.monotonic() - began
            self.pace = max(1, int((engine.t - start) * _SLOW_SECONDS / (seconds + 1e-9)))
            if engine.t == start + rounds:
                break
            agreed = self._vote(0, ready=seconds > _SLOW_SECONDS)
            if agreed.stop or agreed.save:
                break

        rounds = engine.t - start
        self.keeper.apply(feedback, rounds)
        margins = self.calibration.apply(feedback, rounds)
        if bad := self.metrics.add(feedback, rounds) or self._bad_decision():
            self.fault = bad[0], hosted[bad[1]]
        if played is not None:
            recorders["decisions"].write(played[:rounds])
        if "predictions" in recorders and feedback.predictions is not None:
            recorders["predictions"].write(feedback.predictions.reshape(feedback.rounds, -1)[:rounds])
        if "margins" in recorders and margins is not None:
            recorders["margins"].write(margins)

    def _pieces(self, end: int) -> Iterator[int]:
        """Lengths to play until the pace or the chunk's end is reached. Only the end may split a block."""
        engine, algorithm = self.engine, self.engine.algorithm
        goal = min(engine.t + self.pace, end)
        if goal == end or not isinstance(algorithm, Blocked):
            yield goal - engine.t
        while engine.t < goal:
            yield min(algorithm.held(engine.state), end - engine.t)  # type: ignore[attr-defined]

    def _bad_decision(self) -> tuple[int, int] | None:
        """A sparse model is searched only at the end. Until then, a bad weight shows in the next loss."""
        engine = self.engine
        if engine.sparse and engine.t != self.problem.rounds:
            return None
        finite = np.isfinite(engine.model.sum(axis=1)[:, None] if engine.sparse else engine.decisions)
        return None if finite.all() else (self.engine.t + 1, int(finite.all(axis=1).argmin()))

    def _save(self, status: str) -> None:
        """Write the results so far, after a checkpoint unless the run is over or cannot resume."""
        engine, metrics, coordinator = self.engine, self.metrics, self.coordinator
        seconds = self.earlier_seconds + time.monotonic() - self.began
        totals = State(
            curve=metrics.curve, traffic=self.earlier_traffic + engine.mix.traffic, seconds=seconds
        )
        for recorder in self.recorders.values():
            recorder.sync()
        if status != "finished" and self.problem.seekable:
            coordinator.save(engine.t, self.snapshot(), totals)
        ending: dict[str, Any] = {
            "status": status,
            "checkpoint": None if status == "finished" else coordinator.latest,
        }
        if (results := self.calibration.results()) and (parts := coordinator.gather(results)):
            ending |= calibration.publish(self.folder, parts)
        if (results := self.keeper.results()) and (parts := coordinator.gather(results)):
            ending |= choice.publish(self.folder, parts, self.problem)
        summary.publish(self.folder, self.experiment, coordinator, engine, metrics, totals, ending)
