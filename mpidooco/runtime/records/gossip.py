"""When learners that step alone average their states: by the clock, or in lockstep."""

import math
import sys
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import msgspec
import networkx as nx

from mpidooco.errors import RunError
from mpidooco.messaging.post import Post
from mpidooco.network.mending import mended
from mpidooco.parallel.failures import Stalled
from mpidooco.parallel.world import World

#: A rank that has not been heard for this many seconds is dropped until it is heard again.
PATIENCE = 3.0
_QUICKEST, _SLOWEST = 0.002, 0.05  # seconds between rounds, with news and without
_SHARE = 0.1  # the most of its time that a rank spends on rounds
_EVENTS = {"dead": "has died", "silent": "is silent", "left": "has left"}


class Sharing(Protocol):
    def tell(self) -> bytes: ...

    def hear(self, messages: Sequence[tuple[float, Any]]) -> None: ...


class _Parcel(msgspec.Struct, array_like=True):
    speaker: int
    listeners: list[int]
    degree: int
    hops: int  # how many more times its news is passed on
    data: bytes


def _link_weight(degree: int, other: int) -> float:
    """Metropolis's rule, which needs only the two ends."""
    return 1 / (1 + max(degree, other))


class Survivors:
    """Gossip by the clock among the ranks that are heard from. Call :meth:`round` whenever it is ``due``."""

    def __init__(
        self, world: World, graph: nx.Graph, hosted: Mapping[int, Sharing], patience: float = PATIENCE
    ) -> None:
        self.world, self.hosted, self.whole, self.graph = world, hosted, graph, graph
        self.post = Post(world, range(world.size), patience)
        self._rank_of = {k: rank for rank in range(world.size) for k in world.hosted(len(graph), rank)}
        #: The hosted learners that have learned something since the last round. The caller adds to it.
        self.news = set(hosted)
        #: The ranks that have been dropped, and why.
        self.dropped: dict[int, str] = {}
        self.due, self.rounds, self.messages, self.bytes = 0.0 if len(graph) > 1 else math.inf, 0, 0, 0
        self._pause, self._settling = _QUICKEST, min(10 + 3 * len(graph), 200)
        self._hops, self._owed = dict.fromkeys(hosted, 0), {k: set[int]() for k in hosted}

    @property
    def leads(self) -> bool:
        """Whether this is the lowest rank that it knows to be live."""
        return all(rank in self.dropped for rank in range(self.world.rank))

    @property
    def quiet(self) -> bool:
        """Whether it has passed on all news, and has heard none for a few rounds."""
        return self.due == math.inf or (not self.news and self._pause > 8 * _QUICKEST)

    def meet(self) -> None:
        """Wait until all ranks are past the set-up's collectives, which a death would still break."""
        while self.post.awaited():
            self.round()
            time.sleep(_QUICKEST)

    def neighbours(self, learner: int) -> list[int]:
        return sorted(self.graph[learner])

    def lost(self, early: bool) -> list[int]:
        """The ranks that are dead or silent and, with ``early``, those that left before their input ended."""
        gone = self.dropped.items()
        return [rank for rank, why in gone if why != "left" or (early and not self.post.peers[rank].finished)]

    def close(self) -> bool:
        """Returns whether all ranks took their leave, so that MPI can end."""
        clean, states = self.post.close(self.post.patience), self.post.state
        self.dropped = {rank: states(rank) for rank in self.post.peers}
        self.due = math.inf
        return clean

    def round(self) -> None:
        """Send each learner's state to the neighbours that lack it, and average with what has come."""
        began, post = time.monotonic(), self.post
        letters = post.collect()
        self._review()
        parcels = [p for _, data in letters for p in msgspec.msgpack.decode(data, type=list[_Parcel])]
        for k in self.news:
            self._owe(k, self._settling)
        self.news.clear()
        sent = self._send(parcels)
        post.beat()
        for k, learner in self.hosted.items():
            if heard := {parcel.speaker: parcel for parcel in parcels if k in parcel.listeners}.values():
                learner.hear([(_link_weight(self.graph.degree[k], p.degree), p.data) for p in heard])
                self._owe(k, max(self._hops[k], *(parcel.hops for parcel in heard)))
        self.rounds += bool(sent or parcels)
        self._pause = _QUICKEST if sent or parcels else min(1.5 * self._pause, _SLOWEST)
        now = time.monotonic()
        self.due = now + max(self._pause, min((now - began) / _SHARE, post.patience / 6))

    def _owe(self, k: int, hops: int) -> None:
        self._hops[k], self._owed[k] = hops, set(self.graph[k]) if hops else self._owed[k]

    def _send(self, here: list[_Parcel]) -> bool:
        outgoing: defaultdict[int, list[_Parcel]] = defaultdict(list)
        for k, owed in self._owed.items():
            listeners: defaultdict[int, list[int]] = defaultdict(list)
            for other in sorted(owed):
                if (rank := self._rank_of[other]) == self.world.rank or not self.post.busy(rank):
                    listeners[rank].append(other)
                    owed.remove(other)
            if listeners and (data := self.hosted[k].tell()):
                self._hops[k] = max(self._hops[k] - 1, 0)
                for rank, theirs in listeners.items():
                    outgoing[rank].append(_Parcel(k, theirs, self.graph.degree[k], self._hops[k], data))
                    self.messages, self.bytes = (
                        self.messages + len(theirs),
                        self.bytes + len(theirs) * len(data),
                    )
        here += outgoing.get(self.world.rank, [])
        for rank in outgoing.keys() - {self.world.rank}:
            self.post.send(rank, msgspec.msgpack.encode(outgoing[rank]))
        return bool(outgoing)

    def _review(self) -> None:
        """Drop the ranks that are gone, and take back those that are heard again."""
        states = {rank: self.post.state(rank) for rank in self.post.peers}
        dropped = {rank: state for rank, state in states.items() if state in _EVENTS}
        if dropped == self.dropped:
            return
        before, earlier, self.dropped = self.graph, self.dropped, dropped
        self.graph = mended(self.whole, [k for k, rank in self._rank_of.items() if rank not in dropped])
        self.news.update(self.hosted)
        for k in self.hosted:
            self._owed[k].clear()
            near = {self._rank_of[other] for other in (*before[k], *self.graph[k])}
            for rank in sorted(near):
                if dropped.get(rank) not in (earlier.get(rank), "left"):
                    event = _EVENTS[dropped[rank]] if rank in dropped else "is back"
                    now = ", ".join(map(str, self.neighbours(k))) or "none"
                    sys.stderr.write(f"learner {k}: rank {rank} {event}; its neighbours are now {now}\n")
                    sys.stderr.flush()


class InStep:
    """Gossip among learners that all play the same rounds, one on each rank. It waits for the neighbours."""

    #: It exchanges in each of the first rounds, and later in one of so many.
    FIRST, STRIDE = 64, 8

    def __init__(self, world: World, graph: nx.Graph, learner: Sharing, timeout: float) -> None:
        self.world, self.graph, self.learner, self.timeout = world, graph, learner, timeout or math.inf
        self.post, self.rounds = Post(world, graph[world.rank], math.inf), 0
        self._inbox = {rank: deque[bytes]() for rank in sorted(self.post.peers)}

    def after(self, t: int) -> None:
        if t > self.FIRST and t % self.STRIDE:
            return
        data = b"." + self.learner.tell()
        for rank in self._inbox:
            self.post.send(rank, data)
        if not self.world.wait(self._done, self.timeout, list(self._inbox)):
            raise Stalled([rank for rank, waiting in self._inbox.items() if not waiting], self.timeout)
        degree = self.graph.degree
        weights = (_link_weight(degree[self.world.rank], degree[rank]) for rank in self._inbox)
        self.learner.hear(
            [(w, box.popleft()[1:]) for w, box in zip(weights, self._inbox.values(), strict=True)]
        )
        self.rounds += 1

    def _done(self) -> bool:
        for rank, data in self.post.collect():
            self._inbox[rank].append(data)
        for rank in self._inbox:
            if self.post.state(rank) == "dead":
                raise RunError(f"rank {rank} has died")
        return all(self._inbox.values()) and not any(map(self.post.busy, self._inbox))
