"""Late labels: a round is scored by the decision really played, and learned K rounds later."""

import numpy as np
import pytest
from arena import regression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mpidooco
from mpidooco import InputError, Learner, testing
from mpidooco.algorithms import ALGORITHMS

FEATURES, TARGETS, _ = regression(60, 3)
PATH_OF_THREE = np.array([[2, 1, 0], [1, 1, 1], [0, 1, 2]]) / 3
DOGD = {"algorithm": "dogd", "set": {"step": 0.1}}


def test_dogd_with_a_delay_equals_its_transcription_on_arrays_and_generators(monkeypatch):
    monkeypatch.setattr("mpidooco.runtime.engine._CHUNK_ROUNDS", 4)  # shorter than the delay
    x, played = np.zeros((3, 3)), []
    for t in range(60):
        played.append(x)
        if t >= 7:
            a, y = FEATURES[t - 7], TARGETS[t - 7]
            x = PATH_OF_THREE @ x - 0.1 * (np.vecdot(a, x) - y)[:, None] * a
    generators = [zip(FEATURES[:, i], TARGETS[:, i], strict=True) for i in range(3)]
    for data in ((FEATURES, TARGETS), generators):
        run = mpidooco.run(data=data, graph="path", delay=7, record="decisions", **DOGD)
        assert_allclose(run.decisions, played, atol=1e-12)
        assert run.summary["mean_loss"] == pytest.approx(
            np.mean((np.vecdot(FEATURES, played) - TARGETS) ** 2) / 2
        )


@pytest.mark.parametrize("algorithm", ["auto", "reduction"])
def test_a_label_changes_nothing_before_it_is_due(algorithm):
    def decisions(targets):
        return mpidooco.run(
            data=(FEATURES, targets), algorithm=algorithm, delay=5, record="decisions"
        ).decisions

    changed = TARGETS.copy()
    changed[20:] += 1  # from round 21, which is learned after round 26
    first, second = decisions(TARGETS), decisions(changed)
    assert_array_equal(first[:26], second[:26])
    assert (first[-1] != second[-1]).any()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_passes_the_shared_checks_with_a_delay(algorithm):
    testing.check_algorithm(algorithm, delay=3, rounds=12)


class Judged(mpidooco.Algorithm):
    """Delayed gradient descent, which notes what the feedback says of the past."""

    notes = None

    def candidates(self, state):
        return state.x[:, None] * [[1.0], [0.5]]

    def step(self, state, feedback, mix):
        self.notes.append((feedback.t, feedback.delay, feedback.played, feedback.played_losses))
        state.x = mix(state.x) - 0.05 * feedback.probe(feedback.played[:, None])[1][:, 0]


def test_the_feedback_tells_the_delay_and_what_was_played(monkeypatch):
    monkeypatch.setattr(Judged, "notes", [])
    run = mpidooco.run(data=(FEATURES, TARGETS), algorithm=Judged, delay=3, l2=0.2, record="decisions")
    t, delay, played, losses = map(np.array, zip(*Judged.notes[-57:], strict=True))
    assert (t.tolist(), set(delay)) == (list(range(1, 58)), {3})
    assert_array_equal(played, run.decisions[:57])
    points = played[:, :, None] * [[1.0], [0.5]]
    errors = np.vecdot(FEATURES[:57, :, None], points) - TARGETS[:57, :, None]
    assert_allclose(losses, errors**2 / 2 + 0.1 * np.vecdot(points, points))


@pytest.mark.parametrize("algorithm", ["auto", "dogd", "reduction"])
@pytest.mark.parametrize("shape", [np.array, sparse.csr_array])
def test_a_learner_with_a_delay_equals_a_run_also_across_a_save(algorithm, shape, tmp_path):
    common = {"algorithm": algorithm, "delay": 4, "rounds": 60, "loss": "squared"}
    run = mpidooco.run(data=(FEATURES[:, :1], TARGETS[:, :1]), record="decisions", **common)
    learner, losses = Learner(3, **common), []
    for t in range(60):
        assert_allclose(learner.decision, run.decisions[t, 0], atol=1e-7)
        losses.append(learner.observe(shape(FEATURES[t, :1]), TARGETS[t, 0]))
        if t in (2, 30):
            learner.save(tmp_path / "state")
            (learner := Learner(3, **common)).load(tmp_path / "state")
    assert np.mean(losses) == pytest.approx(run.summary["mean_loss"])


def test_late_gradients_and_functions(tmp_path):
    gradients, functions = Learner(1, delay=2, **DOGD), Learner(1, delay=2, **DOGD)
    for t in range(1, 6):
        gradients.observe_gradient([t])
        functions.observe_function(lambda x, t=t: (t * x[0], [t]))
    assert_allclose([gradients.decision, functions.decision], [[-0.6]] * 2)
    gradients.save(tmp_path / "state")
    (loaded := Learner(1, delay=2, **DOGD)).load(tmp_path / "state")
    loaded.observe_nothing()
    assert_allclose(loaded.decision, [-1.0])
    with pytest.raises(InputError, match="cannot be saved"):
        functions.save(tmp_path / "state")


def test_labels_come_by_id_in_any_order_and_across_a_save(tmp_path, monkeypatch):
    learner, plain = (Learner(3, loss="squared", **DOGD) for _ in range(2))
    rows, targets = FEATURES[:, 0], TARGETS[:, 0]
    for each in (learner, plain):
        each.observe(rows[9], targets[9])
    made = [learner.predict(rows[k], id=key) for k, key in enumerate(["a", 7, "c"])]
    assert_allclose([made, learner.predict(rows[:3])], [rows[:3] @ plain.decision] * 2)
    learner.save(tmp_path / "state")
    (learner := Learner(3, loss="squared", **DOGD)).load(tmp_path / "state")
    with pytest.raises(InputError, match="already waiting"):
        learner.predict(rows[0], id="a")
    with pytest.raises(InputError, match="does not fit"):
        learner.observe_label("c", np.inf)
    for k, key in ((2, "c"), (0, "a"), (1, 7)):
        assert learner.observe_label(key, targets[k]) == pytest.approx((made[k] - targets[k]) ** 2 / 2)
        plain.observe(rows[k], targets[k])
    assert_array_equal(learner.decision, plain.decision)

    monkeypatch.setattr("mpidooco.runtime.learner.MAX_PENDING", 1)
    learner.predict(rows[0], id="forgotten"), learner.predict(rows[1], id="kept")
    for key in ("a", "forgotten"):
        with pytest.raises(InputError, match="no prediction with the id"):
            learner.observe_label(key, 1.0)


def test_a_delay_as_long_as_the_run_is_refused():
    with pytest.raises(InputError, match="no label comes within the 60 rounds"):
        mpidooco.run(data=(FEATURES, TARGETS), delay=60)


def test_the_default_stays_stable_where_all_sites_see_the_same_slow_rows():
    rng, t = np.random.default_rng(0), np.arange(150)[:, None]
    waves = np.sin(t / 100 * rng.random(40) + 6 * rng.random(40))
    rows = np.repeat(waves @ rng.normal(size=(40, 40)), 12, axis=0) + 0.01 * rng.normal(size=(1800, 40))
    assert mpidooco.run(data=(rows, rng.normal(size=1800)), learners=12, delay=24).summary["rmse"] < 2
