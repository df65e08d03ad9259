"""Whole jobs on real ranks: signals, faults and launchers."""

import os
import platform
import pty
import re
import signal
import sys
from contextlib import suppress

import pytest
from jobs import FAULTY, MPIDOOCO, TESTS, Job, assert_same, checkpoint_round, errors, finish, flags, until

import mpidooco
from mpidooco.processes.launch import find_mpiexec, local_environment
from mpidooco.storage.states import load_state

pytestmark = pytest.mark.ranks
SETTINGS = FAULTY | {"rounds": 5000, "checkpoint_every": 1e-9}
HOST = re.escape(platform.node())
KILLED_NEIGHBOUR = """
import os, mpidooco
from mpi4py.MPI import COMM_WORLD as comm

learner = mpidooco.Learner(1, loss="squared", algorithm="dogd")
learner.observe([1.0], 1.0)
learner.save(f"{comm.rank}.npz")
comm.Barrier()
if comm.rank == 1:
    os.kill(os.getpid(), 9)
learner.observe([1.0], 1.0)
print("played on")
"""


@pytest.fixture(scope="module")
def whole():
    return mpidooco.run(**SETTINGS)


def assert_resumes(folder, whole):
    mpidooco.resume(folder, ranks=1)
    assert_same(folder, whole, exactly=False)


def test_the_multi_rank_tests(python):
    arguments = "-x", "-q", "--with-mpi", "-p", "no:cacheprovider", TESTS / "mpi"
    result = python("-m", "mpi4py", "-m", "pytest", *arguments, ranks=4, timeout=600)
    assert result.returncode == 0 and "passed" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "round 1500: ZeroDivisionError: planted"),
        ("kill", r"(round 1500|after round \d+): its process was killed or crashed"),
        ("freeze", "round 1500: stalled, no answer for 3 s"),
    ],
)
def test_a_fault_ends_the_job_with_one_line(fault, message, tmp_path, whole):
    given = flags(out=tmp_path, ranks=2, stall_timeout=3, **SETTINGS)
    status, output = finish(*MPIDOOCO, "run", *given, env={"FAULT": f"{fault} 2 1500"})
    assert status == 1
    _opening, line = output.splitlines()
    assert re.fullmatch(f"Error: learners 2 to 3 on {HOST}, {message}", line)
    summary = mpidooco.load_run(tmp_path).summary
    assert (summary["status"], f"Error: {summary['error']}") == ("failed", line)
    assert 1024 <= summary["checkpoint"] < 1500
    assert_resumes(tmp_path, whole)


def test_an_exception_under_the_users_launcher_ends_the_job(tmp_path, whole):
    command = find_mpiexec(), "-n", 2, *MPIDOOCO, "run", *flags(out=tmp_path, **SETTINGS)
    status, output = finish(*command, base=local_environment(4), env={"FAULT": "raise 3 1500"})
    assert status == 1
    assert errors(output) == [
        f"Error: learners 2 to 3 on {platform.node()}, round 1500: ZeroDivisionError: planted"
    ]
    assert_resumes(tmp_path, whole)


def test_a_learner_whose_neighbour_is_killed_does_not_wait_for_it(tmp_path):
    command = find_mpiexec(), "-n", 2, sys.executable, "-c", KILLED_NEIGHBOUR
    status, output = finish(*command, base=local_environment(4), cwd=tmp_path)
    assert status != 0 and "played on" not in output
    assert [load_state(tmp_path / f"{rank}.npz").engine.t for rank in (0, 1)] == [1, 1]


def test_ctrl_c_on_a_terminal_stops_the_ranks_at_a_checkpoint(tmp_path, whole):
    screen, terminal = pty.openpty()
    command = *MPIDOOCO, "run", *flags(out=tmp_path, ranks=2, **SETTINGS)
    with Job(*command, env={"PACE": "0.002", "TERM": "xterm"}, stderr=terminal) as job:
        os.close(terminal)
        shown = b""
        while b"/5000" not in shown:  # the bar
            shown += os.read(screen, 4096)
        os.killpg(job.process.pid, signal.SIGINT)
        with suppress(OSError):
            while os.read(screen, 4096):
                pass
        status, output = job.finish()
    os.close(screen)
    assert status == 75 and output.startswith("stopped")
    assert_resumes(tmp_path, whole)


def test_killing_the_parent_leaves_no_orphan(tmp_path, whole):
    given = flags(out=tmp_path, ranks=2, **SETTINGS)
    with Job(*MPIDOOCO, "run", *given, env={"FAULT": "freeze 0 1500"}) as job:
        until(lambda: checkpoint_round(tmp_path), "a checkpoint")
        assert len(job.processes()) >= 4
        job.process.kill()
        assert job.finish()[0] == -signal.SIGKILL
    assert_resumes(tmp_path, whole)


@pytest.mark.parametrize("launcher", [{"PMI_SIZE": "2"}, {"SLURM_STEP_NUM_TASKS": "2"}])
def test_a_launcher_of_another_library_is_refused(launcher, tmp_path):
    """What such a launcher leaves each process with: its word that there are two, and a world of one."""
    given = flags(out=tmp_path / "run", **SETTINGS)
    status, output = finish(*MPIDOOCO, "run", *given, base=local_environment(2), env=launcher)
    assert status == 2 and len(errors(output)) == 1 and "mpidooco doctor" in output
    assert not (tmp_path / "run").exists()


def test_a_launcher_that_fails_is_quoted(tmp_path, monkeypatch):
    (fake := tmp_path / "mpiexec").write_text("#!/bin/sh\necho no slots here\nexit 3\n")
    fake.chmod(0o755)
    monkeypatch.setattr("mpidooco.processes.launch.find_mpiexec", lambda: str(fake))
    with pytest.raises(mpidooco.RunError, match=r"status 3.*\nno slots here"):
        mpidooco.run(ranks=2, **SETTINGS)


def test_hopeless_numbers_of_ranks_are_refused_before_any_starts(cli, tmp_path):
    for numbers, cause in ({"ranks": 5, "learners": 4}, "every rank needs"), ({"ranks": 10**7}, "memory"):
        result = cli("run", *flags(problem="drifting-regression", out=tmp_path, **numbers))
        assert result.exit_code == 2 and cause in result.stderr
