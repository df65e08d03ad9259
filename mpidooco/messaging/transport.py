"""Moves bytes between ranks, and knows nothing of what they mean."""

from collections.abc import Mapping, Sequence
from typing import Any

from mpidooco.parallel.world import Stalled, World, load_mpi

_TAG = 0x0C1


class Transport:
    def __init__(self, world: World, timeout: float) -> None:
        self.world, self.timeout = world, timeout
        self._open: list[tuple[int, Any]] = []  # each request keeps its buffer alive, also after a stall

    def swap(self, outgoing: Mapping[int, bytes], speakers: Sequence[int]) -> dict[int, bytearray]:
        """Send one message to each of some ranks, and wait for one of any length from each of others."""
        heard: dict[int, bytearray] = {}
        if not outgoing and not speakers:
            return heard
        comm, status = self.world.comm, load_mpi().Status()
        self._open = [(peer, comm.Isend(payload, peer, _TAG)) for peer, payload in outgoing.items()]

        def awaited() -> list[int]:
            for peer in speakers:
                if peer not in heard and (message := comm.Improbe(peer, _TAG, status)):
                    heard[peer] = bytearray(status.Get_count())
                    self._open.append((peer, message.Irecv(heard[peer])))
            self._open = [(peer, request) for peer, request in self._open if not request.Test()]
            return sorted({peer for peer, _ in self._open} | set(speakers) - set(heard))

        if not self.world.wait(lambda: not awaited(), self.timeout, awaited()):
            raise Stalled(awaited(), self.timeout)
        return heard
