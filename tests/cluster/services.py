"""A service on real ranks, each of which follows a file."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from records import append, raw_records, read_lines, status, wait_for

from mpidooco.parallel.library import can_survive

NEEDS_ULFM = pytest.mark.skipif(not can_survive(), reason="this MPI has no ULFM")


class Service:
    levels = (3, 8, 20)

    def __init__(self, folder, ranks, process):
        self.folder, self.ranks, self.process, self.fed = folder, ranks, process, 0

    def learners(self):
        return status(self.folder / "run")["learners"]

    def answers(self, learner):
        return read_lines(self.folder / f"out{learner}")

    def count(self, name, learner):
        return (self.folder / f"{name}{learner}").read_bytes().count(b"\n")

    def feed(self, learners, count):
        self.fed += 1
        for k in learners:
            append(self.folder / f"in{k}", raw_records(count, seed=100 * self.fed + k, levels=self.levels))

    def ask(self, learners, count=50):
        """Feed each of them records, and return how many seconds the last answer took."""
        began = time.monotonic()
        self.feed(learners, count)
        wait_for(lambda: all(self.count("out", k) == self.count("in", k) for k in learners), 60)
        return time.monotonic() - began

    def stop(self):
        """Returns the exit status. No rank may be left."""
        self.process.send_signal(signal.SIGUSR1)
        code = self.process.wait(60)
        wait_for(lambda: not any(map(running, self.pids)), 10)
        return code

    def log(self):
        return (self.folder / "log").read_text()


def running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().split(") ")[1][0] != "Z"
    return False


@contextmanager
def serving(folder, ranks, *more, launcher=None, env=None):
    """``launcher`` stands in for `mpidooco serve --ranks N`, and takes the rest of the arguments."""
    for k in range(ranks):
        (folder / f"in{k}").touch()
    start = launcher or [sys.executable, "-m", "mpidooco", "serve", "--ranks", str(ranks)]
    paths = ["--input", "in{learner}", "--output", "out{learner}", "--out", "run"]
    command, began = [*start, *paths, "--target", "y", "--follow", *more], time.time()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    service = Service(folder, ranks, process)
    service.pids = []
    try:
        wait_for(lambda: process.poll() is not None or status(folder / "run").get("time", 0) > began)
        assert process.poll() is None, service.log()
        service.pids = [each["pid"] for each in service.learners()]
        yield service
    finally:
        if process.poll() is None:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
        for pid in filter(running, service.pids):
            os.kill(pid, signal.SIGKILL)
