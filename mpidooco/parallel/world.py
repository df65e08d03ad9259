"""The processes of a job, and the collectives of set-up and control.

No call here blocks inside MPI: all end in :meth:`World.wait`, which has a deadline and lets signals in.
"""

import math
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpidooco.errors import InputError
from mpidooco.parallel.failures import Failure, Lost, Silence, Stalled, is_shared
from mpidooco.parallel.launcher import launch_here, mismatched
from mpidooco.parallel.library import load_mpi
from mpidooco.parallel.members import Members, own_place

Result = TypeVar("Result")

_SPIN_SECONDS = 1e-4  # yielding sooner could cost a whole time slice on a busy machine
_EAGER_SECONDS = 0.01  # after this, a waiting rank leaves the core to one that still parses or compiles
_QUIET_SECONDS = 300
_NEIGHBOUR_SECONDS = 0.1  # a dead rank's neighbours know its round best, so they get to notice first
_PIECE = 2**27  # the most items in one call: MPI's counts and offsets are ints
_abandoned: list[Any] = []  # requests that never completed keep their buffers, which MPI may yet write


class World:
    """The ranks that share a run. Without a communicator it is this process alone, and needs no MPI."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.timeout = math.inf  # of a collective, in seconds
        self.members = Members()

    @property
    def hosts(self) -> list[str]:
        """By rank, after :meth:`introduce`."""
        return self.members.hosts

    def introduce(self) -> None:
        """Learn where the ranks are, so that a wait can tell when one on this host has died."""
        self.members = Members(self.share(own_place()))

    @contextmanager
    def private(self) -> Iterator[None]:
        """Work on a duplicate of the communicator, so that no message of ours matches one of the user's."""
        if self.size == 1:
            yield
            return
        given, (own, request) = self.comm, self.comm.Idup()
        self._complete(request)
        self.comm = own
        try:
            yield
        finally:
            self.comm = given
            own.Free()

    def hosted(self, learners: int, rank: int | None = None) -> range:
        """The consecutive learners that a rank (by default this one) hosts."""
        if learners < self.size:
            raise InputError(f"{self.size} ranks for {learners} learners: every rank needs at least one")
        rank = self.rank if rank is None else rank
        return range(rank * learners // self.size, (rank + 1) * learners // self.size)

    def share(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank. Inside :meth:`together`, raises what another rank raised."""
        if self.size == 1:
            return [value]
        payload = bytearray(pickle.dumps(self.gather(value)))
        length = np.array([len(payload)])
        self._complete(self.comm.Ibcast(length))
        payload = payload if self.rank == 0 else bytearray(int(length[0]))
        for start in range(0, len(payload), _PIECE):
            self._complete(self.comm.Ibcast(memoryview(payload)[start : start + _PIECE]))
        values = pickle.loads(payload)
        for item in values:
            if isinstance(item, Failure):
                raise item.error()
        return values

    def barrier(self) -> None:
        """Wait for every rank. Inside :meth:`together`, raises what another rank raised."""
        self.share(None)

    def together(self, work: Callable[[], Result]) -> Result:
        """Run ``work``, which may call :meth:`share`, on every rank. If it fails on one, it fails on all."""
        if self.size == 1:
            return work()
        try:
            result = work()
        except Silence:
            raise
        except Exception as error:
            if not is_shared(error):
                self.share(Failure(error, self.rank))
            raise
        self.barrier()
        return result

    def from_root(self, work: Callable[[], Result]) -> Result:
        """What ``work`` returns on rank 0, where alone it runs. For use inside :meth:`together`."""
        return self.share(work() if self.rank == 0 else None)[0]

    def on_root(self, work: Callable[[], Result]) -> Result:
        """:meth:`from_root`, for use outside :meth:`together`."""
        return self.together(lambda: self.from_root(work))

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value on rank 0; an empty list elsewhere."""
        if self.size == 1:
            return [value]
        own, lengths = np.frombuffer(pickle.dumps(value), np.uint8), np.zeros(self.size, np.int64)
        length = np.array([len(own)], np.int64)
        self._complete(self.comm.Iallgather(length, lengths))
        joined = np.empty(lengths.sum() if self.rank == 0 else 0, np.uint8)
        for here, piece, counts in self._pieces(lengths):
            self._complete(self.comm.Igatherv(own[here], (joined[piece], counts) if self.rank == 0 else None))
        return [pickle.loads(part.data) for part in np.split(joined, lengths.cumsum()[:-1]) if len(part)]

    def scatter(self, values: Sequence[Any] | None) -> Any:
        """This rank's item of rank 0's values. For use inside :meth:`together`."""
        parts = [pickle.dumps(value) for value in values] if values and self.rank == 0 else []
        lengths = self.share([len(part) for part in parts])[0]
        joined, own = np.frombuffer(b"".join(parts), np.uint8), np.empty(lengths[self.rank], np.uint8)
        if self.size == 1:
            return pickle.loads(joined.data)
        for here, piece, counts in self._pieces(lengths):
            self._complete(self.comm.Iscatterv((joined[piece], counts) if parts else None, own[here]))
        return pickle.loads(own.data)

    def join(self, rows: NDArray[Any], learners: int) -> NDArray[Any]:
        """All learners' rows, on every rank, from the hosted learners' rows."""
        if self.size == 1:
            return rows
        own, joined = np.ascontiguousarray(rows, dtype=float).ravel(), np.empty(learners * rows[0].size)
        lengths = [len(self.hosted(learners, rank)) * rows[0].size for rank in range(self.size)]
        for here, piece, counts in self._pieces(lengths):
            self._complete(self.comm.Iallgatherv(own[here], (joined[piece], counts)))
        return joined.reshape(learners, *rows.shape[1:])

    def reduce(self, values: NDArray[Any], how: Literal["SUM", "MAX"]) -> NDArray[Any]:
        """The sum or the maximum of each entry over the ranks, on every rank."""
        if self.size == 1:
            return values
        own, reduced = values.ravel(), np.empty(values.size, values.dtype)
        for start in range(0, len(own), _PIECE):
            piece = slice(start, start + _PIECE)
            self._complete(self.comm.Iallreduce(own[piece], reduced[piece], getattr(load_mpi(), how)))
        return reduced.reshape(values.shape)

    def wait(self, done: Callable[[], bool], timeout: float, awaited: Sequence[int] = ()) -> bool:
        """Poll ``done``, which drives MPI, until the timeout. Raises :class:`Lost` if a rank dies."""
        waited, before = 0.0, time.monotonic()
        while not done():
            now = time.monotonic()
            waited, before = waited + min(now - before, 1.0), now  # a longer gap: the job was suspended
            if waited < _EAGER_SECONDS:
                if waited > _SPIN_SECONDS:
                    os.sched_yield()
                continue
            gone = self.members.dead()
            # When several are gone the launcher is clearing up, and there is no telling who was first.
            if len(gone) == 1 and (gone[0] in awaited or waited > _NEIGHBOUR_SECONDS) and not done():
                raise Lost(gone[0])
            if waited > timeout:
                return False
            time.sleep(min(waited / 50, 0.002))
        return True

    def _pieces(self, lengths: ArrayLike) -> Iterator[tuple[slice, slice, list[int]]]:
        """Cut the ranks' items, laid end to end. Of each piece: our part, its place, and the counts."""
        bounds = [0, *np.cumsum(lengths).tolist()]
        for start in range(0, bounds[-1], _PIECE):
            cuts = [min(max(bound, start), start + _PIECE) for bound in bounds]
            first, end = (cut - bounds[self.rank] for cut in cuts[self.rank : self.rank + 2])
            yield slice(first, end), slice(start, start + _PIECE), np.diff(cuts).tolist()

    def _complete(self, request: Any) -> None:
        if self.wait(request.Test, min(self.timeout, _QUIET_SECONDS)):
            return
        if self.timeout > _QUIET_SECONDS and self.rank < 2:  # one of the two may be the one waited for
            print(f"rank {self.rank} has waited {_QUIET_SECONDS} s for others", file=sys.stderr, flush=True)
        if not self.wait(request.Test, self.timeout - _QUIET_SECONDS):
            _abandoned.append(request)
            raise Stalled([], self.timeout)


def launched_world(starts_ranks: bool = False) -> World:
    """The launcher's ranks, or this process alone.

    A caller that ``starts_ranks`` of its own is taken to be alone wherever that is in doubt.
    """
    launch = launch_here()
    if launch.size == 1:
        return World()
    vendor, release = load_mpi(start=False).get_vendor()
    if not mismatched(vendor, release[0]):
        world = World(load_mpi().COMM_WORLD)
        if world.size == launch.size or (launch.size is None and world.rank == launch.rank):
            return world
    if starts_ranks and not launch.certain:
        return World()
    raise InputError(
        f"the launcher started {launch.size or 'several'} ranks, but they cannot find each other: "
        f"it does not match {vendor}, the MPI library that mpi4py loaded. "
        "`mpidooco doctor` says how to match them"
    )
