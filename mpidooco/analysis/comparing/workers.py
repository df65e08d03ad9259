"""Trials spread over this machine's cores. As a program, it does each trial that arrives on its input."""

import json
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import msgspec

from mpidooco.analysis.comparing.trials import Trial
from mpidooco.errors import InputError
from mpidooco.processes import signals
from mpidooco.threads import ONE_THREAD


def work_here(trials: Sequence[Trial], say: Callable[[str], None], comm: Any = None) -> None:
    for trial in trials:
        if not signals.received:
            say(trial.attempt(comm))


def work_apart(trials: Sequence[Trial], say: Callable[[str], None], count: int) -> None:
    """Hand each trial to the next free worker process. A signal to stop is passed on to them."""
    waiting = deque(trials)
    started: list[subprocess.Popen[bytes]] = []
    with ThreadPoolExecutor(count) as pool:
        feeders = [pool.submit(_feed, waiting, started, say) for _ in range(count)]
        while wait(feeders, timeout=0.1).not_done:
            if signals.received:
                waiting.clear()
                for worker in started:
                    worker.send_signal(signal.SIGUSR1)
    for feeder in feeders:
        feeder.result()


def _feed(waiting: deque[Trial], started: list[subprocess.Popen[bytes]], say: Callable[[str], None]) -> None:
    """Keep one worker busy. If it dies, its trial has failed, and a new one takes over."""
    path = os.pathsep.join(entry or os.getcwd() for entry in sys.path)
    environment = ONE_THREAD | dict(os.environ) | {"PYTHONPATH": path}
    command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
    with suppress(IndexError):  # the queue has run out
        while waiting:
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, bufsize=0) as worker:
                started.append(worker)
                while reply := _ask(worker, trial := waiting.popleft()):
                    if "error" in reply:
                        waiting.clear()
                        raise InputError(reply["error"])
                    say(reply["line"])
            if not signals.received:
                say(trial.fail(f"its process ended with status {worker.returncode}"))


def _ask(worker: subprocess.Popen[bytes], trial: Trial) -> dict[str, str]:
    assert worker.stdin and worker.stdout
    with suppress(BrokenPipeError):
        worker.stdin.write(msgspec.json.encode(trial) + b"\n")
    return json.loads(worker.stdout.readline() or "{}")


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what a user's class prints is no reply
    with signals.catching_until_exit(), suppress(BrokenPipeError):  # the comparison may have been killed
        for line in sys.stdin.buffer:
            try:
                reply = {"line": msgspec.json.decode(line, type=Trial).attempt()}
            except InputError as error:
                reply = {"error": str(error)}
            replies.write(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    _serve()
