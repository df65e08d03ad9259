"""``evaluate --survey``, equality constraints, separate domains and ADMM, against answers in closed form."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from pytest import approx

import mpidooco
from mpidooco.testing import check_algorithm, small_experiment


class Points(mpidooco.FunctionProblem):
    """Half the squared distance to a point, which differs by learner and swings."""

    def __init__(self, request, *, swing=1.0):
        super().__init__(request, 1, "box:-9,9")
        self.swing, self.dynamics = swing, np.array([[0.9]])

    def cost(self, x, now):
        return ((x - now.i**2 / 3 - self.swing * np.sin(now.t / 4)) ** 2).sum(axis=-1) / 2


class Balance(mpidooco.CoupledProblem):
    """Left alone, the learners would supply more than the demand, or with a high one less."""

    def __init__(self, request, *, demand=1.0, power=1):
        super().__init__(request, 1, "box:-9,9")
        self.demand, self.power = demand, power

    def cost(self, x, now):
        return ((x - now.i) ** 2).sum(axis=-1) / 2

    def equality(self, x, now):
        return x**self.power - self.demand


def test_the_measures_of_a_consensus_run(monkeypatch):
    monkeypatch.setattr("mpidooco.runtime.engine._CHUNK_ROUNDS", 7)
    monkeypatch.setattr("mpidooco.analysis.variation.WORKING_NUMBERS", 64 * 3 * 7)
    settings = {"problem": Points, "algorithm": "dogd", "learners": 3, "rounds": 24}
    x = mpidooco.run(record="decisions", **settings).decisions[..., 0]
    found = mpidooco.evaluate(mpidooco.run(**settings), intervals=[5], beta=0.3)
    t = np.arange(1, 25)
    points = np.arange(3) ** 2 / 3 + np.sin(t / 4)[:, None]
    u, paid = points.mean(axis=1), ((x - points) ** 2).sum(axis=1) / 2

    def regret(a, b):
        return paid[a:b].sum() - points[a:b].var() * points[a:b].size / 2

    ends = np.diff([((end - points) ** 2).sum(axis=1) / 2 for end in (-9, 9)])
    expected = {
        "network_weakly_adaptive_regret": max(regret(a, b) for b in t for a in range(b)),
        "switching_cost": abs(np.diff(x, axis=0)).sum(axis=0),
        "switching_cost_squared": (np.diff(x, axis=0) ** 2).sum(axis=0) / 2,
        "weighted_path_length": t[1:] ** 0.3 @ abs(np.diff(u)),
        "squared_path_length": norm(np.diff(u)) ** 2,
        "path_deviation": abs(u[1:] - 0.9 * u[:-1]).sum(),
        "loss_variation": abs(ends).max(axis=0).sum(),
        "gradient_variation": norm(3 * np.diff(u)) ** 2,
    }
    for name, value in expected.items():
        assert found[name] == approx(value, rel=1e-3), name
    assert found["network_adaptive_regret"] == {5: approx(max(regret(a, a + 5) for a in range(20)), rel=1e-5)}
    assert {"loss_variation", "gradient_variation"} <= set(found["lower_bounds"])


def test_best_responses_and_the_variation_of_constraints_in_a_game(cli):
    run = mpidooco.run(problem="nash-cournot", learners=4, rounds=30, record="decisions")
    found, x = mpidooco.evaluate(run, survey=True), run.decisions[..., 0]
    season, firm = np.sin(np.arange(1, 31) / 12)[:, None], np.arange(1, 5)
    margin = 20 + firm / 9 - (1 + firm / 2) * season - (x.sum(axis=1, keepdims=True) - x)
    for which, best in ("dynamic", margin / 2), ("static", margin.mean(axis=0) / 2):
        y = best.clip(0, 30)
        assert_allclose(
            found[f"{which}_best_response_regret"], (x * (x - margin) - y * (y - margin)).sum(axis=0)
        )
    assert found["constraint_variation"] == approx(4 * abs(np.diff(season[:, 0])).sum())
    assert "dynamic best response regret" in cli("evaluate", run.folder, "--survey").stdout
    assert "bad --beta" in cli("evaluate", run.folder, "--beta", 1).stderr


@pytest.mark.parametrize("demand", [0.0, 3.0])
def test_an_equality_is_met_from_either_side(demand):
    run = mpidooco.run(problem=Balance, learners=4, rounds=800, set={"demand": demand}, record="decisions")
    best = np.arange(4) - 1.5 + demand
    assert run.model[:, 0] == approx(best, abs=0.1)
    found, x = mpidooco.evaluate(run), run.decisions[..., 0]
    assert found["violation"] == approx(abs((x - demand).sum(axis=1)).sum())
    paid = ((x - np.arange(4)) ** 2 - (best - np.arange(4)) ** 2).sum() / 2
    assert found["network_regret"] == approx(paid, abs=0.01)


def test_an_equality_varies_once():
    class Rising(Balance):
        def equality(self, x, now):
            return x - now.t / 10

    run = mpidooco.run(problem=Rising, learners=4, rounds=11)
    assert mpidooco.evaluate(run, survey=True)["constraint_variation"] == approx(4)


def test_an_equality_must_be_affine():
    with pytest.raises(mpidooco.InputError, match="affine"):
        mpidooco.run(problem=Balance, set={"power": 2})


def test_admm_follows_its_recursion_on_failing_links():
    options = {"step": 0.2, "penalty": 0.7, "relaxation": 0.6}
    settings = {"problem": Points, "learners": 4, "rounds": 30, "graph": "star", "link_failure": 0.3}
    run = mpidooco.run(algorithm="admm", record="decisions", set=options, **settings)
    network = small_experiment("admm", **settings).network
    pairs = list(zip(*network.matrix.tocoo().coords, strict=True))
    x, z = np.zeros(4), {(i, j): 0.0 for i, j in pairs if i != j}
    for t in range(1, 31):
        assert_allclose(run.decisions[t - 1, :, 0], x, atol=1e-9)
        for i in range(4):
            own = [z[link] for link in z if link[0] == i]
            x[i] = (x[i] - 0.2 * (x[i] - i**2 / 3 - np.sin(t / 4)) + 0.7 * sum(own)) / (1 + 0.7 * len(own))
        up = dict(zip(pairs, network.weights(t), strict=True))
        z = {(i, j): 0.4 * z[i, j] + 0.6 * (2 * x[j] - z[j, i]) if up[i, j] else z[i, j] for i, j in z}


@pytest.mark.parametrize("channel", [{}, {"latency": "random:2", "link_failure": 0.2}])
def test_admm_reaches_the_minimiser_where_dogd_stays_biased(channel):
    settings = {
        "problem": Points,
        "learners": 4,
        "rounds": 400,
        "graph": "path",
        "set": {"step": 0.3, "swing": 0},
    }
    errors = [
        abs(mpidooco.run(algorithm=name, **settings, **channel).model - 7 / 6).max()
        for name in ("admm", "dogd")
    ]
    assert errors[0] < 1e-4 and errors[1] > 0.1


def test_each_learner_keeps_to_its_own_domain():
    limits = "box:0.5,1;box:-9,9;ball:1;box:4,5"
    run = mpidooco.run(problem=Balance, domain=limits, learners=4, rounds=1500, record="decisions")
    best, x = np.array([0.5, -0.75, 0.25, 4]), run.decisions[..., 0]
    assert (x >= [0.5, -9, -1, 4]).all() and (x <= [1, 9, 1, 5]).all()
    assert run.model[:, 0] == approx(best, abs=0.1)
    paid = ((x - np.arange(4)) ** 2 - (best - np.arange(4)) ** 2).sum() / 2
    assert mpidooco.evaluate(run, survey=True)["network_regret"] == approx(paid, abs=0.01)


@pytest.mark.parametrize(
    ("algorithm", "problem", "options"),
    [
        ("dispdol", "vehicle-charging", {}),
        ("disopdm", "vehicle-charging", {"l1": 0.1, "dimension": 2}),
        ("dbod-osge", "vehicle-charging", {}),
        ("disopdm-og", "nash-cournot", {"dimension": 2}),
        ("disopdm-og", "nash-cournot", {"feedback": "one-point"}),
        ("aggregative-tracking", "target-surrounding", {}),
    ],
)
def test_separate_domains_pass_the_shared_suite(algorithm, problem, options):
    limits = "box:-2,-1;ball:0.3;box:0.5,3;l1:0.5;ball:0.3"
    check_algorithm(algorithm, problem=problem, domain=limits, learners=5, rounds=40, set=options)


@pytest.mark.parametrize(
    ("problem", "cause"),
    [("nash-cournot", "2 domains for 3"), (Points, "share one --domain"), ("regression", "for each learner")],
)
def test_domains_that_do_not_fit_the_learners_are_refused(problem, cause):
    with pytest.raises(mpidooco.InputError, match=cause):
        mpidooco.run(problem=problem, domain="box:0,1;box:0,2", learners=3)


@pytest.mark.parametrize("graph", ["ring", "star"])
def test_admm_by_default_learns_about_as_fast_as_dogd(graph):
    settings = {"problem": "drifting-regression", "rounds": 600, "graph": graph}
    admm, dogd = (mpidooco.run(algorithm=name, **settings).summary["mean_loss"] for name in ("admm", "dogd"))
    assert admm < 1.2 * dogd
    check_algorithm("admm", graph=graph, rounds=30)
