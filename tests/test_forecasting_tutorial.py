"""The commands of docs/forecasting.md and docs/shipping.md, on data like their own."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from mpidooco.cli import main

DOCS = Path(__file__).parent.parent / "docs"
STATIONS = {"Leeds": (53.8, -1.55), "York": (53.96, -1.08), "Hull": (53.74, -0.33), "Derby": (52.92, -1.47)}


def follow(name):
    """Run a page's commands and then its Python, and return the variables."""
    page, variables = (DOCS / name).read_text(encoding="utf-8"), {}
    for line in re.findall(r"^mpidooco (.*)", page, re.MULTILINE):
        result = CliRunner().invoke(main, shlex.split(line))
        assert result.exit_code == 0, result.output
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, variables)
    return variables


def test_shipping(tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    monkeypatch.chdir(tmp_path)
    rng, slopes = np.random.default_rng(0), {"north": -8, "south": -2, "east": -5}
    for week, skies in (1, ["sun", "fog"]), (2, ["sun", "fog", "rain"]):
        rows = [(shop, rng.uniform(1, 4), rng.choice(skies)) for shop in list(slopes)[: week + 1] * 150]
        lines = [
            f"{s},{p},{sky},{60 + slopes[s] * p - 9 * (sky == 'rain') + rng.normal()}" for s, p, sky in rows
        ]
        Path(f"week-{week}.csv").write_text("\n".join(["shop,price,weather,sales", *lines]))
    found = follow("shipping.md")
    assert found["sales"] == pytest.approx(31, abs=1)
    assert found["table"]["lower"] < 31 < found["table"]["upper"]
    assert found["regressor"].coef_ == pytest.approx([1, 2, 3], abs=0.02)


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
    follow("forecasting.md")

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
    assert '"nearest:2"' in Path("next-run/settings.json").read_text()
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Forecasts 6 round(s) ahead against the truth" in page and "Each site&#39;s error" in page
