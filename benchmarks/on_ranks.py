"""The part of speed.py that runs under mpiexec: microseconds a round, ours and the others'."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np
from common import STEP
from mpi4py import MPI

import mpidooco

COMM = MPI.COMM_WORLD
NEIGHBOURS = sorted({(COMM.rank - 1) % COMM.size, (COMM.rank + 1) % COMM.size})


def clocked(loop: Callable[[], object], rounds: int) -> float:
    COMM.Barrier()
    began = time.perf_counter()
    loop()
    return COMM.allreduce(time.perf_counter() - began, MPI.MAX) / rounds * 1e6


def bare_exchange(features: np.ndarray, targets: np.ndarray) -> float:
    mine, *theirs = np.zeros((1 + len(NEIGHBOURS), features.shape[1]))
    requests = [COMM.Recv_init(row, peer) for row, peer in zip(theirs, NEIGHBOURS, strict=True)]
    requests += [COMM.Send_init(mine, peer) for peer in NEIGHBOURS]
    start, wait = MPI.Prequest.Startall, MPI.Request.Waitall

    def loop() -> None:
        for _ in range(len(targets)):
            start(requests)
            wait(requests)

    figure = clocked(loop, len(targets))
    for request in requests:
        request.Free()
    return figure


def hand_loop(features: np.ndarray, targets: np.ndarray) -> float:
    def loop() -> None:
        (peer,), (x, theirs) = NEIGHBOURS, np.zeros((2, features.shape[1]))
        for a, y in zip(features, targets, strict=True):
            COMM.Sendrecv(x, peer, recvbuf=theirs, source=peer)
            z = (x + theirs) / 2
            x = z - STEP * (a.dot(z) - y) * a

    return clocked(loop, len(targets))


def disropt(features: np.ndarray, targets: np.ndarray) -> float:
    """The same arithmetic around `neighbors_exchange`, with none of its symbolic functions."""
    from disropt.agents import Agent

    agent, rounds = Agent(in_neighbors=NEIGHBOURS, out_neighbors=NEIGHBOURS), len(targets) // 10

    def loop() -> None:
        x = np.zeros(features.shape[1])
        for a, y in zip(features[:rounds], targets[:rounds], strict=True):
            z = (x + agent.neighbors_exchange(x)[NEIGHBOURS[0]]) / 2
            x = z - STEP * (a.dot(z) - y) * a

    return clocked(loop, rounds)


def learner(features: np.ndarray, targets: np.ndarray) -> float:
    with mpidooco.Learner(features.shape[1], COMM, loss="squared") as live:

        def loop(rounds: int) -> None:
            for a, y in zip(features[:rounds], targets[:rounds], strict=True):
                live.observe(a, y)

        loop(10)
        return clocked(partial(loop, len(targets)), len(targets))


def product(settings: dict) -> float:
    """`loop_seconds`: reading, metrics, checkpoints and stall detection included."""
    summary = mpidooco.run(**settings).summary
    return summary["loop_seconds"] / summary["rounds"] * 1e6


LOOPS = {"bare exchange": bare_exchange, "hand loop": hand_loop, "Learner": learner}
if find_spec("disropt"):
    LOOPS["DISROPT"] = disropt


def main(order: Path) -> None:
    plan = json.loads(order.read_text())
    with np.load(plan["data"]) as arrays:
        own = [np.ascontiguousarray(arrays[name][:, COMM.rank]) for name in ("features", "targets")]
    cases = {name: partial(LOOPS[name], *own) for name in plan["loops"] if name in LOOPS}
    figures: dict[str, list[float]] = {name: [] for name in (*cases, *plan["runs"])}
    for repeat in range(plan["repeats"]):  # in turn, so that noise falls on all alike
        for name, case in cases.items():
            figures[name].append(case())
        for k, (name, settings) in enumerate(plan["runs"].items()):
            figures[name].append(product(settings | {"out": order.parent / f"{repeat}-{k}"}))
    if COMM.rank == 0:
        order.with_suffix(".out").write_text(json.dumps({name: median(row) for name, row in figures.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
