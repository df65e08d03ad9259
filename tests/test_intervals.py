"""--coverage."""

import numpy as np
import pytest

import mpidooco
from mpidooco.runtime.intervals import Intervals


def covered(table, rows=slice(None)):
    return ((table["lower"] <= table["target"]) & (table["target"] <= table["upper"]))[rows].mean()


@pytest.mark.parametrize("delay", [0, 5])
def test_they_hold_across_a_change_and_are_not_wide(delay, tmp_path):
    rng = np.random.default_rng(0)
    x, later = rng.normal(size=(9000, 3)), np.arange(9000) >= 4000
    y = 100 + x.sum(axis=1) * np.where(later, -10, 10) + rng.normal(size=9000) * np.where(later, 4, 1)
    settings = {
        "learners": 4,
        "delay": delay,
        "coverage": 0.9,
        "record": "predictions",
        "out": tmp_path / "run",
    }
    run = mpidooco.run(data=(x[:8000], y[:8000]), **settings)
    table = mpidooco.saved_predictions(run)
    widths = table["upper"] - table["lower"]
    assert run.summary["coverage"] == pytest.approx(covered(table))
    assert run.summary["interval_width"] == pytest.approx(widths.mean())
    for start in range(0, 8000, 2000):
        assert 0.87 < covered(table, slice(start, start + 2000)) < 0.93
    assert widths[2000:4000].mean() < 1.15 * 3.29 and widths[6000:].mean() < 1.15 * 3.29 * 4
    assert 0.86 < covered(mpidooco.predict(run, x[8000:]) | {"target": y[8000:]}) < 0.94


def test_skewed_errors_are_missed_as_often_on_each_side():
    errors, tracker, missed = np.random.default_rng(1).exponential(size=4000) - 1, Intervals(1, 0.8), []
    for error in errors:
        below, above = tracker.margins(0)
        tracker.observe(0, error, below, above)
        missed.append([error < -below, error > above])
    assert np.mean(missed, axis=0) == pytest.approx([0.1, 0.1], abs=0.01)


def test_an_outage_does_not_leave_them_wide():
    errors = np.random.default_rng(4).normal(size=(1000, 1, 1))
    errors[300:348] += 60
    waiting = np.full((1, 24, 1, 3), np.nan)
    margins = Intervals(1, 0.9, 23).follow(0, errors, np.zeros((1000, 1)), waiting)
    assert margins[400:].sum(axis=-1).mean() < 2.5 * 3.29


def test_record_by_record_is_the_same_as_a_chunk():
    errors, one, many = np.random.default_rng(2).normal(size=50), Intervals(1, 0.9, 2), Intervals(1, 0.9, 2)
    margins = []
    for t in range(50):
        margins.append(one.margins(0))
        if t >= 2:
            one.observe(0, errors[t - 2], *margins[t - 2])
    chunk = many.follow(0, errors.reshape(-1, 1, 1), np.zeros((50, 1)), np.full((1, 3, 1, 3), np.nan))
    assert chunk.reshape(-1, 2) == pytest.approx(np.array(margins))


def test_counts_get_wider_intervals_where_they_are_larger():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(4000, 1))
    run = mpidooco.run(
        data=(x, rng.poisson(np.exp(3 + x[:, 0]))), loss="poisson", coverage=0.9, record="predictions"
    )
    table = mpidooco.saved_predictions(run)
    high, late = table["prediction"] > 20, table["row"] > 1500
    assert table["lower"].min() >= 0
    assert 0.86 < covered(table, high & late) < 0.95 and 0.86 < covered(table, ~high & late) < 0.95


def test_classes_are_refused():
    with pytest.raises(mpidooco.InputError, match="--coverage gives intervals for numbers"):
        mpidooco.run(data=(np.eye(8), np.arange(8) % 2), loss="logistic", coverage=0.9)
