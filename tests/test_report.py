import base64
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import mpidooco
from mpidooco.analysis.reporting.page import report

ODD = "<img src=x onerror=alert(1)> $\\frac{$ & 名"


def titles(page):
    return re.findall(r'<img alt="([^"]+)"', page.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    settings = {"problem": "drifting-regression", "rounds": 60, "learners": 4}
    runs = [
        mpidooco.run(out=folder / name, algorithm=used, **settings)
        for name, used in [(ODD, "bank"), ("b", "dogd")]
    ]
    return report(runs, folder / "new" / "page.html", figures=folder / "figures")


def test_the_page_has_every_figure_and_needs_no_other_file(page):
    assert titles(page) == [
        "RMSE over time",
        "Dynamic regret",
        "Static regret",
        "Dynamic regret against bytes",
        "Static regret against bytes",
        "Adaptive regret by interval length",
        "Disagreement",
        "Weights on experts",
        "The graph",
    ]
    links = re.findall(r'(?:src|href)="([^"]*)"', page.read_text(encoding="utf-8"))
    assert len(links) == 9 and all(link.startswith("data:image/svg+xml;base64,") for link in links)
    for link in links:
        assert ElementTree.fromstring(base64.b64decode(link.partition(",")[2])).tag.endswith("svg")
    figures = page.parent.parent / "figures"
    assert (figures / "rmse.png").read_bytes().startswith(b"\x89PNG")
    assert (figures / "overview.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text(page):
    text = page.read_text(encoding="utf-8")
    assert "<img src=x" not in text and "&lt;img src=x onerror=alert(1)&gt; $\\frac{$ &amp; 名" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_draws_it(page, tmp_path):
    from matplotlib.image import imread

    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [
        f"--user-data-dir={tmp_path}",
        "--window-size=1200,800",
    ]
    command = ["chromium", *flags, f"--screenshot={tmp_path / 'page.png'}", page.as_uri()]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    second_colour = np.abs(imread(tmp_path / "page.png")[..., :3] * 255 - [0xE0, 0x7B, 0x18]).max(axis=2) < 20
    assert second_colour.sum() > 500  # the second run's curves, and not just its dot in the table


def test_a_run_whose_data_is_gone_still_gets_a_page(cli, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "a,y\n" + "".join(f"{k % 7},{'no' if k % 3 else 'yes'}\n" for k in range(90))
    )
    mpidooco.run(data=tmp_path / "rows.csv", target="y", algorithm="dogd", out=tmp_path / "run")
    (tmp_path / "rows.csv").unlink()
    assert cli("report", tmp_path / "run", "--out", tmp_path / "page.html").exit_code == 0
    assert titles(tmp_path / "page.html") == ["Accuracy over time", "Mean loss over time", "The graph"]
    assert "no such data file" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_one_round_of_one_learner(tmp_path):
    run = mpidooco.run(problem="drifting-regression", algorithm="dogd", rounds=1, learners=1)
    assert "Static regret" in titles(report(run, tmp_path / "page.html"))


def test_a_file_that_is_no_page_is_not_overwritten(cli, page):
    folder = page.parent.parent / "b"
    result = cli("report", folder, "--out", folder / "summary.json")
    assert result.exit_code == 2 and mpidooco.load_run(folder).summary["status"] == "finished"
