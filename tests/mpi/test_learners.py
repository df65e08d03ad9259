"""On real ranks: late labels, and Learners that disagree, save, or lose a neighbour."""

import networkx as nx
import numpy as np
import pytest
from arena import regression
from numpy.testing import assert_allclose

import mpidooco
from mpidooco import InputError, Learner, RunError

pytestmark = pytest.mark.mpi


def test_learners_with_a_delay_equal_a_run_across_a_save(comm, tmp_path):
    features, targets, _ = regression(30, comm.size)
    settings = {"loss": "squared", "delay": 3, "rounds": 30}
    model = mpidooco.run(data=(features, targets), **settings).model
    with Learner(3, comm, **settings) as first, Learner(3, comm, **settings) as second:
        for t in range(30):
            (first if t < 10 else second).observe(features[t, comm.rank], targets[t, comm.rank])
            if t == 9:
                first.save(tmp_path / "state")
                second.load(tmp_path / "state")
        assert_allclose(second.decision, model[comm.rank], atol=1e-9)


def test_learners_that_ask_for_different_things_are_refused_on_all_ranks(comm):
    n = comm.size
    for name, usual, other in [
        ("graph", "ring", "star"),
        ("graph", nx.cycle_graph(n), nx.path_graph(n)),
        ("mixing", "laplacian", "metropolis"),
        ("mixing", np.full((n, n), 1 / n), np.full((n, n), 0.5 / n) + np.eye(n) / 2),
        ("delay", 0, 1),
        ("classes", 3, 4),
    ]:
        with pytest.raises(InputError, match=f"disagree .* about {name}"):
            Learner(2, comm, loss="softmax", **{name: other if comm.rank == n - 1 else usual})


def test_after_a_stall_a_learner_says_why_it_cannot_go_on(comm, tmp_path):
    with Learner(2, comm, loss="squared", algorithm="dogd", stall_timeout=0.05) as learner:
        if comm.rank == 0:
            with pytest.raises(RunError, match="no answer"):
                learner.observe([1, 2], 3)
            for call in (learner.observe_nothing, lambda: learner.save(tmp_path / "state")):
                with pytest.raises(RunError, match=r"round 1 was cut short \(no answer .* cannot go on"):
                    call()
        comm.Barrier()
        assert learner.rounds == 0


def test_learners_of_records_keep_in_step_and_learn_each_others_categories(comm):
    draws = np.random.default_rng(comm.rank)
    with Learner(comm=comm) as learner:
        for x in draws.normal(size=400):
            learner.learn_one({"x": 1e4 * x, "shop": f"shop {comm.rank}"}, 3 * x + comm.rank)
        found = [learner.predict_one({"x": 1e4, "shop": f"shop {k}"}) for k in range(comm.size)]
    assert_allclose(found, 3 + np.arange(comm.size), atol=0.2)
