import cvxpy as cp
import numpy as np
import pytest
from hindsight_oracle import DOMAINS, LOSSES, Case
from numpy.testing import assert_allclose
from scipy import sparse

import mpidooco
from mpidooco.analysis.hindsight import losses, solver, sums
from mpidooco.analysis.hindsight.solver import Hindsight
from mpidooco.analysis.playback import rebuild
from mpidooco.parallel.world import World

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

STARTS, STOPS = np.array([3, 7, 2, 0]), np.array([4, 9, 8, 12])
BUILT_IN = [
    (loss, domain)
    for loss in list(LOSSES)[:-1]
    for domain in list(DOMAINS)[:-1]
    if (loss != "portfolio" or domain == "simplex") and (loss, domain) != ("linear", "none")
]


def solved(run, starts=STARTS, stops=STOPS):
    with np.errstate(all="ignore"):
        return Hindsight(rebuild(run, World()), run.summary["rounds"]).solve(starts, stops)


def assert_minima(case):
    found = solved(case.run)
    assert_allclose(found.value, list(map(case.least, STARTS, STOPS)), rtol=1e-6, atol=1e-6)
    assert not found.gap.any()


@pytest.mark.parametrize(("loss", "domain"), BUILT_IN)
def test_minima_match_cvxpy(loss, domain):
    assert_minima(Case(loss, domain, shape=(12, 3, 4)))


@pytest.mark.parametrize("loss", ["squared", "linear", "hinge"])
def test_the_penalty_counts_once_for_each_learner_and_round(loss):
    assert_minima(Case(loss, "none", l2=0.3))


@pytest.mark.parametrize(
    ("loss", "domain"),
    [
        ("hindsight_oracle:Pinball", "ball:1"),
        ("squared", "hindsight_oracle:Orthant"),
        ("huber", "hindsight_oracle:Orthant"),
    ],
)
def test_a_users_loss_or_domain(loss, domain):
    assert_minima(Case(loss, domain))


@pytest.mark.parametrize(
    ("loss", "domain"), [("logistic", "ball:1"), ("squared", "simplex"), ("hinge", "l1:1.5")]
)
def test_without_hessians_the_gap_covers_the_error(loss, domain, monkeypatch):
    monkeypatch.setattr(solver, "MAX_CURVED", 0)
    monkeypatch.setattr(solver, "BUDGET", 1)
    case = Case(loss, domain)
    found = solved(case.run)
    error = found.value - list(map(case.least, STARTS, STOPS))
    assert (error > -1e-6).all() and (error <= found.gap + 1e-5).all()
    assert found.gap.max() < (0.2 if loss == "hinge" else 1e-9)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_data_too_large_to_hold_gives_the_same_minima(loss, monkeypatch):
    case = Case(loss)
    monkeypatch.setattr(sums, "_CHUNK_NUMBERS", 80)
    monkeypatch.setattr(sums, "_CACHED_NUMBERS", 100)
    monkeypatch.setattr(losses, "WORKING_NUMBERS", 200)
    monkeypatch.setattr(losses, "_RESIDENT_NUMBERS", 0)
    assert_minima(case)


@pytest.mark.parametrize(("loss", "widest"), [("squared", 100), ("logistic", 100), ("logistic", 0)])
def test_sparse_batches_with_gaps(loss, widest, monkeypatch):
    monkeypatch.setattr(solver, "MAX_CURVED", widest)
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(69, 30)) * (rng.random((69, 30)) < 0.1), rng.choice([-1.0, 1.0], 69)
    settings = {"loss": loss, "domain": "ball:2", "learners": 3, "batch": 2, "algorithm": "dogd"}
    run = mpidooco.run(data=(sparse.csr_array(rows), y), **settings)
    stream = rebuild(run, World()).problem.stream
    for value, start, stop in zip(solved(run).value, STARTS, STOPS, strict=True):
        samples, x = stream.read(start, stop, range(3)), cp.Variable(stream.width)
        seen = ~np.isnan(samples.targets.ravel())
        objective = LOSSES[loss](samples.features.toarray()[seen] @ x, samples.targets.ravel()[seen])
        assert value == pytest.approx(cp.Problem(cp.Minimize(objective), [cp.norm(x) <= 2]).solve(), abs=1e-5)


def test_a_spike_leaves_no_trace_in_later_intervals_and_scales_do_not_matter():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(12, 5, 3)) * [1e-6, 1, 1e6], rng.normal(size=(12, 5))
    features[0] *= 1e9
    run = mpidooco.run(data=(features, targets), algorithm="dogd", set={"step": 1e-40})
    rows, y = np.vstack(features[4:7]) / [1e-6, 1, 1e6], targets[4:7].ravel()
    found = solved(run, np.array([0, 4]), np.array([3, 7]))
    assert found.value[1] == pytest.approx(np.linalg.lstsq(rows, y)[1][0] / 2, rel=1e-9)


def test_of_many_minimisers_the_shortest_is_taken():
    case = Case("squared", "none", shape=(12, 2, 6))
    shortest = np.linalg.pinv(case.features[3]) @ case.targets[3]
    assert_allclose(solved(case.run).x[0], shortest, atol=0.05)
