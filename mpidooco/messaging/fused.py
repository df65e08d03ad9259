"""The weighted mean of dense fields with no stage between: one kernel packs, sends, waits and sums.

A rank sends one message to each rank that hosts a neighbour, holding the rows that it needs. Learners
on the same rank read each other's rows directly, so one process alone runs the same code with no message.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from mpidooco.arrays import Array, bind
from mpidooco.errors import RunError
from mpidooco.messaging import native
from mpidooco.messaging.routes import Routes
from mpidooco.parallel.world import Stalled, World, load_mpi

_TAG = 0x0C0  # unlikely to be the user's, should they share the communicator


class Buffers:
    """The wire, the persistent requests and the kernels for messages of one width."""

    def __init__(self, plan: Array, links: Array, wire: Array, scratch: Array) -> None:
        self.plan, self.wire, self.scratch = plan, wire, scratch
        plan[native.WIRE : native.OUTGOING] = wire.ctypes.data, len(wire), scratch.ctypes.data, *scratch.shape
        self.mix = bind(native.mix, (plan, links), (scratch, scratch))
        self.mix_fields = bind(native.mix_fields, (plan, links), (np.zeros((2, 3), np.int64),))
        self.gossip = partial(native.gossip, plan, links)
        self.gossip_fields = partial(native.gossip_fields, plan, links)
        self.requests: list[Any] = []
        self.handles = self.statuses = np.empty(0)


class Fused:
    """Keeps the :class:`Buffers` of each width, and counts what they send."""

    def __init__(self, routes: Routes, world: World, timeout: float, silent: bool) -> None:
        self.routes, self.world, self.timeout, self.silent = routes, world, timeout, silent
        self.buffers: dict[int, Buffers] = {}
        self._sent = np.zeros(3, np.int64)
        self._lay_out()

    def open(self, width: int) -> Buffers:
        plan = np.array([0] * native.OUTGOING + self._outgoing, np.int64)
        wire, scratch = np.zeros((self._wire_rows, width)), np.zeros((len(self.routes.hosted), width))
        buffers = self.buffers[width] = Buffers(plan, self._links, wire, scratch)
        if not self.silent:
            mpi, comm = load_mpi(), self.world.comm
            for route, rows in zip(self.routes.ranks, self._rows, strict=True):
                start = comm.Send_init if route.sends else comm.Recv_init
                buffers.requests.append(start(wire[rows.start : rows.stop], route.peer, _TAG))
            buffers.handles = np.zeros(len(self._rows), f"u{mpi._sizeof(mpi.Request)}")
            buffers.statuses = np.zeros(len(self._rows) * mpi._sizeof(mpi.Status), np.uint8)
            plan[native.HANDLES] = buffers.handles.ctypes.data
            plan[native.STATUSES] = buffers.statuses.ctypes.data
            # Look where the linker does: among preloaded profilers, then in mpi4py's library.
            libraries = ctypes.CDLL(None), ctypes.CDLL(mpi.__file__)
            for slot, name in native.FUNCTIONS.items():
                function = next(getattr(library, name) for library in libraries if hasattr(library, name))
                plan[slot] = ctypes.cast(function, ctypes.c_void_p).value or 0
            self._activate(buffers)
        return buffers

    def reweigh(self, weights: Array) -> None:
        self.traffic()
        live, ranks = weights != 0, self.routes.ranks
        self._links["weight"] = weights[self.routes.heard]
        self._edges = int(live[self.routes.told].sum())
        self._active = [k for k, route in enumerate(ranks) if live[route.entries].any()]
        self._rows_out = sum(len(self._rows[k]) for k in self._active if ranks[k].sends)
        for buffers in self.buffers.values():
            self._activate(buffers)

    def traffic(self) -> Array:
        for width, buffers in self.buffers.items():
            each = self._edges, 8 * width * self._edges, 8 * width * self._rows_out
            self._sent += buffers.plan[native.DONE] * np.array(each)
            buffers.plan[native.DONE] = 0
        return self._sent

    def close(self) -> None:
        self.traffic()
        for buffers in self.buffers.values():
            for request in buffers.requests:
                request.Free()
        self.buffers.clear()

    @contextmanager
    def once_arrived(self, buffers: Buffers, code: int) -> Iterator[None]:
        """Wait for the messages that a kernel gave up on. Inside, it averages them and sends nothing."""
        if code == native.BAD_SHAPE:
            raise ValueError(
                "`previous` must have the shape of what is gossiped, with a row for each learner"
            )
        if code != native.LATE:
            raise RunError(f"MPI failed in an exchange: {load_mpi().Get_error_string(code)}")

        def awaited() -> list[int]:
            return sorted({self.routes.ranks[k].peer for k in self._active if not buffers.requests[k].Test()})

        if not self.world.wait(lambda: not awaited(), self.timeout, awaited()):
            raise Stalled(awaited(), self.timeout)
        buffers.plan[native.REQUESTS] = 0
        yield
        self._activate(buffers)

    def _lay_out(self) -> None:
        """Give each route its rows of the wire: first those sent, then those received."""
        routes, first = self.routes, self.routes.hosted.start
        place = (
            routes.speaker - first
        )  # of each entry's source: a hosted row, or past those a row of the wire
        self._outgoing: list[int] = []
        self._rows, self._wire_rows = [range(0)] * len(routes.ranks), 0
        for k, route in sorted(enumerate(routes.ranks), key=lambda item: not item[1].sends):
            speakers, order = np.unique(routes.speaker[route.entries], return_inverse=True)
            self._rows[k] = range(self._wire_rows, self._wire_rows + len(speakers))
            if route.sends:
                self._outgoing.extend(speakers - first)
            else:
                place[route.entries] = len(routes.hosted) + self._wire_rows + order
            self._wire_rows += len(speakers)
        self._links = np.zeros(len(routes.heard), native.LINK)
        self._links["learner"] = routes.listener[routes.heard] - first
        self._links["source"] = place[routes.heard]

    def _activate(self, buffers: Buffers) -> None:
        if buffers.requests:
            # MPICH's handles are ints, which mpi4py widens with their sign: the cast cuts them back.
            handles = np.array([buffers.requests[k].handle for k in self._active], np.uint64)
            buffers.handles[: len(handles)] = handles.astype(buffers.handles.dtype)
            buffers.plan[native.REQUESTS] = len(self._active)
