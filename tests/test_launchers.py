"""What a process concludes from the variables that launchers leave, and how it starts MPI."""

import os
import pty
import subprocess
import sys
from types import SimpleNamespace

import pytest
from jobs import FAULTY, MPIDOOCO, errors, finish, flags

import mpidooco
from mpidooco.parallel import library
from mpidooco.parallel.launcher import VARIABLES, Launch, launch_here, launched_rank
from mpidooco.processes.launch import local_environment

STEP = {"SLURM_STEP_NUM_TASKS": 4, "SLURM_PROCID": 2}
TASK = STEP | {"SLURM_TASK_PID": os.getpid()}
HYDRA = {"PMI_RANK": 1, "PMI_SIZE": 3, "MPI_LOCALNRANKS": 3}


@pytest.fixture
def given(monkeypatch):
    def set_variables(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    for name in os.environ.keys() - local_environment(1).keys():
        monkeypatch.delenv(name)
    return set_variables


@pytest.mark.parametrize(
    ("variables", "launch"),
    [
        ({}, Launch()),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, Launch()),  # a batch script
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 3, "PMIX_RANK": 1} | STEP, Launch(1, 3)),
        (HYDRA | STEP | {"SLURM_PTY_PORT": 1}, Launch(1, 3)),
        ({"PMI_ID": 1, "PMI_PORT": "node:1"} | TASK, Launch(1, None)),
        ({"MV2_COMM_WORLD_RANK": 1, "MV2_COMM_WORLD_SIZE": 3}, Launch(1, 3)),
        ({"FLUX_TASK_RANK": 1, "FLUX_JOB_SIZE": 3} | STEP | {"SLURM_PTY_PORT": 1}, Launch(1, 3)),
        ({"PALS_RANKID": 1}, Launch(1, None)),
        ({"PMIX_RANK": 1}, Launch(1, None)),
        (TASK, Launch(2, 4)),
        (TASK | {"SLURM_PTY_PORT": 1, "PMIX_RANK": 2}, Launch(2, 4)),  # srun, in the shell of srun --pty
        (STEP | {"SLURM_PTY_PORT": 1, "PMIX_RANK": 2}, Launch()),
        (STEP | {"SLURM_PTY_PORT": 1, "PMI_RANK": 2, "PMI_SIZE": 4}, Launch()),
        (STEP, Launch(2, 4, certain=False)),
    ],
)
def test_each_launcher_is_recognised(variables, launch, given):
    given(variables)
    assert launch_here() == launch
    assert launched_rank() == launch.rank * launch.certain


def test_an_interactive_shell_and_a_batch_script_are_not_tasks(given, tmp_path):
    (script := tmp_path / "slurm_script").write_text("echo; read line")
    keyboard, terminal = pty.openpty()
    for command, options in (
        (["sh", "-c", script.read_text()], {"stdin": terminal, "start_new_session": True}),
        (["sh", script], {"stdin": subprocess.PIPE}),
    ):
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as task:
            task.stdout.readline()
            given(STEP | {"SLURM_TASK_PID": task.pid})
            found = launch_here()
            task.kill()
        assert found == Launch()
    os.close(keyboard), os.close(terminal)


@pytest.mark.parametrize(
    ("variables", "command"),
    [(STEP, "resume"), (STEP | {"SLURM_PTY_PORT": 1}, "evaluate"), (TASK, "graph"), (HYDRA, "predict")],
)
def test_an_error_that_no_rank_0_will_report_is_not_kept_quiet(variables, command, given, cli, tmp_path):
    given(variables)
    result = cli(command, tmp_path / "nothing", "--no-such-flag")
    assert result.exit_code == 2 and len(errors(result.stderr)) == 1


def test_in_the_shell_of_srun_pty_a_run_is_alone(given):
    given(STEP | {"SLURM_PTY_PORT": 1, "PMIX_RANK": 0})
    assert mpidooco.run(rounds=5, **FAULTY).summary["ranks"] == 1


@pytest.mark.ranks
def test_own_ranks_start_whatever_slurm_left_behind(tmp_path):
    left = {name: str(value) for name, value in STEP.items()}
    status, output = finish(*MPIDOOCO, "run", *flags(out=tmp_path, ranks=2, rounds=5, **FAULTY), env=left)
    assert status == 0 and "finished" in output and mpidooco.load_run(tmp_path).summary["ranks"] == 2


def test_new_ranks_get_the_users_settings_and_nothing_of_an_outer_launcher(given):
    outer = {name: 1 for pair in VARIABLES for name in pair if name} | {"PMIX_NAMESPACE": "job"}
    given(outer | {"PMIX_MCA_gds": "hash", "OMPI_MCA_pml": "ucx"})
    environment = local_environment(2)
    assert (environment["PMIX_MCA_gds"], environment["OMPI_MCA_pml"]) == ("hash", "ucx")
    assert not outer.keys() & environment.keys()


@pytest.mark.parametrize(
    ("rc", "variables", "level"),
    [
        ({}, {}, "serialized"),
        ({"thread_level": "multiple"}, {}, "multiple"),
        ({"threads": False}, {}, "single"),
        ({"thread_level": "multiple"}, {"MPI4PY_RC_THREAD_LEVEL": "funneled"}, "funneled"),
        ({}, {"MPI4PY_RC_THREADS": "no"}, "single"),
    ],
)
def test_the_thread_level_is_low_unless_the_user_set_one(rc, variables, level, given, monkeypatch):
    import mpi4py

    asked = []
    levels = {f"THREAD_{name.upper()}": name for name in ("single", "funneled", "serialized", "multiple")}
    mpi = SimpleNamespace(Is_initialized=bool, Init_thread=asked.append, **levels)
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", mpi)
    monkeypatch.setattr(mpi4py, "MPI", mpi, raising=False)  # set if an earlier test imported MPI
    monkeypatch.setattr(mpi4py, "rc", type(mpi4py.rc)(**rc))
    given(variables)
    library.load_mpi()
    assert asked == [level]


def test_mpich_under_another_name_gets_a_cure_that_works(monkeypatch):
    assert "--no-binary mpi4py" in library._cure("libmpi.so.12: cannot open shared object file")
    monkeypatch.setattr(library, "_loads", "libmpich.so.12".__eq__)
    assert "link that name to libmpich.so.12" in library._cure("cannot load MPI library")
