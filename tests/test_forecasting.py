"""--ahead: forecasts from what was known, and past the end of the data."""

import shutil

import numpy as np
import pytest

import mpidooco
from mpidooco import InputError
from mpidooco.data.forecasting.clock import Clock

HOUR = np.timedelta64(1, "h")
START = np.datetime64("2024-01-01T00:00:00")


def weather(rounds=300, sites=3, seed=0):
    """Rows of site, time, a column that leads the target by 3, a category and a daily target."""
    rng = np.random.default_rng(seed)
    lead = rng.normal(size=(rounds + 3, sites))
    y = 4 * np.sin(np.arange(rounds)[:, None] * np.pi / 12) + lead[:-3] + 10 * np.arange(sites)
    y += 0.2 * rng.normal(size=y.shape)
    return [
        [f"s{i}", START + t * HOUR, lead[t + 3, i], "abc"[rng.integers(3)], y[t, i]]
        for t, i in np.ndindex(y.shape)
    ]


def write(path, rows, header="site,time,lead,kind,y"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


@pytest.fixture
def forecast(tmp_path):
    def run(rows, header="site,time,lead,kind,y", **settings):
        name = tmp_path / str(len(list(tmp_path.iterdir())))
        roles = {key: key for key in ("site", "time") if key in header.split(",")}
        settings = {"target": "y", "ahead": 3, **roles, **settings}
        return mpidooco.run(data=write(name.with_suffix(".csv"), rows, header), out=name, **settings)

    return run


def by_row(run):
    table = mpidooco.saved_predictions(run)
    return {name: column[np.argsort(table["row"])] for name, column in table.items()}


def test_a_run_without_sites_own_parts_can_be_evaluated(forecast):
    run = forecast(weather(120), algorithm="dogd")
    assert np.isfinite(mpidooco.evaluate(run, intervals=())["static_regret"]).all()


def test_it_uses_seasons_and_other_columns_and_names_the_row_forecast(forecast):
    rows = weather(500)
    run = forecast(rows)
    table, y = by_row(run), np.array([row[-1] for row in rows])
    assert table["row"].tolist() == list(range(9, 1500))
    assert (table["target"] == y[9:]).all()
    errors = table["prediction"] - table["target"]
    assert run.summary["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert run.summary["mean_loss"] == pytest.approx(np.mean(errors**2) / 2)
    assert run.summary["rmse_previous_target"] == pytest.approx(np.sqrt(np.mean((y[9:] - y[:-9]) ** 2)))
    assert errors[-600:].std() < 0.5  # without `lead` it could not be below 1
    assert "24 rounds (3 site(s))" in run.summary["notes"]["data"][-1]


@pytest.mark.parametrize("cut", [2, 150])
def test_no_later_row_changes_a_forecast(forecast, cut):
    rows = [[*row, 1.0, 1 + k % 2] for k, row in enumerate(weather(200))]
    changed = rows[: 3 * cut] + [
        [site, time, 1e6 * k, f"new{k % 7}", 1e9 if k % 5 == 0 else -y, k, 50]
        for k, (site, time, _, _, y, _, _) in enumerate(rows[3 * cut :])
    ]
    settings = {"header": "site,time,lead,kind,y,constant,w", "weight": "w", "coverage": 0.9}
    first, second, short = (
        by_row(forecast(each, **settings)) for each in (rows, changed, rows[: 3 * cut + 9])
    )
    for name in "prediction", "lower", "upper":
        assert first[name][: 3 * cut].tolist() == second[name][: 3 * cut].tolist() == short[name].tolist()
        assert first[name][3 * cut] != second[name][3 * cut]


def test_gaps_order_and_unequal_sites(forecast):
    rng = np.random.default_rng(1)
    outage = START + 100 * HOUR, START + 107 * HOUR
    rows = [row for row in weather(400) if rng.random() > 0.1 and not outage[0] <= row[1] < outage[1]]
    rows = [row for row in rows if row[0] != "s1" or START + 50 * HOUR < row[1] < START + 300 * HOUR]
    run = forecast(rows)
    misses = []
    for site, time, *_, y in rows:
        known = [row[-1] for row in rows if row[0] == site and row[1] <= time - 3 * HOUR]
        misses += [y - known[-1]] if known else []
    assert run.summary["samples"] == len(misses)
    assert run.summary["rmse_previous_target"] == pytest.approx(np.sqrt(np.mean(np.square(misses))))
    assert run.summary["rmse"] < 0.6 * run.summary["rmse_previous_target"]
    order = rng.permutation(len(rows))
    ours, theirs = (mpidooco.saved_predictions(each) for each in (run, forecast([rows[k] for k in order])))
    assert (ours["prediction"] == theirs["prediction"]).all() and (ours["row"] == order[theirs["row"]]).all()


@pytest.mark.parametrize("ahead", [1, 12])
def test_a_random_walk_keeps_its_last_value(forecast, ahead):
    walk = np.random.default_rng(2).normal(size=(600, 1)).cumsum(axis=0)
    summary = forecast(walk, "y", ahead=ahead).summary
    assert summary["learners"] == 1 and summary["rmse"] < 1.005 * summary["rmse_previous_target"]


def test_lags_are_the_users(forecast):
    y = np.random.default_rng(3).normal(size=1500)
    for t in range(71, len(y)):
        y[t] += 0.9 * y[t - 71]
    named, other = (forecast(y[:, None], "y", ahead=1, lags=lags) for lags in ("0,70", [0, 69]))
    assert named.summary["rmse"] < 1.15 < 1.8 < other.summary["rmse"]
    terms = mpidooco.coefficients(named)
    assert dict(zip(*terms.values(), strict=True))["lag 70"] == pytest.approx(0.9, abs=0.1)


def test_a_wild_cell_and_a_break_cost_little(forecast):
    rows = weather(400)
    clean = by_row(forecast(rows))
    rows[600][-1], rows[601][2] = -9999, 1e9
    rows[902::3] = [[*row[:-1], row[-1] + 60] for row in rows[902::3]]
    table = by_row(forecast(rows))
    spared = (table["row"] > 600) & ~np.isin(table["row"], [902, 905, 908])
    errors, before = ((each["prediction"] - each["target"])[spared] for each in (table, clean))
    assert errors.std() < 2 * before.std()


@pytest.mark.parametrize("loss", ["poisson", "quantile:0.9"])
def test_counts_and_quantiles(forecast, loss):
    means = np.exp(1.5 + np.sin(np.arange(900) * np.pi / 12))
    table = by_row(forecast(np.random.default_rng(4).poisson(means)[:, None], "y", loss=loss))
    late = table["prediction"][-400:]
    if loss == "poisson":
        assert late.min() > 0 and np.abs(late / means[-400:] - 1).mean() < 0.15
    else:
        assert 0.85 < (table["target"][-400:] <= late).mean() < 0.95


def test_a_quantile_of_a_random_walk_holds_from_the_start(forecast):
    run = forecast(np.random.default_rng(6).normal(size=(600, 1)).cumsum(axis=0), "y", loss="quantile:0.9")
    table = by_row(run)
    assert 0.86 < (table["target"] <= table["prediction"]).mean() < 0.94
    assert (mpidooco.predict(run)["prediction"] > table["target"][-3:] + 1).all()


def test_rare_counts_are_forecast_near_their_mean(forecast):
    counts = np.random.default_rng(7).poisson(0.05, (500, 1))
    assert 0.025 < by_row(forecast(counts, "y", loss="poisson"))["prediction"][50:].mean() < 0.1


def test_predict_goes_past_the_end(forecast, tmp_path):
    rows = weather(406)
    run, truth = forecast(rows[:1200], coverage=0.9), np.array([row[-1] for row in rows])
    ahead = mpidooco.predict(run)
    assert list(zip(ahead["site"], ahead["time"], strict=True)) == [
        (r[0], str(r[1])) for r in rows[1200:1209]
    ]
    assert np.abs(ahead["prediction"] - truth[1200:1209]).max() < 1.2
    assert ((ahead["lower"] < ahead["prediction"]) & (ahead["prediction"] < ahead["upper"])).all()

    blank = mpidooco.predict(
        run, write(tmp_path / "blank.csv", [r[:2] for r in rows[1200:1206]], "site,time")
    )
    assert blank["row"].tolist() == list(range(6)) and (blank["prediction"] == ahead["prediction"][:6]).all()

    grown = mpidooco.predict(run, write(tmp_path / "grown.csv", rows[:1209]))
    assert grown["row"].tolist() == [*range(1200, 1209), *[-1] * 9]
    assert (grown["prediction"][:9] == ahead["prediction"]).all()
    assert np.abs(grown["prediction"] - truth[1200:]).max() < 1.2
    only_new = mpidooco.predict(run, write(tmp_path / "new.csv", rows[1200:1209]))
    assert (only_new["prediction"] == grown["prediction"]).all()
    with pytest.raises(InputError, match=r"no history of the site.* s9"):
        mpidooco.predict(run, write(tmp_path / "other.csv", [["s9", *rows[-1][1:]]]))


def test_predict_without_times_recognises_the_runs_own_rows(forecast, tmp_path):
    y = np.array([row[-1:] for row in weather(210, 1)])
    run = forecast(y[:200], "y")
    whole, rest = (mpidooco.predict(run, write(tmp_path / "y.csv", part, "y")) for part in (y, y[200:]))
    assert whole["time"].tolist() == rest["time"].tolist() == list(range(200, 213))
    assert (whole["prediction"] == rest["prediction"]).all()


@pytest.mark.parametrize(
    ("days", "rounds", "following"),
    [
        ("2024-01-04 2024-01-05 2024-01-08 2024-01-09 2024-01-12", [0, 1, 2, 3, 6], "2024-01-15"),
        ("2024-01-04 2024-01-05 2024-01-06 2024-01-08 2024-01-12", [0, 1, 2, 4, 8], "2024-01-13"),
        ("2023-10-31 2023-11-30 2023-12-31 2024-02-29", [0, 1, 2, 4], "2024-03-31"),
        ("2023-01-01 2023-04-01 2023-07-01 2024-01-01", [0, 1, 2, 4], "2024-04-01"),
    ],
)
def test_the_clock_counts_working_days_and_months(days, rounds, following):
    times = np.array(days.split(), "datetime64[s]").astype(float)
    clock = Clock.of(times, np.diff(times), True)
    assert clock.rounds(times).tolist() == rounds
    clock = clock.after(times)
    assert clock.spell(clock.later(times[-1], np.array([1]))).tolist() == [following]


def test_sites_whose_clocks_differ_share_their_rounds(forecast):
    rows, rng = weather(100), np.random.default_rng(5)
    late = [[site, time + rng.integers(300), *rest] for site, time, *rest in rows]
    assert (by_row(forecast(late))["prediction"] == by_row(forecast(rows))["prediction"]).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"site": None}, "two rows have time = 2024-01-01T00:00:00.*--site"),
        ({"ahead": 30}, "no site has a target 30 round"),
        ({"target": "kind"}, "--ahead forecasts numbers"),
        ({"loss": "logistic"}, "--ahead needs squared"),
        ({"loss": "poisson"}, "needs targets of at least 0"),
        ({"batch": 2}, "--batch does not apply to forecasts"),
        ({"ahead": None, "lags": "1"}, "--lags goes with --ahead"),
        ({"lags": "1,x"}, "bad --lags"),
    ],
)
def test_refusals(forecast, settings, cause):
    with pytest.raises(InputError, match=cause):
        forecast(weather(30), **settings)


def test_next_weeks_run_goes_on_from_this_weeks(forecast, tmp_path):
    rows = weather(460, 4)
    rows = [row for k, row in enumerate(rows) if row[0] != ("s3" if k < 1600 else "s0")]
    old, new = rows[:1200], [[*row[:3], row[3].replace("c", "new"), row[4]] for row in rows[1200:]]
    first, whole = forecast(old, coverage=0.9), by_row(forecast(old + new, coverage=0.9))
    expected = mpidooco.predict(first)
    second = mpidooco.run(data=write(tmp_path / "next.csv", old[-30:] + new), start_from=first)
    shutil.rmtree(first.folder)
    table, whole = by_row(second), {name: column[whole["row"] >= 1200] for name, column in whole.items()}
    assert (table["row"] - 30 == whole["row"] - 1200).all() and (
        table["last value"] == whole["last value"]
    ).all()
    assert table["prediction"][:2] == pytest.approx(expected["prediction"][1:3], abs=0.05)
    known = np.isin(table["learner"], [1, 2])  # s0 has left, and s3 is new
    ours, theirs = ((each["prediction"] - each["target"])[known].std() for each in (table, whole))
    assert ours < 1.1 * theirs
    ours, theirs = ((each["upper"] - each["lower"])[known].mean() for each in (table, whole))
    assert ours < 1.2 * theirs
    assert mpidooco.predict(second)["time"][0] == str(START + 460 * HOUR)
    with pytest.raises(InputError, match="no target here is later"):
        mpidooco.run(data=tmp_path / "next.csv", start_from=second)
    with pytest.raises(InputError, match="the earlier run's --ahead"):
        mpidooco.run(data=tmp_path / "next.csv", start_from=second, ahead=4)


def test_no_later_row_changes_a_forecast_of_the_run_after_next(forecast):
    rows, tables = weather(230), []
    for last in rows[657:660], [[*row[:-1], row[-1] + 3] for row in rows[657:660]]:
        second = forecast(rows[600:657] + last, start_from=forecast(rows[:600], coverage=0.9))
        tables.append(by_row(forecast(rows[660:], start_from=second)))
    for name in "prediction", "lower", "upper":
        assert tables[0][name][:6].tolist() == tables[1][name][:6].tolist()
        assert tables[0][name][6] != tables[1][name][6]
    assert np.abs(tables[0]["prediction"] - tables[0]["target"]).max() < 1.2
