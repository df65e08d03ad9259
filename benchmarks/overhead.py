"""What checkpoints and stall detection cost at their default settings. Run it on an idle machine:

    python benchmarks/overhead.py

On two ranks, it times a run against the same rounds and metrics with nothing between the chunks: no control
all-reduce, no clock, no signal. No default checkpoint falls in so short a run, so it also times one, and
charges it to the 600 s between two. The stall timeout has no cost of its own until a message is 20 ms late.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import mpidooco
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World, launched_world
from mpidooco.processes.launch import find_mpiexec, local_environment
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import prepare
from mpidooco.runtime.metrics import Metrics
from mpidooco.settings import Settings, parse_settings

REPEATS = 9
CHECKPOINTS = 20
CASES = [
    (algorithm, d, rounds) for algorithm in ("dogd", "bank") for d, rounds in ((10, 200_000), (1000, 10_000))
]


def bare_seconds(settings: dict, world: World) -> tuple[float, int]:
    """The time of the loop alone, and the rounds in a chunk."""
    with tempfile.TemporaryDirectory() as folder:
        experiment = prepare(parse_settings(settings), world, Path(folder))
    engine = Engine(experiment.algorithm, Exchange(experiment.network, world))
    metrics = Metrics(experiment.problem, experiment.hosted)
    world.barrier()
    began = time.perf_counter()
    while engine.t < settings["rounds"]:
        feedback = engine.read()
        engine.play(feedback, feedback.rounds)
        metrics.add(feedback, feedback.rounds)
    seconds = time.perf_counter() - began
    engine.mix.close()
    return max(world.share(seconds)), engine.chunk


def run_seconds(settings: dict, **changes: float) -> float:
    return mpidooco.run(**settings | changes).summary["loop_seconds"]


def measure(world: World) -> None:
    for algorithm, d, rounds in CASES:
        settings = {"problem": "drifting-regression", "algorithm": algorithm, "rounds": rounds}
        settings["set"] = {"dimension": d}
        pairs = [(run_seconds(settings), *bare_seconds(settings, world)) for _ in range(REPEATS)]
        between = median(guarded / bare - 1 for guarded, bare, _ in pairs)
        short = settings | {"rounds": CHECKPOINTS * pairs[0][2]}
        saving, plain = (min(run_seconds(short, checkpoint_every=s) for _ in range(3)) for s in (1e-9, 0))
        checkpoint = (saving - plain) / CHECKPOINTS
        total = between + checkpoint / Settings().checkpoint_every
        if world.rank == 0:
            print(
                f"{algorithm}, d = {d}: {1e6 * median(pair[1] for pair in pairs) / rounds:.2f} us a round, "
                f"{1e3 * checkpoint:.1f} ms a checkpoint, overhead {total:.1%} (target: under 5%)",
                flush=True,
            )


if __name__ == "__main__":
    if (launched := launched_world()).size > 1:
        measure(launched)
    else:
        command = [find_mpiexec(), "-n", "2", sys.executable, "-m", "mpi4py", __file__]
        subprocess.run(command, env=local_environment(2), check=True, timeout=1800)
