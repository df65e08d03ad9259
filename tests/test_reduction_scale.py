"""The adaptive reduction's regret does not depend on how the data start, or on their units."""

from functools import cache

import numpy as np
import pytest
from arena import play, regression
from numpy.testing import assert_allclose

from mpidooco.algorithms.reduction.bases import BASES
from mpidooco.problems.losses.built_in import Softmax

#: How the first rounds' features, signal and noise are scaled. NaN stands for no sample.
STARTS = {
    "tiny targets": (1, 1e-9, 1e-9),
    "zero targets": (1, 0, 0),
    "no samples": (1, np.nan, 0),
    "tiny rows": (1e-6, 1e-6, 1e-6),
    "tiny features, and noise": (1e-6, 1e-6, 1),
    "tiny features": (1e-6, 1, 1),
}


@cache
def regret(base, domain, start=None, quiet=0):
    """On the same rounds, after a quiet start."""
    features, targets, weights = regression(900, 8, dimension=5)
    signal = features @ weights[0]
    scales = np.where(np.arange(900)[:, None] < 304, STARTS.get(start, 1), np.ones(3)).T[..., None]
    shown = features * scales[0, ..., None], signal * scales[1] + (targets - signal) * scales[2]
    x = play(*(array[304 - quiet :] for array in shown), domain, base=base).x[quiet:]
    return ((np.vecdot(features[304:], x) - targets[304:]) ** 2 - (signal - targets)[304:] ** 2).sum() / 2


@pytest.mark.parametrize("quiet", [8, 302])
@pytest.mark.parametrize("base", BASES)
def test_a_quiet_start_at_most_doubles_the_regret(base, quiet):
    for start in STARTS:
        assert regret(base, "ball:10", start, quiet) < 2 * regret(base, "ball:10"), start


@pytest.mark.parametrize("start", list(STARTS)[:-1])
def test_also_without_a_domain(start):
    for base in ("ader", "ogd"):
        assert regret(base, None, start, 302) < 2 * regret(base, None)


@pytest.mark.parametrize("learners", [1, 8])
def test_each_features_unit_hardly_matters(learners):
    features, targets, weights = regression(2000, learners, dimension=6, switches=4)

    def excess(units):
        return np.square(play(features * units, targets).x * units - weights[:, None]).sum()

    assert excess(np.logspace(-0.3, 0.3, 6)) == pytest.approx(excess(1), rel=0.02)
    assert excess(np.logspace(-6, 6, 6)) < 1.5 * excess(1)


@pytest.mark.parametrize("learners", [1, 8])
@pytest.mark.parametrize("asleep", [0, 1e-6, 1e-3])
def test_a_feature_that_sleeps_gathers_no_weight(asleep, learners):
    features, targets, weights = regression(1500, learners)
    extra = np.random.default_rng(0).normal(size=(1500, learners, 2))
    extra[:1000] *= asleep
    x = play(np.concatenate([features, extra], axis=2), targets).x
    assert abs(x[..., 3:]).max() < abs(weights).max()


@pytest.mark.parametrize("steps", [None, 8])
def test_rare_words_get_no_wild_weights(steps):
    rng = np.random.default_rng(0)
    labels = rng.random((600, 8)) < 0.2
    chances = 0.5 / np.arange(1, 201) * np.where(labels[..., None] == (np.arange(200) % 3 == 0), 2, 0.1)
    words = np.dstack([np.ones((600, 8)), rng.random(chances.shape) < chances])
    run = play(words, 2.0 * labels - 1, loss="logistic", gossip_steps=steps)
    assert run.mean_loss < 0.1 and abs(run.x).max() < 30


def test_a_constraint_that_binds_is_met_at_the_true_minimiser():
    """Projecting the unconstrained fit would end 0.3 away."""
    features, _, _ = regression(4000, 8, dimension=2)
    features = features * [1, 3]
    multiplier = 1.0
    best = np.array([1, 9]) / (np.array([1, 9]) + multiplier)
    x = play(features, features.sum(axis=2), f"ball:{np.linalg.norm(best)}").x
    assert_allclose(x[-400:].mean(axis=(0, 1)), best, atol=0.03)


def test_one_wild_row_does_not_freeze_it():
    features, targets, weights = regression(2000, 8, switches=1)
    features[500, 0] *= 1e5
    targets[500, 0] *= 1e5
    assert_allclose(play(features, targets).x[1200:].mean(axis=(0, 1)), weights[-1], atol=0.03)


def test_one_learner_stays_stable_on_the_lags_of_a_smooth_series():
    series = np.sin(np.arange(3100) / 40) + 0.01 * np.random.default_rng(0).normal(size=3100).cumsum()
    lags = np.lib.stride_tricks.sliding_window_view(series, 101)[:, None]
    assert play(lags[..., :100].copy(), lags[..., 100].copy()).mean_loss < 0.1 * series.var()


SMALL_BLOCKS = [(1, 1), (1, 3), (1, 8), (2, 1), (8, 4), (8, 8)]


def dealt(rows, labels, learners, steps, loss="logistic"):
    shape = -1, learners
    return play(rows.reshape(*shape, rows.shape[1]), labels.reshape(shape), loss=loss, gossip_steps=steps)


@pytest.mark.parametrize(("learners", "steps"), SMALL_BLOCKS)
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_tiny_constant_that_wakes_has_gathered_no_weight(loss, learners, steps):
    """Beside an intercept that keeps moving, its gradient passes any test of significance."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(8000, 2)), np.ones(8000)])
    rows[:6000, 1] = -3e-6
    labels = np.sign(rows[:, 0] + 2 * np.sin(np.arange(8000) / 300) + rng.logistic(size=8000))
    assert abs(dealt(rows, labels, learners, steps, loss).x).max() < 20


@pytest.mark.parametrize(("learners", "steps"), SMALL_BLOCKS)
def test_classes_that_come_in_runs_are_learned_better_than_by_guessing(learners, steps):
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=240).repeat(10)
    rows = np.column_stack(
        [rng.normal(size=(20, 10))[labels] + rng.normal(size=(240, 10)).repeat(10, axis=0), np.ones(2400)]
    )
    run = dealt(rows, 1.0 * labels, learners, steps, Softmax("softmax", 20))
    assert run.mean_loss < np.log(20) and abs(run.x).max() < 20


@pytest.mark.parametrize(("learners", "steps"), SMALL_BLOCKS)
def test_a_classifier_that_is_nearly_always_sure_survives_its_mistakes(learners, steps):
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(8000) < 0.07, 1.0, -1.0)
    rows = np.column_stack(
        [4 * (labels > 0) + 0.3 * rng.normal(size=8000), rng.standard_t(1.5, (8000, 4)) / 10, np.ones(8000)]
    )
    labels[rng.random(8000) < 0.003] *= -1
    assert dealt(rows, labels, learners, steps).mean_loss < 0.08


def test_one_wild_row_does_not_freeze_a_classifier():
    features, targets, _ = regression(2000, 8, switches=1)

    def late_accuracy():
        x = play(features, np.sign(targets), loss="logistic").x
        return (np.vecdot(features, x) * targets > 0)[1400:].mean()

    clean = late_accuracy()
    features[500, 0] *= -1e5
    assert late_accuracy() > clean - 0.01 > 0.7
