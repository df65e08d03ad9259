"""Trials spread over this machine's cores."""

import os
import signal
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from typing import Any

from mpidooco.analysis.comparing.trials import Trial
from mpidooco.processes import signals
from mpidooco.threads import ONE_THREAD

_IDLE_SECONDS = 10  # after which the worker of a comparison that was killed ends
_for_life = ExitStack()


def work_here(trials: Sequence[Trial], say: Callable[[str], None], comm: Any = None) -> None:
    for trial in trials:
        if not signals.received:
            say(trial.attempt(comm))


def work_apart(trials: Sequence[Trial], say: Callable[[str], None], count: int) -> None:
    """Hand each trial to the next free worker process. A signal to stop is passed on to them.

    Each worker is a pool of its own, because a process that dies breaks its pool. Unlike those of
    ``multiprocessing``, loky's workers do not run the user's script again.
    """
    from loky import BrokenProcessPool, ProcessPoolExecutor  # type: ignore[import-untyped]

    threads = {name: os.environ.get(name, value) for name, value in ONE_THREAD.items()}
    waiting, idle = deque(trials), list[tuple[Any, Future[int]]]()
    busy: dict[Future[str], tuple[Trial, Any, Future[int]]] = {}
    with ExitStack() as pools:
        while busy or (waiting and not signals.received):
            while waiting and len(busy) < count and not signals.received:
                if not idle:
                    pool = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_begin, env=threads)
                    idle.append((pools.enter_context(pool), pool.submit(os.getpid)))
                (pool, process), trial = idle.pop(), waiting.popleft()
                busy[pool.submit(trial.attempt)] = trial, pool, process
            for ended in wait(busy, 0.1, "FIRST_COMPLETED").done:
                trial, pool, process = busy.pop(ended)
                try:
                    say(ended.result())
                    idle.append((pool, process))
                except BrokenProcessPool:
                    if not signals.received:
                        say(trial.fail("its process crashed or was killed"))
            for _, _, process in busy.values() if signals.received else ():
                with suppress(TimeoutError, BrokenProcessPool, ProcessLookupError):
                    os.kill(process.result(0), signal.SIGUSR1)


def _begin() -> None:
    os.dup2(2, 1)  # what a user's class prints is no part of the results
    _for_life.enter_context(signals.catching_until_exit())
