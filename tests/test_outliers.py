"""One wild cell costs about one row, and what is merely large is still learned."""

import numpy as np
import pandas as pd
import pytest
from reading import read
from scipy import sparse

import mpidooco


def table(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(y=3 * frame.a - 2 * frame.b + 0.3 * rng.normal(size=rows))


def fed(tmp_path, frame, **settings):
    """The rows that any algorithm would get, in the order of the file."""
    frame.to_csv(tmp_path / "rows.csv", index=False)
    found = read(tmp_path / "rows.csv", target="y", **settings)
    return found.features.reshape(len(frame), -1), found.targets.ravel(), found.notes


def residuals(features, targets):
    return targets - features @ np.linalg.lstsq(features, targets)[0]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize(
    "cells", [{0: 999999}, {5: -9999}, {700: 150}, {1999: 1e30}, {3: 1e9, 900: 9999, 1500: -9999}], ids=str
)
def test_least_squares_is_as_good_on_the_other_rows(tmp_path, column, cells):
    frame = table()
    frame.loc[list(cells), column] = list(cells.values())
    features, targets, notes = fed(tmp_path, frame)
    assert rms(np.delete(residuals(features, targets), list(cells))) < 0.305
    assert features[:, 0].std() == pytest.approx(1, rel=0.01)
    assert all(f"{value:.10g} in row {row + 1:,}" in notes for row, value in cells.items())


@pytest.mark.parametrize("column", ["a", "y"])
def test_a_mark_for_no_reading_may_recur(tmp_path, column):
    frame, marked = table(), np.r_[10:2000:50, 1001:1009]
    frame.loc[marked, column] = -999
    features, targets, notes = fed(tmp_path, frame)
    assert "and 45 more" in notes and np.abs(targets).max() < 20
    assert rms(np.delete(residuals(features, targets), marked)) < 0.5


def test_a_run_recovers_and_scores_the_true_target(tmp_path):
    frame = table(4000)
    frame.loc[500, "y"], frame.loc[3999, "a"] = 999999, 999999
    run = mpidooco.run(data=frame, target="y", record="predictions", out=tmp_path / "run")
    saved = mpidooco.saved_predictions(run)
    errors = saved["prediction"] - saved["target"]
    assert saved["target"][500] == pytest.approx(999999) and rms(errors[-1000:-1]) < 0.33
    assert run.summary["rmse"] == pytest.approx(rms(errors))
    assert run.summary["mean_loss"] == pytest.approx(rms(errors) ** 2 / 2)
    assert mpidooco.coefficients(run)["coefficient"][:2] == pytest.approx([3, -2], abs=0.1)


def test_a_wild_last_row_leaves_the_earlier_rows_alone(tmp_path):
    clean = fed(tmp_path, table())
    wild = fed(
        tmp_path,
        table().assign(
            a=lambda t: t.a.mask(t.index == 1999, 1e6), y=lambda t: t.y.mask(t.index == 1999, 1e6)
        ),
    )
    np.testing.assert_allclose(wild[0][:-1], clean[0][:-1], atol=0.005)
    np.testing.assert_array_equal(wild[1][:-1], clean[1][:-1])


@pytest.mark.parametrize(
    ("changed", "lost"), [(np.s_[1001:], 1), (np.s_[1000:1010], 0), (np.r_[101:2000:75], 2)]
)
def test_a_real_change_of_the_target_is_learned(tmp_path, changed, lost):
    frame = table()
    frame.iloc[changed, 2] += 5000
    assert (np.abs(fed(tmp_path, frame)[1] - frame.y) > 1e-6).sum() == lost


def test_real_spikes_of_a_feature_are_learned_beside_a_wild_cell(tmp_path):
    frame, spikes = table(), np.r_[50:2000:100]
    frame.loc[spikes, "a"] = np.linspace(300, 900, 20)
    frame["y"] = 0.01 * frame.a + frame.b
    frame.loc[7, "a"] = 1e9
    assert np.abs(residuals(*fed(tmp_path, frame)[:2])).max() < 0.05


@pytest.mark.parametrize("real", [False, True])
def test_a_late_shift_of_a_feature_mutes_no_earlier_row(tmp_path, real):
    frame = table()
    frame.loc[1800:, ["a", "y"]] += [-1e4, -3e4 * real]
    features, targets, _ = fed(tmp_path, frame)
    assert features[:1800, 0].std() == pytest.approx(1, rel=0.01)
    assert rms(residuals(features, targets)[: 2000 if real else 1800]) < 0.31


@pytest.mark.parametrize(
    ("start", "offset", "factor"),
    [(1800, 20, 1), (1800, 1e6, 1), (500, 1e3, 1), (1800, 0, 1e4), (500, 0, 1e-4)],
)
def test_a_feature_keeps_its_spread_on_both_sides_of_a_change(tmp_path, start, offset, factor):
    frame = table()
    frame.loc[start:, "a"] = offset + factor * frame.a[start:]
    features, targets, _ = fed(tmp_path, frame)
    for side in np.s_[:start], np.s_[start:]:
        assert features[side][:, [0, 2]].std(axis=0).max() > 0.8
    assert rms(residuals(features, targets)) < 0.32


@pytest.mark.parametrize("column", ["a", "y"])
def test_a_wild_cell_in_a_dozen_rows(tmp_path, column):
    frame = table(12)
    frame.loc[5, column] = -9999
    features, targets, notes = fed(tmp_path, frame)
    assert "-9999 in row 6" in notes and np.abs(targets).max() < 20 and np.ptp(features[6:, 0]) > 1


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("rows", [[300], [300, 301, 500]])
def test_a_learner_and_a_generator_survive_a_wild_cell(tmp_path, caplog, rows, column):
    frame, learner = table(1000), mpidooco.Learner(2, loss="squared")
    frame.loc[rows, column] = 999999
    losses = [learner.observe(row[:2], row[2]) for row in frame.to_numpy()]
    assert np.mean(losses[600:]) < 0.055 and "is 999999 in a learner's row 301" in caplog.text
    run = mpidooco.run(data=[((row[:2], row[2]) for row in frame.to_numpy())], out=tmp_path / "run")
    assert mpidooco.coefficients(run)["coefficient"] == pytest.approx([3, -2], abs=0.1)
    assert (run.summary["rmse"] > 1e4) == (column == "y")  # the true target is scored


def test_a_learner_learns_a_feature_that_wakes():
    frame, learner = table(1000), mpidooco.Learner(2, loss="squared")
    frame.loc[:300, "a"] *= 1e-3
    for a, b in frame[["a", "b"]].to_numpy():
        learner.observe([a, b], 3 * a - 2 * b)
    assert learner.decision == pytest.approx([3, -2], abs=0.05)


def test_heavy_rare_and_late_columns_are_only_standardised(tmp_path):
    rng, frame = np.random.default_rng(1), table()
    frame["heavy"] = rng.lognormal(0, 2, 2000)
    frame["rain"] = np.where(rng.random(2000) < 0.03, rng.lognormal(0, 1.5, 2000).round(1), 0)
    frame["rare"] = np.where(frame.index % 700 == 5, 50, 0)
    frame["late"] = np.where(frame.index > 1900, rng.normal(100, 30, 2000), 0.4)
    features, _, notes = fed(tmp_path, frame)
    plain = frame.drop(columns="y")
    np.testing.assert_allclose(features[:, :-1], (plain - plain.mean()) / plain.std(ddof=0), atol=1e-9)
    assert "outl" not in notes


def test_flags_hours_and_mostly_zero_columns_survive_a_wild_cell(tmp_path):
    frame = table().assign(flag=lambda t: t.index % 2, hour=lambda t: t.index % 24)
    frame["load"] = np.where(frame.index % 5, 0, 100 + frame.b)
    frame.loc[9, ["flag", "hour", "load"]] = -9999
    features, _, notes = fed(tmp_path, frame)
    assert "used as they are: flag" in notes and "hour (24)" in notes
    assert features[:, 4].std() == pytest.approx(1, rel=0.01) and np.abs(features).max() < 5


def test_the_only_target_that_differs_does_not_set_the_scale(tmp_path):
    frame = table()
    frame.loc[:100, "y"], frame.loc[4, "y"] = 0, 999999
    assert np.abs(fed(tmp_path, frame)[1]).max() < 20


@pytest.mark.parametrize("density", [0.1, 1])
def test_a_wild_entry_of_a_sparse_matrix(tmp_path, density):
    matrix = sparse.random_array((600, 8), density=density, rng=0).toarray()
    matrix[300, 2] = 1e6
    lines = (f"{row.sum():.3f} " + " ".join(f"{k + 1}:{row[k]}" for k in row.nonzero()[0]) for row in matrix)
    (tmp_path / "rows.svm").write_text("\n".join(lines))
    found = read(tmp_path / "rows.svm")
    spread = found.features.reshape(600, -1).std(axis=0)
    assert spread[2] == pytest.approx(spread[1], rel=0.4)
    assert "feature 3 (1000000 in row 301)" in found.notes


@pytest.mark.parametrize("pair", [(0.3, 0.1 + 0.2), (0.3, float(np.float32(0.3))), (0, 0.1 + 0.2 - 0.3)])
def test_a_column_that_varies_by_rounding_is_constant(tmp_path, pair):
    frame = table(400).assign(z=np.where(np.arange(400) % 3, *pair))
    run = mpidooco.run(data=frame, target="y", out=tmp_path / "run")
    new = pd.DataFrame({"a": [1, 1], "b": [1, 1], "z": [0.3, 0.31]})
    assert mpidooco.predict(run, new)["prediction"] == pytest.approx([1, 1], abs=0.2)
