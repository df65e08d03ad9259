"""docs/serve.md and the service's example, as they stand."""

import json
import os
import re
import sys
import sysconfig
from pathlib import Path

import pytest
from jobs import finish
from records import read_lines, status
from services import NEEDS_ULFM

pytestmark = [pytest.mark.cluster, NEEDS_ULFM]
ROOT = Path(__file__).parents[2]


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/serve.md").read_text(), re.DOTALL))


def output_of(folder, *command):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    code, output = finish(*command, cwd=folder, env={"PATH": path})
    assert code == 0, output
    return output


def test_the_shell_blocks(tmp_path):
    output = output_of(tmp_path, "bash", "-ec", blocks("sh"))
    assert json.loads(re.search('{"id":"A17".*', output)[0])["prediction"] == pytest.approx(21, abs=0.3)
    assert "line 1 of - is skipped" in output and status(tmp_path / "solo")["learners"][0]["samples"] == 1001
    assert "learner 1: rank 0 has died; its neighbours are now 2" in output
    assert re.findall(r"exit status (\d+)", output) == ["1", "75"]
    assert float(re.search("^metres,(.*)", output, re.MULTILINE)[1]) == pytest.approx(1 / 300, rel=0.02)
    assert [each["samples"] for each in status(tmp_path / "depots")["learners"]] == [2100, 2100, 2000]
    assert [answer["id"] for answer in read_lines(tmp_path / "out-0")] == list(range(2100))


def test_the_python_block(tmp_path):
    assert float(output_of(tmp_path, sys.executable, "-c", blocks("python"))) == pytest.approx(21, abs=0.5)


def test_the_example(tmp_path):
    output = output_of(tmp_path, sys.executable, ROOT / "examples/live_service.py")
    errors = list(map(float, re.findall(r"off by (\S+)", output)))
    assert len(errors) == 3 and max(errors) < 1.2 and re.findall(r"exit status (\d+)", output) == ["1", "75"]
