import numpy as np
import pytest

import mpidooco
from mpidooco.analysis.reproduce import survey


@pytest.mark.parametrize(("number", "curves"), [(5, 9), (6, 2), (7, 2), (8, 6), (9, 3), (10, 2), (11, 2)])
def test_a_figure_comes_with_its_data(number, curves, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "ROUNDS", 20)
    result = cli("reproduce", f"survey-{number}", "--out", tmp_path / "new")
    assert result.exit_code == 0, result.stderr
    table = np.loadtxt(tmp_path / f"new/survey-{number}.csv", delimiter=",", skiprows=1)
    assert table.shape == (20, 1 + 2 * curves) and np.isfinite(table).all()
    assert f"{table[-1, 1]:.3g}" in result.stdout
    assert (tmp_path / f"new/survey-{number}.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / f"new/survey-{number}.pdf").read_bytes().startswith(b"%PDF")


def test_the_bandit_learns_the_game_and_a_caption_follows_the_curves(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "ROUNDS", 300)
    assert "beats one point. With the printed constants, this agrees" in survey.figure_10(tmp_path)
    one_point = np.loadtxt(tmp_path / "survey-10.csv", delimiter=",", skiprows=1)[:, 2]
    assert one_point[-1] < 0.8 * one_point.max()
    curves = {"a": np.array([2.0]), "b": np.array([1.0]), "c": np.array([1.01])}
    verdicts = [survey._verdict(curves, [pair]) for pair in ("ba", "ab", "bc")]
    assert verdicts == ["agrees", "DISAGREES", "DISAGREES: they end level"]


def test_an_unknown_figure_is_refused(cli, tmp_path):
    result = cli("reproduce", "survey-4", "--out", tmp_path / "new")
    assert result.exit_code == 2 and "survey-5" in result.stderr and not (tmp_path / "new").exists()


ON_RANKS = """
import sys, mpidooco
for place, settings in enumerate({cases}):
    mpidooco.run(out=f"{{sys.argv[1]}}/{{place}}", **settings)
"""


@pytest.mark.ranks
def test_directed_failing_and_joint_runs_do_not_depend_on_the_ranks(python, tmp_path):
    cases = [
        {"problem": "regression", "graph": "directed-random:0.4,directed-ring", "link_failure": 0.4},
        {"problem": "vehicle-charging", "graph": "directed-random:0.4"},
        {"problem": "nash-cournot", "set": {"feedback": "one-point"}, "link_failure": 0.4},
        {"problem": "target-surrounding", "graph": "ring,star"},
    ]
    cases = [case | {"learners": 5, "rounds": 60, "record": "decisions"} for case in cases]
    alone = [mpidooco.run(**case) for case in cases]
    result = python("-c", ON_RANKS.format(cases=cases), tmp_path, ranks=3)
    assert result.returncode == 0, result.stderr
    for place, expected in enumerate(alone):
        spread = mpidooco.load_run(tmp_path / str(place))
        np.testing.assert_allclose(spread.decisions, expected.decisions, atol=1e-10)
        for key in ("mean_loss", "bytes_sent"):
            assert spread.summary[key] == pytest.approx(expected.summary[key])
