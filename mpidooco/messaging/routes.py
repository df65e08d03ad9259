"""Which entries of P concern a rank, and which other rank is at the far end of each."""

from dataclasses import dataclass

import numpy as np

from mpidooco.arrays import Array
from mpidooco.network.mixing import Network
from mpidooco.parallel.world import World


@dataclass(frozen=True)
class Route:
    """The message to or from one rank."""

    peer: int
    sends: bool
    entries: Array  # of P that it serves, ascending


class Routes:
    """An entry (i, j) of P is a link, on which the listener i hears the speaker j.

    Entries are numbered as in ``network.matrix.data``, by listener and then speaker.
    """

    def __init__(self, network: Network, world: World) -> None:
        self.hosted = world.hosted(network.learners)
        self.listener, self.speaker = network.matrix.tocoo().coords
        starts = [world.hosted(network.learners, rank).start for rank in range(world.size)]
        to, of = (np.searchsorted(starts, end, side="right") - 1 for end in (self.listener, self.speaker))
        #: The rows of P of the learners here, with the diagonal.
        self.heard = np.flatnonzero(to == world.rank)
        #: Their columns, without it.
        self.told = np.flatnonzero((of == world.rank) & (self.listener != self.speaker))
        #: The receives come first, so that they are posted first.
        self.ranks = [
            Route(int(peer), sends, mine[peers[mine] == peer])
            for sends, mine, peers in ((False, self.heard, of), (True, self.told, to))
            for peer in np.setdiff1d(peers[mine], world.rank)
        ]
