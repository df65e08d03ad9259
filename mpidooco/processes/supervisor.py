"""The parent's end of the ranks' links: it passes on a request to stop, and sees who fails first."""

import json
import math
import os
import selectors
import signal
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mpidooco.errors import InputError, RunError
from mpidooco.processes import signals
from mpidooco.processes.faults import KILLED

_TICK_SECONDS = 0.05
_REPORT_SECONDS = 0.5  # for a survivor to report a death: it knows the round better
_EXIT_SECONDS = 5
_LAST_SECONDS = 15  # for the rest of a service to end, once one rank has: one may be stopped for good


@dataclass
class _Rank:
    line: socket.socket
    news: dict[str, Any] = field(default_factory=dict)
    unread: bytes = b""
    asked_to_stop: bool = False

    def signal(self, number: int) -> None:
        if "pid" in self.news:
            with suppress(ProcessLookupError):
                os.kill(self.news["pid"], number)


class Supervisor:
    def __init__(self, launcher: "subprocess.Popen[bytes]", door: socket.socket) -> None:
        self.launcher, self.door = launcher, door
        self.selector = selectors.DefaultSelector()
        self.selector.register(door, selectors.EVENT_READ)
        self.ranks: list[_Rank] = []  # those alive
        self.finished, self.stopped = 0, False
        self.reported: Exception | None = None
        self.death: Exception | None = None
        self.deadline = math.inf

    def watch(self) -> Exception | None:
        """Until the job is over. Returns its failure, if a rank reported one or died."""
        while time.monotonic() < self.deadline:
            over = self.launcher.poll() is not None
            events = self.selector.select(0 if over else _TICK_SECONDS if self.ranks else 0.005)
            for key, _ in events:
                self._hear(key.data) if key.data else self._admit()
            if over and not events:
                break
            for rank in self.ranks:
                if signals.received and "pid" in rank.news and not rank.asked_to_stop:
                    rank.signal(signal.SIGUSR1)
                    rank.asked_to_stop = True
        return self.reported or self.death

    def close(self) -> None:
        """Leave no process behind."""
        self.selector.close()
        self.door.close()
        for rank in self.ranks:
            rank.signal(signal.SIGKILL)
            rank.line.close()
        for end in (self.launcher.terminate, self.launcher.kill):
            try:
                self.launcher.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                end()
        self.launcher.wait()

    def _admit(self) -> None:
        rank = _Rank(self.door.accept()[0])
        with suppress(ConnectionError):
            socket.send_fds(rank.line, [b"."], [1, 2])
        self.selector.register(rank.line, selectors.EVENT_READ, rank)
        self.ranks.append(rank)

    def _hear(self, rank: _Rank) -> None:
        received = b""
        with suppress(ConnectionError):
            received = rank.line.recv(2**16)
        *lines, rank.unread = (rank.unread + received).split(b"\n")
        for line in lines:
            rank.news |= json.loads(line)
        if "error" in rank.news and self.reported is None:
            self.reported = (InputError if rank.news["bad_input"] else RunError)(rank.news["error"])
        if not received:
            self._part(rank)

    def _part(self, rank: _Rank) -> None:
        self.selector.unregister(rank.line)
        self.ranks.remove(rank)
        rank.line.close()
        if "done" in rank.news:
            self.finished += 1
            self.stopped |= rank.news.get("stopped", False)
            if "survivable" in rank.news and (signals.received or "error" not in rank.news):
                self.deadline = min(self.deadline, time.monotonic() + _LAST_SECONDS)
        elif rank.news.get("survivable"):
            self.death = self.death or RunError(f"{rank.news['place']}: {KILLED}")
        elif self.death is None:
            self.death = RunError(f"{rank.news.get('place', 'a rank, in set-up')}: {KILLED}")
            self.deadline = time.monotonic() + (0 if self.reported else _REPORT_SECONDS)
