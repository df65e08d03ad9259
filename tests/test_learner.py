import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mpidooco
from mpidooco import InputError, Learner

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(300, 3))
TRUTH = np.array([1.0, -2.0, 0.5])
TARGETS = FEATURES @ TRUTH


@pytest.mark.parametrize("algorithm", ["auto", "dogd", "reduction"])
def test_rows_sparse_rows_and_functions_give_the_decisions_of_a_run(algorithm):
    common = {"algorithm": algorithm, "l2": 0.1, "rounds": 40}
    run = mpidooco.run(data=(FEATURES[:, None], TARGETS[:, None]), record="decisions", **common)
    rows, thin = (Learner(3, loss="squared", **common) for _ in range(2))
    functions, losses = Learner(3, nonnegative=True, **common), []
    for a, y, x in zip(FEATURES, TARGETS, run.decisions[:, 0], strict=False):
        assert_allclose([rows.decision, thin.decision], [x] * 2, atol=1e-7)
        if algorithm != "auto":  # whose fits use the rows, where it is shown any
            assert_allclose(functions.decision, x, atol=1e-7)
        losses.append(rows.observe(a, y))
        thin.observe(sparse.csr_array(a[None]), [y])
        functions.observe_function(lambda x, a=a, y=y: ((a @ x - y) ** 2 / 2, (a @ x - y) * a))
    assert np.mean(losses) == pytest.approx(run.summary["mean_loss"])
    assert_allclose(functions.decision, rows.decision, atol=0.15)


def test_gradients_alone_need_no_horizon_and_take_the_reduction():
    learner = Learner(3)
    for _ in range(1500):
        learner.observe_gradient(learner.decision - TRUTH)
    assert (learner.algorithm, learner.rounds, learner.exchanges) == ("reduction", 1500, 1500)
    assert_allclose(learner.decision, TRUTH, atol=0.02)


def test_a_penalty_is_not_taken_for_the_whole_loss():
    learner = Learner(3, loss="squared", algorithm="dogd", l2=0.01)
    for _ in range(1500):
        learner.observe_gradient(learner.decision - TRUTH)
    assert_allclose(learner.decision, TRUTH / 1.01, atol=0.02)


def test_state_saves_and_loads(tmp_path):
    first, second = Learner(3, loss="squared"), Learner(3, loss="squared")
    first.observe(FEATURES[:5], TARGETS[:5])
    first.observe_nothing()
    first.save(tmp_path / "state")
    second.load(tmp_path / "state")
    for a, y in zip(FEATURES, TARGETS, strict=True):
        assert first.observe(a, y) == second.observe(a, y)
    assert_array_equal(first.decision, second.decision)
    assert second.rounds == 302
    with pytest.raises(InputError, match="these settings"):
        Learner(3, loss="absolute").load(tmp_path / "state")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda learner: learner.observe([1, 2], 1), "shape"),
        (lambda learner: learner.observe([1, np.inf, 0], 1), "not finite"),
        (lambda learner: learner.observe([1, 2, 3], 2), "does not fit"),
        (lambda learner: learner.observe([1, 2, 3], [1, 1]), "target"),
        (lambda learner: learner.observe([1, 2, 3]), "target"),
        (lambda learner: learner.observe_gradient([1, 2, 3]), "needs the loss itself"),
        (lambda learner: learner.observe_function(lambda x: (np.nan, x)), "not finite"),
    ],
)
def test_bad_input_changes_nothing(call, words):
    learner = Learner(3, loss="logistic")
    with pytest.raises(InputError, match=words):
        call(learner)
    assert (learner.rounds, learner.exchanges) == (0, 0)
    assert learner.observe([1, 2, 3], 0) == pytest.approx(np.log(2))
