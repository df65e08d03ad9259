"""--weight multiplies each row's loss, in learning, in the summary and in hindsight."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hindsight_oracle import LOSSES
from numpy.testing import assert_allclose

import mpidooco
from mpidooco import InputError

RNG = np.random.default_rng(0)
X, HEAVY = RNG.normal(size=3000), RNG.random(3000) < 0.5
#: Nine tenths of the weight lie on rows with the slope 2, and the rest on the slope -2.
TABLE = pd.DataFrame({"x": X, "w": np.where(HEAVY, 900, 100), "y": np.where(HEAVY, 2, -2) * X})


@pytest.mark.parametrize("settings", [{}, {"algorithm": "dogd", "batch": 2}, {"delay": 3, "shuffle": True}])
def test_the_model_and_the_mean_loss_are_the_weighted_ones(settings):
    run = mpidooco.run(data=TABLE, target="y", weight="w", learners=3, record="predictions", **settings)
    terms, saved = mpidooco.coefficients(run), mpidooco.saved_predictions(run)
    assert len(terms["term"]) == 2 and terms["coefficient"][0] == pytest.approx(1.6, abs=0.2)
    losses = (saved["prediction"] - saved["target"]) ** 2 / 2
    assert run.summary["mean_loss"] == pytest.approx(np.average(losses, weights=TABLE.w[saved["row"]]))
    assert len(mpidooco.predict(run, TABLE[["x"]][:4])["prediction"]) == 4


def test_equal_weights_change_nothing_and_rows_of_weight_0_are_skipped():
    def model(table, **settings):
        return mpidooco.run(data=table, target="y", learners=2, algorithm="dogd", **settings).model

    table = TABLE[:200].assign(w=np.where(HEAVY[:200], 7.5, 0))
    assert_allclose(model(table, weight="w"), model(table[table.w > 0], drop="w"), atol=1e-9)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_the_best_fixed_loss_is_the_weighted_minimum(loss):
    table = TABLE[:60]
    run = mpidooco.run(data=table, target="y", weight="w", loss=loss, learners=3, algorithm="dogd")
    x, parts = cp.Variable(2), [(rows, w / table.w.mean()) for w, rows in table.groupby("w")]
    total = sum(w * LOSSES[loss](rows.x.to_numpy() * x[0] + x[1], rows.y.to_numpy()) for rows, w in parts)
    assert mpidooco.evaluate(run)["best_fixed_loss"] == pytest.approx(
        cp.Problem(cp.Minimize(total)).solve(), rel=1e-4
    )


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ([1, -1, 1], "line 3, column 'w': every row needs a weight"),
        ([1, 1, ""], "line 4"),
        ("abc", "must hold numbers"),
    ],
)
def test_bad_weights_are_refused(weights, words, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "x,w,y\n" + "".join(f"{k},{w},{k}.5\n" for k, w in enumerate(weights))
    )
    with pytest.raises(InputError, match=words):
        mpidooco.run(data=path, target="y", weight="w", learners=1)


def test_only_tables_have_weights():
    for given in ({"problem": "regression"}, {"data": (X[:, None], X)}, {"data": [iter([])]}):
        with pytest.raises(InputError, match="--weight"):
            mpidooco.run(weight="w", **given)


def test_a_learners_weight_of_2_is_the_row_twice():
    weighted, twice = (mpidooco.Learner(1, loss="huber", algorithm="dogd", delay=1) for _ in range(2))
    for x, y in zip(TABLE.x[:20], TABLE.y, strict=False):
        assert weighted.observe([x], y, weight=2) == pytest.approx(twice.observe([[x], [x]], [y, y]))
    assert_allclose(weighted.decision, twice.decision)
    for weight in (-1, np.nan, [1, 1], "a"):
        with pytest.raises(InputError, match="weight"):
            weighted.observe([1.0], 1.0, weight)
