import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import mpidooco
from mpidooco.problems.domains import make_domain


def play(features, targets, **settings):
    settings = {"loss": "squared", "record": "decisions"} | settings
    run = mpidooco.run(data=(features, targets), **settings)
    assert run.summary["algorithm"] == "bank"
    return run


T, N, D = 3000, 8, 10
RNG = np.random.default_rng(0)
ROWS, NOISE, WEIGHTS = RNG.normal(size=(T, N, D)), 0.5 * RNG.normal(size=(T, N)), RNG.normal(size=D) * 0.6
TARGETS, FLOOR = ROWS @ WEIGHTS + NOISE, np.mean(NOISE**2) / 2


def changed(array, where, value):
    array = array.copy()
    array[where] = value
    return array


def asleep(value, count):
    rows = changed(ROWS, np.s_[: T // 2, :, :count], value)
    return rows, rows @ WEIGHTS + NOISE


def silent(where):
    return changed(ROWS, where, 0), changed(TARGETS, where, 0)


HARD = {
    "units a million times apart": (ROWS * np.logspace(-3, 3, D), TARGETS),
    "one huge unit": (ROWS * changed(np.ones(D), 0, 1e6), TARGETS),
    "half in huge units": (ROWS * np.tile([1, 1e6], D // 2), TARGETS),
    **{
        f"{count} wake from {value}": asleep(value, count) for value in (0, 1e-6, 1e-3, 1) for count in (1, 7)
    },
    "a spike in a feature": (changed(ROWS, (T // 2, 0, 0), 50), TARGETS),
    "a spike in the first row": (changed(ROWS, (0, 0, 0), 50), TARGETS),
    "all losses zero at first": (ROWS, changed(TARGETS, np.s_[: T // 2], 0)),
    "one learner has all the samples": silent(np.s_[:, 1:]),
    "a long pause": silent(np.s_[200:2500]),
    "copies of two features": (np.repeat(ROWS[..., :2], 20, axis=2), ROWS[..., 0] + NOISE),
}


def late_loss(run, features, targets):
    errors = (np.vecdot(run.decisions, features) - targets)[-300:]
    return np.mean(errors[targets[-300:] != 0] ** 2) / 2


@pytest.mark.parametrize("domain", ["none", "ball:1e9"])
@pytest.mark.parametrize("case", HARD)
def test_it_learns_and_never_diverges(case, domain):
    run = play(*HARD[case], domain=domain)
    assert run.summary["mean_loss"] < 2 * FLOOR
    assert late_loss(run, *HARD[case]) < 1.2 * FLOOR


@pytest.mark.parametrize("value", [1e-6, 1e-3])
def test_a_sleeping_feature_does_not_stand_in_for_a_missing_intercept(value):
    rows, targets = asleep(value, 1)
    assert play(rows, targets + 1).summary["mean_loss"] < 1.1 * (FLOOR + 1 / 2)


def test_an_intercept_is_learned_beside_features_in_huge_units():
    rows = changed(ROWS * 1e6, np.s_[..., 0], 1)
    targets = 5 + ROWS[..., 1:] @ WEIGHTS[1:] + NOISE
    assert late_loss(play(rows, targets), rows, targets) < 1.2 * FLOOR


def test_a_target_near_300_and_a_spike_in_a_target_are_soon_forgotten():
    rows = changed(ROWS, np.s_[..., 0], 1)
    for targets in (300 + 0.5 * rows @ WEIGHTS + NOISE, changed(rows @ WEIGHTS + NOISE, (T // 2, 0), 100)):
        run = play(rows, targets)
        assert run.summary["mean_loss"] < 1.2 * FLOOR + 4 * np.max(targets**2) / 2 / T
        assert late_loss(run, rows, targets) < 1.1 * FLOOR


@pytest.mark.parametrize(("feature", "target"), [(1e-12, 1e-12), (1e-9, 1e12), (1e9, 1e-12)])
def test_common_units_change_nothing(feature, target):
    plain, scaled = play(ROWS[:200], TARGETS[:200]), play(feature * ROWS[:200], target * TARGETS[:200])
    assert_allclose(scaled.decisions * feature / target, plain.decisions, atol=1e-6)


def test_losses_that_reach_zero():
    assert not play(ROWS, 0 * TARGETS).decisions.any()
    assert_allclose(play(ROWS, ROWS @ WEIGHTS).decisions[-1], np.tile(WEIGHTS, (N, 1)), atol=1e-4)
    for loss in ("logistic", "hinge"):
        assert play(ROWS, np.sign(ROWS @ WEIGHTS), loss=loss).summary["accuracy"] > 0.97


class Slab(mpidooco.Domain):
    """|sum x| <= 0.1, known only by its Euclidean projection."""

    def project(self, x):
        total = x.sum(axis=1, keepdims=True)
        return x - (total - total.clip(-0.1, 0.1)) / x.shape[1]


@pytest.mark.parametrize("domain", ["ball:0.7", "box:-0.1,0.3", "l1:1", "simplex", Slab])
def test_it_finds_the_constrained_minimum_though_its_metric_is_not_euclidean(domain):
    rows = (ROWS + 0.7 * np.roll(ROWS, 1, axis=2)) * np.geomspace(0.3, 3, D)
    targets = rows @ (WEIGHTS + 0.3) + NOISE
    flat, project = rows.reshape(-1, D), (Slab(D) if domain is Slab else make_domain(domain, D)).project
    hessian, pull, best = flat.T @ flat / len(flat), flat.T @ targets.ravel() / len(flat), np.zeros((1, D))
    for _ in range(3000):
        best = project(best - (best @ hessian - pull) / np.trace(hessian))

    def loss(x):
        return np.mean((flat @ x - targets.ravel()) ** 2)

    assert loss(best[0]) > 1.05 * 2 * FLOOR  # so the domain binds
    assert max(map(loss, play(rows, targets, domain=domain).decisions[-1])) < 1.02 * loss(best[0])


def test_a_penalised_numpy_loss_in_batches():
    class LogCosh(mpidooco.Loss):
        nonnegative = True

        def value(self, p, y):
            return np.logaddexp(p - y, y - p) - np.log(2)

        def slope(self, p, y):
            return np.tanh(p - y)

    def objective(x):
        return 4 * LogCosh().value(ROWS @ x, TARGETS).mean() + x @ x / 2

    run = play(ROWS, TARGETS, loss=LogCosh, l2=1.0, batch=4)
    assert objective(run.decisions[-1, 0]) < 1.01 * minimize(objective, np.zeros(D)).fun


def regret(algorithm, problem, **options):
    settings = {"problem": "drifting-regression", "learners": 12, "rounds": 4000, "record": "decisions"}
    run = mpidooco.run(algorithm=algorithm, set=problem | options, **settings)
    return np.mean(mpidooco.evaluate(run, intervals=())["dynamic_regret"])


@pytest.mark.parametrize(
    ("problem", "share"),
    [({"drift": "still"}, 1), ({"drift": "mixed"}, 0.5), ({"switches": 1, "bias": 1}, 0.5)],
)
def test_it_beats_dogd_tuned_in_hindsight(problem, share):
    steps = [{"step": 2.0**-k} for k in range(3, 8)] + [{"step": 2.0**-k, "decay": "sqrt"} for k in range(4)]
    assert regret("bank", problem) < share * min(regret("dogd", problem, **step) for step in steps)


def test_it_stays_steady_when_most_links_fail():
    settings = {"problem": "drifting-regression", "learners": 64, "rounds": 1500, "domain": "none"}
    run = mpidooco.run(link_failure=0.7, set={"bias": 1}, **settings)
    assert run.summary["algorithm"] == "bank" and run.summary["mean_loss"] < 0.8  # playing 0 costs 2.6


def test_a_fast_descent_that_diverges_is_restarted_before_a_round_without_samples():
    """Rows that all learners share make the longest steps unstable, and an empty round forgives any score."""
    rng = np.random.default_rng(3)
    rows = np.repeat(rng.normal(size=(4000, 1, 1)) + 0.1 * rng.normal(size=(4000, 1, 60)), 12, axis=1)
    targets = rows[..., 0] + 0.5 * rng.normal(size=(4000, 12))

    def stream(i):
        return ((rows[t, i], targets[t, i]) if t % 500 < 495 else None for t in range(4000))

    assert mpidooco.run(data=stream, learners=12).summary["mean_loss"] < 0.15


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_long_runs_of_one_label_leave_no_wild_weights(loss):
    rng = np.random.default_rng(5)
    rows = changed(np.cumsum(rng.normal(size=(12_000, 1, 6)), axis=0) / 50, np.s_[..., 0], 1)
    labels = np.repeat(np.resize([1.0, -1.0], 24), rng.multinomial(12_000, rng.dirichlet(np.ones(24))))
    run = play(rows, labels[:, None], loss=loss)
    assert run.summary["mean_loss"] < 0.1 and abs(run.decisions).max() < 1000


@pytest.mark.parametrize("empty", [np.s_[:40], np.s_[:1500], np.s_[20:2500]])
@pytest.mark.parametrize("width", [6, 54])
def test_rounds_without_samples_cost_nothing_later(empty, width):
    rng = np.random.default_rng(width)
    rows = changed(rng.normal(size=(T, 4, width)), empty, 0)
    targets = changed(rows.sum(axis=2) / width**0.5 + NOISE[:, :4], empty, 0)
    run, alone = play(rows, targets), play(np.delete(rows, empty, 0), np.delete(targets, empty, 0))
    assert run.summary["mean_loss"] * T < 1.2 * alone.summary["mean_loss"] * alone.summary["rounds"]
    assert abs(run.decisions).max() < 10


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_tiny_first_losses_do_not_spoil_the_scores(loss):
    plain, quiet = (
        play(ROWS, targets, loss=loss) for targets in (TARGETS, changed(TARGETS, np.s_[:3], 1e-12))
    )
    assert quiet.summary["mean_loss"] < 1.02 * plain.summary["mean_loss"]
