import csv
import os
import statistics

import networkx as nx
import numpy as np
import pytest

import mpidooco
from mpidooco.algorithms.dogd import DOGD
from mpidooco.analysis.comparing import comparison
from mpidooco.analysis.comparing.comparison import compare
from mpidooco.analysis.evaluation import evaluate
from mpidooco.analysis.reporting.ranking import as_csv

SMALL = {"problem": "drifting-regression", "rounds": 40, "learners": 4}
FLAGS = ["--problem", "drifting-regression", "--rounds", 40, "--learners", 4]


class Crashes(DOGD):
    def step(self, state, feedback, mix):
        os._exit(9)


@pytest.fixture(autouse=True)
def pages(monkeypatch):
    """Drawing is most of a small comparison's time, and has its own tests."""
    monkeypatch.setattr(comparison, "page_files", lambda digests, by, page, *rest: {page: b""})


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_it_ranks_the_product_with_spreads(cli, tmp_path):
    sweep = ["--algorithm", "dogd,centralised", "--set", "dogd.step=0.001,0.05", "--set", "noise=0.1"]
    sweep += ["--graph", "ring", "--graph", "star", "--seeds", 2, "--ranks", 1]
    result = cli("compare", *FLAGS, *sweep, "--out", tmp_path)
    rows = {row["label"]: row for row in table(tmp_path / "ranking.csv")}
    steps = {f"dogd step={step} on {graph}" for step in (0.001, 0.05) for graph in ("ring", "star")}
    assert result.exit_code == 0 and "±" in result.stdout
    assert rows.keys() == steps | {"centralised on complete"} and len(table(tmp_path / "runs.csv")) == 10
    regrets = [float(row["dynamic_regret"]) for row in rows.values()]
    assert regrets == sorted(regrets)

    settings = {"algorithm": "dogd", "graph": "star", "set": {"step": 0.05, "noise": 0.1}} | SMALL
    alone = [max(evaluate(mpidooco.run(seed=seed, **settings))["dynamic_regret"]) for seed in (0, 1)]
    row = rows["dogd step=0.05 on star"]
    assert float(row["dynamic_regret"]) == pytest.approx(statistics.mean(alone))
    assert float(row["dynamic_regret_sd"]) == pytest.approx(statistics.stdev(alone))


def test_it_skips_what_is_done_and_redoes_what_was_interrupted(cli, tmp_path):
    command = ["compare", *FLAGS, "--algorithm", "dogd", "--ranks", 1, "--out", tmp_path]
    cli(*command, "--seeds", 2)
    before = table(tmp_path / "runs.csv")
    kept, cut = (tmp_path / row["folder"] for row in before)
    for path in cut / "summary.json", cut / "model.npy", *tmp_path.glob(f"results/{cut.name}*"):
        path.unlink()
    written = (kept / "summary.json").stat().st_mtime_ns
    assert "3 run(s), of which 1 already done" in cli(*command, "--seeds", 3).stderr
    assert (kept / "summary.json").stat().st_mtime_ns == written
    assert table(tmp_path / "runs.csv")[1]["dynamic_regret"] == before[1]["dynamic_regret"]
    assert "of which 0 already done" in cli(*command, "--l2", 0.1).stderr


def test_the_last_shard_writes_the_report(tmp_path):
    settings = {"algorithm": "dogd", "seeds": 3, "ranks": 1, "out": tmp_path} | SMALL
    assert compare(shard=(1, 2), **settings).missing == 2 and not (tmp_path / "report.html").exists()
    assert compare(shard=(2, 2), **settings).rows[0]["runs"] == 3 and (tmp_path / "report.html").exists()


def test_arrays_and_graphs_from_python_and_changed_data_is_run_again(tmp_path):
    rng = np.random.default_rng(0)
    settings = {"algorithm": DOGD, "graph": [nx.path_graph(3), "complete"], "ranks": 1, "out": tmp_path}
    for runs in 2, 4:
        data = rng.normal(size=(9, 3, 2)), rng.normal(size=(9, 3))
        for _ in range(2):
            assert [row["rank"] for row in compare(data=data, **settings).rows] == [1, 2]
        assert len(list(tmp_path.glob("runs/*"))) == runs


def test_workers_survive_divergence_refusal_and_a_crash(tmp_path):
    algorithms = [Crashes, "dogd", "d-bocg"]
    found = compare(
        algorithm=algorithms, set={"dogd.step": [0.01, 1e12]}, domain="none", ranks=2, out=tmp_path, **SMALL
    )
    errors = {row["label"]: row["error"] for row in found.rows}
    assert (found.rows[0]["label"], found.rows[0]["rank"]) == ("dogd step=0.01", 1)
    assert "diverged" in errors["dogd step=1000000000000.0"]
    assert "cannot run here" in errors["d-bocg"] and "crashed" in errors["test_compare:Crashes"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--algorithm", "dogdd"], "Did you mean 'dogd'"),
        (["--set", "stpe=1"], "Did you mean 'step'"),
        (["--learners", "4,x"], "bad --learners 'x'"),
        (["--panel", "graph"], "of those that vary"),
        (["--label", "dgod=D"], "Did you mean 'dogd'"),
        (["--algorithm", "local", "--label", "dogd=local"], "the same name"),
        (["--log", "z"], "bad --log"),
        (["--shard", "3/2"], "--shard"),
        (["--by", "speed"], "unknown column"),
        (["--seeds", 2, "--seed", 1], "either --seeds"),
        (["--graph", "rnig"], "no run finished"),
        (["--interval", 41], "the run has 40 rounds"),
    ],
)
def test_bad_flags(cli, tmp_path, flags, cause):
    result = cli("compare", *FLAGS, "--algorithm", "dogd", "--ranks", 1, *flags, "--out", tmp_path)
    assert result.exit_code == 2 and cause in result.stderr


def test_text_in_the_csv_is_no_formula():
    assert as_csv([{"label": "=1+1", "regret": -2.5}]) == b"label,regret\n'=1+1,-2.5\n"


@pytest.mark.ranks
def test_ranks_take_whole_runs(python, tmp_path):
    (tmp_path / "sweep.toml").write_text(
        'algorithm = ["dogd"]\nseeds = 2\nout = "out"\n[set]\nstep = [0.01, 0.05]\n'
    )
    result = python("-m", "mpidooco", "compare", tmp_path / "sweep.toml", *FLAGS, ranks=2)
    assert result.returncode == 0, result.stderr
    assert (
        result.stdout.count("dynamic regret") == 1
        and (tmp_path / "out" / "figures" / "overview.png").exists()
    )
    runs = [mpidooco.load_run(folder) for folder in tmp_path.glob("out/runs/*")]
    assert [run.summary["ranks"] for run in runs] == [1] * 4


def test_a_file_lists_graphs_and_names_files_and_classes_beside_it(tmp_path):
    (tmp_path / "links.txt").write_text("0 1\n0 2\n0 3\n")
    (tmp_path / "mine.py").write_text("from mpidooco.algorithms.dogd import DOGD as Mine\n")
    (tmp_path / "sweep.toml").write_text('algorithm = "mine.py:Mine"\ngraph = ["ring", "links.txt"]\n')
    found = compare(tmp_path / "sweep.toml", out=tmp_path / "sweep", ranks=1, **SMALL)
    graphs = {row["label"].rpartition(" on ")[2] for row in found.rows if not row["error"]}
    assert graphs == {"ring", str(tmp_path / "links.txt")}
