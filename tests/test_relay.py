"""Relayed sums, against a naive transcription, and on what they are for."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mpidooco
from mpidooco import InputError, testing
from mpidooco.algorithms.relay import backlog, rule
from mpidooco.analysis.playback import rebuild
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.tape import Tape
from mpidooco.parallel.world import World
from mpidooco.runtime.engine import Engine

CLICKS = {"problem": "clicks", "algorithm": "relay"}


def naive(experiment):
    """Dense models in double precision, and a list of updates for each link. Returns the predictions."""
    problem, network, algorithm = experiment.problem, experiment.network, experiment.algorithm
    n, loss, listeners = problem.learners, problem.loss, algorithm.setup.neighbours.listeners
    tree = nx.empty_graph(n)
    tree.add_edges_from((i, int(listeners[i, k])) for i, k in np.argwhere(algorithm.tree.links).tolist())
    assert nx.is_tree(tree)
    assert algorithm.tree.distance == pytest.approx(nx.floyd_warshall_numpy(tree).mean())
    sums = np.zeros((n, 2, 4, loss.outputs, problem.width))
    scores, least, predictions = np.zeros((n, 4)), [[] for _ in range(n)], []
    queues = {(i, j): [] for i in tree for j in tree[i]}

    def add(i, update, source):
        sums[i] += update[0]
        least[i].append(update[1].min())
        scores[i] += rule.RATE * update[1] / (4 * np.mean(least[i]) if loss.target == "number" else 1)
        scores[i] = np.minimum(scores[i] - scores[i].min(), rule.MOST_BEHIND)
        for j in set(tree[i]) - {source}:
            queues[i, j].append(update)

    for t in range(problem.rounds):
        samples = problem.stream.read(t, t + 1, range(n))
        rows = sparse.csr_array(samples.matrix()).toarray().reshape(n, problem.batch, -1)
        for i in range(n):
            total, precision = sums[i].copy()
            w = np.divide(total, precision + problem.l2 * n * t, out=0 * total, where=precision > 0)
            shares = np.exp(-scores[i]) / np.exp(-scores[i]).sum()
            for a, y in zip(rows[i], samples.targets[0, i], strict=True):
                predictions.append(shares @ (w @ a))
                if np.isnan(y):
                    continue
                losses, slopes = loss.evaluate(w @ a, np.full(4, y))
                g, scale = slopes[..., None] * a, (a @ a / rule.STEPS**2)[:, None, None]
                floor = rule.PRIOR * (1 if loss.target == "number" else 0.25) * np.mean(a[a != 0] ** 2)
                before = np.maximum(algorithm.tuning[0][:, None, None] * precision**2, scale * floor)
                rise = (np.sqrt(before + scale * g**2) - precision) * (a != 0)
                add(i, (np.array([rise * w - g, rise]), losses[:, 0]), None)
        weights = network.matrix.copy()
        weights.data = network.weights(t + 1)
        sent = {link: queues[link] for link in sorted(queues) if weights[link]}
        queues |= {link: [] for link in sent}
        for (i, j), updates in sent.items():
            for update in updates:
                add(j, update, i)
    return np.array(predictions)


def played(experiment, mix=None):
    engine, predictions = Engine(experiment.algorithm, mix or Exchange(experiment.network, World())), []
    while engine.t < experiment.problem.rounds:
        engine.play(feedback := engine.read(), feedback.rounds)
        predictions.append(feedback.predictions)
    return np.vstack(predictions), engine


def three_classes(rows=200, width=40):
    rng = np.random.default_rng(0)
    features = sparse.random_array((rows, width), density=0.15, format="csr", rng=rng)
    return features, (features @ rng.normal(size=(width, 3))).argmax(axis=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"learners": 1},
        {"graph": "ring", "l2": 0.01},
        {"graph": "grid", "loss": "squared", "batch": 2},
        {"graph": "star", "link_failure": 0.4},
        {"data": three_classes(), "loss": "softmax", "set": {}},
    ],
)
def test_it_plays_what_a_naive_transcription_does(settings, monkeypatch):
    monkeypatch.setattr(backlog, "POOL_ENTRIES", 8)  # so that the pool is tidied, and grows
    monkeypatch.setattr(backlog, "LOG_UPDATES", 2)
    if "data" in settings:
        experiment = rebuild(run := mpidooco.run(algorithm="relay", **settings), World())
        assert run.summary["dimension"] == 3 * 41
    else:
        experiment = testing.small_experiment(**CLICKS, rounds=40, set={"dimension": 30}, **settings)
    predictions, engine = played(experiment)
    assert_allclose(predictions, naive(experiment), atol=1e-4)
    through_the_channel, other = played(experiment, Tape(experiment.network))
    assert_array_equal(through_the_channel, predictions)
    assert_array_equal(other.mix.traffic, engine.mix.traffic)
    assert other.mix.count == engine.mix.count == experiment.problem.rounds


@pytest.mark.parametrize(
    "settings", [{"graph": "star", "batch": 2, "l2": 0.1}, {"link_failure": 0.5, "loss": "huber"}]
)
def test_the_shared_checks(settings):
    testing.check_algorithm(**CLICKS, rounds=45, set={"dimension": 50}, **settings)


def test_the_decisions_are_what_it_predicts_with():
    run = mpidooco.run(**CLICKS, rounds=60, learners=3, l2=0.01, record=["decisions", "predictions"])
    rows = testing.small_experiment(**CLICKS, rounds=60, learners=3).problem.stream.read(0, 60, range(3))
    expected = np.vecdot(rows.features.toarray(), run.decisions.reshape(180, -1))
    assert_allclose(mpidooco.saved_predictions(run)["probability 1"], 1 / (1 + np.exp(-expected)), atol=1e-6)


def test_learners_agree_once_every_update_has_arrived():
    features, targets = three_classes(400)
    experiment = rebuild(mpidooco.run(data=(features, targets), algorithm="relay", link_failure=0.3), World())
    _, engine = played(experiment)
    for _ in range(60):
        silence = experiment.problem.feedback(0, 1, range(8))
        silence.targets[:] = np.nan
        engine.play(silence, 1)
    table = engine.state.table[: engine.state.used[0]]
    assert np.abs(table).max() > 1
    assert_allclose(table, table[:, [0] * 8], atol=1e-4)


def test_auto_takes_it_only_for_wide_sparse_rows(capsys):
    assert mpidooco.run(problem="clicks", rounds=5, progress=True).summary["algorithm"] == "relay"
    assert "auto took relay" in (said := capsys.readouterr().err) and "wide and sparse" in said
    for settings in {"set": {"dimension": 100}}, {"domain": "ball:3"}, {"latency": 2}:
        assert testing.small_experiment("auto", problem="clicks", **settings).settings.algorithm != "relay"
    assert "far faster" not in said
    mpidooco.run(problem="clicks", rounds=2, graph="directed-ring", progress=True)
    assert "relay is far faster on such wide sparse rows, but" in capsys.readouterr().err
    with pytest.raises(InputError, match="--domain none"):
        mpidooco.run(**CLICKS, domain="ball:1")


def test_a_dense_record_of_a_wide_model_is_refused():
    with pytest.raises(InputError, match=r"here 33\.6 GB"):
        mpidooco.run(**CLICKS, rounds=500, record="decisions", set={"dimension": 2**20})


def loss(**settings):
    return mpidooco.run(**CLICKS, **settings).summary["mean_loss"]


def test_many_learners_and_failing_links_cost_little_on_rare_clicks():
    rare = {"set": {"bias": -8.0}}
    alone = loss(learners=1, rounds=64_000, **rare)
    assert alone < 0.1
    assert loss(learners=32, rounds=2000, **rare) < 1.1 * alone
    assert loss(learners=8, rounds=8000, link_failure=0.5, **rare) < 1.05 * alone


def test_it_follows_drift():
    """Against starting afresh at each switch, which needs to be told of them."""
    small = {"dimension": 100}
    assert loss(rounds=10_000, set=small | {"switches": 9}) < 1.2 * loss(rounds=1000, set=small)


def test_a_penalty_leads_to_the_penalised_optimum():
    settings = {"l2": 0.05, "rounds": 3000, "loss": "squared", "set": {"dimension": 20}}
    rows = testing.small_experiment(**CLICKS, **settings).problem.stream.read(0, 3000, range(6))
    a, y = rows.features.toarray(), rows.targets.ravel()
    best = np.linalg.solve(a.T @ a / len(y) + 0.05 * np.eye(20), a.T @ y / len(y))
    assert_allclose(mpidooco.run(**CLICKS, learners=6, **settings).model[0], best, atol=0.05)


def test_no_round_or_chunk_allocates_or_sends_by_the_dimension():
    experiment = testing.small_experiment(**CLICKS, learners=2, rounds=3000, set={"dimension": 2**24})
    engine = Engine(experiment.algorithm, Exchange(experiment.network, World()))
    engine.play(engine.read(), 1)
    tracemalloc.start()
    try:
        engine.play(engine.read(), 1000)
        assert engine.snapshot().algorithm.sums.table.shape[1] == engine.model.nnz / 2 < 22_000
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
    assert engine.mix.traffic[1] <= 2 * 1001 * (4 + 12 * 36)


def test_a_learner_in_the_users_program(tmp_path):
    row = sparse.csr_array(([1.0, 1.0], [5, 2**20 - 1], [0, 2]), (1, 2**20))
    first, second = (mpidooco.Learner(2**20, loss="logistic", algorithm="relay") for _ in range(2))
    losses = [first.observe(row, 1) for _ in range(3)]
    first.save(tmp_path / "saved")
    second.load(tmp_path / "saved")
    assert losses[0] > losses[1] > losses[2] > 0
    assert second.predict(row, id=1) == first.predict(row) == pytest.approx(row @ first.decision)
    assert second.observe_label(1, 1) == first.observe(row, 1)
    assert_array_equal(first.decision, second.decision)
