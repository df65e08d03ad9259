"""Runs that release 0.1.0 began with an algorithm that has changed since, so that no replay repeats them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.analysis.playback import rebuild
from mpidooco.parallel.world import World

OLD = Path(__file__).parent / "format-1-defaults"
OF_THE_DECISIONS = (
    "static_regret",
    "dynamic_regret",
    "tracking_error",
    "disagreement",
    "weakly_adaptive_regret",
)


def backdated(**settings):
    """A run's true figures, and those of its folder once that says that 0.1.0 began it."""
    run = mpidooco.run(
        **{"problem": "drifting-regression", "algorithm": "reduction", "learners": 3} | settings
    )
    true = mpidooco.evaluate(run, intervals=[8], replay=True)
    origin = run.folder / "origin.json"
    origin.write_text(json.dumps(json.loads(origin.read_text()) | {"format": 1}))
    return true, mpidooco.evaluate(run, intervals=[8], replay=True)


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("algorithm", ["bank", "reduction"])
def test_a_folder_of_the_release_opens_with_what_is_known(algorithm, resumed, cli, tmp_path):
    folder = shutil.copytree(OLD / algorithm, tmp_path / "run")
    run = mpidooco.resume(folder) if resumed else mpidooco.load_run(folder)
    result = cli("evaluate", folder, "--json", "--interval", 8)
    assert result.exit_code == 0, result.stderr
    found = json.loads(result.stdout)
    rows = rebuild(run, World()).problem.stream.read(0, run.summary["rounds"], range(4))
    best = np.linalg.lstsq(rows.matrix(), rows.targets.ravel())[1][0] / 2
    assert found["best_fixed_loss"] == pytest.approx(best)
    assert found["network_regret"] == pytest.approx(run.summary["mean_loss"] * run.summary["samples"] - best)
    assert all(found[name] is None for name in OF_THE_DECISIONS) and not found["adaptive_regret"]
    assert list(found["bounds"]) == ["unmet"] and not found["replayed"]
    assert "cannot be played again" in found["notes"][0]


def test_its_report_has_the_figures_and_the_reason(tmp_path):
    page = mpidooco.report(OLD / "bank", tmp_path / "page.html").read_text()
    assert "network regret (static)" in page and "cannot be played again" in page
    assert "Weights on experts" not in page and "no regret to show" not in page


def test_the_figures_and_curves_that_remain_are_exact():
    true, found = backdated(rounds=2101, set={"dimension": 2})
    for name in (
        "network_regret",
        "network_dynamic_regret",
        "best_fixed_loss",
        "path_length",
        "competitive_ratio",
    ):
        assert true[name] and found[name] == pytest.approx(true[name], rel=1e-9)
    assert found.curves.keys() == {"network_regret", "network_dynamic_regret"} and found.experts is None
    known = ~np.isnan(found.curves["network_regret"])
    assert known.sum() == 526 and known[-1]  # bins of four rounds
    assert_allclose(found.curves["network_regret"][known], true.curves["network_regret"][known], atol=1e-7)


def test_one_learners_regrets_are_all_known():
    true, found = backdated(rounds=100, learners=1)
    for name in "static_regret", "dynamic_regret", "weakly_adaptive_regret":
        assert_allclose(found[name], true[name])
    assert_allclose(found["adaptive_regret"][8], true["adaptive_regret"][8])
    assert found["tracking_error"] is None


def test_a_penalty_is_not_in_the_saved_losses():
    true, found = backdated(rounds=100, l2=0.1)
    assert found["network_regret"] is found["competitive_ratio"] is None and not found.curves
    assert found["best_fixed_loss"] == true["best_fixed_loss"] and "--l2" in " ".join(found["notes"])


def test_recorded_decisions_give_every_regret_but_no_bound():
    true, found = backdated(rounds=100, record="decisions")
    assert found["static_regret"] == true["static_regret"] and not found["replayed"] and found.experts is None
    assert true["bounds"]["static_regret"] and list(found["bounds"]) == ["unmet"]


def test_the_printed_constants_have_not_changed():
    true, found = backdated(rounds=200, set={"constants": "paper"})
    assert found == true and found["bounds"]["static_regret"]
