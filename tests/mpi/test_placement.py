"""On real ranks: decisions do not depend on where the learners are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.algorithms import ALGORITHMS
from mpidooco.parallel.world import World
from mpidooco.testing import small_experiment

pytestmark = pytest.mark.mpi


@pytest.fixture
def mpi():
    from mpi4py import MPI

    return MPI


@pytest.mark.parametrize("name", ALGORITHMS)
def test_spread_learners_play_what_one_process_does(mpi, name):
    problem = small_experiment(name).settings.problem
    settings = {"problem": problem, "algorithm": name, "learners": 6, "rounds": 120, "record": "decisions"}
    world, expected = World(mpi.COMM_WORLD), None
    if world.rank == 0:  # once is enough, and the ranks share few cores
        alone = mpidooco.run(comm=mpi.COMM_SELF, **settings)
        expected = np.array(alone.decisions), alone.summary
    decisions, summary = world.share(expected)[0]
    spread = mpidooco.run(comm=mpi.COMM_WORLD, **settings)
    assert spread.summary["ranks"] == mpi.COMM_WORLD.size
    assert_allclose(spread.decisions, decisions, atol=1e-12)
    for key in ("exchanges", "bytes_sent", "samples", "mean_loss"):
        assert spread.summary[key] == pytest.approx(summary[key])


@pytest.mark.parametrize("algorithm", ["auto", "reduction", "centralised"])
def test_learners_in_the_users_program_play_what_a_run_does(mpi, algorithm):
    comm, rng = mpi.COMM_WORLD, np.random.default_rng(0)
    features, targets = rng.normal(size=(50, comm.size, 3)), rng.normal(size=(50, comm.size))
    settings = {"algorithm": algorithm, "graph": "path", "loss": "squared", "rounds": 50}
    run = mpidooco.run(data=(features, targets), record="decisions", comm=mpi.COMM_SELF, **settings)
    with mpidooco.Learner(3, comm, **settings) as learner:
        played = []
        for a, y in zip(features[:, comm.rank], targets[:, comm.rank], strict=True):
            played.append(learner.decision)
            learner.observe(a, y)
        assert learner.exchanges == 50
    assert_allclose(played, run.decisions[:, comm.rank], atol=1e-12)


def test_outliers_are_the_same_wherever_the_learners_are(mpi):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 2))
    targets = features @ [3, -2] + 500 * (np.arange(600) > 400)
    features[[7, 250], 0], targets[[4, 101]] = -9999, 1e6
    settings = {"data": (features, targets), "learners": 6, "record": "decisions"}
    spread, alone = (mpidooco.run(comm=comm, **settings) for comm in (mpi.COMM_WORLD, mpi.COMM_SELF))
    assert spread.summary["notes"] == alone.summary["notes"]
    assert "1000000 in row 5, 1000000 in row 102" in spread.summary["notes"]["data"][-1]
    assert_allclose(spread.decisions, alone.decisions, atol=1e-9)
