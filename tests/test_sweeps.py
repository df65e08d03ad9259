"""What a comparison makes for a paper: sweeps of any setting, panels, curves and tables."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.analysis.comparing import comparison
from mpidooco.analysis.comparing.presentation import latex_table
from mpidooco.analysis.reporting import figures
from mpidooco.analysis.reporting.digest import Digest, digest
from mpidooco.analysis.reporting.lines import draw_lines, set_scales
from mpidooco.analysis.reporting.ranking import rank
from mpidooco.testing import small_experiment

SMALL = {"problem": "drifting-regression", "rounds": 30}


@pytest.fixture
def drawn(monkeypatch):
    """The digests that a comparison would draw, and ``figure(name)`` for the figure of one chart."""
    kept = SimpleNamespace()

    def figure(name):
        panels = next(panels for chart, panels in figures.panelled(kept.digests) if chart.name == name)
        return figures.render(list(panels.items()), ["png"], *kept.options)["png"]

    def page_files(digests, by, page, folder, *options):
        vars(kept).update(digests=digests, options=options, figure=figure)
        return {}

    monkeypatch.setattr(comparison, "page_files", page_files)
    monkeypatch.setattr(figures, "image", lambda figure, kind, dpi: figure)
    return kept


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def planned(tmp_path, **settings):
    return comparison._plan(None, tmp_path, SMALL | settings, comparison.World()).trials


def test_one_command_gives_panels_labels_curves_and_latex(cli, drawn, tmp_path):
    flags = "--problem drifting-regression --rounds 30 --algorithm dogd,local --learners 3 --learners 5"
    flags += " --seeds 2 --ranks 1 --log y --label dogd=D_OGD --label learners=n --label round=t"
    result = cli("compare", *flags.split(), "--out", tmp_path)
    assert result.exit_code == 0, result.stderr
    rows = table(tmp_path / "ranking.csv")
    assert [(row["learners"], row["rank"]) for row in rows] == [
        ("3", "1"),
        ("3", "2"),
        ("5", "1"),
        ("5", "2"),
    ]
    assert r"1 & D\_OGD n=5 & 2 & {\boldmath$" in (tmp_path / "ranking.tex").read_text()

    runs = [mpidooco.run(algorithm="dogd", learners=5, seed=seed, **SMALL) for seed in (0, 1)]
    a, b = (mpidooco.evaluate(run, intervals=()).curves["dynamic_regret"].max(axis=1) for run in runs)
    points = [
        [float(row[key]) for key in ("x", "mean", "standard_error")]
        for row in table(tmp_path / "curves.csv")
        if (row["label"], row["curve"]) == ("D_OGD n=5", "dynamic_regret")
    ]
    assert_allclose(np.transpose(points), [np.arange(1, 31), (a + b) / 2, abs(a - b) / 2], atol=1e-9)

    each = runs[0].summary["bytes_sent"] / 30
    assert float(next(row for row in rows if row["label"] == "D_OGD n=5")["bytes_a_round"]) == each
    assert "bytes a round" in result.stdout
    by_bytes = drawn.figure("dynamic_regret_by_bytes").axes[1].lines[0]
    assert by_bytes.axes.get_xscale() in ("log", "symlog")
    assert_allclose(by_bytes.get_data(), [each * np.arange(1, 31), (a + b) / 2 / np.arange(1, 31)])

    figure = drawn.figure("dynamic_regret")
    assert [axes.get_title("left") for axes in figure.axes] == ["n=3", "n=5"]
    assert [text.get_text() for text in figure.legends[0].texts] == ["D_OGD", "local"]
    axes = figure.axes[1]
    assert (axes.get_xlabel(), axes.get_yscale()) == ("t", "log")
    assert_allclose(axes.lines[0].get_ydata(), (a + b) / 2)
    band = axes.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == 30, 1]), sorted([a[-1], b[-1]]))

    again = cli("compare", *flags.split(), "--panel", "algorithm", "--set", "noise=0.5", "--out", tmp_path)
    assert again.exit_code == 0, again.stderr
    assert [axes.get_title("left") for axes in drawn.figure("rmse").axes] == ["D_OGD", "local"]


def test_any_setting_is_swept_and_a_comma_stays_where_it_belongs(tmp_path):
    sweep = {"compress": "none,bits:4", "domain": ["box:-1,1", "none"], "set": {"noise": np.array([0, 1])}}
    trials = planned(tmp_path, algorithm="dogd", **sweep)
    found = {
        (t.settings["compress"], t.settings["domain"], t.settings["set"]["problem.noise"]) for t in trials
    }
    assert found == {(c, d, n) for c in (None, "bits:4") for d in ("box:-1,1", "none") for n in (0, 1)}
    assert (
        len({trial.folder for trial in trials}) == 8 and len({trial.labels.problem for trial in trials}) == 4
    )
    assert trials[0].labels.label == "dogd noise=0 compress=none domain=box:-1,1"


def test_an_option_goes_to_the_problems_that_take_it(tmp_path):
    trials = planned(tmp_path, problem="drifting-regression,drifting-classification", set={"noise": [0, 1]})
    assert [trial.settings["set"] for trial in trials] == [{"problem.noise": 0}, {"problem.noise": 1}, {}]


def test_without_liars_there_is_no_attack_to_vary(tmp_path):
    for attack, expected in ("flip,alie", ["flip", "alie"]), ("alie", ["alie"]):
        trials = planned(tmp_path, liars="0,2", attack=attack)
        assert [trial.settings["attack"] for trial in trials] == [None, *expected]


def test_without_privacy_there_is_nothing_to_clip_or_declare(tmp_path):
    for clip, expected in ("1,3", [1, 3]), (3, [3]):
        trials = planned(tmp_path, privacy=["none", "1,1e-6"], clip=clip, public="y=0:1")
        assert [trial.settings["clip"] for trial in trials] == [None, *expected]
        assert [len(trial.settings["public"]) for trial in trials] == [0] + [1] * len(expected)


def test_what_lacks_the_panels_setting_is_drawn_in_each(tmp_path):
    by_graph = planned(tmp_path, algorithm="dogd,centralised", graph=["ring", "star"], panel="graph")
    assert [trial.labels[1:3] for trial in by_graph] == [
        ("on ring", "dogd"),
        ("on star", "dogd"),
        ("", "centralised on complete"),
    ]
    curves = {"static_regret": [[1], [1]]}
    digests = [Digest(curves=curves, **trial.labels._asdict()) for trial in by_graph]
    for title, chart in figures.panelled(digests)[0][1].items():
        chart.draw(axes := Figure().subplots())
        assert title and [line.get_gid() for line in axes.lines] == ["dogd", "centralised on complete"]


def test_a_label_may_hold_an_equals_sign(tmp_path):
    labels = ["step=0.1=η = 0.1", "dogd step=1=Bold"]
    trials = planned(tmp_path, algorithm="dogd", set="step=0.1,1", label=labels)
    assert [trial.labels.label for trial in trials] == ["dogd η = 0.1", "Bold"]


def test_too_many_runs_are_refused_before_they_are_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "MAX_TRIALS", 50)
    with pytest.raises(mpidooco.InputError, match="too many runs"):
        planned(tmp_path, **dict.fromkeys(["learners", "batch", "delay", "latency", "rounds"], range(1, 99)))


def test_sixty_curves_differ_in_grey_and_none_is_lost_on_a_log_axis():
    axes = Figure().subplots()
    groups = {str(k): [Digest(str(k), curves={"c": [[1, 2], [k - 1, k - 1]]}, style=k)] for k in range(60)}
    draw_lines(axes, groups, lambda digest: digest.curves["c"])
    assert len({(str(line._unscaled_dash_pattern), line.get_marker()) for line in axes.lines}) == 60
    set_scales([axes], "y", True)
    low, high = axes.get_ylim()
    assert axes.get_yscale() == "symlog" and low < -1 and high > 58


def test_rounding_noise_is_not_plotted():
    run = mpidooco.run(algorithm="centralised", learners=7, **SMALL)
    evaluated = mpidooco.evaluate(run, intervals=())
    assert 0 < evaluated.curves["disagreement"].max() < 1e-14
    assert "disagreement" not in [
        chart.name for chart, _ in figures.panelled([digest(run, "a", intervals=())])
    ]


def test_text_in_latex_stays_text():
    summary = {"mean_loss": -1.5e-7, "bytes_sent": 120_000, "rounds": 10}
    text = latex_table(rank([Digest(r"\input{x} 5% & $", summary)], "mean_loss"), "mean_loss").decode()
    label, numbers = r"\textbackslash{}input\{x\} 5\% \& \$", r"{\boldmath$-1.5 \times 10^{-7}$} & $12{,}000$"
    assert f"1 & {label} & 1 & {numbers}" in text


def test_the_bytes_so_far_are_those_of_a_run_that_ends_there():
    settings = {"problem": "drifting-regression", "algorithm": "dogd", "link_failure": 0.5}
    rounds, sent = mpidooco.evaluate(mpidooco.run(rounds=30, **settings), intervals=()).sent
    assert sent[rounds == 7] == mpidooco.run(rounds=7, **settings).summary["bytes_sent"] != sent[-1] * 7 / 30


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("bank", {}),
        ("reduction", {}),
        ("reduction", {"domain": "none"}),
        ("reduction", {"set": {"base": "cbce"}}),
        ("reduction", {"set": {"constants": "paper", "gossip_steps": 2}}),
    ],
)
def test_every_expert_has_its_own_name(algorithm, settings):
    run = mpidooco.run(algorithm=algorithm, learners=2, **SMALL | settings)
    found = digest(run, "a", intervals=(), comparator="own")
    names = found.expert_names
    assert len(set(names)) == len(names) == len(found.experts[1][0]) > 1


@pytest.mark.parametrize("problem", ["drifting-regression", "target-tracking"])
def test_a_scenario_seed_leaves_the_seed_only_the_noise(problem):
    def parts(**seeds):
        made = small_experiment("dogd", problem=problem, graph="random:0.5", **seeds)
        rows = made.problem.stream.read(0, 9, range(6)).targets
        return made.problem.comparator(0, 120), made.network.matrix.toarray(), rows

    plain = parts(seed=3)
    for seeds, same in (
        ({"seed": 3, "scenario_seed": 3}, [True, True, True]),
        ({"seed": 4, "scenario_seed": 3}, [True, True, False]),
        ({"seed": 4}, [False, False, False]),
    ):
        assert list(map(np.array_equal, plain, parts(**seeds))) == same


@pytest.mark.parametrize(("top", "shared"), [(3, True), (50, False)])
def test_panels_share_a_range_unless_one_would_be_flattened(top, shared):
    panels = Figure().subplots(1, 2)
    panels[0].plot([0, 1])
    panels[1].plot([0, top])
    set_scales(panels, "y", False)
    assert (panels[0].get_ylim() == panels[1].get_ylim()) == shared and panels[1].get_ylim()[1] >= top
