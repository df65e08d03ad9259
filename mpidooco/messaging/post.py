"""Bytes between ranks that do not wait for each other, and that may stop or die.

It makes no collective call and names the source of every receive, so under ULFM a death fails only the
requests of that rank, and the communicator needs no repair.
"""

import atexit
import math
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from mpidooco.parallel.library import load_mpi
from mpidooco.parallel.world import World

_TAG = 7001
#: Over TCP, Open MPI can hang for good on a message above 64 KB whose sender dies.
_PIECE = 60_000
#: The first byte of a piece. The last three are sent alone, and say how the rank is.
_MORE, _LAST, _WORKING, _FINISHED, _CLOSED = range(5)
_BEAT_SECONDS = 0.5
_abandoned: list[Any] = []  # MPI may yet use the buffers of requests that never completed


class _Peer:
    def __init__(self) -> None:
        self.buffer, self.partial = bytearray(_PIECE + 1), bytearray()
        self.receive: Any = None
        self.sends: deque[tuple[Any, bytes]] = deque()
        self.heard, self.told = 0.0, -math.inf
        self.finished = self.closed = self.dead = self.told_closed = False


class Post:
    """No call waits, except :meth:`close`. A rank is silent once it has not been heard for ``patience``."""

    def __init__(self, world: World, peers: Iterable[int], patience: float) -> None:
        self.comm, self.patience = world.comm, patience
        self.peers = {rank: _Peer() for rank in peers if rank != world.rank}
        #: Set it when this rank has no more input. The others learn of it with the next sign of life.
        self.finished = False
        self._clock, self._then, self._said = 0.0, time.monotonic(), False
        if self.peers:
            self._mpi = load_mpi()
            self._status = self._mpi.Status()
            atexit.register(self.cancel)
        for rank, peer in self.peers.items():
            peer.receive = self.comm.Irecv(peer.buffer, rank, _TAG)

    def state(self, rank: int) -> str:
        """One of "working", "finished", "silent", "left" or "dead"."""
        peer = self.peers[rank]
        if peer.closed or peer.dead:
            return "left" if peer.closed else "dead"
        if self._clock - peer.heard > self.patience:
            return "silent"
        return "finished" if peer.finished else "working"

    def awaited(self) -> bool:
        """Whether some rank has yet to give its first sign of life."""
        return any(not peer.heard and self.state(rank) == "working" for rank, peer in self.peers.items())

    def busy(self, rank: int) -> bool:
        """Whether it has yet to take the last message. More would only pile up, if it is stopped."""
        return bool(self.peers[rank].sends)

    def send(self, rank: int, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            self._send(rank, _MORE if start + _PIECE < len(data) else _LAST, data[start : start + _PIECE])

    def beat(self) -> None:
        """Give a sign of life to those that are due one."""
        for rank, peer in self.peers.items():
            if self.finished != self._said:
                self._send(rank, _FINISHED)
            elif not peer.sends and self._clock - peer.told > min(_BEAT_SECONDS, self.patience / 4):
                self._send(rank, _FINISHED if self.finished else _WORKING)
        self._said = self.finished

    def collect(self) -> list[tuple[int, bytes]]:
        """The messages that have come, each with its rank."""
        now, letters = time.monotonic(), list[tuple[int, bytes]]()
        self._clock += min(now - self._then, self.patience / 4)  # a longer gap is this rank's own silence
        self._then = now
        for rank, peer in self.peers.items():
            try:
                while peer.receive and peer.receive.Test(self._status):
                    self._take(rank, peer, letters)
                while peer.sends and peer.sends[0][0].Test():
                    peer.sends.popleft()
            except self._mpi.Exception:
                self._bury(peer)
        return letters

    def close(self, seconds: float) -> bool:
        """Take leave of all ranks. Returns whether nothing is left in flight, so that MPI can end."""
        deadline = time.monotonic() + seconds
        self.beat()
        for rank in self.peers:
            self._send(rank, _CLOSED)
        while True:
            self.collect()
            waiting = [peer for peer in self.peers.values() if peer.receive or peer.sends]
            if not waiting or time.monotonic() > deadline:
                self._clock += seconds + self.patience  # those that have not answered are silent
                self.cancel()
                return not waiting and "dead" not in map(self.state, self.peers)
            time.sleep(0.002)

    def cancel(self) -> None:
        atexit.unregister(self.cancel)
        for peer in self.peers.values():
            if peer.receive and not self._mpi.Is_finalized():
                with suppress(self._mpi.Exception):
                    peer.receive.Cancel()
                    peer.receive.Test()
            _abandoned.extend([(peer.buffer, peer.receive, peer.sends)] if peer.receive or peer.sends else [])
            peer.receive, peer.sends, peer.told_closed = None, deque(), True

    def _take(self, rank: int, peer: _Peer, letters: list[tuple[int, bytes]]) -> None:
        kind, peer.heard, peer.receive = peer.buffer[0], self._clock, None
        if kind > _LAST:
            peer.finished, peer.closed = peer.finished or kind == _FINISHED, kind == _CLOSED
        else:
            peer.partial += memoryview(peer.buffer)[1 : self._status.Get_count()]
        if kind == _LAST:
            letters.append((rank, bytes(peer.partial)))
            peer.partial.clear()
        if kind == _CLOSED:
            self._send(rank, _CLOSED)
        else:
            peer.receive = self.comm.Irecv(peer.buffer, rank, _TAG)

    def _send(self, rank: int, kind: int, data: bytes = b"") -> None:
        peer, piece = self.peers[rank], bytes([kind]) + data
        if peer.dead or peer.told_closed:
            return
        peer.told, peer.told_closed = self._clock, kind == _CLOSED
        try:
            peer.sends.append((self.comm.Issend(piece, rank, _TAG), piece))
        except self._mpi.Exception:
            self._bury(peer)

    def _bury(self, peer: _Peer) -> None:
        _abandoned.append((peer.buffer, peer.receive, peer.sends))
        peer.dead, peer.receive, peer.sends = True, None, deque()
