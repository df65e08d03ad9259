"""Where the ranks of a job are, and which of them are known to be dead."""

import os
import platform
from collections.abc import Sequence


class Members:
    """From each rank's :func:`own_place`. It needs no message to see a death, but sees only this host."""

    def __init__(self, places: Sequence[tuple[str, int]] = ()) -> None:
        self.hosts = [host for host, _ in places]
        self._local = {
            rank: pid for rank, (host, pid) in enumerate(places) if host == platform.node() and _exists(pid)
        }

    def dead(self) -> list[int]:
        return [rank for rank, pid in self._local.items() if not _exists(pid)]


def own_place() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
