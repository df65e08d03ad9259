"""`serve` on real ranks that stop and die."""

import os
import random
import signal
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from hosts import namespaces
from jobs import TESTS, finish
from records import NOISE, append, raw_records, status, wait_for
from services import NEEDS_ULFM, running, serving

from mpidooco.parallel.library import SURVIVAL_FLAGS
from mpidooco.processes.launch import find_mpiexec, local_environment

pytestmark = [pytest.mark.cluster, NEEDS_ULFM]
SERVE = [sys.executable, "-m", "mpidooco", "serve"]


def neighbours(service):
    return [each["neighbours"] for each in service.learners()]


def error_at(service, learner):
    """On new records whose labels it is not told."""
    fresh, before = list(raw_records(100, seed=7)), service.count("in", learner)
    append(service.folder / f"in{learner}", [record | {"y": None} for record in fresh])
    wait_for(lambda: service.count("out", learner) == before + 100)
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


@contextmanager
def across_hosts(folder, count, *more):
    if os.geteuid():
        pytest.skip("network namespaces need root")
    with namespaces(count, folder) as hosts:
        launcher = [*map(str, hosts.mpiexec()), *SURVIVAL_FLAGS, *SERVE]
        with serving(folder, count, *more, launcher=launcher, env=hosts.environment) as service:
            service.hosts = hosts
            yield service


@pytest.mark.parametrize("seed", range(int(os.environ.get("MPIDOOCO_KILLS", 4))))
@pytest.mark.parametrize("start", [serving, across_hosts])
def test_a_random_kill(tmp_path, start, seed):
    """Amid messages of 100 KB and more. Rank 0 is the hub of a star."""
    draws = random.Random(seed)
    graph, victim = ("star", "ring")[seed // 4 % 2], seed % 4
    left = [k for k in range(4) if k != victim]
    with start(tmp_path, 4, "--graph", graph, "--checkpoint-every", "1") as service:
        service.levels = (3, 8, 120)
        service.ask(range(4), 600)
        deadline = time.monotonic() + draws.uniform(0, 1)
        while time.monotonic() < deadline:
            service.feed(range(4), 5)
            time.sleep(0.01)
        os.kill(service.pids[victim], signal.SIGKILL)
        waits = [service.ask(left, 5)]
        wait_for(
            lambda: waits.append(service.ask(left, 5)) or service.learners()[victim]["status"] == "dead", 30
        )
        before = [service.learners()[k]["exchanges"] + 20 for k in left]
        wait_for(
            lambda: (
                waits.append(service.ask(left, 5))
                or all(
                    service.learners()[k]["exchanges"] > count for k, count in zip(left, before, strict=True)
                )
            ),
            30,
        )
        print(f"{graph}, rank {victim}: the longest wait for an answer was {max(waits):.2f} s")
        assert max(waits) < 2 and service.stop() == 1


def test_a_restart_after_a_kill_loses_and_repeats_no_record(tmp_path):
    with serving(tmp_path, 2, "--checkpoint-every", "0.2") as service:
        service.feed(range(2), 20_000)
        wait_for(lambda: (tmp_path / "out1").stat().st_size > 300_000)
        service.process.kill()
        wait_for(lambda: not any(map(running, service.pids)), 10)
    with serving(tmp_path, 3) as service:
        service.ask(range(2), 1)
        wait_for(lambda: error_at(service, 2) < 1.25 * NOISE, 20)  # it is new, and has had no label
        assert service.stop() == 75
        for k in range(2):
            assert [answer["id"] for answer in service.answers(k)] == list(range(20_001))
            assert service.learners()[k]["samples"] == 20_001


def test_without_fault_tolerance_it_says_so(tmp_path):
    with serving(
        tmp_path, 2, launcher=[find_mpiexec(), "-n", "2", *SERVE], env=local_environment(2)
    ) as service:
        service.ask(range(2))
        assert "ends all ranks when one dies" in service.log() and service.stop() == 75


def test_a_cut_a_stop_and_a_death_across_hosts(tmp_path):
    with across_hosts(tmp_path, 3) as service:
        service.ask(range(3))
        with service.hosts.unplugged(3):
            wait_for(lambda: neighbours(service) == [[1], [0], []])
            service.ask(range(3))
        wait_for(lambda: neighbours(service)[0] == [1, 2])
        os.kill(service.pids[1], signal.SIGSTOP)
        wait_for(lambda: neighbours(service) == [[2], [], [0]])
        service.ask([0, 2])
        os.kill(service.pids[1], signal.SIGCONT)
        wait_for(lambda: neighbours(service)[0] == [1, 2])
        os.kill(service.pids[0], signal.SIGKILL)
        wait_for(lambda: neighbours(service) == [[], [2], [1]])
        service.ask([1], 1500)
        wait_for(lambda: error_at(service, 2) < 1.25 * NOISE, 20)
        assert service.stop() == 1


@pytest.mark.parametrize("kind", ["records", "rows"])
def test_learners_outlive_their_hub(kind):
    command = [
        find_mpiexec(),
        *SURVIVAL_FLAGS,
        "-n",
        "3",
        sys.executable,
        TESTS / "cluster/survivors.py",
        kind,
    ]
    code, output = finish(*command, base=local_environment(9))
    assert code == 0 and output.count("learned without {0: 'dead'}") == 2, output
