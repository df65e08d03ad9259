"""The plug-ins in examples/ compute what they say."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco

EXAMPLES = Path(__file__).parent.parent / "examples"
RNG = np.random.default_rng(1)
TRUTH, FEATURES = RNG.normal(size=10), RNG.normal(size=(400, 16, 10))
TARGETS = FEATURES @ TRUTH + RNG.normal(size=(400, 16))


def run(example, name, **options):
    fixed = {"data": (FEATURES, TARGETS), "graph": "complete", "domain": "none", "record": "decisions"}
    return mpidooco.run(algorithm=f"{EXAMPLES / example}:{name}", set=options, **fixed)


def test_clipping_bounds_what_two_liars_can_do():
    unattacked, undefended, clipped = (
        np.linalg.norm(run("robust_rule.py", name, b=b).model[2:] - TRUTH, axis=1).mean()
        for name, b in [("ClippedGossip", 0), ("Attacked", 0), ("Attacked", 2)]
    )
    assert unattacked < 0.15 and clipped < 0.4 and undefended > 5 * clipped


@pytest.mark.parametrize("delay", [0, 7])
def test_delayed_gradients_are_those_of_their_own_round(delay):
    result = run("delayed_gradients.py", "DelayedDescent", delay=delay)
    P = mpidooco.testing.small_experiment("dogd", learners=16, graph="complete").network.matrix
    played = [np.zeros((16, 10))]
    for t in range(len(FEATURES) - 1):
        s = t - delay
        gradient = (np.vecdot(FEATURES[s], played[s]) - TARGETS[s])[:, None] * FEATURES[s] if s >= 0 else 0
        played.append(P @ played[t] - 0.03 * gradient)
    assert_allclose(result.decisions, played, rtol=0, atol=1e-9)
