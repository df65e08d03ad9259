"""The commands of docs/forecasting.md, on data like its own."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from mpidooco.cli import main

PAGE = Path(__file__).parent.parent / "docs" / "forecasting.md"
STATIONS = {"Leeds": (53.8, -1.55), "York": (53.96, -1.08), "Hull": (53.74, -0.33), "Derby": (52.92, -1.47)}


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, hours = np.random.default_rng(0), np.arange(330)
    times = (np.datetime64("2024-01-01T00:00:00") + 3600 * hours).astype(str)
    loads = (10 + 3 * np.sin(hours * np.pi / 12)[:, None] + 0.2 * rng.normal(size=(330, 4))) * [
        40,
        20,
        25,
        30,
    ]
    rows = [
        f"{name},{times[t]},{north},{east},{loads[t, k]}"
        for t in hours
        for k, (name, (north, east)) in enumerate(STATIONS.items())
    ]
    for name, part in ("loads.csv", rows[:1200]), ("newer.csv", rows[1200:1296]):
        Path(name).write_text("\n".join(["station,time,latitude,longitude,load", *part]))
    for line in re.findall(r"^mpidooco (.*)", PAGE.read_text(encoding="utf-8"), re.MULTILINE):
        result = CliRunner().invoke(main, shlex.split(line))
        assert result.exit_code == 0, result.output

    past, following, later = (
        list(csv.DictReader(Path(f"{name}.csv").read_text().splitlines()))
        for name in ("past", "next", "later")
    )
    assert len(past) == 4 * 294 and {"lower", "upper", "last value"} <= past[0].keys()
    assert {row["time"] for row in following} == set(times[300:306])
    assert {row["time"] for row in later} == set(times[300:])
    for row in later:
        truth = loads[list(times).index(row["time"]), list(STATIONS).index(row["site"])]
        assert abs(float(row["prediction"]) / truth - 1) < 0.15
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Forecasts 6 round(s) ahead against the truth" in page and "Each site&#39;s error" in page
