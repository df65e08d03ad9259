"""One rank's work, from settings to a finished run folder."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mpidooco.errors import InputError, RunError
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.failures import cause_of, shared
from mpidooco.parallel.world import World
from mpidooco.processes import parent_link
from mpidooco.processes.faults import FaultReporter, set_up_timeout
from mpidooco.runtime import summary
from mpidooco.runtime.coordinator import Lockstep
from mpidooco.runtime.engine import by_host, warm_up
from mpidooco.runtime.experiment import NETWORK_FILE, Experiment, prepare
from mpidooco.runtime.final import keeper
from mpidooco.runtime.loop import Loop
from mpidooco.runtime.metrics import Metrics
from mpidooco.settings import Settings
from mpidooco.storage.checkpoint import Checkpoints
from mpidooco.storage.folder import write_json
from mpidooco.storage.origin import read_origin, record_set_up
from mpidooco.storage.records import discard_records
from mpidooco.storage.states import encode


def execute(settings: Settings, world: World, folder: Path, progress: bool, live: Any = None) -> None:
    """Run on every rank of the world, in a claimed folder, from its checkpoint if it has one."""
    speaks = progress and world.rank == 0
    world.timeout = set_up_timeout(settings.stall_timeout)
    world.introduce()
    reporter = FaultReporter(world, folder)
    with world.private(), threadpool_limits(1), reporter.ending_the_job():
        loop = world.together(lambda: _set_up(settings, reporter, live))
        if speaks:
            lines = summary.opening_lines(loop.experiment, settings.algorithm, loop.coordinator)
            print(*lines, sep="\n", file=sys.stderr, flush=True)
        world.timeout = settings.stall_timeout or math.inf
        reporter.clock = loop.clock
        with np.errstate(all="ignore"):
            loop.run(speaks)


def _set_up(settings: Settings, reporter: FaultReporter, live: Any) -> Loop:
    world, folder = reporter.world, reporter.folder
    if not folder.is_dir():
        raise InputError(
            f"{reporter.who(world.rank)} cannot see {folder}: the run folder must be on a shared file system"
        )
    origin = world.from_root(lambda: read_origin(folder))
    first = "settings" not in origin
    if first and world.rank == 0:
        (folder / NETWORK_FILE).unlink(missing_ok=True)  # a job killed in set-up may have left half of one
    experiment = prepare(settings, world, folder, live, origin.get("learners"))
    if "predictions" in settings.record and not experiment.problem.linear_model:
        raise InputError("--record predictions needs a model that predicts a target")
    if not (first or experiment.problem.seekable):
        raise InputError(f"the run in {folder} cannot resume: its source of data cannot seek")
    reporter.learners = experiment.problem.learners
    parent_link.tell(place=reporter.place(world.rank))
    by_host(world, lambda: _warm_up(experiment, reporter))

    coordinator = Lockstep(world, Checkpoints(folder), experiment.problem.learners)
    loop = Loop(experiment, coordinator, reporter)
    if experiment.problem.seekable:
        _require_saveable(loop)
    if saved := coordinator.restore():
        loop.restore(saved)
    world.barrier()  # nothing has been refused, so the folder may change
    if coordinator.leads:
        write_json(folder / "environment.json", summary.environment(world))
        if first:
            experiment.network.save(folder / NETWORK_FILE)
            record_set_up(folder, experiment.settings)
        summary.reopen(folder, experiment, loop.engine.t)
        discard_records(folder, experiment.settings.recorded, loop.engine.t)
    return loop


def _warm_up(experiment: Experiment, reporter: FaultReporter) -> None:
    world = experiment.world
    try:
        feedback = warm_up(experiment.algorithm, Exchange(experiment.network, world, silent=True))
        keeper.warm_up(feedback, bool(experiment.own))
        Metrics(experiment.problem, experiment.hosted).add(feedback, 1)
    except InputError:
        raise
    except Exception as error:
        message = f"{reporter.who(world.rank)}, in a warm-up of round 1 to 3: {cause_of(error)}"
        raise (RunError(message) if world.size > 1 else shared(RunError(message))) from error


def _require_saveable(loop: Loop) -> None:
    """Find out now, and not at the first checkpoint."""
    try:
        encode(loop.engine.state, {})
    except TypeError as error:
        raise InputError(f"{loop.experiment.settings.algorithm} cannot be checkpointed: {error}") from None
