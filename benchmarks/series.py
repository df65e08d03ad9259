"""Generated and public series for forecasting.py, as tables of `site`, `time`, any other columns and `y`."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

Series = Callable[[np.random.Generator, np.ndarray, tuple[int, int]], np.ndarray]


def wave(rng: np.random.Generator, t: np.ndarray, length: float, sites: int) -> np.ndarray:
    return np.sin(2 * np.pi * (t / length + rng.random(sites)))


def autoregression(rng: np.random.Generator, shape: tuple[int, int], weight: float) -> np.ndarray:
    return lfilter([1], [1, -weight], rng.normal(size=shape), axis=0)


#: name: the step of time, the rounds, the sites, the horizons, and the series [rounds, sites].
SERIES: dict[str, tuple[str | None, int, int, tuple[int, ...], Series]] = {
    "random walk": ("h", 2000, 6, (1, 24), lambda r, t, s: autoregression(r, s, 1)),
    "one short random walk": ("D", 300, 1, (1, 7), lambda r, t, s: 100 + autoregression(r, s, 1)),
    "white noise": ("h", 1000, 4, (1, 24), lambda r, t, s: r.normal(size=s)),
    "autoregression 0.9": (None, 2000, 4, (1, 6), lambda r, t, s: autoregression(r, s, 0.9)),
    "day and week, a month": (
        "h", 720, 6, (1, 24),
        lambda r, t, s: 3 * wave(r, t, 24, s[1]) + 2 * (t // 24 % 7 > 4) + 0.5 * autoregression(r, s, 0.7),
    ),
    "weekday pattern": (
        "D", 365, 4, (1, 7), lambda r, t, s: 3 * r.normal(size=(7, s[1]))[t[:, 0] % 7] + r.normal(size=s)
    ),
    "weeks in a year": ("W", 260, 4, (1, 4), lambda r, t, s: 4 * wave(r, t, 52.18, 4) + r.normal(size=s)),
    "monthly growth": (
        "M", 144, 1, (1, 12),
        lambda r, t, s: np.exp(t / 100 + 0.2 * wave(r, t, 12, 1) + 0.03 * autoregression(r, s, 0.6)),
    ),
    "cycle of 37": (None, 1500, 3, (1, 10), lambda r, t, s: 3 * wave(r, t, 37, 3) + r.normal(size=s)),
    "trend": ("D", 600, 4, (1, 14), lambda r, t, s: t * r.uniform(-1, 1, s[1]) + r.normal(size=s)),
    "counts": ("h", 1500, 6, (1, 24), lambda r, t, s: r.poisson(np.exp(1 + wave(r, t, 24, s[1])))),
    "rare counts": ("D", 1000, 6, (1, 7), lambda r, t, s: r.poisson(0.1, s)),
    "sizes 1 to 1,000": (
        "h", 1000, 4, (1, 12),
        lambda r, t, s: (10 + wave(r, t, 24, 4) + 0.3 * autoregression(r, s, 0.8)) * [1, 10, 100, 1000],
    ),
    "level shift": ("h", 2000, 4, (1, 24), lambda r, t, s: 30 * (t > 1000) + autoregression(r, s, 0.7)),
    "noise x 5": ("h", 2000, 4, (1, 24), lambda r, t, s: (1 + 4 * (t > 1000)) * autoregression(r, s, 0.7)),
    "heavy-tailed walk": ("D", 1000, 4, (1, 5), lambda r, t, s: r.standard_t(2.5, s).cumsum(axis=0)),
}  # fmt: skip


def table(values: np.ndarray, step: str | None = None) -> pd.DataFrame:
    """From ``values[rounds, sites]``."""
    rounds, sites = np.indices(values.shape).reshape(2, -1)
    times = (np.datetime64("2015-01-01", step) + rounds).astype("datetime64[s]") if step else rounds
    return pd.DataFrame({"site": np.char.add("s", sites.astype(str)), "time": times, "y": values.ravel()})


def generated(seed: int) -> Iterator[tuple[str, pd.DataFrame, tuple[int, ...]]]:
    for place, (name, (step, rounds, sites, horizons, series)) in enumerate(SERIES.items()):
        values = series(np.random.default_rng([seed, place]), np.arange(rounds)[:, None], (rounds, sites))
        yield name, table(values, step), horizons


def beijing(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    if paths := sorted(folder.glob("beijing/*.csv.gz")):
        rows = pd.concat(map(pd.read_csv, paths)).sort_values("No", kind="stable", ignore_index=True)
        rows["time"] = pd.to_datetime(rows[calendar := ["year", "month", "day", "hour"]])
        rows = rows.drop(columns=["No", *calendar])
        for target in "PM2.5", "TEMP":
            yield f"Beijing {target}", rows.rename(columns={"station": "site", target: "y"})


def others(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Public series on which no constant of the forecasts was chosen."""
    if (path := folder / "bike_hour.csv").exists():
        rows = pd.read_csv(path)
        times = pd.to_datetime(rows["dteday"]) + pd.to_timedelta(rows["hr"], "h")
        columns = rows[["workingday", "weathersit", "temp", "hum", "windspeed"]]
        yield "bike", columns.assign(site="all", time=times, y=rows["cnt"])
    if (path := folder / "AirQualityUCI.csv").exists():
        rows = pd.read_csv(path, sep=";", decimal=",", na_values=[-200]).dropna(subset="Date")
        times = pd.to_datetime(rows["Date"] + rows["Time"], format="%d/%m/%Y%H.%M.%S")
        columns = rows.filter(regex="^(PT08|T$|RH|AH)")
        yield "air quality", columns.assign(site="all", time=times, y=rows["CO(GT)"])
    for name, pattern in ("etth2_lag24", "^y"), ("waterflow", "^y"), ("exchange", "^x"):
        if (path := folder / "streams" / f"{name}.csv.gz").exists():
            yield name.removesuffix("_lag24"), table(pd.read_csv(path).filter(regex=pattern).to_numpy())


def first(rows: pd.DataFrame, times: int, skip: int = 0) -> pd.DataFrame:
    """The rows of so many distinct times."""
    return rows[rows["time"].isin(np.unique(rows["time"])[skip : skip + times])]
