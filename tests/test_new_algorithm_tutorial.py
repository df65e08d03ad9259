"""The code and the commands of docs/new-algorithm.md, on fewer rounds and seeds."""

import csv
import re
import runpy
import shlex
from pathlib import Path

from pytest import approx

from mpidooco.analysis.reporting import figures

PAGE = (Path(__file__).parent.parent / "docs" / "new-algorithm.md").read_text(encoding="utf-8")


def test_the_tutorial(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    every = figures.panelled  # the figures that the page does not name take most of the time
    monkeypatch.setattr(figures, "panelled", lambda runs: [p for p in every(runs) if p[0].name in PAGE])
    Path("momentum.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    runpy.run_path("momentum.py", run_name="__main__")
    shorter = PAGE.replace("\\\n", "").replace("--rounds 2000", "--rounds 200")
    for line in re.findall(
        r"^mpidooco (.*)", shorter.replace("--seeds 3", "--seeds 2 --ranks 1"), re.MULTILINE
    ):
        result = cli(*shlex.split(line))
        assert result.exit_code == 0, result.stderr

    files = re.findall(r"^\| `(\S+)` \|", PAGE, re.MULTILINE)
    assert len(files) == 5 and all(Path("sweep", name).stat().st_size for name in files)
    rows = {row["label"]: row for row in csv.DictReader(Path("sweep/ranking.csv").read_text().splitlines())}

    def found(column, name, compress):
        return float(rows[f"{name} step=0.05 compress={compress} n=16"][column])

    assert len(rows) == 8
    assert found("dynamic_regret", "Momentum", "none") > found("dynamic_regret", "D-OGD", "none")
    for name in "Momentum", "D-OGD":
        assert found("dynamic_regret", name, "bits:4") == approx(
            found("dynamic_regret", name, "none"), rel=0.02
        )
        assert found("bytes_a_round", name, "none") / found("bytes_a_round", name, "bits:4") == approx(
            11, abs=1
        )
