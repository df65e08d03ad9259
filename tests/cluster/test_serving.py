"""`serve` on real ranks that stop and die."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hosts import namespaces
from records import NOISE, append, raw_records, status, wait_for
from services import serving

from mpidooco.parallel.library import SURVIVAL_FLAGS, can_survive
from mpidooco.processes.launch import find_mpiexec, local_environment

pytestmark = [pytest.mark.cluster, pytest.mark.skipif(not can_survive(), reason="this MPI has no ULFM")]
SERVE = [sys.executable, "-m", "mpidooco", "serve"]


def neighbours(service):
    return [each["neighbours"] for each in service.learners()]


def error_at(service, learner):
    """On new records whose labels it is not told."""
    fresh, before = list(raw_records(100, seed=7)), len(service.answers(learner))
    append(service.folder / f"in{learner}", [record | {"y": None} for record in fresh])
    wait_for(lambda: len(service.answers(learner)) == before + 100)
    return np.std(
        [a["prediction"] - r["y"] for a, r in zip(service.answers(learner)[before:], fresh, strict=True)]
    )


def test_a_stop_the_death_of_the_hub_and_a_restart_on_fewer_ranks(tmp_path):
    with serving(tmp_path, 4, "--graph", "star", "--checkpoint-every", "1") as service:
        service.ask(range(4))
        os.kill(service.pids[3], signal.SIGSTOP)
        wait_for(lambda: neighbours(service)[0] == [1, 2])
        service.ask(range(3))
        os.kill(service.pids[3], signal.SIGCONT)
        wait_for(lambda: neighbours(service)[0] == [1, 2, 3])
        os.kill(service.pids[0], signal.SIGKILL)
        wait_for(lambda: neighbours(service) == [[], [2, 3], [1, 3], [1, 2]])
        service.ask([1], 1500)
        wait_for(lambda: error_at(service, 3) < 1.25 * NOISE, 20)  # through the mended graph
        assert service.log().count("learner 1: rank 0 has died") == 1 and "rank 3 is back" in service.log()
        assert service.stop() == 1 and status(tmp_path / "run")["status"] == "failed"
    with serving(tmp_path, 2, "--graph", "star") as service:
        assert len(service.learners()) == 4 and error_at(service, 2) < 1.25 * NOISE
        assert service.stop() == 75


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILLS", 3))))
def test_a_random_kill(tmp_path, seed):
    draws = random.Random(seed)
    with serving(tmp_path, 4, "--graph", draws.choice(["star", "ring"])) as service:
        for k in range(4):
            append(tmp_path / f"in{k}", raw_records(3000, seed=k))
        time.sleep(draws.uniform(0, 0.5))
        os.kill(service.pids[victim := seed % 4], signal.SIGKILL)
        left = [k for k in range(4) if k != victim]
        wait_for(lambda: all(len(service.answers(k)) == 3000 for k in left), 30)
        service.ask(left)
        assert service.stop() == 1


def test_the_job_script_restarts_what_it_lost(tmp_path):
    script = Path(__file__).parents[2] / "launch" / "serve.sbatch"
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" > requeued\n')
    (tmp_path / "scontrol").chmod(0o755)
    env = local_environment(3) | {"SLURM_NTASKS": "3", "SLURM_JOB_ID": "7"}
    env["PATH"] = os.pathsep.join([str(tmp_path), os.path.dirname(find_mpiexec()), env["PATH"]])
    with serving(tmp_path, 3, launcher=["bash", str(script), "run"], env=env) as service:
        assert "ends all ranks" not in service.log()
        os.kill(service.pids[1], signal.SIGKILL)
        wait_for(lambda: neighbours(service) == [[2], [], [0]])
        service.ask([0, 2])
        assert service.stop() == 1 and (tmp_path / "requeued").read_text() == "requeue 7\n"


def test_without_fault_tolerance_it_says_so(tmp_path):
    with serving(
        tmp_path, 2, launcher=[find_mpiexec(), "-n", "2", *SERVE], env=local_environment(2)
    ) as service:
        service.ask(range(2))
        assert "ends all ranks when one dies" in service.log() and service.stop() == 75


@pytest.mark.skipif(os.geteuid(), reason="network namespaces need root")
def test_a_cut_and_a_death_across_hosts(tmp_path):
    with namespaces(3, tmp_path) as hosts:
        launcher = [*map(str, hosts.mpiexec()), *SURVIVAL_FLAGS, *SERVE]
        with serving(tmp_path, 3, launcher=launcher, env=hosts.environment) as service:
            service.ask(range(3))
            with hosts.unplugged(3):
                wait_for(lambda: neighbours(service)[0] == [1])
                service.ask(range(3))
            wait_for(lambda: neighbours(service)[0] == [1, 2])
            os.kill(service.pids[0], signal.SIGKILL)
            wait_for(lambda: neighbours(service) == [[], [2], [1]])
            service.ask([1], 1500)
            wait_for(lambda: error_at(service, 2) < 1.25 * NOISE, 20)
            assert service.stop() == 1
