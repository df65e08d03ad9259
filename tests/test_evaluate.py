import json
import signal
from itertools import combinations, pairwise

import numpy as np
import pytest
from hindsight_oracle import Case
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.algorithms.dogd import DOGD
from mpidooco.analysis import switches
from mpidooco.analysis.evaluation import evaluate
from mpidooco.analysis.hindsight.losses import RowSums
from mpidooco.problems.domains import Ball

REGRETS = ("static_regret", "dynamic_regret", "weakly_adaptive_regret", "network_regret", "path_length")


def drifting(**settings):
    return mpidooco.run(
        **{"problem": "drifting-regression", "algorithm": "dogd", "rounds": 200, "learners": 4} | settings
    )


def assert_same(found, expected):
    for name in REGRETS:
        assert_allclose(found[name], expected[name], rtol=1e-6, err_msg=name)
    assert_allclose(*(list(each["adaptive_regret"].values()) for each in (found, expected)), rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "domain", "n", "l2"),
    [("squared", "ball:1", 3, 0), ("hinge", "box:-0.5,1", 2, 0.1), ("huber", "simplex", 1, 0)],
)
def test_every_figure_matches_brute_force(loss, domain, n, l2):
    case, rounds = Case(loss, domain, (7, n, 2), l2), 7
    found, paid = evaluate(case.run, intervals=[1, 3, 7]), case.paid()
    least = {(start, stop): case.least(start, stop) for start, stop in combinations(range(rounds + 1), 2)}
    regret = {(start, stop): paid[start:stop].sum(axis=0) - value for (start, stop), value in least.items()}
    each_round = sum(least[t, t + 1] for t in range(rounds))

    assert found["lower_bounds"] == []
    assert_allclose(found["static_regret"], regret[0, rounds], atol=1e-6)
    assert_allclose(found["dynamic_regret"], paid.sum(axis=0) - each_round, atol=1e-6)
    assert_allclose(found["weakly_adaptive_regret"], np.max(list(regret.values()), axis=0), atol=1e-6)
    for length, regrets in found["adaptive_regret"].items():
        assert_allclose(
            regrets, np.max([regret[s, s + length] for s in range(rounds - length + 1)], axis=0), atol=1e-6
        )

    own = case.run.summary["mean_loss"] * rounds * n + l2 / 2 * (case.run.decisions**2).sum()
    assert found["network_regret"] == pytest.approx(own - least[0, rounds], abs=1e-6)
    assert found["competitive_ratio"] == (pytest.approx(own / each_round, rel=1e-6) if n > 1 else None)

    paths = [(0, *cuts, rounds) for cuts in combinations(range(1, rounds), 2)]
    best = min(sum(least[piece] for piece in pairwise(path)) for path in paths)
    assert_allclose(
        evaluate(case.run, switches=2, intervals=())["dynamic_regret"], paid.sum(axis=0) - best, atol=1e-6
    )


def test_pruned_starts_never_hide_the_worst_interval():
    case = Case("squared", "none", (400, 3, 2))
    x, rows, y = case.run.decisions, case.features, case.targets
    paid = ((rows @ x.swapaxes(1, 2) - y[..., None]) ** 2).sum(axis=1) / 2
    found = evaluate(case.run, intervals=[2, 17, 64, 333])
    for length, regrets in found["adaptive_regret"].items():
        parts = [slice(start, start + length) for start in range(401 - length)]
        every = [
            paid[part].sum(axis=0) - np.linalg.lstsq(np.vstack(rows[part]), y[part].ravel())[1] / 2
            for part in parts
        ]
        assert_allclose(regrets, np.max(every, axis=0), rtol=1e-8)


def test_a_search_that_is_cut_short_says_so_and_stays_below():
    run = Case("logistic", shape=(60, 2, 2)).run
    full, cut = evaluate(run), evaluate(run, effort=1e-4)
    assert full["lower_bounds"] == []
    assert {"weakly_adaptive_regret", "adaptive_regret.16"} <= set(cut["lower_bounds"])
    for length, regrets in cut["adaptive_regret"].items():
        short = np.subtract(full["adaptive_regret"][length], regrets)
        assert short.min() > -1e-6 and (
            short.max() < 1e-6 or f"adaptive_regret.{length}" in cut["lower_bounds"]
        )


def test_switches_on_a_grid_close_in_on_the_best_cut(monkeypatch):
    run = Case(shape=(202, 4, 3)).run
    exact = evaluate(run, switches=1, intervals=())
    monkeypatch.setattr(switches, "ALL_INTERVALS", 0)
    monkeypatch.setattr(switches, "_GRID", 7)
    rough = evaluate(run, switches=1, intervals=())
    assert "dynamic_regret" in rough["lower_bounds"] and not exact["lower_bounds"]
    assert_allclose(rough["dynamic_regret"], exact["dynamic_regret"], rtol=1e-9)


def test_a_given_path_or_the_files_own(cli, tmp_path):
    rng = np.random.default_rng(0)
    rows, y, path = rng.normal(size=(9, 3, 2)), rng.normal(size=(9, 3)), rng.normal(size=(9, 2))
    np.savez(tmp_path / "data.npz", features=rows, targets=y, comparator=path)
    np.save(tmp_path / "half.npy", path / 2)
    run = mpidooco.run(data=tmp_path / "data.npz", algorithm="dogd", set={"step": 0.1}, record="decisions")
    x = run.decisions
    paid = ((rows @ x.swapaxes(1, 2) - y[..., None]) ** 2).sum(axis=(0, 1)) / 2
    for u, flags in (path, ()), (path / 2, ("--comparator", tmp_path / "half.npy")):
        found = json.loads(cli("evaluate", run.folder, "--json", *flags).stdout)
        assert_allclose(found["dynamic_regret"], paid - ((np.vecdot(rows, u[:, None]) - y) ** 2).sum() / 2)
        assert_allclose(found["path_length"], np.linalg.norm(np.diff(u, axis=0), axis=1).sum())
        assert_allclose(found["tracking_error"], np.linalg.norm(x - u[:, None], axis=2).mean(axis=0))
    assert list(found["adaptive_regret"]) == ["1", "2", "4", "8"]
    assert found["disagreement"] == pytest.approx(np.sqrt(x.var(axis=1).sum(axis=1)).mean())
    assert (found["messages"], found["bytes_sent"]) == (9 * 6, 9 * 6 * 2 * 8)
    fixed = json.loads(cli("evaluate", run.folder, "--json", "--switches", 0).stdout)
    assert_allclose(fixed["dynamic_regret"], fixed["static_regret"])


@pytest.mark.parametrize(("loss", "shape"), [("squared", (12, 2, 5)), ("logistic", (12, 8, 2))])
def test_there_is_no_dynamic_regret_where_a_round_settles_no_minimiser(loss, shape):
    run = Case(loss, "none", shape).run
    found = evaluate(run, intervals=())
    assert found["dynamic_regret"] is found["path_length"] is found["tracking_error"] is None
    assert "dynamic_regret" not in found.curves and "--switches" in found["notes"][0]
    assert (
        min(np.subtract(evaluate(run, intervals=(), switches=1)["dynamic_regret"], found["static_regret"]))
        > 0
    )
    insisted = evaluate(run, intervals=(), comparator="minimisers")
    assert insisted["path_length"] > 0 and "arbitrary" in insisted["notes"][0]


def test_figures_that_mean_nothing_are_left_out_or_marked(cli):
    run = drifting(algorithm="reduction", set={"constants": "paper"}, rounds=600)
    found = evaluate(run, intervals=())
    bounds = found["bounds"]
    assert bounds["static_regret"] > 4 * bounds["G"] * bounds["D"] * 600
    assert "static_regret" in found["trivial_bounds"] and found["competitive_ratio"] is None
    assert "(trivial)" in cli("evaluate", run.folder, "--interval", 8).stdout


def test_many_classes_take_few_passes_and_are_marked(monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 20, 400)
    run = mpidooco.run(
        data=(rng.normal(size=(20, 10))[labels] + rng.normal(size=(400, 10)), labels), loss="softmax"
    )
    rows, sloped = [], RowSums.sloped

    def counted(self, which, x, softness, curved=False):
        assert not curved
        rows.append(8 * (self.stops - self.starts)[which].sum())
        return sloped(self, which, x, softness)

    monkeypatch.setattr(RowSums, "sloped", counted)
    found = evaluate(run, effort=0.05)
    assert sum(rows) < 1000 * 400 and "static_regret" in found["lower_bounds"]
    assert found["weakly_adaptive_regret"] >= found["static_regret"] and min(found["static_regret"]) > 0


def test_gradient_steps_do_not_run_away_on_classes():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 20, 400)
    centres = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 10))
    run = mpidooco.run(data=(centres[labels] + 0.05 * rng.normal(size=(400, 10)), labels), loss="softmax")
    assert evaluate(run, intervals=(), effort=0.2)["best_fixed_loss"] < 0.01 * 400 * np.log(20)


def test_a_minimum_that_was_not_reached_is_flagged():
    case = Case("hindsight_oracle:Pinball", "hindsight_oracle:Orthant", (9, 3, 3))
    found = evaluate(case.run, intervals=(), switches=0, effort=1e-6)
    short = case.paid().sum(axis=0) - case.least(0, 9) - found["static_regret"]
    assert short.min() > -1e-6 and (short.max() < 1e-6 or "static_regret" in found["lower_bounds"])


def test_a_replay_equals_the_record_and_is_checked(tmp_path):
    recorded, replayed = drifting(record="decisions"), drifting(out=tmp_path / "run")
    found = evaluate(replayed)
    assert found["replayed"] and not evaluate(recorded, intervals=())["replayed"]
    assert_same(found, evaluate(recorded))
    assert_allclose(found.curves["dynamic_regret"][-1], found["dynamic_regret"])
    for run in recorded, replayed:
        run.summary["mean_loss"] *= 1.001
        with pytest.raises(mpidooco.InputError, match="has changed since"):
            evaluate(run, intervals=())


class StopsItself(DOGD):
    def step(self, state, feedback, mix):
        super().step(state, feedback, mix)
        if feedback.t == 50 and signal.getsignal(signal.SIGUSR1) != signal.SIG_DFL:
            signal.raise_signal(signal.SIGUSR1)


def test_a_stopped_run_is_measured_as_far_as_it_got(tmp_path):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(3000, 2, 2)), rng.normal(size=(3000, 2))
    stopped = mpidooco.run(data=data, algorithm=StopsItself, out=tmp_path / "run")
    assert stopped.summary["status"] == "stopped"
    short = mpidooco.run(data=data, algorithm="dogd", rounds=stopped.summary["rounds"])
    assert_same(evaluate(stopped, effort=0.01), evaluate(short, effort=0.01))


def test_regret_is_in_the_targets_units(tmp_path):
    table = np.random.default_rng(0).normal(size=(80, 3))
    regrets = []
    for scale in 1, 100:
        np.savetxt(
            tmp_path / f"{scale}.csv", table * [1, 1, scale], delimiter=",", header="a,b,y", comments=""
        )
        found = evaluate(mpidooco.run(data=tmp_path / f"{scale}.csv", target="y", algorithm="dogd"))
        regrets.append([found["static_regret"], found["dynamic_regret"], found["adaptive_regret"][4]])
    assert_allclose(regrets[1], np.multiply(regrets[0], 100**2), rtol=1e-6)


def test_a_portfolio_is_told_in_wealth(cli):
    ratios = np.tile([[[1, 2.0]], [[1, 0.5]]], (5, 1, 1))  # half in each asset gains 9/8 every two rounds
    run = mpidooco.run(data={"features": ratios}, loss="portfolio")
    assert evaluate(run)["best_constant_wealth"] == pytest.approx((9 / 8) ** 5)
    assert "1.802" in cli("evaluate", run.folder).stdout


def test_bounds_stand_beside_the_regret_unless_the_comparator_leaves_the_domain(cli):
    run = drifting(algorithm="reduction", set={"constants": "paper", "base": "ader"}, rounds=600)
    found = evaluate(run, intervals=())
    assert max(found["dynamic_regret"]) < found["bounds"]["dynamic_regret"]
    assert evaluate(run, intervals=(), comparator=np.full(10, 9.0))["bounds"]["dynamic_regret"] is None
    assert "Theorem 7" in cli("evaluate", run.folder, "--effort", 0.01).stdout


class Distances(mpidooco.Problem):
    """f(t, i)(x) = |x - c(t, i)|^2 / 2, which is no linear model."""

    centres = np.random.default_rng(0).normal(size=(6, 3, 2))

    def __init__(self, request):
        self.rounds, self.learners, self.domain = 6, 3, Ball(2, 10.0)

    def feedback(self, start, stop, hosted):
        centres = self.centres[:, hosted.start : hosted.stop, None]

        class Chunk(mpidooco.Feedback):
            def reveal(self, x, rounds=1):
                self.t += 1
                values, gradients = self.probe(x[:, None])
                self.losses[self.t - 1 - start], self.gradient = values[:, 0], gradients[:, 0]

            def probe(self, points):
                away = points - centres[self.t - 1]
                return np.vecdot(away, away) / 2, away

        return Chunk(start, stop - start, len(hosted))


def test_a_users_own_problem():
    run = mpidooco.run(problem=Distances, algorithm="dogd", record="decisions")
    found, c = evaluate(run), Distances.centres
    paid = ((run.decisions[:, :, None] - c[:, None]) ** 2).sum(axis=(0, 2, 3)) / 2
    assert_allclose(found["static_regret"], paid - ((c - c.mean(axis=(0, 1))) ** 2).sum() / 2, rtol=1e-6)
    assert_allclose(
        found["dynamic_regret"], paid - ((c - c.mean(axis=1, keepdims=True)) ** 2).sum() / 2, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--interval", 0], "the run has 20 rounds"),
        (["--interval", 21], "the run has 20 rounds"),
        (["--switches", -1], "use 0 to 1,000"),
        (["--effort", "nan"], "--effort"),
        (["--switches", 1, "--comparator", "own"], "not both"),
        (["--comparator", "best"], "own, minimisers or a .npy file"),
    ],
)
def test_bad_flags(cli, flags, cause):
    run = drifting(rounds=20)
    result = cli("evaluate", run.folder, *flags)
    assert result.exit_code == 2 and cause in result.stderr


@pytest.mark.parametrize("path", [np.zeros((19, 10)), np.full((20, 10), np.nan), np.full((20, 10), "a")])
def test_bad_comparators(path):
    with pytest.raises(mpidooco.InputError, match="the comparator"):
        evaluate(drifting(rounds=20), comparator=path)


@pytest.mark.ranks
def test_ranks_give_the_same_figures(python):
    runs = [
        drifting(learners=5),
        drifting(problem="drifting-classification", rounds=20, set={"dimension": 3}),
    ]
    script = (
        "import json, sys; from mpidooco import evaluate; from mpidooco.cli import speaks\n"
        "found = [evaluate(folder) for folder in sys.argv[1:]]\n"
        "speaks() and print(json.dumps(found))"
    )
    result = python("-c", script, *(run.folder for run in runs), ranks=3)
    assert result.returncode == 0, result.stderr
    for found, run in zip(json.loads(result.stdout), runs, strict=True):
        assert_same(found, evaluate(run))
