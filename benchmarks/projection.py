"""A PROJECTION to 10,000 ranks from two. Run it on an idle machine, as root if you want the TCP half:

    python benchmarks/projection.py

It times the exchange between two ranks, through shared memory and over TCP between two network namespaces,
and fits `latency + bytes / bandwidth` to each. With one learner a rank, a round of dogd is then taken to cost

    its arithmetic + degree * (latency + bytes / bandwidth) + 2 log2(ranks) * latency / rounds in a chunk

where the last term is the control all-reduce. Gossip steps are not projected: they follow from each graph's
spectrum. The model knows nothing of wires, switches, congestion or slow nodes, all of which a cluster adds.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mpidooco
from mpidooco.network.mixing import make_network
from mpidooco.network.schedules import paper_steps, shortest_certified
from mpidooco.parallel.world import launched_world
from mpidooco.processes.doctor import exchange_seconds
from mpidooco.processes.launch import find_mpiexec, local_environment
from mpidooco.settings import NetworkSettings

WIDTHS = 1, 10, 100, 1000, 10_000, 100_000
DIMENSIONS = 10, 1000
DEGREES = {"ring": 2, "torus": 4, "regular:6": 6}
RANKS = 100, 1024, 10_000
HORIZON = 1_000_000
CHUNK_ROUNDS = 128  # at d = 1000; chunks are longer at d = 10


def fit(name: str, launcher: list, environment: dict) -> tuple[float, float]:
    """Seconds a message, and seconds a byte, by least squares on the relative error."""
    output = subprocess.check_output([*launcher, sys.executable, __file__], env=environment, timeout=600)
    seconds, sizes = np.array(json.loads(output)), 8 * np.array(WIDTHS)
    per_byte, latency = np.polyfit(sizes, seconds, 1, w=1 / seconds)
    misfit = abs((latency + per_byte * sizes) / seconds - 1).max()
    print(
        f"{name}, measured: "
        + ", ".join(f"{n} B {1e6 * t:.1f} us" for n, t in zip(sizes, seconds, strict=True))
    )
    print(f"  fit: latency {1e6 * latency:.2f} us, bandwidth {1e-9 / per_byte:.2f} GB/s, misfit {misfit:.0%}")
    return latency, per_byte


def transports() -> dict[str, tuple[float, float]]:
    fits = {"shared memory": fit("shared memory", [find_mpiexec(), "-n", "2"], local_environment(2))}
    if os.geteuid() != 0:
        print("TCP is left out: network namespaces need root")
        return fits
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "cluster"))
    from hosts import namespaces

    with tempfile.TemporaryDirectory() as scratch, namespaces(2, Path(scratch)) as hosts:
        return fits | {"TCP": fit("TCP", hosts.mpiexec(), hosts.environment)}


def arithmetic_seconds(d: int) -> float:
    settings = {"problem": "drifting-regression", "algorithm": "dogd", "set": {"dimension": d}}
    return mpidooco.run(learners=1, rounds=50_000, **settings).summary["loop_seconds"] / 50_000


def project() -> None:
    fits, arithmetic = transports(), {d: arithmetic_seconds(d) for d in DIMENSIONS}
    columns = [(name, d) for name in fits for d in DIMENSIONS]
    print(f"\nPROJECTION, not a measurement: rounds a second, and gossip steps for T = {HORIZON:,}\n")
    heads = ["graph", "ranks", *(f"{name}, d = {d}" for name, d in columns), "certified steps", "printed L"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for graph, degree in DEGREES.items():
        for ranks in RANKS:
            cells = [ranks]
            for name, d in columns:
                latency, per_byte = fits[name]
                control = 2 * math.log2(ranks) * latency / CHUNK_ROUNDS
                seconds = arithmetic[d] + degree * (latency + 8 * d * per_byte) + control
                cells.append(int(float(f"{1 / seconds:.2g}")))
            network = make_network(NetworkSettings(graph=graph), ranks)
            cells += len(shortest_certified(network, HORIZON)[1]), paper_steps(network, HORIZON)
            print(f"| {graph} | {' | '.join(f'{cell:,}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    if (world := launched_world()).size == 1:
        project()
    else:
        times = [exchange_seconds(world, width) for width in WIDTHS]
        if world.rank == 0:
            print(json.dumps(times))
