"""The saved model, the sites' own parts, and starting from an earlier run."""

import datetime
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mpidooco
from mpidooco.cli.run import command
from mpidooco.runtime.final import trust
from mpidooco.runtime.loop import Loop

WEIGHTS = np.array([1.0, -2.0, 0.5])


def table(rounds, apart=0.0, sites="abcd", seed=0, noise=0.3):
    """Each site's weights lie about `apart` from the common ones. `truth` is the target without noise."""
    rng, site = np.random.default_rng(seed), np.tile(list(sites), rounds)
    x = rng.normal(size=(len(site), 3))
    own = {name: WEIGHTS + apart * np.random.default_rng(ord(name)).normal(size=3) for name in sites}
    truth = np.vecdot(x, np.array([own[name] for name in site]))
    frame = pd.DataFrame(x, columns=["u", "v", "w"])
    return frame.assign(site=site, y=truth + noise * rng.normal(size=len(site))), truth


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted["prediction"] - truth) ** 2))


def test_the_saved_model_ignores_errors_that_wander():
    frame, truth = table(1600)
    wander = np.repeat(np.random.default_rng(1).normal(size=64), 100)
    frame["y"] += np.r_[wander[:-100], np.full(100, 1.5)]
    run = mpidooco.run(data=frame, target="y", drop="site", learners=4)
    assert run.summary["saved_model"]["kind"] == "steady"
    assert rmse(mpidooco.predict(run, frame), truth) < 0.25
    assert run.summary["rmse"] < 0.6  # the decisions did follow them


@pytest.mark.parametrize("effect", [0, 1.5])
def test_a_weekday_is_saved_only_if_it_stands_out_from_the_wandering(effect):
    rng, times = np.random.default_rng(2), pd.date_range("2024-01-01", periods=2400, freq="3h")
    y = np.repeat(rng.normal(size=60), 40) + 0.3 * rng.normal(size=2400) + effect * (times.day_of_week > 4)
    terms = mpidooco.coefficients(mpidooco.run(data=pd.DataFrame({"t": times, "y": y}), target="y", time="t"))
    weekdays = terms["coefficient"][np.char.find(terms["term"], "weekday") > 0]
    assert np.ptp(weekdays) == pytest.approx(effect, rel=0.4)


@pytest.mark.parametrize("since", [40, 600])
def test_after_a_change_the_saved_model_is_the_present_one(since):
    frame, truth = table(1000)
    frame.loc[len(frame) - 4 * since :, "y"] *= -1
    run = mpidooco.run(data=frame, target="y", drop="site", learners=4)
    assert run.summary["saved_model"]["kind"] == "current"
    assert rmse(mpidooco.predict(run, frame), -truth) < 0.2


@pytest.mark.parametrize("apart, delay", [(0, 0), (0.05, 0), (1, 0), (0, 5), (1, 5)])
def test_sites_do_as_well_as_alone_or_together(apart, delay):
    given = {"data": table(800, apart)[0], "target": "y", "site": "site", "delay": delay}
    own, *others = (mpidooco.run(**given, **how) for how in ({}, {"personal": False}, {"algorithm": "local"}))
    assert own.summary["mean_loss"] < 1.01 * min(run.summary["mean_loss"] for run in others)
    assert np.array_equal(own.model, others[0].model)
    assert own.summary["bytes_sent"] == others[0].summary["bytes_sent"]
    assert [run.settings.personal for run in (own, *others)] == [True, False, None]


def test_trust_waits_for_late_labels_and_not_for_chunks():
    losses = np.tile(1 - trust.SHARES, (40, 1, 1))

    def chosen(delay, cuts):
        state = np.full((1, delay + 1, 9), np.nan), np.zeros((1, 9)), np.zeros((1, 3))
        found = np.empty((40, 1), np.int64)
        for start, stop in zip([0, *cuts], [*cuts, 40], strict=True):
            trust.follow(start, losses[start:stop], *state, found[start:stop])
        return found[:, 0].tolist()

    assert chosen(0, []) == [0] + [8] * 39
    assert chosen(7, []) == chosen(7, [3, 20]) == [0] * 8 + [8] * 32


@pytest.fixture(scope="module")
def differing(tmp_path_factory):
    out = tmp_path_factory.mktemp("sites") / "run"
    return mpidooco.run(data=table(400, 1)[0], target="y", site="site", record="predictions", out=out)


def test_predict_uses_the_site_of_each_row(differing, capsys):
    frame, truth = table(20, 1, "dcbaz", seed=1)
    found, known = mpidooco.predict(differing, frame)["prediction"], frame["site"] != "z"
    assert np.abs(found - truth)[known].max() < 0.25
    assert "20 of 100 row(s) have an unseen site" in capsys.readouterr().err
    shared = mpidooco.predict(differing, frame.drop(columns="site"))["prediction"]
    assert np.allclose(found[~known], shared[~known])
    model = mpidooco.load_model(differing)
    assert np.allclose([model.predict_one(row) for row in frame.to_dict("records")], found)
    of_b = mpidooco.coefficients(differing, learner=1)["coefficient"]
    assert np.allclose((frame[["u", "v", "w"]] @ of_b[:3] + of_b[3])[2::5], found[2::5])


def test_evaluate_gives_the_shared_regret_and_each_sites_own(differing):
    frame = table(400, 1)[0]
    found = mpidooco.evaluate(differing, intervals=())
    plain = mpidooco.evaluate(mpidooco.run(data=frame, target="y", site="site", personal=False), intervals=())
    assert found["static_regret"] == plain["static_regret"] and found["bounds"] == plain["bounds"]
    played = pd.DataFrame(mpidooco.saved_predictions(differing))
    for site, (_, rows) in enumerate(frame.groupby("site")):
        least = np.linalg.lstsq(rows[["u", "v", "w"]].assign(one=1), rows["y"])[1][0]
        own = played[played["learner"] == site]
        paid = ((own["prediction"] - own["target"]) ** 2).sum()
        assert found["site_regret"][site] == pytest.approx((paid - least) / 2)


def test_own_parts_resume_bit_for_bit(tmp_path, monkeypatch):
    given = {"data": table(1100, 0.2)[0], "target": "y", "site": "site", "delay": 3}
    whole, chunk = mpidooco.run(**given), Loop._chunk

    def failing(loop, feedback, rounds):
        if loop.engine.t:
            raise mpidooco.RunError("cut short")
        chunk(loop, feedback, 77)

    with monkeypatch.context() as patch, pytest.raises(mpidooco.RunError, match="cut short"):
        patch.setattr(Loop, "_chunk", failing)
        mpidooco.run(**given, checkpoint_every=1e-9, out=tmp_path / "run")
    assert (tmp_path / "run/checkpoints/77").exists()
    resumed = mpidooco.resume(tmp_path / "run")
    assert all(resumed.summary[key] == whole.summary[key] for key in ("mean_loss", "personal", "saved_model"))
    ours, theirs = (dict(np.load(run.folder / "saved_model.npz")) for run in (resumed, whole))
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_the_flags(tmp_path):
    table(20)[0].to_csv(tmp_path / "rows.csv", index=False)
    common = ["--data", str(tmp_path / "rows.csv"), "--target", "y", "--site", "site"]
    cases = {"": True, "--no-personal": False, "--algorithm dogd": None, "--algorithm dogd --personal": True}
    for k, (flags, expected) in enumerate(cases.items()):
        assert (
            not CliRunner().invoke(command, [*common, *flags.split(), "--out", f"{tmp_path}/{k}"]).exit_code
        )
        assert mpidooco.load_run(tmp_path / str(k)).settings.personal is expected
    with pytest.raises(mpidooco.InputError, match="--personal needs a model that predicts"):
        mpidooco.run(problem="target-surrounding", personal=True)


def test_a_run_starts_with_the_model_of_each_site(differing, tmp_path):
    frame = table(30, 1, "bcdxy", seed=2)[0]
    shutil.copytree(differing.folder, tmp_path / "old")
    run = mpidooco.run(data=frame, start_from=tmp_path / "old", record="predictions")
    shutil.rmtree(tmp_path / "old")
    played = pd.DataFrame(mpidooco.saved_predictions(run))
    assert np.allclose(played["prediction"][:5], mpidooco.predict(differing, frame[:5])["prediction"])
    known = played[played["learner"] < 3]
    assert rmse(known, known["target"]) < 0.36
    assert mpidooco.evaluate(run, intervals=())["rounds"] == 30


def test_two_runs_in_a_row_learn_what_one_does():
    frame = table(250)[0].drop(columns="site")
    frame["kind"] = np.random.default_rng(0).choice(["p", "q", "a"], len(frame))
    frame.loc[:799, "kind"] = frame["kind"].replace("a", "p")
    frame["y"] += frame["kind"].map({"p": 0, "q": 1, "a": 3})
    first = mpidooco.run(data=frame[:800], target="y")
    second = mpidooco.run(data=frame[800:].iloc[:, ::-1], start_from=first, learners=3)
    columns = pd.get_dummies(frame.drop(columns="y")).astype(float)
    fitted = columns @ np.linalg.lstsq(columns, frame["y"])[0]
    assert rmse(mpidooco.predict(second, frame), fitted) < 0.03


def test_a_start_takes_in_a_new_class():
    frame = table(150)[0].drop(columns="site")
    frame["y"] = np.array(["low", "mid", "top", "far"])[np.digitize(frame["y"], [-1, 1, 3])]
    first, new = mpidooco.run(data=frame[frame["y"] != "far"], target="y"), frame[frame["y"] != "mid"]
    second = mpidooco.run(data=new, start_from=first, record="predictions")
    before, after = mpidooco.predict(first, new[:8]), mpidooco.saved_predictions(second)
    odds = [found["probability low"][:8] / found["probability top"][:8] for found in (before, after)]
    assert np.allclose(*odds) and "far" in after["prediction"]


@pytest.mark.parametrize("algorithm", ["dogd", "reduction", "dual-averaging"])
def test_any_algorithm_starts_from_the_model(algorithm):
    given = {"problem": "drifting-regression", "algorithm": algorithm, "rounds": 200, "record": "decisions"}
    first = mpidooco.run(**given)
    assert np.allclose(mpidooco.run(**given, start_from=first).decisions[0], first.model.mean(axis=0))


@pytest.mark.parametrize(
    "change, cause", [({"drop": "u"}, "needs the column.* u"), ({"loss": "huber"}, "same target and loss")]
)
def test_a_start_that_does_not_fit_is_refused(differing, change, cause):
    with pytest.raises(mpidooco.InputError, match=cause):
        mpidooco.run(data=table(10)[0], start_from=differing, **change)


def test_one_record_is_predicted_as_a_table_is():
    rng, count = np.random.default_rng(0), 400
    when = pd.date_range("2020-01-01", periods=count, freq="49h")
    frame = pd.DataFrame(
        {"when": when.astype(str), "x": rng.normal(size=count), "hour": np.arange(count) % 6}
    )
    frame["kind"], frame["y"] = rng.choice(["calm", "Gale"], count), rng.choice(["a", "b", "c"], count)
    frame.loc[::7, "x"], frame.loc[[3, 9], "x"] = -200, 1e6
    run = mpidooco.run(data=frame, target="y", missing=-200)
    frame.loc[1, "kind"], frame.loc[2, "kind"], frame.loc[4, "x"] = " GALE", "new", np.nan
    expected, model = mpidooco.predict(run, frame[:12]), mpidooco.load_model(run)
    for row, record in enumerate(frame[:12].to_dict("records")):
        typed = record | {"when": datetime.datetime.fromisoformat(record["when"]), "x": str(record["x"])}
        for found in (mpidooco.predict(run, record), model.predict(typed)):
            assert found["probability b"] == pytest.approx([expected["probability b"][row]])
        assert model.predict_one(record) == expected["prediction"][row]
    for bad, cause in (({"when": record["when"]}, "'x'"), (record | {"x": "many"}, "not a finite number")):
        with pytest.raises(mpidooco.InputError, match=cause):
            model.predict_one(bad)
