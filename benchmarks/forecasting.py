"""Forecasts against the last value, and the coverage of their intervals, with nothing tuned.

    python benchmarks/forecasting.py [--beijing FOLDER] [--seed S] [NAME ...]

FOLDER holds the twelve files of the Beijing Multi-Site Air Quality data (Zhang et al., UCI).
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter

import mpidooco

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


def write(path: Path, values: np.ndarray, step: str | None) -> None:
    times = np.arange(len(values))
    if step:
        times = (np.datetime64("2015-01-01", step) + times).astype("datetime64[s]")
    rows = (f"s{site},{times[t]},{values[t, site]}" for t, site in np.ndindex(values.shape))
    path.write_text("\n".join(["site,time,y", *rows]))


def jobs(folder: Path, beijing: Path | None, seed: int) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, (name, (step, rounds, sites, horizons, series)) in enumerate(SERIES.items()):
        rng, path = np.random.default_rng([seed, place]), folder / f"{place}.csv"
        write(path, series(rng, np.arange(rounds)[:, None], (rounds, sites)), step)
        for ahead in horizons:
            yield name, {"data": path, "site": "site", "time": "time", "target": "y", "ahead": ahead}
    for span, rounds in ({"a month": 720, "four years": None} if beijing else {}).items():
        for target, ahead in ("PM2.5", 1), ("PM2.5", 24), ("TEMP", 1), ("TEMP", 24):
            job = {
                "data": beijing,
                "site": "file",
                "time": "No",
                "target": target,
                "ahead": ahead,
                "rounds": rounds,
            }
            yield f"Beijing {target} alone, {span}", job | {"feature": "No"}
            yield f"Beijing {target} with all columns, {span}", job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the series whose names contain one of these")
    parser.add_argument("--beijing", type=Path)
    parser.add_argument("--seed", type=int, default=7)
    given = parser.parse_args()
    print("| Series | Ahead | RMSE | Last value | Ratio | Coverage | Width / RMSE |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for place, (name, job) in enumerate(jobs(Path(scratch), given.beijing, given.seed)):
            if not given.names or any(part in name for part in given.names):
                found = mpidooco.run(out=Path(scratch) / str(place), coverage=0.9, **job).summary
                ours, last = found["rmse"], found["rmse_previous_target"]
                figures = f"{ours:.4g} | {last:.4g} | {ours / last:.3f} | {found['coverage']:.3f}"
                print(
                    f"| {name} | {job['ahead']} | {figures} | {found['interval_width'] / ours:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
