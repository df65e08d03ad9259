import json
import math

import pytest

import mpidooco
from mpidooco.algorithms import ALGORITHMS
from mpidooco.algorithms.dogd import DOGD
from mpidooco.cli import COMMANDS
from mpidooco.problems import PROBLEMS

SMALL = ("--problem", "drifting-regression", "--rounds", "300")


def test_help_and_import_load_nothing_heavy(python):
    program = (
        "import sys, mpidooco.cli\n"
        "for name in mpidooco.cli.COMMANDS: mpidooco.cli.main([name, '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'mpi4py'} & set(sys.modules)\n"
        "import mpidooco.runtime.job, mpidooco.data.sources, mpidooco.algorithms.relay.algorithm\n"
        "assert not {'networkx', 'scipy.linalg', 'scipy.special'} & set(sys.modules)\n"
        "mpidooco.run(problem='drifting-regression', algorithm='dogd', rounds=5)\n"
        "assert 'networkx' not in sys.modules\n"
        "mpidooco.testing.check_loss('squared')\n"
        "assert 'mpi4py.MPI' not in sys.modules"
    )
    result = python("-c", program)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Usage:") == len(COMMANDS)


def test_every_exported_name_exists():
    assert all(callable(getattr(mpidooco, name)) for name in mpidooco.__all__)


def test_flags_override_the_file_and_the_saved_settings_repeat_the_run(cli, tmp_path):
    (tmp_path / "e.toml").write_text(
        'problem = "drifting-regression"\nalgorithm = "dogd"\nrounds = 50\nseed = 1\n'
        "[set]\nstep = 0.5\nnoise = 0.1\n"
    )
    result = cli(
        "run", tmp_path / "e.toml", "--seed", 2, "--l2", ".5", "--set", "step=.01", "--out", tmp_path / "run"
    )
    assert result.exit_code == 0, result.stderr
    saved = json.loads((tmp_path / "run" / "settings.json").read_text())
    assert (saved["seed"], saved["learners"], saved["graph"]) == (2, 8, "ring")
    assert (saved["set"]["step"], saved["set"]["problem.noise"]) == (0.01, 0.1)
    assert (
        mpidooco.run(**saved).summary["mean_loss"] == mpidooco.load_run(tmp_path / "run").summary["mean_loss"]
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--algorithm", "reducton"), "Did you mean 'reduction'"),
        (("--algorithm", "dogd", "--set", "stepp=1"), "Did you mean 'step'"),
        (("--algorithm", "dogd", "--set", "step=-1"), "bad --set step=-1"),
        (("--algorithm", "dogd", "--set", "step=inf"), "finite"),
        (("--set", "step"), "KEY=VALUE"),
        (("--set", "base=cbce"), "Name an --algorithm that has: reduction"),
        (("--stall-timeout", "inf"), "bad --stall-timeout"),
        (("--rounds", str(10**19)), "bad --rounds"),
        (("--learners", "0"), "bad --learners"),
        (("--learners", "100000000"), "bad --learners"),
        (("--domain", "ball:0"), "bad --domain"),
        (("--loss", "nowhere:Loss"), "cannot load the loss"),
        (("--domain", "builtins:str"), "subclass of mpidooco.Domain"),
        (("--target", "y"), "goes with --data"),
        (("--data", "x.csv"), "not both"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_folder(cli, tmp_path, flags, words):
    result = cli("run", *SMALL, *flags, "--out", tmp_path / "runs" / "run")
    assert result.exit_code == 2
    assert words in result.stderr and len(result.stderr.splitlines()) == 1
    assert not any(tmp_path.iterdir())


def test_a_users_class_is_found_by_module_and_name(cli, tmp_path, monkeypatch):
    (tmp_path / "my_sets.py").write_text(
        "import mpidooco\nclass Positive(mpidooco.Domain):\n"
        "    def project(self, x):\n        return x.clip(0)\n"
    )
    monkeypatch.chdir(tmp_path)
    assert cli("run", *SMALL, "--domain", "my_sets:Positive", "--out", "run").exit_code == 0
    model = mpidooco.load_run("run").model
    assert model.min() == 0 < model.max()


@pytest.mark.parametrize("command", [("evaluate", "--interval", "8"), ("export", "coefficients")])
def test_a_run_finds_its_classes_from_another_folder(cli, tmp_path, monkeypatch, command):
    (tmp_path / "sets.py").write_text("from mpidooco import Domain as Everything\n")
    monkeypatch.chdir(tmp_path)
    assert cli("run", *SMALL, "--domain", "sets.py:Everything", "--out", "run").exit_code == 0
    monkeypatch.chdir(tmp_path / "run")
    result = cli(command[0], ".", *command[1:])
    assert result.exit_code == 0, result.stderr


def test_files_with_one_name_stay_apart(tmp_path):
    for top in (1, 2):
        (tmp_path / str(top)).mkdir()
        (tmp_path / str(top) / "random.py").write_text(
            "import mpidooco\nclass Capped(mpidooco.Domain):\n"
            f"    def project(self, x):\n        return x.clip(0, {top} / 100)\n"
        )
        run = mpidooco.run(problem="regression", rounds=50, domain=f"{tmp_path}/{top}/random.py:Capped")
        assert run.model.max() == pytest.approx(top / 100)


def test_auto_says_what_it_took(cli, tmp_path):
    result = cli("run", *SMALL, "--out", tmp_path / "run")
    assert "auto took bank" in result.stderr and "it learned" in result.stdout


def test_a_users_loss_is_not_judged_by_rmse(cli, tmp_path):
    result = cli("run", *SMALL, "--loss", "hindsight_oracle:Pinball", "--out", tmp_path / "run")
    assert "`mpidooco evaluate` says whether it learned" in result.stdout


def test_list_names_everything(cli):
    text = cli("list").stdout
    assert all(f"{name}:" in text for name in (*ALGORITHMS, *PROBLEMS))


def test_graph_prints_the_gap_and_the_schedules_and_draws(cli, tmp_path):
    text = cli("graph", "ring", "--learners", 16, "--draw", tmp_path / "ring.png").stdout
    assert "spectral gap 0.0380602" in text  # sin^2(pi / 16)
    assert [line.split()[-1] for line in text.splitlines()[-4:-1]] == ["209", "29", "8"]
    assert (tmp_path / "ring.png").read_bytes().startswith(b"\x89PNG")


def test_a_glob_that_the_shell_expanded_is_all_data(cli, tmp_path):
    files = [tmp_path / f"{name}.csv" for name in "abc"]
    for path in files:
        path.write_text("x,y\n" + "".join(f"{k},{2 * k}\n" for k in range(10)))
    result = cli("run", "--data", *files, "--target", "y", "--out", tmp_path / "run")
    assert result.exit_code == 0, result.stderr
    assert mpidooco.load_run(tmp_path / "run").summary["samples"] == 30


@pytest.mark.parametrize("name", ["paper.draft", "origin.json"])
def test_a_users_file_in_the_folder_is_never_taken_for_a_leftover(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = cli("run", *SMALL, "--loss", "none-such", "--out", tmp_path)
    assert result.exit_code == 2 and "not an empty folder" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_option_may_default_to_infinity():
    class Capped(DOGD):
        def __init__(self, setup, *, cap=math.inf):
            super().__init__(setup)

    assert mpidooco.run(problem="regression", algorithm=Capped, rounds=5).summary["status"] == "finished"


@pytest.mark.parametrize("part", ["loss", "domain"])
def test_a_plain_function_is_refused_as_a_part(part):
    with pytest.raises(mpidooco.InputError, match="must be a subclass"):
        mpidooco.run(problem="drifting-regression", **{part: lambda p, y: p - y})


@pytest.mark.parametrize(
    "flags", [("--algorithm", "dispdol"), ("--algorithm", "reduction", "--graph", "directed-ring")]
)
def test_a_wrong_pairing_is_refused_before_any_rank_starts(cli, tmp_path, monkeypatch, flags):
    monkeypatch.setattr("mpidooco.runtime.api.launch", lambda *_: pytest.fail("ranks were started"))
    result = cli("run", *SMALL, *flags, "--ranks", 4, "--out", tmp_path / "run")
    assert result.exit_code == 2 and "These can: " in result.stderr
    assert not (tmp_path / "run").exists()
