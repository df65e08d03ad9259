import os
import sys
from pathlib import Path

import pytest
from jobs import MPIDOOCO, finish

from mpidooco.processes.launch import find_mpiexec, local_environment

pytestmark = pytest.mark.ranks


def test_it_tries_the_launcher_and_notices_a_shadowed_site_mpi(tmp_path):
    (tmp_path / "mpiexec").touch(0o755)
    status, output = finish(*MPIDOOCO, "doctor", env={"PATH": f"{os.environ['PATH']}{os.pathsep}{tmp_path}"})
    assert status == 0, output
    assert "find each other" in output and "microseconds" in output and "one thread" in output
    if Path(find_mpiexec()).is_relative_to(sys.prefix):
        assert "shadows the site's" in output and "MPI4PY_LIBMPI" in output


def test_it_explains_a_launcher_that_does_not_match():
    status, output = finish(*MPIDOOCO, "doctor", base=local_environment(2), env={"SLURM_STEP_NUM_TASKS": "2"})
    assert status == 1 and "does not match" in output and "--mpi=pmix" in output


def test_it_says_how_to_get_a_library():
    status, output = finish(*MPIDOOCO, "doctor", env={"MPI4PY_LIBMPI": "/nowhere/libmpi.so"})
    assert status == 1 and "[openmpi]" in output
