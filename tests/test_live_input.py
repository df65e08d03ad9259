"""What a Learner or a generator is handed is checked, and never learned wrongly."""

import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mpidooco
from mpidooco import InputError, Learner

DOGD = {"algorithm": "dogd", "set": {"step": 0.01}, "loss": "squared"}


def broken(layout, **changes):
    matrix = layout(np.ones((2, 3)))
    for name, (place, value) in changes.items():
        getattr(matrix, name)[place] = value
    return matrix


BAD_FEATURES = [
    (broken(sparse.csr_array, indices=(1, 10**8)), "not valid"),
    (broken(sparse.csr_matrix, indices=(1, -(10**8))), "not valid"),
    (broken(sparse.csr_array, indptr=(slice(1, 3), [10**8, 0])), "not valid"),
    (broken(sparse.csc_array, indices=(1, 10**8)), "not valid"),
    (broken(sparse.coo_array, row=(1, 10**8)), "not valid"),
    (broken(sparse.csr_array, data=(1, np.nan)), "not finite"),
    ({"a": 1.0, "b": 2.0, "c": 3.0}, "other than numeric: the dict"),
    ([[1, 2, 3], [1, 2]], "other than numeric"),
    ([["a", "b", "c"]] * 2, "other than numeric"),
    (np.full((2, 3), 1j), "other than numeric"),
    (np.full((2, 3), 1e200), "beyond 1e"),
    (np.ones((1, 2, 3)), "the shape"),
    (np.ones((3, 3)), "one number for each of 3|3 rows, with batch=2"),
]


@pytest.mark.parametrize(("features", "words"), BAD_FEATURES)
def test_bad_features_are_refused_by_a_learner_and_from_a_generator(features, words):
    learner = Learner(3, **DOGD)
    with pytest.raises(InputError, match=words):
        learner.observe(features, [1.0, 2.0])
    assert learner.rounds == 0 and learner.observe([1, 2, 3], 2) == 2
    with pytest.raises(InputError, match=f"round 1, learner 0's generator gave .*({words})"):
        mpidooco.run(data=[iter([(features, [1.0, 2.0])])], batch=2, **DOGD)


@pytest.mark.parametrize(("features", "words"), BAD_FEATURES[:5])
def test_a_broken_sparse_matrix_is_refused_as_a_runs_data(features, words):
    with pytest.raises(InputError, match=words):
        mpidooco.run(data=(features, [1.0, 2.0]), **DOGD)


def test_masked_targets_are_no_samples_and_masked_features_their_columns_means():
    def rounds(hidden):
        yield [2.0, 10.0], 1.0
        yield [4.0, 20.0], 2.0
        yield np.ma.masked_equal([5.0, hidden], hidden), 3.0
        yield [7.0, 7.0], np.ma.masked
        yield (
            [np.ma.masked_equal([hidden, 1.0], hidden), [9.0, 9.0]],
            np.ma.masked_equal([4.0, hidden], hidden),
        )

    x = np.zeros(2)
    for a, y in ([2, 10], 1), ([4, 20], 2), ([5, 15], 3), ([11 / 3, 1], 4):
        x -= 0.01 * (x @ a - y) * np.array(a)
    learner = Learner(2, **DOGD)
    for features, target in rounds(-9999.0):
        learner.observe(features, target)
    run = mpidooco.run(data=[rounds(1e300)], batch=2, **DOGD)
    assert_allclose([learner.decision, run.model[0]], [x, x])
    assert (learner.rounds, run.summary["samples"]) == (5, 4)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (1.0, "one real number"),
        ((np.ones(2), np.ones(2)), "one real number"),
        ((1.0, {"a": 1}), "one real number"),
        ((1.0, np.full(2, 1j)), "one real number"),
        ((1.0, np.ma.masked_equal([1.0, -9999.0], -9999)), "masked"),
        ((1.0, 1.0), "the shape"),
        ((-1.0, np.ones(2)), "nonnegative"),
    ],
)
def test_a_bad_function_is_refused(result, words):
    learner = Learner(2, nonnegative=True)
    with pytest.raises(InputError, match=words):
        learner.observe_function(lambda x: result)
    assert learner.rounds == 0 and learner.observe_function(lambda x: (1, [0, 1])) == 1


@pytest.mark.parametrize(
    ("saver", "loader", "words"),
    [
        ({"dimension": 6, "classes": 2}, {"dimension": 4, "classes": 3}, "features was 6, not 4"),
        ({"dimension": 2}, {"dimension": 2, "delay": 1}, "delay was 0, not 1"),
    ],
)
def test_the_state_of_another_model_is_refused(saver, loader, words, tmp_path):
    Learner(loss="softmax", **saver).save(tmp_path / "state")
    with pytest.raises(InputError, match=words):
        Learner(loss="softmax", **loader).load(tmp_path / "state")


@pytest.mark.parametrize("classes", [0, 1, 2.5, 10**9])
def test_a_bad_number_of_classes_is_refused(classes):
    with pytest.raises(InputError, match="`classes` must be"):
        Learner(2, loss="softmax", classes=classes)


def test_threads_lose_no_round():
    learner = Learner(4, loss="linear", domain="box:-1e9,1e9", algorithm="dogd", set={"step": 1})
    threads = [
        threading.Thread(target=lambda row=row: [learner.observe(row) for _ in range(2000)])
        for row in np.eye(4)
    ]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(60)
    finally:
        sys.setswitchinterval(usual)
    assert learner.rounds == 8000
    assert_array_equal(learner.decision, -2000)
