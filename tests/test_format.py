"""Stopped runs that every release must open and finish. Never make them again: add folders for a new format.

tests/format-1 stopped on two ranks after 16 of 40 rounds; those in format-1-defaults after 1,024 of 1,200.
format-1-learners holds what release 0.1.0's Learners saved after the first 250 of ROWS.
"""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.algorithms.base import Algorithm
from mpidooco.algorithms.dogd import DOGD
from mpidooco.runtime.engine import Engine
from mpidooco.storage.folder import FORMAT

HERE = Path(__file__).parent
ROWS = np.sin(np.arange(1, 301)[:, None] * [1.0, 2.3, 3.7])
TARGETS = ROWS @ [3.0, -2.0, 1.0] + 0.1 * np.cos(5.1 * np.arange(1, 301))
SAVED_DECISIONS = {
    "dogd": [2.9379626381044073, -1.996540313241551, 1.0046068096308474],
    "bank": [2.9469397826318002, -1.9965462262173732, 1.0034423196201587],
    "reduction": [2.8943087698225622, -1.9438433126909611, 0.9771247448010673],
}


def test_a_format_1_run_opens_and_resumes(tmp_path):
    folder = shutil.copytree(HERE / "format-1", tmp_path / "run")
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
    assert (stopped.summary["format"], run.summary["format"]) == (1, FORMAT)


@pytest.mark.parametrize("algorithm", ["bank", "reduction"])
def test_the_main_algorithms_resume_from_their_format_1_states(algorithm, tmp_path, capsys, monkeypatch):
    def resumed(name):
        folder = shutil.copytree(HERE / "format-1-defaults" / algorithm, tmp_path / name)
        return mpidooco.resume(folder, progress=True)

    def late_loss(run):
        assert run.summary["rounds"] == 1200
        return run.metrics["mean_loss"][run.metrics["round"] > 1024].mean()

    def restore_all_but_the_state(engine, saved, restore=Engine.restore):
        restore(engine, saved)
        engine.state = engine.algorithm.init()

    carried_on = late_loss(run := resumed("kept"))
    assert "resuming after round 1,024" in capsys.readouterr().err
    whole = late_loss(mpidooco.run(**msgspec.to_builtins(run.settings)))
    monkeypatch.setattr(Engine, "restore", restore_all_but_the_state)
    assert abs(carried_on - whole) < 0.2 * (late_loss(resumed("discarded")) - whole)


@pytest.mark.parametrize("algorithm", SAVED_DECISIONS)
def test_format_1_learners_carry_on(algorithm, tmp_path):
    def learner():
        return mpidooco.Learner(3, loss="squared", algorithm=algorithm)

    def late_loss(learner):
        return sum(map(learner.observe, ROWS[250:], TARGETS[250:]))

    loaded, saved_again, whole = learner(), learner(), learner()
    loaded.load(HERE / "format-1-learners" / f"{algorithm}.npz")
    assert (loaded.rounds, loaded.exchanges) == (250, 250)
    assert_allclose(loaded.decision, SAVED_DECISIONS[algorithm], atol=1e-9)
    loaded.save(tmp_path / "state")
    saved_again.load(tmp_path / "state")
    for row, target in zip(ROWS[:250], TARGETS, strict=False):
        whole.observe(row, target)

    carried_on, unbroken, afresh = late_loss(loaded), late_loss(whole), late_loss(learner())
    assert carried_on - unbroken < 0.05 * (afresh - unbroken)
    assert late_loss(saved_again) == carried_on


class Renamed(Algorithm):
    """Stands for a later dogd, which keeps its decision under another name."""

    def init(self):
        return mpidooco.State(point=self.setup.start())

    def play(self, state):
        return state.point

    def step(self, state, feedback, mix):
        state.point = mix(state.point) - 0.1 * feedback.gradient

    def upgrade(self, state, format):
        assert format == 1
        return mpidooco.State(point=state.x)


def test_an_algorithm_converts_only_a_state_of_an_earlier_format(tmp_path, monkeypatch):
    def resumed(name):
        return mpidooco.resume(shutil.copytree(HERE / "format-1", tmp_path / name))

    def learner():
        return mpidooco.Learner(3, loss="squared", algorithm="dogd")

    expected = resumed("dogd").decisions
    for name in ("init", "play", "step"):
        monkeypatch.setattr(DOGD, name, getattr(Renamed, name))
    with pytest.raises(mpidooco.InputError, match="no 'point'"):
        resumed("not converted")

    monkeypatch.setattr(DOGD, "upgrade", Renamed.upgrade)
    assert_allclose(resumed("converted").decisions, expected, atol=1e-12)
    first, second = learner(), learner()
    first.load(HERE / "format-1-learners" / "dogd.npz")
    first.save(tmp_path / "state")
    second.load(tmp_path / "state")
    assert_allclose(second.decision, SAVED_DECISIONS["dogd"])
