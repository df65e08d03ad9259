"""A learner that steps alone, and now and then averages its state with its neighbours'."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from mpidooco.algorithms import algorithm_class, choose
from mpidooco.algorithms.base import Setup
from mpidooco.arrays import Array
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.stage import Stage
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World
from mpidooco.plugins import convert_options
from mpidooco.problems.base import Problem
from mpidooco.problems.losses import make_loss
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.pending import Past
from mpidooco.runtime.records.translation import shared_arrays
from mpidooco.settings import NetworkSettings, Settings

Packed = dict[str, tuple[str, list[int], bytes]]
#: Neighbours' states, each after its link's weight and its rounds.
Heard = Sequence[tuple[float, int, dict[str, Array]]]


class OwnPace(Stage):
    """Tells an algorithm that it cannot count on exact mixing. It takes no part in the exchange."""

    flag, effect = "learning at each learner's own pace", "late"


class Engines:
    """Makes engines whose exchange is with nobody."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.name = settings, settings.algorithm
        self._network = make_network(NetworkSettings(), 1)
        self._mix = Exchange(self._network, World())

    @property
    def can_relay(self) -> bool:
        """Whether the settings leave a linear model free to go over to `relay`."""
        settings = self.settings
        free = settings.algorithm == "auto" and not settings.set and settings.domain in (None, "none")
        return free and make_loss(settings.loss or "squared").code is not None

    def make(self, problem: Problem, past: Past, relay: bool = False) -> Engine:
        stages = () if relay else (OwnPace(),)  # it sends no updates: its sums are averaged
        self.name = choose("relay" if relay else self.settings.algorithm, problem, self._network, stages)
        factory, hosted = algorithm_class(self.name), range(1)
        bound = lambda: problem.gradient_bound(hosted)  # noqa: E731
        setup = Setup(problem, self._network, hosted, self.settings.seed, bound, stages)
        engine = Engine(factory(setup, **convert_options(factory, self.settings.set)), self._mix, past)
        self._mix.use(())
        return engine


def packed(arrays: dict[str, Array]) -> Packed:
    return {name: (a.dtype.str, list(a.shape), a.tobytes()) for name, a in arrays.items()}


def unpacked(arrays: Packed) -> dict[str, Array]:
    return {name: np.frombuffer(data, kind).reshape(shape) for name, (kind, shape, data) in arrays.items()}


def shares(rounds: int, heard: Heard) -> tuple[list[tuple[float, dict[str, Array]]], int]:
    """Each state's share in an average, where one that has seen less counts for less, and the new clock.

    The result is a convex combination, so it is stable however old the others are. The clocks are averaged
    too, because the steps must suit the sums.
    """
    heard = [each for each in heard if each[1] and all(np.isfinite(a).all() for a in each[2].values())]
    if not heard:
        return [], rounds
    links = sum(weight for weight, _, _ in heard)
    own = max(1 - links, links / len(heard)) * rounds
    total = own + sum(weight * t for weight, t, _ in heard)
    clock = round((own * rounds + sum(weight * t * t for weight, t, _ in heard)) / total)
    return [(weight * t / total, arrays) for weight, t, arrays in heard], clock


def average(engine: Engine, heard: Heard) -> None:
    others, engine.t = shares(engine.t, heard)
    for name, array in shared_arrays(engine.state).items():
        parts = [(share, arrays[name]) for share, arrays in others if name in arrays]
        array *= max(1 - sum(share for share, _ in parts), 0.0)
        for share, other in parts:
            array += share * other


class PlainSharing:
    """What :class:`Gossip` needs of an engine whose coordinates are the same everywhere."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def tell(self) -> bytes:
        return msgspec.msgpack.encode((self.engine.t, packed(shared_arrays(self.engine.state))))

    def hear(self, messages: Sequence[tuple[float, Any]]) -> None:
        told = ((weight, *msgspec.msgpack.decode(data, type=tuple[int, Packed])) for weight, data in messages)
        average(self.engine, [(weight, t, unpacked(arrays)) for weight, t, arrays in told])
