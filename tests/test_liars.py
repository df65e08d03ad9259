import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco import testing
from mpidooco.messaging.channel import make_stages
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.liars import ATTACKS
from mpidooco.messaging.message import statistic
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World
from mpidooco.settings import Settings

T, N, D = 30, 7, 3
RNG = np.random.default_rng(0)
FEATURES, TARGETS = RNG.normal(size=(T, N, D)), RNG.normal(size=(T, N))
DRIFT = {"problem": "drifting-regression", "graph": "complete"}
LIES = {
    "flip": lambda y, i: -y[-1],
    "constant": lambda y, i: np.full(D, 100.0),
    "alie": lambda y, i: y[:-1].mean(axis=0) - 1.5 * y[:-1].std(axis=0),
    "dissensus": lambda y, i: y[i] - (y[:-1] - y[i]).sum(axis=0),
    "flip:3": lambda y, i: -3 * y[-1],
    "constant:-0.5": lambda y, i: np.full(D, -0.5),
    "alie:4": lambda y, i: y[:-1].mean(axis=0) - 4 * y[:-1].std(axis=0),
    "dissensus:0.5": lambda y, i: y[i] - 0.5 * (y[:-1] - y[i]).sum(axis=0),
}


def channel(learners, **settings):
    settings = Settings(graph="complete", **settings)
    mix = Exchange(make_network(settings.network, learners), World())
    mix.use(make_stages(settings, learners))
    return mix


@pytest.mark.parametrize("attack", LIES)
@pytest.mark.parametrize("robust", [0, 1])
def test_dogd_is_clipped_gossip_with_momentum_as_written_out(attack, robust):
    played, mean, momentum = [np.zeros((N, D))], np.zeros((N, D)), 0
    for t in range(T - 1):
        x = played[t]
        momentum = 0.9 * momentum + 0.1 * (x - mean)
        y = mean + momentum if robust else x
        for i in range(N):
            said = y if i == N - 1 else np.vstack([y[:-1], LIES[attack](y, i)])
            pulls = sorted(said - y[i], key=np.linalg.norm)
            radius = np.linalg.norm(pulls[-1 - 2 * robust])
            mean[i] = y[i] + sum(v * min(1, radius / (np.linalg.norm(v) or 1)) for v in pulls) / N
        played.append(mean - 0.1 * (np.vecdot(FEATURES[t], x) - TARGETS[t])[:, None] * FEATURES[t])
    fixed = {"graph": "complete", "domain": "none", "record": "decisions", "set": {"step": 0.1}}
    run = mpidooco.run(
        data=(FEATURES, TARGETS), algorithm="dogd", liars=1, attack=attack, robust=robust, **fixed
    )
    assert_allclose(run.decisions, played, rtol=0, atol=1e-10)


@pytest.mark.parametrize("lie", [np.nan, np.inf, -np.inf, 1e300, -1e9])
def test_no_value_moves_a_learner_out_of_the_honest_range(lie):
    x = RNG.uniform(1, 2, size=(12, 4))
    x[3], x[8, 1] = lie, lie
    with np.errstate(all="ignore"):
        mixed = channel(12, robust=2).fields(x=x, s=statistic(x.copy()))
    models, statistics = (np.delete(each, [3, 8], axis=0) for each in (mixed.x, mixed.s))
    assert statistics.min() >= 1 and statistics.max() <= 2
    assert np.abs(models - 1.5).max() < 0.6


def test_a_liar_lies_in_statistics_and_in_separate_messages():
    ones = np.ones((4, 2))
    inbox = channel(4, liars=1).each(x=ones, s=statistic(ones))
    assert inbox["x"][0, :, 0].tolist() == [1, 1, -1] and inbox["s"][0, :, 0].tolist() == [1, 1, 0]


def test_two_liars_of_sixteen_at_most_double_the_regret():
    def regret(**settings):
        run = mpidooco.run(
            **DRIFT, learners=16, rounds=400, record="decisions", set={"switches": 0}, **settings
        )
        return np.mean(mpidooco.evaluate(run, intervals=())["dynamic_regret"]) / (
            16 - len(run.summary["liars"])
        )

    plain = regret(algorithm="dogd")
    assert max(regret(liars=2, robust=2, attack=attack) for attack in ATTACKS) < 2 * plain
    assert regret(liars=2, attack="constant") > 10 * plain


def test_results_cover_the_honest_learners_alone():
    spoiled = TARGETS + 50 * (np.arange(N) >= 5)
    settings = {"graph": "complete", "liars": 2, "attack": "alie", "robust": 2, "l2": 0.1}
    run, other = (
        mpidooco.run(data=(FEATURES, y), record="decisions", **settings) for y in (TARGETS, spoiled)
    )
    x = run.decisions[:, :5]
    assert run.summary["liars"] == [5, 6] and run.summary["samples"] == 5 * T
    assert_allclose(
        run.summary["mean_loss"], np.mean((np.vecdot(FEATURES[:, :5], x) - TARGETS[:, :5]) ** 2 / 2)
    )
    assert_allclose(run.model.mean(axis=0), run.model[:5].mean(axis=0))
    assert_allclose(other.model, run.model)
    a, y = FEATURES[:, :5].reshape(-1, D), TARGETS[:, :5].ravel()
    best = np.linalg.solve(a.T @ a + 0.1 * len(y) * np.eye(D), a.T @ y)
    least = ((a @ best - y) ** 2).sum() / 2 + 0.05 * len(y) * best @ best
    errors = np.einsum("tjd,tid->tij", FEATURES[:, :5], x) - TARGETS[:, None, :5]
    paid = (errors**2).sum(axis=(0, 2)) / 2 + 0.05 * 5 * (x**2).sum(axis=(0, 2))
    for replay in (False, True):
        assert_allclose(mpidooco.evaluate(other, replay=replay)["static_regret"], paid - least, rtol=1e-6)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dogd", {"attack": "alie", "latency": "random:2", "compress": "bits:4"}),
        ("dual-averaging", {"attack": "dissensus", "link_failure": 0.2}),
        ("domd", {"attack": "flip", "domain": "simplex", "set": {"mirror": "entropic"}}),
        ("d-bocg", {"attack": "nan"}),
    ],
)
def test_it_resumes_and_does_not_depend_on_placement(algorithm, settings):
    with np.errstate(all="ignore"):
        testing.check_algorithm(algorithm, rounds=45, graph="complete", liars=1, robust=1, **settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"robust": 1, "graph": "ring"}, "cannot bear --robust 1.*The most here is 0"),
        ({"robust": 1, "algorithm": "bank"}, "false score.*These can: dogd"),
        ({"liars": 1, "algorithm": "tracking"}, "exact linear mixing"),
        ({"liars": 1, "graph": "directed-random:0.9"}, "dogd cannot run here: .*--mixing balanced"),
        ({"liars": 8}, "none of the 8"),
        ({"attack": "flip"}, "goes with --liars"),
        ({"liars": 1, "attack": "alei"}, "attack.*alie"),
        *[({"liars": 1, "attack": bad}, "NAME:SIZE") for bad in ("flip:", "alie:inf", "nan:1")],
    ],
)
def test_refusals_name_the_cause(settings, cause):
    with pytest.raises(mpidooco.InputError, match=cause):
        mpidooco.run(**DRIFT | settings)


def test_a_run_says_what_it_cannot_promise():
    notes = mpidooco.run(**DRIFT, rounds=5, liars=3, robust=2).summary["notes"]["liars"]
    assert "cannot be certified against 2 liar(s), only against 1" in notes[0] and "--robust 3" in notes[1]
    assert not mpidooco.run(**DRIFT, rounds=5, liars=1, robust=1).summary["notes"]["liars"]


@pytest.mark.parametrize(
    ("graph", "learners", "certified", "most"),
    [
        ("complete", 16, 3, 7),
        ("complete", 15, 2, 6),
        ("ring", 16, 0, 0),
        ("torus", 16, 0, 1),
        ("ring", 1, 0, 0),
    ],
)
def test_graph_says_how_many_liars_it_bears(cli, graph, learners, certified, most):
    said = cli("graph", graph, "--learners", learners).stdout
    assert f"liars that it can bear: {certified} certified; --robust runs with up to {most}" in said
