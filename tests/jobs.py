"""For the tests that watch whole jobs from outside."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

from numpy.testing import assert_allclose, assert_array_equal

import mpidooco

TESTS = Path(__file__).parent
TIMEOUT = 180
MPIDOOCO = [sys.executable, "-m", "mpidooco"]
FAULTY = {
    "problem": "drifting-regression",
    "algorithm": "faulty:Faulty",
    "learners": 4,
    "record": "decisions",
}


def flags(**settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def until(condition, what, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.002)
    return found


def checkpoint_round(folder):
    """The round of the checkpoint that the summary names, or 0."""
    with suppress(FileNotFoundError):
        return json.loads((folder / "summary.json").read_text())["checkpoint"] or 0
    return 0


def assert_same(folder, whole, exactly=True):
    """The run in the folder has finished with the results of the uninterrupted one."""
    run = mpidooco.load_run(folder)
    assert run.summary["status"] == "finished"
    assert_array_equal(run.metrics["round"], whole.metrics["round"])
    compare = assert_array_equal if exactly else lambda a, b: assert_allclose(a, b, rtol=1e-9, atol=1e-11)
    compare(run.decisions, whole.decisions)
    compare(run.model, whole.model)
    for column in whole.metrics:
        compare(run.metrics[column], whole.metrics[column])
    for key in ("rounds", "samples", "mean_loss", "exchanges", "messages", "bytes_sent", "world_collectives"):
        compare(run.summary[key], whole.summary[key])


class Job:
    """A command in the background. A mark in its environment finds the processes that descend from it."""

    def __init__(self, *command, env=None, base=os.environ, **options):
        self.mark = uuid.uuid4().hex
        environment = dict(base) | {"PYTHONPATH": str(TESTS), "JOB_MARK": self.mark} | (env or {})
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(
            list(map(str, command)), env=environment, text=True, start_new_session=True, **streams | options
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, 9)
        self.process.__exit__(*error)

    def processes(self):
        """The command line of each, by process id."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self.mark.encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "cmdline").read_text().split("\0")
        return found

    def finish(self):
        """The exit status and the output, once no process is left."""
        output = self.process.communicate(timeout=TIMEOUT)[0]
        until(lambda: not self.processes(), "the last process to end", timeout=30)
        return self.process.returncode, output


def finish(*command, **options):
    with Job(*command, **options) as job:
        return job.finish()


def errors(output):
    return re.findall(r"\bError: .*", output)
