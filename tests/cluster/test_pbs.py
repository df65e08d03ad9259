"""The PBS script's own logic, under bash. Stand-ins answer for qsub and qstat: no PBS is involved."""

import os
import sysconfig

import pytest
from jobs import FAULTY, TESTS, assert_same, finish

import mpidooco
from mpidooco.processes.launch import local_environment

pytestmark = pytest.mark.cluster
ARGUMENTS = "-A physics -q long -l walltime=00:00:20 -v EXPERIMENT=experiment.toml,FOLDER=run launch/job.pbs"
STATUS = f"""Job Id: 7.server
    Resource_List.walltime = 00:00:20
    Submit_arguments = {ARGUMENTS[:30]}
\t{ARGUMENTS[30:60]}
\t{ARGUMENTS[60:]}
    project = _pbs_project_default
"""


def test_the_script_stops_in_time_and_submits_itself_again(tmp_path):
    settings, script = FAULTY | {"rounds": 5000}, TESTS.parent / "launch" / "job.pbs"
    (tmp_path / "experiment.toml").write_text(
        "".join(f"{key} = {value!r}\n" for key, value in settings.items())
    )
    (tmp_path / "nodes").write_text("localhost\nlocalhost\n")
    (tmp_path / "qsub").write_text('#!/bin/sh\necho submitted "$@"\n')
    (tmp_path / "qstat").write_text(f"#!/bin/sh\ncat {tmp_path}/status\n")
    for program in "qsub", "qstat":
        (tmp_path / program).chmod(0o755)
    environment = local_environment(4) | {
        "PATH": os.pathsep.join([str(tmp_path), sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PBS_O_WORKDIR": str(tmp_path),
        "PBS_NODEFILE": str(tmp_path / "nodes"),
        "EXPERIMENT": "experiment.toml",
        "FOLDER": "run",
    }
    (tmp_path / "status").write_text(STATUS)
    status, output = finish("bash", script, base=environment, env={"PACE": "0.01"})
    assert status == 75 and f"submitted {ARGUMENTS}\n" in output, output
    (tmp_path / "status").write_text("")
    status, output = finish("bash", script, base=environment)
    assert status == 0 and "submitted" not in output, output
    assert_same(tmp_path / "run", mpidooco.run(ranks=2, **settings))
