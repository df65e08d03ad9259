import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mpidooco
from mpidooco.problems.base import Request
from mpidooco.problems.drifting import drifting_classification, drifting_regression

T, N, D = 4000, 5, 10


def stream(factory=drifting_regression, **options):
    return factory(Request(N, T), **options).stream


def samples(**options):
    found = stream(**options)
    read = found.read(0, T, range(N))
    return read.features[:, :, 0], read.targets[:, :, 0], found.comparator(0, T)


def moves(**options):
    path = stream(**options).comparator(0, T)
    assert_allclose(np.linalg.norm(path, axis=1), 2)
    return np.linalg.norm(np.diff(path, axis=0), axis=1) / 2


@pytest.mark.parametrize("drift", ["still", "switch", "walk", "rotate", "mixed"])
def test_any_part_can_be_read_alone(drift):
    found = stream(drift=drift, period=300, bias=1, view=4, correlation=0.5, density=0.5, spread=10)
    whole, part = found.read(0, T, range(N)), found.read(1900, 2111, range(2, 4))
    assert_array_equal(part.features, whole.features[1900:2111, 2:4])
    assert_allclose(part.targets, whole.targets[1900:2111, 2:4], atol=1e-12)


def test_the_kinds_of_drift():
    assert not moves(drift="still").any()
    assert np.count_nonzero(moves(switches=7)) == 7
    assert moves(drift="rotate").sum() == pytest.approx(4 * np.pi, rel=1e-3)
    assert_array_equal(np.flatnonzero(moves(drift="mixed"))[[0, -1]], [0.45 * T, 0.55 * T - 1])
    walk = stream(drift="walk", dimension=200, period=1024).comparator(0, T) / 2
    spreads = [np.mean(np.sum((walk[lag:] - walk[:-lag]) ** 2, axis=1)) / lag for lag in (1, 10, 50)]
    assert_allclose(spreads, 2 / 1024, rtol=0.1)  # Brownian: the squared distance grows as the time


def test_the_kinds_of_features():
    assert_allclose(
        np.corrcoef(samples(correlation=0.9)[0].reshape(-1, D).T)[0], 0.9 ** np.arange(D), atol=0.03
    )
    assert np.mean(samples(density=0.2)[0] != 0) == pytest.approx(0.2, abs=0.01)
    seen = samples(view=3)[0].any(axis=0)
    assert [list(np.flatnonzero(row)) for row in seen[[0, 1, 4]]] == [[0, 1, 2], [2, 3, 4], [0, 8, 9]]
    assert_allclose(samples(spread=100)[0].std(axis=(0, 1)), np.logspace(-1, 1, D), rtol=0.03)


@pytest.mark.parametrize("options", [{}, {"view": 4}, {"spread": 4}])
def test_biased_learners_disagree_but_the_comparator_fits_them_all(options):
    features, targets, path = samples(drift="still", bias=1, **options)
    assert_allclose(np.linalg.lstsq(features.reshape(-1, D), targets.ravel())[0], path[0], atol=0.05)
    assert np.std(targets - features @ path[0]) > 0.6  # the noise alone is 0.5


def test_labels_follow_the_comparators_odds():
    features, labels, path = samples(factory=drifting_classification, drift="rotate")
    margins = np.vecdot(features, path[:, None])
    assert np.mean(labels * margins) == pytest.approx(np.mean(np.tanh(margins / 2) * margins), rel=0.03)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"drift": "rotate", "dimension": 1}, "plane"),
        ({"switches": -1}, "switches"),
        ({"drift": "x"}, "drift"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(mpidooco.InputError, match=words):
        mpidooco.run(problem="drifting-regression", set=options)
