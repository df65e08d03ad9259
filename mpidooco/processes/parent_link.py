"""A rank's link to the process that started it with ``--ranks``: a local socket that carries lines of JSON.

The parent hands over its own output streams, so that the ranks write to the user's terminal or log while
the launcher's banners go to a file. The link also tells each side at once when the other has died.
"""

import fcntl
import json
import os
import signal
import socket
from typing import Any

from mpidooco.errors import InputError

_line: socket.socket | None = None


def attach(address: str) -> None:
    global _line
    _line = socket.socket(socket.AF_UNIX)
    _line.connect(address)
    _, streams, _, _ = socket.recv_fds(_line, 1, 2)
    for number, stream in zip((1, 2), streams, strict=True):
        os.dup2(stream, number)
        os.close(stream)
    # The parent sends nothing more, so the only event left is its death. SIGIO then ends this process,
    # even from inside MPI or a kernel, where neither a thread nor a Python handler would get to run.
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(_line, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(_line, fcntl.F_SETFL, fcntl.fcntl(_line, fcntl.F_GETFL) | os.O_ASYNC)
    tell(pid=os.getpid())


def attached() -> bool:
    return _line is not None


def tell(**news: Any) -> None:
    if _line is not None:
        _line.sendall(json.dumps(news).encode() + b"\n")


def report(error: BaseException) -> bool:
    """Leave it to the parent to show the error. Returns whether there is a parent."""
    tell(error=str(error), bad_input=isinstance(error, InputError))
    return attached()
