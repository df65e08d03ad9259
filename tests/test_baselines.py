import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco

T, N, D = 60, 5, 3
RING = np.eye(N) / 2 + (np.roll(np.eye(N), 1, 0) + np.roll(np.eye(N), -1, 0)) / 4
RNG = np.random.default_rng(0)
FEATURES, TARGETS = RNG.normal(size=(T, N, D)), RNG.normal(size=(T, N))
BASELINES = ["tracking", "dual-averaging", "local", "centralised"]


def gradient(t, x):
    return (np.vecdot(FEATURES[t], x) - TARGETS[t])[:, None] * FEATURES[t]


def project(x):
    return x / np.maximum(1, np.linalg.norm(x, axis=1, keepdims=True) / 0.3)


def tracking(eta):
    x = y = old = np.zeros((N, D))
    for t in range(T):
        yield x
        y, old = RING @ y + gradient(t, x) - old, gradient(t, x)
        x = project(RING @ (x - eta(t + 1) * y))


def dual_averaging(eta):
    x = z = np.zeros((N, D))
    for t in range(T):
        yield x
        z = RING @ z + gradient(t, x)
        x = project(-eta(t + 1) * z)


def local(eta):
    x = np.zeros((N, D))
    for t in range(T):
        yield x
        x = project(x - eta(t + 1) * gradient(t, x))


def centralised(eta):
    x = np.zeros((N, D))
    for t in range(T):
        yield x
        x = project(x - eta(t + 1) * gradient(t, x).mean(axis=0))


@pytest.mark.parametrize(
    ("transcription", "options", "power"),
    [
        (dual_averaging, {}, 0.5),
        *((method, {}, 0) for method in (tracking, local, centralised)),
        *((method, {"decay": "sqrt"}, 0.5) for method in (tracking, local, centralised)),
    ],
)
def test_it_is_its_formula(transcription, options, power):
    name = transcription.__name__.replace("_", "-")
    settings = {"mixing": RING, "domain": "ball:0.3", "record": "decisions", "set": {"step": 0.2} | options}
    run = mpidooco.run(data=(FEATURES, TARGETS), algorithm=name, **settings)
    assert_allclose(run.decisions, list(transcription(lambda t: 0.2 / t**power)), atol=1e-12)
    assert run.summary["exchanges"] == (0 if name == "local" else T)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e9])
@pytest.mark.parametrize("name", [*BASELINES, "dogd"])
def test_the_default_step_learns_at_once_in_any_units(name, unit):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(400, 4, 5))
    targets = features.sum(axis=2) + 0.5 * rng.normal(size=(400, 4))
    run = mpidooco.run(data=(unit * features, targets), algorithm=name)
    assert run.summary["mean_loss"] < 0.2 * np.mean(targets**2) / 2
