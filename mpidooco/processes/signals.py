"""The signals that ask a run to stop at a checkpoint. Importing little, it can catch them early."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_STOPS = (signal.SIGUSR1, signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 60

#: The signals caught so far. The round loop looks here between chunks.
received: list[int] = []


def _note(number: int, frame: FrameType | None) -> None:
    if number == signal.SIGINT and number in received:
        raise KeyboardInterrupt
    if number == signal.SIGINT and os.isatty(2):
        os.write(2, b"\nstopping at a checkpoint; press Ctrl-C again to end now\n")
    if number == signal.SIGTERM and number not in received:
        signal.alarm(_GRACE_SECONDS)  # whoever sends this counts on the process ending
    received.append(number)


@contextmanager
def catching(pass_on: bool = False) -> Iterator[None]:
    """Note the signals in :data:`received`, and restore their handlers afterwards.

    With ``pass_on``, Ctrl-C and SIGTERM then reach those handlers, and so still end the caller's program.
    Off the main thread, or inside another such context, it does nothing.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGUSR1) is _note:
        yield
        return
    handlers = {number: signal.signal(number, _note) for number in _STOPS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        caught = set(received)
        received.clear()
        if signal.SIGTERM in caught:
            signal.alarm(0)
    if pass_on:
        for late in caught - {signal.SIGUSR1}:
            signal.raise_signal(late)


@contextmanager
def catching_until_exit() -> Iterator[None]:
    """For a command: a SIGUSR1 that comes after the run is over must not spoil the exit status."""
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    with catching():
        yield
