"""The lower-bound adversary, and the bounds that `evaluate` puts beside the regret."""

import math
from itertools import pairwise

import pytest

import mpidooco
from mpidooco.problems.lower_bound import theorem_8


def adversary(algorithm="reduction", rounds=1200, **options):
    return mpidooco.run(problem="lower-bound", algorithm=algorithm, learners=12, rounds=rounds, set=options)


@pytest.mark.parametrize("algorithm", ["reduction", "dogd"])
def test_no_algorithm_beats_theorem_8(algorithm):
    """400 independent coordinates stand in for the expectation, which is known exactly."""
    found = mpidooco.evaluate(adversary(algorithm, dimension=400, path_length=4), intervals=())
    spells = 300 // 3
    expected = 4 * (12 - 5) * 3 / 2 * spells * math.comb(spells, spells // 2) / 2**spells
    assert found["path_length"] <= 4
    assert found["dynamic_regret"][0] == pytest.approx(expected, rel=0.1)
    assert found["dynamic_regret"][0] > theorem_8(12, 1200, 4, 1, 1)


@pytest.mark.parametrize(("base", "theorem"), [("cbce", "Theorem 5"), ("ader", "Theorem 7")])
def test_evaluate_puts_the_bound_beside_the_regret(base, theorem):
    found = mpidooco.evaluate(
        adversary(base=base, constants="paper", rounds=3000, trend=1), intervals=[100, 900]
    )
    bounds = found["bounds"]
    assert bounds["theorem"] == theorem and not bounds["unmet"] and bounds["G"] == pytest.approx(1)
    assert 0 < max(found["static_regret"]) < bounds["static_regret"]
    assert base == "ader" or all(a < b for a, b in pairwise(bounds["adaptive_regret"].values()))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"algorithm": "dogd"}, "about the reduction"),
        ({"domain": "none"}, "Assumption 2"),
        ({"set": {"base": "ogd"}}, "base=ogd"),
        ({"set": {"constants": "paper", "gossip_steps": 3}}, "Lemma 1"),
        ({"set": {"constants": "paper", "G": 0.1}}, "Assumption 1"),
        ({"set": {"constants": "paper", "alpha": 0.5}}, "Assumption 3"),
        ({"l2": 0.1}, "alpha = 0"),
    ],
)
def test_or_else_says_which_assumption_fails(settings, cause):
    run = mpidooco.run(
        **{"problem": "drifting-regression", "algorithm": "reduction", "learners": 2} | settings, rounds=300
    )
    bounds = mpidooco.evaluate(run, intervals=())["bounds"]
    assert "static_regret" not in bounds and cause in " ".join(bounds["unmet"])
