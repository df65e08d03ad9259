"""The shipped job scripts, under a real Slurm with two nodes on the loopback interface."""

import os
import platform
import pty
import socket
import subprocess
import sysconfig
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from hosts import is_open_mpi
from jobs import FAULTY, TESTS, Job, assert_same, errors, flags, until
from services import NEEDS_ULFM, Service

import mpidooco
from mpidooco.processes.launch import local_environment

pytestmark = pytest.mark.cluster
LAUNCH = TESTS.parent / "launch"
HOST = platform.node().partition(".")[0]
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={home}/munge.sock,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={home}
SlurmdSpoolDir={home}/%n
TmpFS={home}/tmp-%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2
NodeName=second NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, home):
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"], "/usr/sbin"])
        self.environment = local_environment(99) | {"SLURM_CONF": str(home / "slurm.conf"), "PATH": path}
        self.environment |= {"PYTHONPATH": str(TESTS), "SLURM_MPI_TYPE": "pmix" if is_open_mpi() else "pmi2"}
        self.environment["OMPI_MCA_btl"] = "self,tcp"

    def __call__(self, *command, env=None, check=True):
        environment, command = self.environment | (env or {}), list(map(str, command))
        return subprocess.run(
            command, env=environment, check=check, text=True, capture_output=True, timeout=120
        )

    def wait(self, *command, to_print):
        deadline = time.monotonic() + 400
        while (printed := self(*command, check=False).stdout.split()) != to_print:
            assert time.monotonic() < deadline, f"{command} still prints {printed}"
            time.sleep(1)

    def batch(self, *arguments, env=None):
        """Submit a job, and wait until it has left the queue. Returns what Slurm says of it."""
        number = self("sbatch", "--parsable", *arguments, env=env).stdout.strip()
        self.wait("squeue", "--noheader", to_print=[])
        return self("scontrol", "show", "job", number).stdout


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@pytest.fixture(scope="module")
def slurm():
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (home / "slurm.conf").write_text(CONFIGURATION.format(host=HOST, home=home, ports=free_ports(3)))
        for node in HOST, "second":
            (home / node).mkdir()
            (home / f"tmp-{node}").mkdir()
        slurm = Slurm(home)
        slurm("mungekey", "--create", "--keyfile", home / "munge.key")
        files = {"key_file": "key", "socket": "sock", "pid_file": "pid", "seed_file": "seed"}
        munged = (
            "munged",
            "--foreground",
            "--force",
            *flags(**{k: home / f"munge.{v}" for k, v in files.items()}),
        )
        log = stack.enter_context((home / "daemons.log").open("w"))
        for daemon in (
            munged,
            ("slurmctld", "-D"),
            ("slurmd", "-D", "-N", HOST),
            ("slurmd", "-D", "-N", "second"),
        ):
            stack.enter_context(Job(*daemon, base=slurm.environment, stdout=log))
            time.sleep(1)
        stack.callback(slurm, "scancel", "--partition=all", check=False)
        slurm.wait("sinfo", "--noheader", "--format=%t %D", to_print=["idle", "2"])
        yield slurm


@pytest.mark.parametrize("script", ["srun.sbatch", "mpirun.sbatch"])
def test_the_script_is_warned_requeues_and_finishes(script, slurm, tmp_path):
    """Slurm looks at the clock every 30 s, and warns 15 to 45 s into a job whose rounds take 50 s."""
    settings, log = FAULTY | {"rounds": 5000}, tmp_path / "log"
    limits = "--ntasks-per-node=1", "--time=3", "--signal=B:USR1@135", f"--output={log}"
    job = slurm.batch(*limits, LAUNCH / script, tmp_path / "run", *flags(**settings), env={"PACE": "0.01"})
    print(output := log.read_text())
    assert "JobState=COMPLETED" in job and "Restarts=0" not in job
    assert "on 2 rank(s)" in output and "stopped: " in output and "resuming after round" in output
    assert_same(tmp_path / "run", mpidooco.run(ranks=2, **settings))


def test_srun_without_mpi_support_is_refused(slurm, tmp_path):
    given = flags(out=tmp_path / "run", **FAULTY)
    result = slurm("srun", "--mpi=none", "--ntasks=2", "mpidooco", "run", *given, check=False)
    assert result.returncode == 2 and len(errors(result.stderr)) == 1, result.stderr


def test_the_shell_of_srun_pty_and_its_batch_jobs_are_no_ranks_but_its_sruns_are(slurm, tmp_path):
    run = "mpidooco run " + " ".join(flags(rounds=10, **FAULTY))
    commands = (
        f"{run} --ranks 3 --out shell",
        f"sbatch --ntasks=1 --wrap '{run} --out batch'",
        f"srun --overlap --ntasks=2 sh -c '{run} --out step; true'",
        "exit\n",
    )
    keyboard, terminal = pty.openpty()
    shell = "srun", "--ntasks=2", "--pty", "bash", "--norc"
    with Job(*shell, base=slurm.environment, stdin=terminal, stdout=terminal, cwd=tmp_path) as job:
        os.write(keyboard, "; ".join(commands).encode())
        assert job.process.wait(300) == 0
    os.close(keyboard), os.close(terminal)
    slurm.wait("squeue", "--noheader", to_print=[])
    ranks = [mpidooco.load_run(tmp_path / name).summary["ranks"] for name in ("shell", "batch", "step")]
    assert ranks == [3, 1, 2]


def test_the_job_array_ends_with_one_ranking(slurm, tmp_path):
    limits = "--array=0-1", "--cpus-per-task=2", f"--output={tmp_path}/log"
    given = flags(
        problem="drifting-regression", algorithm="dogd,local", seeds=3, rounds=200, out=tmp_path / "study"
    )
    jobs = slurm.batch(*limits, LAUNCH / "compare.sbatch", *given)
    assert jobs.count("JobState=COMPLETED") == 2, (tmp_path / "log").read_text()
    assert len((tmp_path / "study" / "runs.csv").read_text().splitlines()) == 1 + 2 * 3
    assert (tmp_path / "study" / "ranking.csv").exists()


@NEEDS_ULFM
def test_a_service_outlives_a_rank_and_is_requeued_whole(slurm, tmp_path):
    for k in range(2):
        (tmp_path / f"in{k}").touch()
    paths = flags(input="in{learner}", output="out{learner}", target="y")
    limits = "--nodes=2", "--time=10", f"--chdir={tmp_path}", "--output=log"
    script = LAUNCH / "serve.sbatch", "run", *paths, "--follow"
    job = slurm("sbatch", "--parsable", *limits, *script).stdout.strip()
    service = Service(tmp_path, 2, None)
    os.kill(until(service.learners, "the start")[0]["pid"], 9)
    until(lambda: service.learners()[0]["status"] == "dead", "the death", 30)
    service.feed([0], 50)
    service.ask([1])
    slurm("scancel", "--batch", "--signal=USR1", job)
    until(lambda: service.count("out", 0) == 50, "the restart")
    slurm("scancel", job)
    slurm.wait("squeue", "--noheader", to_print=[])
