"""What an algorithm gets from the feedback is its own, and tells nothing of later rounds."""

import numpy as np
import pytest
from arena import play, regression
from numpy.testing import assert_allclose, assert_array_equal

import mpidooco
from mpidooco.algorithms.dogd import DOGD

FEATURES, TARGETS, _ = regression(20, 3)


def watched(look, features=FEATURES, targets=TARGETS, **settings):
    seen = []

    class Watcher(DOGD):
        def step(self, state, feedback, mix):
            seen.append(look(feedback, state.x))
            super().step(state, feedback, mix)

    return seen, play(features, targets, kind=Watcher, step=0.1, **settings).x


def test_gradients_probes_and_rows_are_the_callers_to_keep():
    seen, x = watched(lambda feedback, x: (feedback.gradient, *feedback.probe(x[:, None]), *feedback.rows()))
    gradients, values, probed, features, targets = map(np.array, zip(*seen, strict=True))
    errors = np.vecdot(FEATURES, x) - TARGETS
    assert_allclose([gradients, probed[:, :, 0]], [errors[..., None] * FEATURES] * 2, atol=1e-12)
    assert_allclose(values[..., 0], errors**2 / 2, atol=1e-12)
    assert_array_equal(features[:, :, 0], FEATURES)
    assert_array_equal(targets[..., 0], TARGETS)


def test_a_borrowed_probe_has_the_predictions_and_slopes():
    points = np.random.default_rng(0).normal(size=(3, 4, 3))
    seen, _ = watched(lambda feedback, x: np.array(feedback.borrow_probe(points, 0)[2:4]), l2=0.1)
    predictions = np.vecdot(FEATURES[:, :, None], points)
    assert_allclose(np.squeeze(seen).swapaxes(0, 1), [predictions, predictions - TARGETS[..., None]])


def test_a_subclass_may_change_the_gradient_that_its_parent_steps_by():
    def halve(feedback, x):
        feedback.gradient /= 2

    assert_allclose(watched(halve)[1], play(FEATURES, TARGETS, kind=DOGD, step=0.05).x)


def test_no_public_attribute_depends_on_a_later_round():
    def everything(feedback, x):
        found = [getattr(feedback, name, None) for name in dir(feedback) if not name.startswith("_")]
        found += [*feedback.rows(), feedback.suffered(x), *feedback.borrow_probe(x[:, None])]
        assert all(isinstance(item, np.ndarray | int | None) or callable(item) for item in found)
        with pytest.raises(mpidooco.RunError, match="cannot reveal"):
            feedback.reveal(x)
        arrays = [item for item in found if isinstance(item, np.ndarray)]
        return np.concatenate([(item if item.base is None else item.base).ravel() for item in arrays])

    features, targets = FEATURES.copy(), TARGETS.copy()
    features[10:], targets[10:] = 1.0, 2.0
    first, second = watched(everything)[0], watched(everything, features, targets)[0]
    assert_array_equal(first[:10], second[:10])
    assert (first[10] != second[10]).any()
