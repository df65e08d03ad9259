"""Learner.predict_one and learn_one, and the translation between learners' coordinates."""

import datetime as dt

import numpy as np
import pytest
from records import NOISE, append, errors, features, raw_records, wide_records

import mpidooco
from mpidooco import InputError, Learner
from mpidooco.runtime.records import answers, waiting
from mpidooco.runtime.records.model import START, RecordModel
from mpidooco.runtime.records.translation import _DERIVED, Translation, shared_arrays
from mpidooco.settings import Settings

RECORDS = list(raw_records(2500))


def trained(records, **settings):
    model = RecordModel(Settings(**settings))
    for record in records:
        model.learn(features(record), model.targets.read(record["y"]))
    return model


def predicted(model, records):
    return np.array([answers.prediction(model.scores(features(r)), model.target) for r in records])


def test_the_loss_is_that_of_a_file_run(tmp_path):
    append(tmp_path / "rows.jsonl", RECORDS)
    run = mpidooco.run(data=tmp_path / "rows.jsonl", target="y", learners=1, record="predictions")
    table = mpidooco.saved_predictions(run)
    on_file, live = np.array(table["prediction"] - table["target"]) ** 2, errors(Learner(), RECORDS) ** 2
    # The run has looked ahead for its scales. A learner's first answer knows nothing of the targets,
    # and its next ones should do as well as the mean of all.
    assert live[1:START].mean() < np.var(table["target"])
    assert live[START:].mean() < 1.02 * on_file[START:].mean()


def test_the_loss_on_ids_and_words_is_that_of_a_file_run(tmp_path):
    append(tmp_path / "rows.jsonl", records := list(wide_records(3000)))
    run = mpidooco.run(data=tmp_path / "rows.jsonl", target="y", learners=1)
    assert run.summary["algorithm"] == "relay"
    assert np.mean(errors(Learner(), records) ** 2) / 2 < 1.05 * run.summary["mean_loss"]


def test_a_model_of_ids_and_words_recovers_when_a_number_jumps():
    records = list(wide_records(900))
    found = errors(Learner(), [*records[:500], *(r | {"x": 3 * r["x"]} for r in records[500:])])
    assert np.sqrt(np.mean(found[700:] ** 2)) < 1.1 * np.std([r["y"] for r in records])


def test_learners_pool_what_they_know_of_ids_and_words():
    theirs = trained(wide_records(1500))
    fresh = list(wide_records(200, seed=1))
    error = lambda model: np.mean((predicted(model, fresh) - [r["y"] for r in fresh]) ** 2)  # noqa: E731
    ours, alone = trained([r | {"note": None} for r in wide_records(40, seed=2)]), error(theirs)
    assert not ours.wide and error(ours) > 2 * alone
    for _ in range(3):
        told = ours.tell(), theirs.tell()
        ours.hear([(0.5, told[1])]), theirs.hear([(0.5, told[0])])
    assert max(error(ours), error(theirs)) < 1.1 * alone


def test_words_are_still_learned_when_there_are_too_many_classes_to_hash(monkeypatch):
    monkeypatch.setattr("mpidooco.runtime.records.model.MOST_CLASSES", 2)
    records = [{"note": f"item {k} is of kind{k % 3}", "y": f"c{k % 3}"} for k in range(400)]
    model = trained([r for r in records[:90] if r["y"] != "c2"])
    assert model.wide
    for record in records[90:390]:
        model.learn(features(record), record["y"])
    assert not model.wide and list(predicted(model, records[390:])) == [r["y"] for r in records[390:]]


@pytest.mark.parametrize("field", ["x0", "y"])
@pytest.mark.parametrize("at", [1, 10, 300])
def test_a_wild_value_costs_little_more_than_its_row(field, at):
    clean = RECORDS[:600]
    spoiled = [record | {field: 1e15} if k == at else record for k, record in enumerate(clean)]
    after = slice(max(at + 1, 100), None)
    assert np.mean(errors(Learner(), spoiled)[after] ** 2) < 1.15 * np.mean(
        errors(Learner(), clean)[after] ** 2
    )


def test_a_new_category_and_a_new_field_are_learned():
    learner, draws = Learner(), np.random.default_rng(0)
    errors(learner, RECORDS[:500])
    later = [
        r | {"c0": "unheard of", "extra": (x := draws.normal()), "y": r["y"] + 900 * x} for r in RECORDS[500:]
    ]
    assert abs(learner.predict_one(features(later[0])) - 5000) < 5000
    assert np.std(errors(learner, later)[-500:]) < 600 > np.std([r["y"] for r in later]) / 3


def test_values_mean_what_cells_do():
    day = dt.datetime(2024, 1, 1)
    plain = [
        {"a": k % 7 + 0.5, "b": "Red" if k % 3 else None, "t": day + dt.timedelta(hours=k)} for k in range(90)
    ]
    spelled = [
        {
            "A": str(r["a"]).replace(".", ","),
            "b ": " RED" if r["b"] else "n/a",
            "t": f"{r['t']:%d.%m.%Y %H:%M}",
        }
        for r in plain
    ]
    first, second = (
        errors(Learner(), [r | {"y": k % 5} for k, r in enumerate(rs)]) for rs in (plain, spelled)
    )
    assert second == pytest.approx(first, abs=1e-6)


def test_labels_choose_the_loss_and_may_grow():
    learner, draws = Learner(), np.random.default_rng(0)
    for k in range(900):
        x = draws.uniform(0, 2 if k < 300 else 3)
        learner.learn_one({"x": x}, ["low", "middle", "high"][int(x)])
    assert [learner.predict_one({"x": x}) for x in (0.2, 1.5, 2.8)] == ["low", "middle", "high"]
    assert sum(learner.predict_proba_one({"x": 1.0}).values()) == pytest.approx(1)


def test_a_trend_does_not_make_a_rare_class_impossible():
    learner = Learner()
    for k in range(1200):
        learner.learn_one({"time": 1e9 + 60 * k, "shop": f"shop {k * k % 301}"}, 0)
    assert learner.predict_proba_one({"time": 1e9 + 60 * k})[1] > 1e-8


def test_a_guessed_loss_is_overturned():
    learner = Learner()
    for k in range(50):
        learner.learn_one({"x": k % 2}, k % 2)
    for k in range(2):
        with pytest.raises(InputError, match="none of 0, 1"):
            learner.learn_one({"x": 3}, 3.5 + k)
    errors(learner, [{"x": k % 9, "y": 2.5 * (k % 9)} for k in range(2, 200)])
    assert learner.predict_one({"x": 4}) == pytest.approx(10, abs=0.2)


def test_stray_words_among_numbers_do_not_overturn_what_was_learned():
    learner = Learner()
    errors(learner, RECORDS[:300])
    before = learner.decision
    for _ in range(20):
        with pytest.raises(InputError, match="'pending' does not fit"):
            learner.learn_one(features(RECORDS[0]), "pending")
    assert (learner.decision == before).all()


def test_identifiers_take_few_terms():
    model = trained(record | {"order": f"order {k}", "user_id": k} for k, record in enumerate(RECORDS[:500]))
    for name in "order", "user_id":
        assert [kind for field, kind, _ in model.encoder.layout.terms if field == name] == ["level"] * 16


def test_late_labels_and_a_saved_learner(tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_PENDING", 20)
    learner, other = Learner(), Learner()
    errors(learner, RECORDS[:200])
    guesses = [learner.predict_one(features(RECORDS[k]), id=k) for k in range(200, 221)]
    learner.save(tmp_path / "saved")
    other.load(tmp_path / "saved")
    assert other.rounds == 200 and other.predict_one(features(RECORDS[220])) == guesses[-1]
    assert other.observe_label(201, 7.0) == pytest.approx((guesses[1] - 7) ** 2 / 2)
    with pytest.raises(InputError, match="no prediction with the id 200"):
        other.observe_label(200, 7.0)


def test_rows_and_records_do_not_mix():
    with pytest.raises(InputError, match="takes records"):
        Learner().observe([1.0], 1.0)
    with pytest.raises(InputError, match="a record is a dict"):
        Learner().predict_one([1.0])
    with pytest.raises(InputError, match="`latency` goes neither"):
        Learner(latency=2)


@pytest.mark.parametrize("loss", ["squared", "poisson", "quantile:0.7"])
def test_a_translation_keeps_predictions_and_all_of_the_state(loss):
    ours, theirs = trained(RECORDS[:150], loss=loss), trained(RECORDS[400:520], loss=loss)
    expected, old = predicted(theirs, RECORDS[400:450]), shared_arrays(theirs.engine.state)
    ours.hear([(0.0, theirs.tell())])
    like = shared_arrays(ours.engine.state)
    new = Translation(theirs.encoder.layout, theirs.target, ours.encoder.layout, ours.target).arrays(
        old, like
    )
    assert new.keys() == like.keys() and set(_DERIVED) <= vars(ours.engine.state).keys()
    ours.engine.state.x[:] = new["x"]
    assert predicted(ours, RECORDS[400:450]) == pytest.approx(expected)


def test_learners_that_met_other_categories_and_ranges_come_to_agree():
    def part(record):
        return (record["c2"] < "Kind 17") + (record["x0"] > RECORDS[0]["x0"] and record["c2"] < "Kind 17")

    shares = [[dict(sorted(r.items(), reverse=k == 1)) for r in RECORDS if part(r) == k] for k in range(3)]
    models = [RecordModel(Settings()) for _ in shares]
    for start in range(0, 1800, 20):
        for model, share in zip(models, shares, strict=True):
            for record in share[start : start + 20]:
                model.learn(features(record), record["y"])
        told = [model.tell() for model in models]
        for k, model in enumerate(models):
            model.hear([(1 / 3, told[k - 1]), (1 / 3, told[k - 2])])
    fresh = list(raw_records(200, seed=9))
    found = np.array([predicted(model, fresh) for model in models])
    assert np.ptp(found, axis=0).mean() < NOISE / 10
    assert np.sqrt(np.mean((found - [record["y"] for record in fresh]) ** 2)) < 1.3 * NOISE
