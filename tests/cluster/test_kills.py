"""SIGKILL at random instants. MPIDOOCO_KILLS says how many, and this check needs no root."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest
from jobs import FAULTY, MPIDOOCO, Job, assert_same, finish, flags, until

import mpidooco

pytestmark = pytest.mark.cluster
KILLS = int(os.environ.get("MPIDOOCO_KILLS", 4))
VICTIMS = "a rank", "the parent", "mpiexec", "everything"
SETTINGS = FAULTY | {"algorithm": "reduction", "learners": 6, "rounds": 40_000, "ranks": 2}


def choose(job, victim, rng):
    """The process ids to kill: none, if the victim has not started or has ended."""
    processes = job.processes()
    with_ranks = [pid for pid, command in processes.items() if "mpidooco.runtime.rank" in command]
    ranks = [pid for pid in with_ranks if processes[pid][1] == "-m"]
    return {
        "a rank": rng.sample(ranks, min(1, len(ranks))),
        "the parent": [job.process.pid] if job.process.pid in processes else [],
        "mpiexec": [pid for pid in with_ranks if pid not in ranks],
        "everything": list(processes),
    }[victim]


def kill_once(command, folder, victim, delay, in_checkpoint, rng):
    """Returns where the job was when it died, or None if the kill missed."""
    with Job(*command) as job:
        if in_checkpoint:
            until((folder / "checkpoints").exists, "the first checkpoint")
            pids = choose(job, victim, rng)
            time.sleep(delay / 10)
            until(
                lambda: any(folder.glob("checkpoints/*.draft")) or job.process.poll() is not None, "a draft"
            )
        else:
            time.sleep(delay)
            pids = choose(job, victim, rng)
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        status, _ = job.finish()  # which fails on a hang or an orphan
    if status == 0:
        return None
    assert pids, "the job failed by itself"
    if any(folder.glob("checkpoints/*.draft")):
        return "during a checkpoint"
    return "after a checkpoint" if any(folder.glob("checkpoints/*")) else "with no checkpoint"


def test_every_killed_job_ends_with_the_same_result(tmp_path):
    def command(folder):
        return *MPIDOOCO, "run", *flags(out=folder, checkpoint_every=0.01, **SETTINGS)

    whole, began = mpidooco.run(**SETTINGS), time.monotonic()
    assert finish(*command(tmp_path / "timed"))[0] == 0
    duration, rng, places = time.monotonic() - began, random.Random(0), Counter()
    for attempt in range(10 * KILLS):
        folder, done = tmp_path / "run", places.total()
        victim, in_checkpoint = VICTIMS[done % 4], done % 3 == 0
        delay = rng.uniform(0, duration)
        place = kill_once(command(folder), folder, victim, delay, in_checkpoint, rng)
        if place:
            again = (*MPIDOOCO, "resume", folder) if (folder / "settings.json").exists() else command(folder)
            status, output = finish(*again)
            assert status == 0, f"attempt {attempt} killed {victim} {place}: {output}"
            places[place] += 1
        elif delay > duration / 2:
            duration *= 0.9  # the machine may have got quicker
        assert_same(folder, whole)
        shutil.rmtree(folder)
        if places.total() >= KILLS and "during a checkpoint" in places:
            break
    print(dict(places))
    assert places.total() >= KILLS and "during a checkpoint" in places
