"""The survey's problems, users' own, their metrics against cvxpy, and what the default settings learn."""

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco import InputError, Request, testing
from mpidooco.algorithms.survey.dbod_osge import DBODOSGE
from mpidooco.problems import draws
from mpidooco.problems.markets import NashCournot, VehicleCharging
from mpidooco.problems.regression import ConstrainedRegression
from mpidooco.problems.targets import TargetSurrounding, target_tracking

N, T = 4, 6


def measured(problem, **settings):
    run = mpidooco.run(problem=problem, learners=N, rounds=T, record="decisions", **settings)
    return run.decisions, mpidooco.evaluate(run)


def lowest(cost, *constraints):
    return cp.Problem(cp.Minimize(cost), constraints).solve(cp.CLARABEL)


class Fenced(mpidooco.ConstrainedProblem):
    """Each learner has another fence in each round, and no formula has a gradient."""

    def __init__(self, request, *, offset=0.3):
        super().__init__(request, 3, "ball:2")
        self.offset = offset

    def conditions(self, rounds, learners):
        return {name: draws.normal(self.seed, name, rounds, learners, 3) for name in ("goal", "normal")}

    def cost(self, x, now):
        return ((x - 1 - now.goal) ** 2).sum(axis=-1)

    def constraint(self, x, now):
        return (now.normal * x).sum(axis=-1, keepdims=True) - self.offset


def test_local_constraints_against_cvxpy():
    x, found = measured(Fenced)
    now, y = Fenced(Request(N)).over(0, T, range(N)), cp.Variable(3)
    costs = [sum(cp.sum_squares(y - 1 - goal) for goal in now.goal[t]) for t in range(T)]
    fences, ball = [now.normal[t] @ y <= 0.3 for t in range(T)], cp.norm(y) <= 2
    paid = ((x[:, :, None] - 1 - now.goal[:, None]) ** 2).sum(axis=3).sum(axis=0)  # [whose x, whose cost]
    static, dynamic = (
        lowest(sum(costs), ball, *fences),
        sum(lowest(f, ball, g) for f, g in zip(costs, fences, strict=True)),
    )
    assert_allclose(found["static_regret"], paid.sum(axis=1) - static, atol=1e-4)
    assert_allclose(found["dynamic_regret"], paid.sum(axis=1) - dynamic, atol=1e-4)
    assert found["network_regret"] == pytest.approx(paid.trace() - static, abs=1e-4)

    g = np.einsum("tid,tjd->tij", x, now.normal) - 0.3
    own = g.diagonal(axis1=1, axis2=2)
    assert found["absolute_violation"] == pytest.approx(own.clip(0).sum()) and own.max() > 0
    assert found["violation"] == pytest.approx(np.linalg.norm(g.clip(0), axis=2).sum() / N)
    assert found["net_violation"] == pytest.approx(np.linalg.norm(own.sum(axis=0).clip(0)))


def test_constraints_that_nothing_meets_leave_only_the_violation():
    _, found = measured(Fenced, set={"offset": -50})
    assert found["static_regret"] is found["dynamic_regret"] is None and found["violation"] > 100
    assert "no decision in the domain meets" in found["notes"][0]


@pytest.mark.parametrize("l1", [0, 0.4])
def test_coupled_constraints_against_cvxpy(l1):
    options = {"load": 0.7, "dimension": 2, "l1": l1}
    x, found = measured("vehicle-charging", set=options)
    now, y = VehicleCharging(Request(N), **options).over(0, T, range(N)), cp.Variable((N, 2))
    costs = [
        cp.sum(now.a[t].T @ y**2 / 2) + cp.sum(cp.multiply(now.b[t], y) + l1 * cp.abs(y)) for t in range(T)
    ]
    limits, box = [cp.sum(y + now.d[t], axis=0) <= 0 for t in range(T)], cp.abs(y) <= 1
    paid = (now.a / 2 * x**2 + now.b * x + l1 * abs(x)).sum()
    assert_allclose(found["static_regret"], paid - lowest(sum(costs), box, *limits), atol=1e-4)
    best = sum(lowest(f, box, g) for f, g in zip(costs, limits, strict=True))
    assert_allclose(found["dynamic_regret"], paid - best, atol=1e-4)
    assert found["net_violation"] == pytest.approx(np.linalg.norm((x + now.d).sum(axis=(0, 1)).clip(0)))


def test_target_surrounding_against_its_closed_form():
    x, found = measured("target-surrounding")
    now = TargetSurrounding(Request(N)).over(0, T, range(N))
    paid = ((x - now.intruder) ** 2 + (x.mean(axis=1, keepdims=True) - now.target) ** 2).sum() / 2
    assert_allclose(found["dynamic_regret"], paid - T * N * 2 * 0.75**2, atol=1e-5)


@pytest.mark.parametrize("capacity", [10, 1])
def test_game_regrets_against_the_potential(capacity):
    x, found = measured("nash-cournot", set={"capacity": capacity})
    now, y = NashCournot(Request(N), capacity=capacity).over(0, T, range(N)), cp.Variable(N)
    x, margin, quota = x[..., 0], now.margin[..., 0], now.quota[:, 0, 0]

    def equilibrium(margin, quota):
        lowest((cp.sum_squares(y) + cp.sum(y) ** 2) / 2 - margin @ y, y >= 0, cp.sum(y) <= N * quota)
        return y.value

    paths = {
        "static": [equilibrium(margin.mean(axis=0), quota.min())],
        "dynamic": list(map(equilibrium, margin, quota)),
    }
    for which, best in paths.items():
        others = np.sum(best, axis=1, keepdims=True) - best
        regret = x * (x + others - margin) - best * (best + others - margin)
        assert_allclose(found[f"{which}_regret"], regret.sum(axis=0), atol=1e-3)
    moves = np.linalg.norm(np.diff(paths["dynamic"], axis=0), axis=1)
    assert found["path_length"] == pytest.approx(moves.sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("problem", "kind", "method"),
    [
        (ConstrainedRegression, mpidooco.ConstrainedProblem, "gradient"),
        (VehicleCharging, mpidooco.CoupledProblem, "gradient"),
        (TargetSurrounding, mpidooco.AggregativeProblem, "gradients"),
        (NashCournot, mpidooco.Game, "gradient"),
    ],
)
def test_written_gradients_match_differences(problem, kind, method):
    bare = type("Bare", (problem,), {method: getattr(kind, method), "jacobian": kind.jacobian})
    settings = {"learners": N, "rounds": 20, "set": {"dimension": 2}}
    assert_allclose(
        mpidooco.run(problem=bare, **settings).model,
        mpidooco.run(problem=problem, **settings).model,
        atol=1e-6,
    )


def test_the_target_follows_its_dynamics_across_legs():
    problem = target_tracking(Request(2, 9000), noise=0.0)
    track = problem.comparator(0, 9000)
    kicks = track[1:] - track[:-1] @ problem.dynamics.T
    assert abs(kicks[:, :2]).max() < 1e-9 and kicks[:, 2:].std() == pytest.approx(0.2 * 0.1**0.5, rel=0.05)
    assert np.linalg.norm(track, axis=1).max() < problem.domain.radius
    samples = problem.stream.read(4090, 4100, range(2))
    assert_allclose(np.vecdot(samples.features, track[4090:4100, None, None]), samples.targets)
    assert samples.features.sum(axis=(0, 1, 2)).tolist() == [5, 5, 5, 5]


class Bowl(mpidooco.FunctionProblem):
    """Learner i wants x = i, so together they want the mean."""

    nonnegative = True

    def __init__(self, request):
        super().__init__(request, 2, "box:-20,20")

    def cost(self, x, now):
        return ((x - now.i) ** 2).sum(axis=-1)


LOPSIDED = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (1, 0), (2, 0), (3, 0)])


@pytest.mark.parametrize(
    "settings",
    [
        {"graph": LOPSIDED},
        {"graph": LOPSIDED, "link_failure": 0.2},
        {"graph": LOPSIDED, "mixing": "balanced", "algorithm": "domd"},
        {"graph": [nx.Graph([(0, 1), (2, 3)]), nx.Graph([(1, 2), (3, 4)])], "link_failure": 0.2},
        {"learners": 5, "algorithm": "d-bocg"},
    ],
)
def test_every_learner_counts_equally_on_any_network(settings):
    assert mpidooco.run(problem=Bowl, rounds=1500, **settings).model.mean() == pytest.approx(2, abs=0.15)


CONSENSUS = [
    "domd",
    "domd-madgc",
    "d-bocg",
    "doco-ltc",
    "doa",
    "push-sum",
    "doco-ltc one-point",
    "doa two-point",
]


def variant(case, **options):
    algorithm, *feedback = case.split()
    return {"algorithm": algorithm, "set": options | dict(zip(["feedback"], feedback, strict=False))}


@pytest.mark.parametrize("case", CONSENSUS)
@pytest.mark.parametrize(
    ("problem", "still", "noise"), [("regression", 2 / 3, 0.5), ("kernel-regression", 0.112, 0.005)]
)
def test_defaults_close_most_of_the_gap_to_the_noise(case, problem, still, noise):
    run = mpidooco.run(problem=problem, rounds=1500, **variant(case, dimension=3 if noise == 0.5 else 20))
    assert run.metrics["mean_loss"][-250:].mean() < (still + noise) / 2


def test_known_dynamics_help_domd():
    known, blind = (
        mpidooco.run(problem="target-tracking", rounds=1000, **variant("domd", dynamics=dynamics)).summary
        for dynamics in ("problem", "none")
    )
    assert known["mean_loss"] < 0.2 and blind["mean_loss"] > 3 * known["mean_loss"]


@pytest.mark.parametrize("case", ["doco-ltc", "doa", "doa two-point"])
def test_defaults_settle_on_local_constraints(case):
    run = mpidooco.run(problem="constrained-regression", rounds=1500, **variant(case))
    assert_allclose(run.model.mean(axis=0), [0.1, 0, 0], atol=0.05)


@pytest.mark.parametrize(
    ("case", "problem", "options", "mean"),
    [
        *((name, "vehicle-charging", {"load": 0.75}, -0.75) for name in ("dispdol", "disopdm", "dbod-osge")),
        *((f"disopdm-og {kind}", "nash-cournot", {"capacity": 1.5}, 1.5) for kind in ("full", "one-point")),
    ],
)
def test_defaults_settle_on_a_binding_coupled_constraint(case, problem, options, mean):
    run = mpidooco.run(problem=problem, rounds=1500, record="decisions", **variant(case, **options))
    assert run.decisions[750:].mean() == pytest.approx(mean, rel=0.06)


class Towns(mpidooco.CoupledProblem):
    """Only learner 0 can supply what all of them demand, so the others' constraints have no gradient."""

    def __init__(self, request):
        super().__init__(request, 1, "box:-20,20")

    def cost(self, x, now):
        return ((x - now.i) ** 2).sum(axis=-1)

    def constraint(self, x, now):
        return 0.1 - x * (now.i == 0)


@pytest.mark.parametrize("algorithm", ["dispdol", "disopdm"])
def test_multipliers_do_not_wind_up_where_a_constraint_has_no_gradient(algorithm):
    model = mpidooco.run(problem=Towns, algorithm=algorithm, rounds=1500).model
    assert_allclose(model[:, 0], [0.8, *range(1, 8)], atol=0.1)


@pytest.mark.parametrize("case", ["doco-ltc one-point", "doa two-point", "disopdm-og one-point"])
def test_bandit_variants_pass_the_shared_checks(case):
    problem = "nash-cournot" if "og" in case else "constrained-regression"
    testing.check_algorithm(problem=problem, graph="directed-ring", **variant(case))


@pytest.mark.parametrize("name", ["gradient", "jacobian", "probe", "values", "problem"])
def test_a_bandit_reaches_only_values_where_it_played(name):
    class Cheat(DBODOSGE):
        def step(self, state, feedback, mix):
            getattr(feedback, name)

    with pytest.raises(AttributeError, match="sees only constraints, t, value"):
        testing.check_algorithm(Cheat, problem="vehicle-charging")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"problem": "nash-cournot", "algorithm": "doa"}, "These can: disopdm-og$"),
        ({"problem": "constrained-regression", "algorithm": "dogd"}, "These can: doco-ltc, doa$"),
        ({"problem": "regression", "algorithm": "domd", "graph": LOPSIDED}, "These can: .*push-sum"),
        ({"problem": "regression", "algorithm": "reduction", "graph": "directed-ring"}, "undirected"),
        ({"problem": "regression", "algorithm": "d-bocg", "domain": "none"}, "bounded"),
        ({"problem": "vehicle-charging", **variant("dispdol", l1=1)}, "These can: disopdm, dbod-osge$"),
        ({"problem": "vehicle-charging", "algorithm": "dbod-osge", "domain": "simplex"}, "room to explore"),
        ({"problem": "vehicle-charging", **variant("dispdol", G=1)}, "goes with --set constants=paper"),
        ({"problem": "vehicle-charging", "loss": "huber"}, "its own costs"),
        ({"problem": "regression", **variant("domd", mirror="entropic")}, "simplex"),
        ({"problem": "regression", **variant("domd", dynamics=[[1.0]])}, "3 by 3"),
        (
            {"problem": type("Flat", (Fenced,), {"constraint": lambda _, x, now: x.sum(axis=-1)})},
            "`constraint` must",
        ),
        ({"problem": type("Summed", (Fenced,), {"cost": lambda _, x, now: (x**2).sum()})}, "`cost` must"),
        ({"problem": type("Ignored", (Bowl,), {"constraint": lambda _, x, now: x})}, "constraints go with"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(InputError, match=cause):
        mpidooco.run(rounds=5, **settings)
