"""On real ranks: checkpoints, late neighbours, and ranks that disagree."""

import signal
import time

import networkx as nx
import numpy as np
import pytest
from jobs import FAULTY, assert_same
from numpy.testing import assert_array_equal

import mpidooco
from mpidooco import InputError, RunError
from mpidooco.algorithms import ALGORITHMS
from mpidooco.messaging.exchange import Exchange
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World
from mpidooco.runtime import api, engine
from mpidooco.settings import NetworkSettings
from mpidooco.testing import small_experiment

pytestmark = pytest.mark.mpi
SMALL = FAULTY | {"rounds": 100}


@pytest.fixture
def stop_in_second_chunk(comm, monkeypatch):
    """The last rank alone gets SIGUSR1, in every job that plays round 50."""
    play = engine.Engine.play

    def play_and_signal(self, *arguments):
        before = self.t
        play(self, *arguments)
        if before < 50 <= self.t and comm.rank == comm.size - 1:
            signal.raise_signal(signal.SIGUSR1)

    monkeypatch.setattr(engine, "_CHUNK_ROUNDS", 37)
    return lambda: monkeypatch.setattr(engine.Engine, "play", play_and_signal)


@pytest.mark.parametrize(
    ("name", "delay"), [*((name, 0) for name in ALGORITHMS), ("bank", 9), ("reduction", 9), ("disopdm-og", 9)]
)
def test_every_algorithm_resumes_on_other_ranks(name, delay, comm, folder, stop_in_second_chunk):
    problem = small_experiment(name).settings.problem
    settings = {"problem": problem, "algorithm": name, "learners": 6, "rounds": 100, "record": "decisions"}
    settings["delay"] = delay
    whole = mpidooco.run(**settings)
    stop_in_second_chunk()
    assert 50 <= mpidooco.run(out=folder, **settings).summary["checkpoint"] < 100
    fewer = comm.Split(comm.rank == 0)  # its boundaries cut across those of the files
    if comm.rank:
        mpidooco.resume(folder, comm=fewer)
        assert_same(folder, whole, exactly=False)
    fewer.Free()


@pytest.mark.parametrize("name", ["dogd", "reduction", "bank"])
@pytest.mark.parametrize("delay", [0, 45])
def test_on_the_same_ranks_no_bit_changes(name, delay, folder, stop_in_second_chunk):
    settings = SMALL | {"algorithm": name, "learners": 7, "delay": delay}
    whole = mpidooco.run(**settings)
    stop_in_second_chunk()
    assert mpidooco.run(out=folder, **settings).summary["status"] == "stopped"
    assert mpidooco.resume(folder).summary["bytes_between_ranks"] == whole.summary["bytes_between_ranks"]
    assert_same(folder, whole)


def test_stages_resume_on_other_ranks(comm, folder, stop_in_second_chunk):
    settings = SMALL | {"algorithm": "dogd", "learners": 7, "graph": "star"}
    settings |= {"compress": "bits:4", "latency": "random:3"}
    whole = mpidooco.run(**settings)
    stop_in_second_chunk()
    assert mpidooco.run(out=folder, **settings).summary["status"] == "stopped"
    fewer = comm.Split(comm.rank == 0)
    if comm.rank:
        run = mpidooco.resume(folder, comm=fewer)
        assert run.summary["bytes_sent"] == whole.summary["bytes_sent"]
        assert_array_equal(run.model, whole.model)
    fewer.Free()


def test_a_value_that_is_not_finite_is_traced_to_its_learner(folder, monkeypatch):
    monkeypatch.setenv("FAULT", "nan 2 40")
    with pytest.raises(RunError, match=r"learner 2 on \S+, round 41"):
        mpidooco.run(out=folder, **SMALL)


def test_a_late_neighbour_changes_nothing(comm):
    network, rows = make_network(NetworkSettings(), comm.size), np.tile([1.2, 0.0, -0.2], (5, 1))
    results = []
    for delay in (0, 0.1):
        mix = Exchange(network, World(comm), stall_timeout=60)
        z, previous = np.full((1, 3), comm.rank + 1.0), np.zeros((1, 3))
        time.sleep(delay * (comm.rank == 1))
        z[:] = mix(z)
        time.sleep(delay * (comm.rank == 2))
        mix.gossip(z, previous, rows)
        results.append([*z.flat, *previous.flat, mix.count, *mix.traffic])
        mix.close()
    assert_array_equal(*results)


@pytest.mark.parametrize("subject", ["seed", "graph", "the version"])
def test_ranks_that_disagree_are_refused(subject, comm, folder, monkeypatch):
    odd = comm.rank == 1
    settings = {"seed": int(odd and subject == "seed"), "graph": nx.cycle_graph(4)}
    if odd and subject == "graph":
        settings["graph"] = nx.path_graph(4)
    if odd and subject == "the version":
        monkeypatch.setattr(api, "__version__", "0")
    with pytest.raises(InputError, match=f"rank 1 on .* about {subject}"):
        mpidooco.run(out=folder, **SMALL | settings)
    assert comm.rank or not folder.exists()


def test_the_last_rank_to_drop_a_temporary_run_deletes_it(comm):
    run = mpidooco.run(**SMALL)
    place, kept = run.folder, run if comm.rank == 1 else None
    del run
    comm.Barrier()
    assert kept is None or kept.decisions.shape[0] == 100
    del kept
    comm.Barrier()
    assert not place.exists()
