"""The PBS script's own logic, under bash. A stand-in for qsub only takes notes: no PBS is involved."""

import os
import sysconfig

import pytest
from jobs import FAULTY, TESTS, assert_same, finish

import mpidooco
from mpidooco.processes.launch import local_environment

pytestmark = pytest.mark.cluster


def test_the_script_stops_in_time_and_submits_itself_again(tmp_path):
    settings, script = FAULTY | {"rounds": 5000}, TESTS.parent / "launch" / "job.pbs"
    (tmp_path / "experiment.toml").write_text(
        "".join(f"{key} = {value!r}\n" for key, value in settings.items())
    )
    (tmp_path / "nodes").write_text("localhost\nlocalhost\n")
    (tmp_path / "qsub").write_text('#!/bin/sh\necho submitted "$@"\n')
    (tmp_path / "qsub").chmod(0o755)
    environment = local_environment(4) | {
        "PATH": os.pathsep.join([str(tmp_path), sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PBS_O_WORKDIR": str(tmp_path),
        "PBS_NODEFILE": str(tmp_path / "nodes"),
        "EXPERIMENT": "experiment.toml",
        "FOLDER": "run",
    }
    status, output = finish("bash", script, base=environment, env={"STOP_AFTER": "10", "PACE": "0.01"})
    assert status == 75 and f"submitted -v EXPERIMENT=experiment.toml,FOLDER=run {script}" in output, output
    status, output = finish("bash", script, base=environment)
    assert status == 0 and "submitted" not in output, output
    assert_same(tmp_path / "run", mpidooco.run(ranks=2, **settings))
