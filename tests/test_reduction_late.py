"""Under a delay the reduction is Algorithm 1 with a larger pool, on the gradients at what was played."""

import math
from functools import partial

import numpy as np
import pytest
from arena import play, regression
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.analysis.bounds import Constants
from mpidooco.testing import check_algorithm


@pytest.mark.parametrize("options", [{}, {"constants": "paper"}])
@pytest.mark.parametrize("delay", [1, 6, 14])
def test_each_instance_steps_along_the_gradient_of_the_rounds_that_it_played(delay, options):
    features, targets, _ = regression(200, 2)
    run = play(
        features, targets, "ball:50", 0.5, delay=delay, step=0.02, gossip_steps=3, graph="complete", **options
    )
    B = run.algorithm.block
    pool = 3 + math.ceil(delay / B)
    expected = [np.zeros(3)] * pool
    for start in range(delay, 200, B):
        a, y, x = features[start : start + B], targets[start : start + B], expected[-pool]
        expected.append(x - 0.02 * (((a @ x - y)[..., None] * a).sum(axis=(0, 1)) / 2 + 0.5 * B * x))
    expected = np.vstack([np.zeros((delay, 3)), np.repeat(expected, B, axis=0)])[:200]
    assert len(run.state.learner.instances) == pool
    assert_allclose(run.x.mean(axis=1), expected, atol=0.01 if options else 1e-10)


def test_the_adaptive_aders_see_the_gradients_at_what_was_played():
    features, targets, _ = regression(211, 2, switches=2)
    run = play(features, targets, "ball:3", delay=7, gossip_steps=4)
    gradients = (np.vecdot(features, run.x) - targets)[..., None] * features
    blocks = gradients[7:].reshape(51, 4, 2, 3).sum(axis=1).mean(axis=1)
    received = np.square(blocks[:48]).sum(
        axis=1
    )  # the clock has ended 51 blocks, and the last 3 are under way
    seen = [instance.squares[0] for instance in run.state.learner.aders.instances]
    assert_allclose(seen, [received[k::5].sum() for k in range(5)])


def test_the_forecaster_is_only_behind():
    features, targets, _ = regression(600, 4, switches=2)
    prompt, late = (play(features, targets, "ball:9", delay=delay).x for delay in (0, 25))
    assert_allclose(late[25:], prompt[:-25], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"base": "cbce"}, {"constants": "paper", "gossip_steps": 2}])
def test_it_resumes_and_does_not_depend_on_placement(options):
    check_algorithm("reduction", delay=7, domain="ball:2", set=options)


@pytest.mark.parametrize("algorithm", ["reduction", "auto"])
def test_evaluate_prints_the_bound_of_the_longer_delay(algorithm):
    run = partial(mpidooco.run, problem="drifting-regression", algorithm=algorithm, learners=4, rounds=200)
    prompt, late = (mpidooco.evaluate(run(delay=delay), intervals=()) for delay in (0, 20))
    assert max(late["dynamic_regret"]) < prompt["bounds"]["dynamic_regret"] < late["bounds"]["dynamic_regret"]


def test_the_bounds_by_hand():
    known = Constants(n=2, T=1023, L=1.5, G=3.0, D=0.5, alpha=2.0, K=25)  # a pool of 12, and 1,044 rounds
    assert known.theorem_5(5) == pytest.approx(3 * (32 * 12 * (4 + 70**0.5) + 14 + 25))
    assert known.theorem_6(5) == pytest.approx(12 * 18**2 * 3 / 4 * 701 + 42 + 2 + 75)
    assert known.theorem_7(0.0) == pytest.approx(3 * (3 * 7**0.5 + 10) * (1044 * 1.5 * 12) ** 0.5 + 24 + 75)
    root = (3 * 1044) ** 0.5
    assert known.adaptive_ader(0.0) == pytest.approx(
        12 * 12**0.5 * root * (1.25 * 0.5**0.5 + 6.25) + 24 + 3 * (root + 81) + 75
    )
