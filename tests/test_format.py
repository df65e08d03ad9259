"""Stopped runs that every release must open and finish. Never make them again: add folders for a new format.

tests/format-1 stopped on two ranks after 16 of 40 rounds; those in format-1-defaults after 1,024 of 1,200.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco


def test_a_format_1_run_opens_and_resumes(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")
    data = np.load(folder / "data.npz")
    path_of_three = np.array([[2, 1, 0], [1, 1, 1], [0, 1, 2]]) / 3
    x, played, errors = np.zeros((3, 2)), [], []
    for a, y in zip(data["features"], data["targets"], strict=True):
        played.append(x)
        errors.append(np.vecdot(a, x) - y)
        x = path_of_three @ x - 0.1 * errors[-1][:, None] * a

    stopped = mpidooco.load_run(folder)
    assert stopped.summary["status"] == "stopped" and stopped.metrics["round"][-1] == 16
    assert_allclose(stopped.decisions, played[:16], atol=1e-12)

    run = mpidooco.resume(folder)
    assert (folder / "decisions" / "16-0-3.f8").exists() and len(list(folder.glob("decisions/16-*"))) == 1
    assert_allclose(run.decisions, played, atol=1e-12)
    assert_allclose(run.model, x, atol=1e-12)
    assert run.summary["mean_loss"] == pytest.approx(np.mean(np.square(errors)) / 2)
    assert (run.summary["exchanges"], run.summary["messages"]) == (40, 160)


@pytest.mark.parametrize("algorithm", ["bank", "reduction"])
def test_the_main_algorithms_resume_from_their_format_1_states(algorithm, tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).with_name("format-1-defaults") / algorithm, tmp_path / "run")
    run = mpidooco.resume(folder, progress=True)
    assert "resuming after round 1,024" in capsys.readouterr().err
    assert run.summary["rounds"] == 1200
    assert run.metrics["mean_loss"][run.metrics["round"] > 1024].mean() < 0.15  # the noise alone costs 0.125
