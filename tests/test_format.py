"""tests/format-1 stopped on two ranks after 16 of 40 rounds. Every release must open and finish it.

Never make it again: add another folder for another format.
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
    assert sorted(path.name for path in folder.glob("decisions/16-*")) == [
        "16-0-3.f8"
    ]  # it did not start over
    assert_allclose(run.decisions, played, atol=1e-12)
    assert_allclose(run.model, x, atol=1e-12)
    assert run.summary["mean_loss"] == pytest.approx(np.mean(np.square(errors)) / 2)
    assert (run.summary["exchanges"], run.summary["messages"]) == (40, 160)
