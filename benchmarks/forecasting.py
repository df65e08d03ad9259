"""The figures of docs/forecasting.md and docs/shipping.md, under default settings.

The parts are `ahead` and `months` (forecasts and their intervals), `week` (the saved model), `sites` and
`record` (the time of one prediction). docs/data.md names the public files of --data. Without them those rows
are skipped.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import series
from sklearn.linear_model import Ridge

import mpidooco

MONTH, WEEK = 720, 168
ROLES: dict[str, Any] = {"site": "site", "time": "time", "target": "y"}


def least_squares(rows: pd.DataFrame, ahead: int) -> np.ndarray:
    """Forecasts from lags 0, 1, 2, 23, 24 and the hour, pooled, and refitted each day to the labels known."""
    wide = rows.pivot(index="time", columns="site", values="y")
    if wide.index.dtype.kind == "M":
        wide = wide.asfreq(wide.index.diff().min())
    lags = [wide.ffill().shift(ahead + lag).to_numpy() for lag in (0, 1, 2, 23, 24)]
    hours = np.eye(24)[np.arange(len(wide)) % 24, None].repeat(wide.shape[1], axis=1)
    x, y, found = np.dstack([*lags, hours]), wide.to_numpy(), lags[0].copy()
    complete = ~np.isnan(x.sum(axis=2))
    usable, moments, responses, done = complete & ~np.isnan(y), 1e-3 * np.eye(29), np.zeros(29), 0
    for t in range(ahead + 96, len(y), 24):
        new = slice(done, done := t - ahead + 1)
        a, day = x[new][usable[new]], slice(t, t + 24)
        moments, responses = moments + a.T @ a, responses + a.T @ y[new][usable[new]]
        found[day] = np.where(complete[day], x[day] @ np.linalg.solve(moments, responses), found[day])
    return found[wide.index.get_indexer(rows["time"]), wide.columns.get_indexer(rows["site"])]


def rmse(errors: Any) -> float:
    return float(np.sqrt(np.nanmean(np.square(errors))))


def forecast_jobs(data: Path, seed: int, full: bool) -> Iterator[tuple[str, pd.DataFrame, tuple[int, ...]]]:
    yield from series.generated(seed)
    for name, rows in [*series.beijing(data), *series.others(data)]:
        yield f"{name}, a month", series.first(rows, MONTH), (1, 24)
        if full:
            yield name, rows, (1, 24)
        if full and name.startswith("Beijing"):
            yield f"{name}, no other column", rows[["site", "time", "y"]], (1, 24)


def ahead(data: Path, seed: int, full: bool) -> Iterator[list[Any]]:
    """The width is set against the one fixed interval for each site that covers 90% in hindsight."""
    yield ["Series", "Ahead", "RMSE", "Last value", "Least squares", "Coverage", "Second half", "Width"]
    for name, rows, horizons in forecast_jobs(data, seed, full):
        for horizon in horizons:
            run = mpidooco.run(data=rows, ahead=horizon, coverage=0.9, **ROLES)
            past = pd.DataFrame(mpidooco.saved_predictions(run)).eval("error = target - prediction")
            hourly = horizons == (1, 24)
            rival = rmse(least_squares(rows, horizon)[past["row"]] - past["target"]) if hourly else ""
            errors = past.groupby("learner")["error"]
            fixed = (errors.transform("quantile", 0.95) - errors.transform("quantile", 0.05)).mean()
            late = past[len(past) // 2 :].eval("lower <= target <= upper").mean()
            own = [run.summary[key] for key in ("rmse", "rmse_previous_target", "coverage", "interval_width")]
            yield [name, horizon, *own[:2], rival, own[2], late, own[3] / fixed]


def months(data: Path, seed: int, full: bool) -> Iterator[list[Any]]:
    """Each month of a public series, or each fourth, as a run of its own, 24 hours ahead."""
    yield ["Series", "Months", "Over the last value", "At worst", "Least coverage", "Most"]
    for name, rows in [*series.beijing(data), *series.others(data)]:
        starts = range(0, rows["time"].nunique() - MONTH + 1, MONTH * (1 if full else 4))
        parts = (series.first(rows, MONTH, start) for start in starts)
        runs = pd.DataFrame(mpidooco.run(data=p, ahead=24, coverage=0.9, **ROLES).summary for p in parts)
        ratios, covered = runs["rmse"] / runs["rmse_previous_target"], runs["coverage"]
        yield [name, len(runs), ratios.mean(), ratios.max(), covered.min(), covered.max()]


def ridge(past: pd.DataFrame, week: pd.DataFrame) -> np.ndarray:
    """On the standardised numbers, and on indicators of the categories, the sites and the hours."""
    both = pd.concat([past, week]).drop(columns="y")
    x = pd.get_dummies(both.assign(time=both["time"].dt.hour.astype(str))).astype(float)
    x = ((x - x[: len(past)].mean()) / x[: len(past)].std().replace(0, 1)).to_numpy()
    return Ridge().fit(x[: len(past)], past["y"]).predict(x[len(past) :])


def week(data: Path, seed: int, full: bool) -> Iterator[list[Any]]:
    yield ["Series", "Hours learned", "RMSE", "Ridge", "Ratio"]
    for name, rows in [*series.beijing(data), *series.others(data)]:
        rows = rows.dropna()
        for cut in (MONTH, 2000, 4000, 6500, 12000, 17000, 30000)[: None if full else 4]:
            past, following = series.first(rows, cut), series.first(rows, WEEK, cut)
            if len(following) and rows["time"].dtype.kind == "M":
                found = mpidooco.predict(mpidooco.run(data=past, **ROLES), following)["prediction"]
                ours, theirs = rmse(found - following["y"]), rmse(ridge(past, following) - following["y"])
                yield [name, cut, ours, theirs, ours / theirs]


def differing(seed: int, apart: float, rounds: int, width: int, sites: int = 8) -> pd.DataFrame:
    """Each site's weights lie about ``apart`` from the common ones, which are of size 1, as is the noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rounds, sites, width))
    weights = rng.normal(size=width) + apart * rng.normal(size=(sites, width))
    rows = series.table(np.vecdot(x, weights) + rng.normal(size=(rounds, sites))).drop(columns="time")
    return rows.join(pd.DataFrame(x.reshape(-1, width)).add_prefix("x"))


def sites(data: Path, seed: int, full: bool) -> Iterator[list[Any]]:
    yield ["Sites", "Mean loss", "Shared only", "`local`", "Over the better"]
    jobs = [
        (f"{apart} apart, {rounds} rounds, {width} features", differing(seed, apart, rounds, width))
        for rounds, width in ((MONTH, 5), (3000, 20))
        for apart in (0, 0.03, 0.1, 0.3, 1, 3)
    ]
    for name, rows in series.beijing(data):
        jobs += [(f"{name}, a month", series.first(rows, MONTH)), *[(name, rows)] * full]
    for name, rows in jobs:
        given = {key: column for key, column in ROLES.items() if column in rows}
        ways: list[dict[str, Any]] = [{}, {"personal": False}, {"algorithm": "local"}]
        ours, *theirs = (mpidooco.run(data=rows, **given, **way).summary["mean_loss"] for way in ways)
        yield [name, ours, *theirs, ours / min(theirs)]


def record(data: Path, seed: int, full: bool) -> Iterator[list[Any]]:
    yield ["Call, on 10 numbers, a category and a site", "Microseconds of CPU"]
    rows = differing(seed, 1, 250, 10).assign(kind=np.resize(["a", "b", "c"], 2000))
    run, records = mpidooco.run(data=rows, site="site", target="y"), rows.to_dict("records")
    model = mpidooco.load_model(run)
    calls = {
        "model.predict_one(record)": model.predict_one,
        "model.predict(record)": model.predict,
        "mpidooco.predict(run, record)": lambda each: mpidooco.predict(run, each),
    }
    for name, call in calls.items():
        call(records[0])
        began = time.process_time()
        for each in records:
            call(each)
        yield [f"`{name}`", 1e6 * (time.process_time() - began) / len(records)]


PARTS = {part.__name__: part for part in (ahead, months, week, sites, record)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--data", type=Path, envvar="MPIDOOCO_DATA", default="data")
@click.option("--seed", default=11)
@click.option("--full", is_flag=True, help="Also the whole of each public series, which takes minutes.")
def main(parts: tuple[str, ...], data: Path, seed: int, full: bool) -> None:
    if not data.is_dir():
        print(f"There is no folder {data}, so the public series are skipped.\n")
    for part in parts or PARTS:
        for place, line in enumerate(PARTS[part](data, seed, full)):
            cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in line)
            print(
                "|", " | ".join(cells), "|" + ("" if place else "\n" + "|---" * len(line) + "|"), flush=True
            )
        print()


if __name__ == "__main__":
    main()
