"""The one way that learners talk: each sends a row to its neighbours, and averages what it hears.

A rank sends one message to each rank that hosts a neighbour, holding the rows that it needs. Learners
on the same rank read each other's rows directly, so one process alone runs the same code with no message.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mpidooco.arrays import Array, bind
from mpidooco.errors import RunError
from mpidooco.messaging import native
from mpidooco.network.mixing import Network
from mpidooco.parallel.world import Stalled, World, load_mpi

_TAG = 0x0C0  # unlikely to be the user's, should they share the communicator


@dataclass
class _Channel:
    """Buffers and persistent requests for rows of one width."""

    plan: Array
    mixed: Array
    mix: Callable[[Array], int]
    gossip: Callable[[Array, Array, Array], int]
    requests: list[Any]
    handles: Array
    statuses: Array


class Exchange:
    """``mix(values)`` is P @ values for the learners hosted here, by one exchange with their neighbours.

    A ``silent`` exchange sends nothing and hears zeros: it serves to compile kernels before a run.
    """

    def __init__(
        self, network: Network, world: World, stall_timeout: float = 0, silent: bool = False
    ) -> None:
        self.network, self.world, self.timeout = network, world, stall_timeout or math.inf
        self.hosted = world.hosted(network.learners)
        self.count = 0  # exchanges so far, per learner
        self._channels: dict[int, _Channel] = {}
        self._checked: Array | None = None
        self._silent = silent or world.size == 1
        self._sent = np.zeros(3, np.int64)
        self._route()
        self.reweigh(network.matrix.data)

    def __call__(self, values: Array) -> Array:
        """The result is a buffer that the next exchange of this width overwrites."""
        if values is not self._checked:  # most algorithms send the same array every round
            values = self._checked = np.ascontiguousarray(values, float)
            _, width = values.shape
            self._latest = self._channels.get(width) or self._open(width)
        channel = self._latest
        if failure := channel.mix(values):
            with self._once_arrived(channel, failure):
                channel.mix(values)
        self.count += 1
        return channel.mixed

    def gossip(self, z: Array, previous: Array, rows: Array) -> None:
        """One exchange per row (a, b, c): z, previous <- a P z + b z + c previous, z. In place."""
        channel = self._channels.get(z.shape[1]) or self._open(z.shape[1])
        while failure := channel.gossip(z, previous, rows):
            done, late, rows = np.split(rows, channel.plan[native.STEP] + [0, 1])
            self.count += len(done)  # now, because a stall is traced to the rank with the lowest count
            with self._once_arrived(channel, failure):
                channel.gossip(z, previous, late)
            self.count += 1
        self.count += len(rows)

    @property
    def traffic(self) -> Array:
        """The messages and bytes that the learners here sent, and the bytes that left the rank."""
        self._book()
        return self._sent.copy()

    def reweigh(self, weights: Array) -> None:
        """Use these entries of P from now on. Ranks with no live link between them exchange nothing."""
        self._book()
        live = weights != 0
        self._links["weight"] = weights[self._heard]
        self._edges = int(live[self._told].sum())
        self._active = [k for k, route in enumerate(self._routes) if live[route.entries].any()]
        self._rows_out = sum(len(self._routes[k].rows) for k in self._active if self._routes[k].sends)
        for channel in self._channels.values():
            self._activate(channel)

    def close(self) -> None:
        self._book()
        for channel in self._channels.values():
            for request in channel.requests:
                request.Free()
        self._channels.clear()
        self._checked = None

    def _route(self) -> None:
        """Work out which rows go to and come from which rank, and where each lies on the wire."""
        world, hosted, entries = self.world, self.hosted, self.network.matrix.tocoo()
        starts = [world.hosted(self.network.learners, rank).start for rank in range(world.size)]
        listener, speaker = (np.searchsorted(starts, index, side="right") - 1 for index in entries.coords)
        self._heard = np.flatnonzero(listener == world.rank)
        self._told = np.flatnonzero((speaker == world.rank) & (entries.row != entries.col))
        self._routes: list[_Route] = []
        # The place of each entry's source: a hosted row, or past those a row of the wire.
        place = entries.col - hosted.start
        outgoing: list[int] = []
        length = 0
        for sends, mine, peers in ((True, self._told, listener), (False, self._heard, speaker)):
            for peer in np.setdiff1d(peers[mine], world.rank):
                between = mine[peers[mine] == peer]
                learners, order = np.unique(entries.col[between], return_inverse=True)
                self._routes.append(_Route(int(peer), sends, range(length, length + len(learners)), between))
                if sends:
                    outgoing.extend(learners - hosted.start)
                else:
                    place[between] = len(hosted) + length + order
                length += len(learners)
        self._routes.sort(key=lambda route: route.sends)  # post the receives first
        self._outgoing, self._wire_rows = outgoing, length
        self._links = np.zeros(len(self._heard), native.LINK)
        self._links["learner"] = entries.row[self._heard] - hosted.start
        self._links["source"] = place[self._heard]

    def _open(self, width: int) -> _Channel:
        plan = np.array([0] * native.OUTGOING + self._outgoing, np.int64)
        wire = np.zeros((self._wire_rows, width))  # the rows sent, then the rows received
        mixed = np.zeros((len(self.hosted), width))
        buffers = plan, self._links, wire, mixed
        kernels = bind(native.mix, buffers, (mixed,)), partial(native.gossip, *buffers)
        channel = self._channels[width] = _Channel(plan, mixed, *kernels, [], np.empty(0), np.empty(0))
        if not self._silent:
            mpi, comm = load_mpi(), self.world.comm
            for route in self._routes:
                start = comm.Send_init if route.sends else comm.Recv_init
                channel.requests.append(start(wire[route.rows.start : route.rows.stop], route.peer, _TAG))
            channel.handles = np.zeros(len(self._routes), f"u{mpi._sizeof(mpi.Request)}")
            channel.statuses = np.zeros(len(self._routes) * mpi._sizeof(mpi.Status), np.uint8)
            plan[native.HANDLES] = channel.handles.ctypes.data
            plan[native.STATUSES] = channel.statuses.ctypes.data
            # Look where the linker does: among preloaded profilers, then in mpi4py's library.
            libraries = ctypes.CDLL(None), ctypes.CDLL(mpi.__file__)
            for slot, name in native.FUNCTIONS.items():
                function = next(getattr(library, name) for library in libraries if hasattr(library, name))
                plan[slot] = ctypes.cast(function, ctypes.c_void_p).value or 0
            self._activate(channel)
        return channel

    def _activate(self, channel: _Channel) -> None:
        if channel.requests:
            # MPICH's handles are ints, which mpi4py widens with their sign: the cast cuts them back.
            handles = np.array([channel.requests[k].handle for k in self._active], np.uint64)
            channel.handles[: len(handles)] = handles.astype(channel.handles.dtype)
            channel.plan[native.REQUESTS] = len(self._active)

    def _book(self) -> None:
        for width, channel in self._channels.items():
            each = self._edges, 8 * width * self._edges, 8 * width * self._rows_out
            self._sent += channel.plan[native.DONE] * np.array(each)
            channel.plan[native.DONE] = 0

    @contextmanager
    def _once_arrived(self, channel: _Channel, code: int) -> Iterator[None]:
        """Wait for the messages that a kernel gave up on. Inside, it averages them and sends nothing."""
        if code == native.BAD_SHAPE:
            raise ValueError(
                f"an exchange takes one row for each of the {len(self.hosted)} learners hosted here"
            )
        if code != native.LATE:
            raise RunError(f"MPI failed in an exchange: {load_mpi().Get_error_string(code)}")

        def awaited() -> list[int]:
            return sorted({self._routes[k].peer for k in self._active if not channel.requests[k].Test()})

        if not self.world.wait(lambda: not awaited(), self.timeout, awaited()):
            raise Stalled(awaited(), self.timeout)
        channel.plan[native.REQUESTS] = 0
        yield
        self._activate(channel)


@dataclass(frozen=True)
class _Route:
    """The message to or from one rank."""

    peer: int
    sends: bool
    rows: range  # of the wire
    entries: Array  # of P that it serves
