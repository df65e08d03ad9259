"""Four hosts that talk over TCP."""

import re
import time

import pytest
from hosts import namespaces
from jobs import FAULTY, MPIDOOCO, Job, assert_same, checkpoint_round, errors, finish, flags, until
from numpy.testing import assert_array_equal

import mpidooco

pytestmark = pytest.mark.cluster
STALL_TIMEOUT = 5


@pytest.fixture
def hosts(tmp_path):
    with namespaces(4, tmp_path) as made:
        yield made


@pytest.mark.parametrize("algorithm", ["dogd", "reduction"])
def test_the_decisions_are_those_of_one_host(algorithm, hosts, tmp_path):
    settings = FAULTY | {"algorithm": algorithm, "rounds": 2000}
    given = flags(out=tmp_path / "run", **settings)
    status, output = finish(*hosts.mpiexec(), *MPIDOOCO, "run", *given, base=hosts.environment)
    assert status == 0, output
    run = mpidooco.load_run(tmp_path / "run")
    assert_array_equal(run.decisions, mpidooco.run(ranks=4, **settings).decisions)
    assert min(map(hosts.packets_sent, hosts.numbers)) >= 2 * run.summary["exchanges"] > 0


def test_the_doctor_lists_the_hosts(hosts):
    status, output = finish(*hosts.mpiexec(), *MPIDOOCO, "doctor", base=hosts.environment)
    assert status == 0 and "host1 (1), host2 (1), host3 (1), host4 (1)" in output, output


@pytest.mark.parametrize("whole_host", [False, True])
def test_a_cut_link_is_named_and_the_run_resumes(whole_host, hosts, tmp_path):
    folder, settings = tmp_path / "run", FAULTY | {"rounds": 6000}
    given = flags(out=folder, checkpoint_every=1, stall_timeout=STALL_TIMEOUT, **settings)
    with Job(
        *hosts.mpiexec(), *MPIDOOCO, "run", *given, base=hosts.environment, env={"PACE": "0.002"}
    ) as job:
        until(lambda: checkpoint_round(folder), "a checkpoint")
        time.sleep(0.1)  # into the next chunk
        with hosts.unplugged(3) if whole_host else hosts.cut(2, 3):
            began = time.monotonic()
            until((folder / "failure.json").exists, "the verdict")
            named = time.monotonic() - began
            job.process.wait(timeout=60)
            ended = time.monotonic() - began
        status, output = job.finish()
    print(f"named after {named:.1f} s, ended after {ended:.1f} s: {errors(output)}")
    assert status != 0 and named < STALL_TIMEOUT + 2, output
    assert len(errors(output)) == 1, output
    (line,) = errors(output)
    assert re.search(r"round \d+: stalled", line) and "learner 2 on host3" in line
    assert whole_host or "learner 1 on host2" in line

    status, output = finish(*hosts.mpiexec(), *MPIDOOCO, "resume", folder, base=hosts.environment)
    assert status == 0 and "resuming after round" in output, output
    assert_same(folder, mpidooco.run(ranks=4, **settings))
