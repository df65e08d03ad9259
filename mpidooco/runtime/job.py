"""One rank's work, from settings to a finished run folder."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mpidooco.errors import InputError, RunError
from mpidooco.network.exchange import Exchange
from mpidooco.network.world import World, cause_of, shared
from mpidooco.problems.linear import LinearProblem
from mpidooco.runtime import summary, tether
from mpidooco.runtime.claim import read_origin, record_set_up
from mpidooco.runtime.engine import by_host, rehearse
from mpidooco.runtime.experiment import NETWORK_FILE, Experiment, prepare
from mpidooco.runtime.faults import Witness, set_up_timeout
from mpidooco.runtime.folder import write_json
from mpidooco.runtime.loop import Loop
from mpidooco.runtime.records import discard_records
from mpidooco.runtime.states import encode
from mpidooco.runtime.tally import Tally
from mpidooco.settings import Settings


def execute(settings: Settings, world: World, folder: Path, progress: bool, live: Any = None) -> None:
    """Run on every rank of the world, in a claimed folder, from its checkpoint if it has one."""
    speaks = progress and world.rank == 0
    world.timeout = set_up_timeout(settings.stall_timeout)
    world.introduce()
    witness = Witness(world, folder)
    with threadpool_limits(1), witness.ending_the_job():
        loop = world.together(lambda: _set_up(settings, witness, live))
        if speaks:
            lines = summary.opening_lines(loop.experiment, settings.algorithm, loop.checkpoints)
            print(*lines, sep="\n", file=sys.stderr, flush=True)
        world.timeout = settings.stall_timeout or math.inf
        with np.errstate(all="ignore"):
            loop.run(speaks)


def _set_up(settings: Settings, witness: Witness, live: Any) -> Loop:
    world, folder = witness.world, witness.folder
    if not folder.is_dir():
        raise InputError(
            f"{witness.who(world.rank)} cannot see {folder}: the run folder must be on a shared file system"
        )
    origin = world.from_root(lambda: read_origin(folder))
    first = "settings" not in origin
    if first and world.rank == 0:
        (folder / NETWORK_FILE).unlink(missing_ok=True)  # a job killed in set-up may have left half of one
    experiment = prepare(settings, world, folder, live, origin.get("learners"))
    if "predictions" in settings.record and not isinstance(experiment.problem, LinearProblem):
        raise InputError("--record predictions needs a model that predicts a target")
    if not (first or experiment.problem.seekable):
        raise InputError(f"the run in {folder} cannot resume: its source of data cannot seek")
    witness.learners = experiment.problem.learners
    tether.tell(place=witness.place(world.rank))
    by_host(world, lambda: _rehearse(experiment, witness))

    loop = Loop(experiment, witness)
    if experiment.problem.seekable:
        _require_saveable(loop)
    if saved := loop.checkpoints.restore():
        loop.restore(saved)
    world.share()  # nothing has been refused, so the folder may change
    if world.rank == 0:
        write_json(folder / "environment.json", summary.environment(world))
        if first:
            experiment.network.save(folder / NETWORK_FILE)
            record_set_up(folder, experiment.settings)
        summary.reopen(folder, experiment, loop.engine.t)
        loop.checkpoints.tidy()
        discard_records(folder, settings.record, loop.engine.t)
    return loop


def _rehearse(experiment: Experiment, witness: Witness) -> None:
    world = experiment.world
    try:
        feedback = rehearse(experiment.algorithm, Exchange(experiment.network, world, silent=True))
        Tally(experiment.problem, experiment.hosted).add(feedback, 1)
    except InputError:
        raise
    except Exception as error:
        message = f"{witness.who(world.rank)}, in a rehearsal of round 1 to 3: {cause_of(error)}"
        raise (RunError(message) if world.size > 1 else shared(RunError(message))) from error


def _require_saveable(loop: Loop) -> None:
    """Find out now, and not at the first checkpoint."""
    try:
        encode(loop.engine.state, {})
    except TypeError as error:
        raise InputError(f"{loop.experiment.settings.algorithm} cannot be checkpointed: {error}") from None
