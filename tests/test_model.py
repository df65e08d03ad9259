import io

import numpy as np
import pandas as pd
import pytest
from reading import write

import mpidooco
from mpidooco import InputError


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kelvin": rng.normal(290, 8, 3000), "shift": np.arange(3000) % 5})
    table["=town"] = rng.choice(["Oslo", "Rome"], 3000)
    table["day"] = pd.date_range("2024-01-01", periods=3000, freq="min")
    table["y"] = 1000 + 3 * table["kelvin"] - 20 * table["shift"] + 50 * (table["=town"] == "Rome")
    table.loc[7, "y"] = table.loc[9, "kelvin"] = np.nan
    return table


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    frame.to_csv(folder / "train.csv", index=False)
    settings = {"algorithm": "dogd", "set": {"step": 0.1}, "learners": 3, "record": ["predictions"]}
    return mpidooco.run(data=folder / "train.csv", target="y", out=folder / "run", **settings)


def test_coefficients_are_in_original_units(run):
    found = dict(zip(*mpidooco.coefficients(run).values(), strict=True))
    assert found["kelvin"] == pytest.approx(3, abs=0.05) and found["shift"] == pytest.approx(-20, abs=0.5)
    assert found["=town=Rome"] - found["=town=Oslo"] == pytest.approx(50, abs=0.5)


def test_predictions_are_the_sum_of_the_coefficients(run):
    c = dict(zip(*mpidooco.coefficients(run, learner=1).values(), strict=True))
    new = pd.DataFrame({"DAY": ["2024-01-02 06:00"] * 2, "=town": ["rome", "Bern"], "shift": [2, 9]})
    common = c["(intercept)"] + 19724.25 * c["day (days since 1970)"] + c["day hour=6"] + c["day weekday=Tue"]
    expected = [
        common + 300 * c["kelvin"] + 2 * c["shift"] + c["shift=2"] + c["=town=Rome"],
        common + c["kelvin missing"] + 9 * c["shift"],
    ]
    found = mpidooco.predict(run, new.assign(kelvin=[300, None]), learner=1)["prediction"]
    np.testing.assert_allclose(found[0], expected[0])
    only_level = mpidooco.predict(run, new.assign(kelvin=[300, None], shift=2), learner=1)["prediction"]
    np.testing.assert_allclose(only_level[1], expected[1] - 7 * c["shift"] + c["shift=2"])


def test_saved_predictions_give_the_summary(run, frame):
    saved = pd.DataFrame(mpidooco.saved_predictions(run))
    assert saved["row"].tolist() == [row for row in range(3000) if row != 7]
    np.testing.assert_allclose(saved["target"], frame["y"][saved["row"]])
    assert np.sqrt(np.mean((saved["prediction"] - saved["target"]) ** 2)) == pytest.approx(
        run.summary["rmse"]
    )


def test_the_commands_write_csv_whose_text_stays_text(run, frame, cli, tmp_path):
    frame.drop(columns="y").iloc[-20:, ::-1].to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    result = cli("predict", run.folder, "--data", tmp_path / "new.csv")
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(result.stdout))["prediction"], frame["y"][-20:], atol=2
    )
    assert "\n'=town=Oslo," in cli("export", run.folder, "coefficients").stdout
    assert cli("export", run.folder, "predictions", "--out", tmp_path / "out.csv").exit_code == 0
    again = cli("export", run.folder, "coefficients", "--out", tmp_path / "out.csv")
    assert again.exit_code == 2 and len(pd.read_csv(tmp_path / "out.csv")) == 2999


def test_a_missing_column_is_named(run, tmp_path):
    with pytest.raises(InputError, match="unknown column 'kelvin'"):
        mpidooco.predict(run, write(tmp_path / "new.csv", "shift,day\n1,2024-01-01\n"))


@pytest.mark.parametrize("classes", [["no", "yes"], ["cat", "dog", "eel"]])
def test_a_classifier_predicts_labels(classes):
    rng = np.random.default_rng(0)
    index = rng.integers(len(classes), size=600)
    x, labels = np.eye(3)[index] + 0.1 * rng.normal(size=(600, 3)), np.array(classes)[index]
    run = mpidooco.run(data=(x, labels), algorithm="dogd", set={"step": 0.5}, batch=2, record="predictions")
    found, saved = mpidooco.predict(run, x), mpidooco.saved_predictions(run)
    assert (found["prediction"] == labels).all() and (saved["target"] == labels[saved["row"]]).all()
    assert (saved["prediction"] == saved["target"]).mean() == pytest.approx(run.summary["accuracy"])
    assert (found[f"probability {classes[0]}"][index == 0] > 0.5).all()


def test_decorrelated_features_keep_their_coefficients():
    rng = np.random.default_rng(0)
    x, weights = 5 + rng.normal(size=(8000, 1)) + 0.4 * rng.normal(size=(8000, 24)), rng.normal(size=24)
    run = mpidooco.run(data=(x, x @ weights + 7), algorithm="dogd", set={"step": 0.05}, learners=2)
    assert "decorrelated" in (run.folder / "data.json").read_text()
    np.testing.assert_allclose(mpidooco.coefficients(run)["coefficient"], [*weights, 7], atol=1e-6)
    np.testing.assert_allclose(mpidooco.predict(run, x[:9])["prediction"], x[:9] @ weights + 7)


def test_libsvm_rows_need_no_label_and_may_have_new_features(tmp_path):
    run = mpidooco.run(data=write(tmp_path / "train", "1 1:1\n-1 9:1\n" * 100), algorithm="dogd", learners=1)
    found = mpidooco.predict(run, write(tmp_path / "new", "9:1 50:3\n1:1\n"))
    assert found["prediction"].tolist() == [-1, 1]
    assert mpidooco.predict(run, np.eye(9)[[8, 0]])["prediction"].tolist() == [-1, 1]


def test_a_built_in_problem_has_a_model_too():
    run = mpidooco.run(problem="drifting-classification", algorithm="dogd", rounds=50, record="predictions")
    saved = mpidooco.saved_predictions(run)
    assert (saved["prediction"] == saved["target"]).mean() == pytest.approx(run.summary["accuracy"])
    np.testing.assert_array_equal(mpidooco.coefficients(run)["coefficient"], run.model.mean(axis=0))


def test_exported_targets_are_those_of_the_data():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 900, 200) / 100
    run = mpidooco.run(data=(rng.normal(size=(200, 2)), y), algorithm="dogd", record="predictions")
    assert mpidooco.saved_predictions(run)["target"].tolist() == y.tolist()


def test_columns_without_names_must_be_as_many_as_before(tmp_path):
    features = np.random.default_rng(0).normal(size=(60, 2))
    run = mpidooco.run(data=(features, features @ [1, 2]), algorithm="dogd")
    with pytest.raises(InputError, match="3 columns without names, but those of the run had 2"):
        mpidooco.predict(run, np.ones((1, 3)))
    rows = "".join(f"{a},{b},{a + b}\n" for a, b in features)
    run = mpidooco.run(data=write(tmp_path / "rows.csv", rows), target="column3", algorithm="dogd")
    labelled, plain = (write(tmp_path / f"{len(row)}.csv", row * 2) for row in ("1,2,0\n", "1,2\n"))
    assert (mpidooco.predict(run, labelled)["prediction"] == mpidooco.predict(run, plain)["prediction"]).all()
    with pytest.raises(InputError, match="4 columns without names"):
        mpidooco.predict(run, write(tmp_path / "wide.csv", "7,1,2,0\n" * 2))


def test_unseen_categories_are_counted(capsys):
    frame = pd.DataFrame({"town": ["Oslo", "Rome"] * 20, "y": np.arange(40) / 7})
    run = mpidooco.run(data=frame, target="y", algorithm="dogd")
    mpidooco.predict(run, pd.DataFrame({"town": ["oslo", "Bern", "Graz", "Rome"]}))
    assert "2 of 4 row(s) have an unseen category of town" in capsys.readouterr().err
