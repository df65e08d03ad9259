"""A wide model is evaluated without its dense decisions, to the same figures."""

import pytest

import mpidooco
from mpidooco.analysis import sparse_regret


@pytest.mark.parametrize(("more", "tolerance"), [({"delay": 2}, 1e-4), ({"l2": 0.02, "batch": 2}, 5e-3)])
def test_the_figures_are_those_of_dense_decisions(more, tolerance, monkeypatch):
    settings = {"problem": "clicks", "loss": "squared", "set": {"dimension": 12, "switches": 1}}
    run = mpidooco.run(algorithm="relay", learners=3, rounds=100, **settings, **more)
    dense = mpidooco.evaluate(run, intervals=[50], switches=1)
    monkeypatch.setattr(sparse_regret, "_MOST_DENSE", 0)
    found = mpidooco.evaluate(run, intervals=[50], switches=1)
    assert "The model is wide" in found["notes"][0]
    for name in "static_regret", "network_regret", "dynamic_regret", "weakly_adaptive_regret":
        assert found[name] == pytest.approx(dense[name], rel=tolerance)
    assert found["disagreement"] == pytest.approx(dense["disagreement"], rel=0.05)


def test_evaluate_and_report_at_sixteen_million_weights(tmp_path):
    run = mpidooco.run(
        problem="clicks", learners=2, rounds=100, set={"dimension": 2**24}, out=tmp_path / "run"
    )
    assert sum(file.stat().st_size for file in run.folder.iterdir()) < 10**5
    found = mpidooco.evaluate(run, effort=0.01)
    assert 0 < found["network_regret"] <= 200 * run.summary["mean_loss"] * (1 + 1e-9)
    mpidooco.report(run, out=tmp_path / "report.html", effort=0.01)
    assert "relay" in (tmp_path / "report.html").read_text()
