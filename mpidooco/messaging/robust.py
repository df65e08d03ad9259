"""``--robust``: a learner limits how far any B of its neighbours can move it. See docs/robustness.md."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.messaging.inbox import Inbox, across
from mpidooco.messaging.message import Field
from mpidooco.messaging.stage import Stage, Turn
from mpidooco.network.mixing import Network

MOMENTUM = 0.9


@dataclass(frozen=True)
class Robust(Stage):
    """Models are smoothed before they are averaged, and clipped when heard. Statistics are winsorised."""

    flag, effect = "--robust", "clipped"
    distrusts = True

    tolerated: int

    def init(self, turn: Turn) -> State:
        """For each model that is averaged, its last average and the momentum of its changes since."""
        for name, field in turn.fields.items():
            if field.each:
                raise InputError(f"--robust cannot judge the field {name}, which differs by neighbour")
        return State(last=State(), momentum=State())

    def propose(self, state: State, fields: dict[str, Field]) -> dict[str, Field]:
        """Momentum shrinks the honest learners' spread, which is what a liar hides in."""
        smoothed = dict(fields)
        for name, momentum in vars(state.momentum).items():
            last = getattr(state.last, name)
            momentum += (1 - MOMENTUM) * (fields[name].values - last - momentum)
            smoothed[name] = fields[name]._replace(values=last + momentum)
        return smoothed

    def conclude(self, state: State, means: dict[str, Array], turn: Turn) -> None:
        for name, mean in means.items():
            if turn.fields[name].kind == "model":
                setattr(state.last, name, mean.copy())
                if name not in vars(state.momentum):
                    setattr(state.momentum, name, np.zeros_like(mean))

    def screen(self, state: State, inbox: Inbox, turn: Turn) -> Inbox:
        fields = dict(inbox.fields)
        for name, field in turn.fields.items():
            if (heard := inbox[name]).size and heard.dtype.kind in "fiu":
                limit = self._clipped if field.kind == "model" else self._winsorised
                with np.errstate(all="ignore"):
                    fields[name] = limit(field.values[:, None].astype(float), heard, inbox)
        return replace(inbox, fields=fields)

    def _clipped(self, own: Array, heard: Array, inbox: Inbox) -> Array:
        """The farthest neighbours, of up to 2 B times the largest weight, come as near as the next one."""
        pull = (heard - own).reshape(*inbox.live.shape, -1)
        distance = np.sqrt(np.vecdot(pull, pull))
        sound = np.isfinite(distance)
        distance[~sound], pull[~sound] = np.inf, 0
        rows, order = np.arange(len(own))[:, None], np.argsort(-distance, axis=1, kind="stable")
        suspect = 2 * self.tolerated * inbox.weight.max(axis=1, keepdims=True) * (1 + 1e-9)
        trusted = (np.cumsum(inbox.weight[rows, order], axis=1) > suspect) & sound[rows, order]
        radius = distance[rows, order].max(axis=1, where=trusted, initial=0, keepdims=True)
        pull *= np.where(distance > radius, radius / distance, 1)[..., None]
        return own + pull.reshape(heard.shape)

    def _winsorised(self, own: Array, heard: Array, inbox: Inbox) -> Array:
        """Entry by entry, the B largest and the B smallest come as near as the next, or as the own value."""
        sound = across(inbox.live, heard) & np.isfinite(heard)
        heard = np.where(sound, heard, own)
        ordered, rank = np.sort(heard, axis=1), min(self.tolerated, heard.shape[1] - 1)
        low, high = np.minimum(ordered[:, rank, None], own), np.maximum(ordered[:, -1 - rank, None], own)
        return np.minimum(np.maximum(heard, low), high)


def certified_liars(network: Network) -> int:
    """The most liars, anywhere, against which clipped gossip is known to keep the honest learners together.

    With weights of at most w, it needs the honest subgraph's gap to exceed 4 B w, and each liar that is taken
    out of the graph lowers the gap by at most w.
    """
    if network.directed or network.changing or network.learners == 1:
        return 0
    links = network.matrix.tocoo()
    heaviest = links.data[links.row != links.col].max()
    return max(math.ceil(network.gap / (5 * heaviest) - 1e-9) - 1, 0)


def most_clipped(network: Network) -> int:
    """The largest B for which every learner still gives some neighbour a say."""
    links = network.matrix.tocoo()
    links.data = np.where(links.row == links.col, 0, links.data)
    shares = links.sum(axis=1) / np.maximum(links.max(axis=1).toarray().ravel(), 1e-300)
    return max(math.ceil(shares.min() / 2 - 1e-6) - 1, 0)


def caveats(network: Network, liars: int, tolerated: int) -> list[str]:
    """What a user must know of ``--liars`` and ``--robust`` on this graph. The hopeless case is refused."""
    if tolerated > (most := most_clipped(network)):
        raise InputError(
            f"this graph cannot bear --robust {tolerated}: a learner needs over {2 * tolerated} neighbours "
            f"of full weight, or it would trust none. The most here is {most}. Use a denser --graph, such as "
            f"complete with over {5 * tolerated} learners; `mpidooco graph` says what a graph can bear"
        )
    lines = []
    if tolerated > (certified := certified_liars(network)):
        lines.append(
            f"this graph cannot be certified against {tolerated} liar(s), only against {certified}: "
            "--robust limits their pull, but they may keep the honest learners apart"
        )
    first = network.learners - liars
    heard = int((network.matrix[:first, first:] != 0).sum(axis=1).max()) if liars else 0
    if heard > tolerated:
        lines.append(f"a learner hears {heard} liar(s), and cannot withstand them without --robust {heard}")
    return lines
