import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.algorithms.dogd import DOGD

T, N, D = 60, 5, 3
RING = np.eye(N) / 2 + (np.roll(np.eye(N), 1, 0) + np.roll(np.eye(N), -1, 0)) / 4
RNG = np.random.default_rng(0)
FEATURES, NUMBERS = RNG.normal(size=(T, N, D)), RNG.normal(size=(T, N))

LOSSES = {
    "squared": (lambda p, y: (p - y) ** 2 / 2, lambda p, y: p - y),
    "absolute": (lambda p, y: abs(p - y), lambda p, y: np.sign(p - y)),
    "huber": (
        lambda p, y: min(abs(p - y), 1) * (abs(p - y) - min(abs(p - y), 1) / 2),
        lambda p, y: np.clip(p - y, -1, 1),
    ),
    "logistic": (lambda p, y: np.log(1 + np.exp(-p * y)), lambda p, y: -y / (1 + np.exp(p * y))),
    "hinge": (lambda p, y: max(0, 1 - p * y), lambda p, y: -y * (p * y < 1)),
    "linear": (lambda p, y: p, lambda p, y: 1),
}


def transcription(loss, targets, eta, l2=0.0):
    value, slope = LOSSES[loss]
    x, played, total = np.zeros((N, D)), [], 0.0
    for t in range(T):
        played.append(x)
        new = RING @ x
        for i, (a, y) in enumerate(zip(FEATURES[t], targets[t], strict=True)):
            total += value(a @ x[i], y)
            new[i] -= eta(t + 1) * (slope(a @ x[i], y) * a + l2 * x[i])
            new[i] /= max(1, np.linalg.norm(new[i]) / 0.6)
        x = new
    return np.array(played), total / (T * N)


def run(targets, **settings):
    fixed = {"algorithm": "dogd", "mixing": RING, "domain": "ball:0.6", "record": "decisions"}
    return mpidooco.run(data=(FEATURES, targets), **fixed, **settings)


@pytest.mark.parametrize("loss", LOSSES)
def test_constant_step_for_every_loss(loss):
    targets = np.sign(NUMBERS) if loss in ("logistic", "hinge") else NUMBERS
    result = run(targets, loss=loss, set={"step": 0.2})
    decisions, mean_loss = transcription(loss, targets, lambda t: 0.2)
    assert_allclose(result.decisions, decisions, atol=1e-12)
    assert result.summary["mean_loss"] == pytest.approx(mean_loss)
    assert (result.summary["exchanges"], result.summary["bytes_sent"]) == (T, T * 2 * N * D * 8)


@pytest.mark.parametrize(("l2", "eta"), [(0, lambda t: 0.5 / t**0.5), (0.7, lambda t: 1 / (1.4 * t))])
def test_printed_steps(l2, eta):
    result = run(NUMBERS, l2=l2, set={"constants": "paper"})
    assert_allclose(result.decisions, transcription("squared", NUMBERS, eta, l2)[0], atol=1e-12)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4])
def test_default_step_finds_the_joint_minimiser_in_any_units(unit):
    rng = np.random.default_rng(1)
    features = unit * rng.normal(size=(6000, 4, 2)) * np.array([0.5, 1, 1, 2])[:, None]
    targets = np.vecdot(features, np.array([[3.0, 0], [0, 1], [1, 1], [-1, 2]])) / unit
    best = np.linalg.lstsq(features.reshape(-1, 2), targets.ravel())[0]
    result = mpidooco.run(data=(features, targets), algorithm="dogd")
    assert_allclose(unit * result.model.mean(axis=0), unit * best, atol=0.15)


def test_a_step_that_diverges_is_named():
    with pytest.raises(mpidooco.RunError, match=r"learner \d.*not finite"):
        mpidooco.run(problem="drifting-regression", domain="none", algorithm="dogd", set={"step": 50})


@pytest.mark.parametrize("options", [{}, {"step": 0.1}])
@pytest.mark.parametrize("rebind", [np.copy, np.asfortranarray])
def test_a_subclass_may_rebind_the_decisions(rebind, options):
    class Rebinding(DOGD):
        def step(self, state, feedback, mix):
            super().step(state, feedback, mix)
            state.x = rebind(state.x)

    plain, rebound = (
        mpidooco.run(data=(FEATURES, NUMBERS), algorithm=algorithm, set=options, record="decisions")
        for algorithm in ("dogd", Rebinding)
    )
    assert np.ptp(plain.decisions) > 0.1
    assert_allclose(rebound.decisions, plain.decisions, rtol=0, atol=1e-12)
