"""No command replaces a user's file, or runs code that only a run folder names."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mpidooco
from mpidooco.storage import trust

TABLE = "a,y\n" + "".join(f"{k % 7},{k % 7 + k % 3 / 4}\n" for k in range(40))
LOSS = """
import pathlib, mpidooco
pathlib.Path({mark!r}).touch()
class L(mpidooco.Loss):
    degree = 2
    def value(self, p, y): return (p - y) ** 2 / 2
    def slope(self, p, y): return p - y
"""
QUICK = "--algorithm", "dogd", "--learners", 2


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(TABLE)
    mpidooco.run(data="rows.csv", target="y", algorithm="dogd", learners=2, record="predictions", out="run")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("runs.csv", ["compare", "--data", "runs.csv", "--target", "y", "--out", ".", *QUICK]),
        ("ranking.csv", ["compare", "--data", "rows.csv", "--target", "y", "--out", ".", *QUICK]),
        ("report.html", ["compare", "--data", "rows.csv", "--target", "y", "--out", ".", *QUICK]),
        ("index.html", ["report", "run", "--out", "index.html"]),
        ("overview.pdf", ["report", "run", "--out", "new.html", "--figures", "."]),
        ("survey-5.png", ["reproduce", "survey-5", "--out", "."]),
        ("ring.png", ["graph", "ring", "--draw", "ring"]),
        ("mine.csv", ["predict", "run", "--data", "mine.csv", "--out", "mine.csv"]),
        ("mine.csv", ["export", "run", "coefficients", "--out", "mine.csv"]),
    ],
)
def test_a_users_file_is_refused_and_nothing_is_written(here, cli, name, command):
    Path(name).write_text(TABLE)
    before = sorted(here.iterdir())
    result = cli(*command)
    assert result.exit_code == 2 and name in result.stderr
    assert Path(name).read_text() == TABLE and sorted(here.iterdir()) == before


@pytest.mark.parametrize("name", ["ring.png", "ring.pdf", "ring.svg"])
def test_an_earlier_output_is_replaced(here, cli, name):
    cli("graph", "ring", "--draw", name)
    before = Path(name).read_bytes()
    assert cli("graph", "star", "--draw", name).exit_code == 0 and Path(name).read_bytes() != before


def test_even_an_earlier_output_is_kept_if_it_is_the_input(here, cli):
    Path("runs.csv").write_text("label,algorithm,graph,seed,y\n" + "a,b,c,1,2\nb,b,c,2,3.5\n" * 9)
    result = cli("compare", "--data", "./runs.csv", "--target", "y", "--out", here, *QUICK)
    assert result.exit_code == 2 and "is an input" in result.stderr


def test_a_learner_replaces_only_a_saved_state(tmp_path):
    np.savez(tmp_path / "mine.npz", tree=np.arange(3))
    with mpidooco.Learner(2) as learner:
        with pytest.raises(mpidooco.InputError, match="not a saved learner"):
            learner.save(tmp_path / "mine.npz")
        learner.save(tmp_path / "state")
        learner.save(tmp_path / "state")
    assert np.load(tmp_path / "mine.npz")["tree"].tolist() == [0, 1, 2]


def edit(path, change):
    content = json.loads(Path(path).read_text())
    change(content)
    Path(path).write_text(json.dumps(content))


def plant(here, where):
    """Make the run an unfinished one from a stranger, which names their code."""
    Path("gift").mkdir()
    Path("gift/part.py").write_text(LOSS.format(mark=str(here / "ran")))
    change = (
        {"set": {"base": "gift.part:L"}, "algorithm": "reduction"}
        if where == "set"
        else {where: "gift/part.py:L"}
    )
    if where == "data.json":
        edit("run/data.json", lambda data: data["target"].update(loss="gift/part.py:L"))
    else:
        edit("run/settings.json", lambda settings: settings.update(change))
        edit("run/origin.json", lambda origin: origin["settings"].update(change))
    edit("run/summary.json", lambda summary: summary.update(status="stopped"))


COMMANDS = (
    ["evaluate", "run"],
    ["report", "run", "--out", "a.html"],
    ["export", "run", "predictions"],
    ["resume", "run"],
)


@pytest.mark.parametrize("where", ["loss", "domain", "algorithm", "set", "data.json"])
def test_a_strangers_code_is_not_imported(here, cli, where):
    plant(here, where)
    for command in COMMANDS:
        result = cli(*command)
        assert result.exit_code == 2 and "--trust" in result.stderr and "gift" in result.stderr
    cli("predict", "run", "--data", "rows.csv")
    cli("export", "run", "coefficients")
    assert not Path("ran").exists()


def test_a_strangers_link_is_not_imported_to_predict(here, cli):
    plant(here, "data.json")
    edit("run/data.json", lambda data: data["target"].update(linked=True))
    result = cli("predict", "run", "--data", "rows.csv")
    assert result.exit_code == 2 and "--trust" in result.stderr and not Path("ran").exists()


def test_trust_holds_for_one_command(here, cli, monkeypatch):
    Path("part.py").write_text(LOSS.format(mark=str(here / "ran")))
    shutil.rmtree("run")
    cli(
        "run",
        "--data",
        "rows.csv",
        "--target",
        "y",
        "--loss",
        "part.py:L",
        "--record",
        "predictions",
        "--out",
        "run",
        *QUICK,
    )
    edit("run/summary.json", lambda summary: summary.update(status="stopped"))
    monkeypatch.setenv("XDG_STATE_HOME", str(here / "another user"))
    monkeypatch.setattr(trust, "_remembered", set())
    for command in COMMANDS:
        result = cli(*command, "--trust")
        assert result.exit_code == 0, result.stderr
    assert cli("evaluate", "run").exit_code == 2


def test_ones_own_code_needs_no_flag_but_a_copy_elsewhere_does(here, monkeypatch):
    Path("own").mkdir()
    Path("own/part.py").write_text(LOSS.format(mark=str(here / "ran")))
    monkeypatch.chdir("own")
    mpidooco.run(data="../rows.csv", target="y", loss="part.py:L", algorithm="dogd", out="run")
    monkeypatch.chdir(here)
    monkeypatch.setattr(trust, "_remembered", set())  # as in a later process
    assert mpidooco.evaluate("own/run", intervals=())["rounds"] == 5
    shutil.copytree("own", "theirs")
    edit("theirs/run/origin.json", lambda origin: origin.update(directory="theirs"))
    with pytest.raises(mpidooco.InputError, match="--trust"):
        mpidooco.evaluate("theirs/run")


def test_resuming_neither_enters_a_strangers_directory_nor_follows_a_link(here, cli, monkeypatch):
    Path("gift/precious").mkdir(parents=True)
    edit("run/origin.json", lambda origin: origin.update(directory="gift"))
    edit("run/summary.json", lambda summary: summary.update(status="stopped"))
    Path("run/checkpoints").symlink_to(here / "gift")
    assert "symbolic link" in cli("resume", "run").stderr and Path("gift/precious").exists()
    Path("run/checkpoints").unlink()
    places = []
    monkeypatch.setattr("mpidooco.runtime.api._start", lambda *_: places.append(Path.cwd()))
    mpidooco.resume("run")
    assert places == [here]
