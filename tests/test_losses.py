"""Quantile and Poisson regression, and a user's loss with a link, predict in the target's units."""

import numpy as np
import pytest

import mpidooco
from mpidooco import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6000, 2))


class LogMean(mpidooco.Loss):
    """The squared error of ln y."""

    nonnegative = True

    def value(self, p, y):
        return (p - np.log(y)) ** 2 / 2

    def slope(self, p, y):
        return p - np.log(y)

    def link(self, p):
        return np.exp(p)


def test_a_quantile_has_its_share_of_the_targets_below_it():
    y = 280 + 5 * X[:, 0] + 3 * np.random.default_rng(1).normal(size=len(X))
    run = mpidooco.run(data=(X, y), loss="quantile:0.9", learners=4, record="predictions")
    saved = mpidooco.saved_predictions(run)
    assert (saved["target"] < saved["prediction"])[1000:].mean() == pytest.approx(0.9, abs=0.02)
    errors = saved["target"] - saved["prediction"]
    assert run.summary["mean_loss"] == pytest.approx(np.maximum(0.9 * errors, -0.1 * errors).mean())


@pytest.mark.parametrize("level", [0.05, 3, 2000])
def test_poisson_finds_the_rates(level):
    rates = level * np.exp(X @ [0.5, -0.3])
    y = np.random.default_rng(1).poisson(rates)
    run = mpidooco.run(data=(X, y), loss="poisson", learners=4, record="predictions")
    found, saved = mpidooco.coefficients(run)["coefficient"], mpidooco.saved_predictions(run)
    np.testing.assert_allclose(found, [0.5, -0.3, np.log(level)], atol=0.1 / np.sqrt(level))
    np.testing.assert_allclose(
        mpidooco.predict(run, X[:5])["prediction"], np.exp(X[:5] @ found[:2] + found[2])
    )
    mean, y = saved["prediction"], saved["target"]
    assert run.summary["rmse"] == pytest.approx(np.sqrt(np.mean((mean - y) ** 2)))
    assert run.summary["mean_loss"] == pytest.approx(np.mean(mean - y + y * np.log(np.maximum(y, 1) / mean)))


def test_a_users_link_gives_predictions_in_the_targets_units():
    y = 50 * np.exp(X[:1000] @ [0.5, -0.3])
    run = mpidooco.run(data=(X[:1000], y), loss=LogMean, learners=2)
    np.testing.assert_allclose(mpidooco.predict(run, X[:5])["prediction"], y[:5], rtol=1e-2)


def test_bad_levels_and_negative_counts_are_refused():
    for name in ("quantile", "quantile:90", "quantile:0", "quantile:x"):
        with pytest.raises(InputError, match="0 < Q < 1"):
            mpidooco.Learner(2, loss=name)
    with pytest.raises(InputError, match="does not fit the poisson loss"):
        mpidooco.Learner(2, loss="poisson").observe([1, 2], -1)
    with pytest.raises(InputError, match="targets of at least 0, but round 6 has -1"):
        mpidooco.run(data=(X[:9], [1, 2, 0, 3, 1, -1, 2, 2, 0]), loss="poisson", learners=1)
