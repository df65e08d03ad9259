"""On real ranks: Learners that save, load, and lose a neighbour."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mpidooco import InputError, Learner, RunError

pytestmark = pytest.mark.mpi


@pytest.fixture
def rows(comm):
    """Each rank sees a different target, so a decision depends on what the neighbours sent."""
    features = np.random.default_rng(comm.rank).normal(size=(60, 3))
    return list(zip(features, features @ [1.0, -2.0, comm.rank], strict=True))


def play(learner, rows):
    return [(learner.observe(*row), *learner.decision) for row in rows]


@pytest.mark.parametrize("algorithm", ["auto", "dogd", "reduction"])
def test_loaded_learners_play_what_unbroken_ones_do(algorithm, comm, rows, tmp_path):
    settings, path = {"loss": "squared", "algorithm": algorithm, "graph": "path"}, tmp_path / str(comm.rank)
    with Learner(3, comm, **settings) as unbroken, Learner(3, comm, **settings) as loaded:
        play(unbroken, rows[:37])
        unbroken.save(path)
        loaded.load(path)
        assert_array_equal(play(loaded, rows[37:]), play(unbroken, rows[37:]))
        assert (loaded.rounds, loaded.exchanges) == (60, unbroken.exchanges)


def test_one_wrong_file_is_refused_on_all_ranks_and_changes_none(comm, rows, folder):
    folder.mkdir(exist_ok=True)
    with Learner(3, comm, loss="squared", algorithm="dogd") as learner:
        for name in "early", "late":
            play(learner, rows[:5])
            learner.save(folder / f"{name}-{comm.rank}")
        play(learner, rows[:5])
        before = learner.decision
        comm.Barrier()
        for wrong, cause in ("early-1", "different rounds"), ("late-0", "learner 0"), ("none", "missing"):
            with pytest.raises(InputError, match=cause):
                learner.load(folder / (wrong if comm.rank == 1 else f"late-{comm.rank}"))
            assert learner.rounds == 15
            assert_array_equal(learner.decision, before)


def test_a_silent_neighbour_is_named_and_new_learners_carry_on_from_the_files(comm, rows, tmp_path):
    pair, path = comm.Split(comm.rank // 2), tmp_path / str(comm.rank)
    settings = {"loss": "squared", "algorithm": "dogd"}
    with Learner(3, pair, **settings) as unbroken:
        play(unbroken, rows[:10])
        unbroken.save(path)
        expected = play(unbroken, rows[10:])

    with Learner(3, pair, stall_timeout=0.2, **settings) as learner:
        if pair.rank == 0 and pair.size == 2:
            with pytest.raises(RunError, match=r"no answer from rank 1 for 0\.2 s"):
                learner.observe(*rows[0])
        pair.Barrier()
    with Learner(3, pair, **settings) as learner:
        learner.load(path)
        assert_array_equal(play(learner, rows[10:]), expected)
    pair.Free()
