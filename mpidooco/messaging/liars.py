"""``--liars``: the last K learners learn as the others do, but what they tell the honest ones is false.

A lie is made where it is heard. So it can differ by listener, and use what that listener's honest neighbours
said in the same round: the liars collude, and see every message.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.messaging.inbox import Delivery, across
from mpidooco.messaging.stage import Stage, Turn

_CONSTANT = 100.0
_DEVIATIONS = 1.5


class Known(NamedTuple):
    """What the liars know of one field. The arrays broadcast to ``[m, K, ...]``."""

    true: Array  # what each speaker would have said
    own: Array  # the listener's value
    honest: Array  # where an honest neighbour has spoken
    lying: Array  # where a liar has

    def total(self, values: Array) -> Array:
        """The sum over the honest neighbours."""
        return values.sum(axis=1, where=self.honest, keepdims=True)


def _alie(known: Known) -> Array:
    """A little is enough (Baruch, Baruch and Goldberg, 2019): a bias that hides in the honest spread."""
    count = 1 + known.honest.sum(axis=1, keepdims=True)
    mean = (known.own + known.total(known.true)) / count
    variance = ((known.own - mean) ** 2 + known.total((known.true - mean) ** 2)) / count
    return mean - _DEVIATIONS * np.sqrt(variance)


def _dissensus(known: Known) -> Array:
    """Together the liars cancel the pull of the honest neighbours (He, Karimireddy and Jaggi, 2022)."""
    return known.own - known.total(known.true - known.own) / known.lying.sum(axis=1, keepdims=True).clip(1)


ATTACKS: dict[str, Callable[[Known], Array]] = {
    "flip": lambda known: -known.true,
    "constant": lambda known: np.full_like(known.true, _CONSTANT),
    "alie": _alie,
    "dissensus": _dissensus,
    "nan": lambda known: np.where(known.true > known.own, np.inf, np.nan),
}


@dataclass(frozen=True)
class Liars(Stage):
    """The learners from ``first`` on lie in every field of floats."""

    flag, effect = "--liars", "false"
    distrusts = True

    first: int
    attack: str

    def receive(self, state: State, delivery: Delivery, turn: Turn) -> Delivery:
        neighbours, spoke, fields = turn.neighbours, delivery.round > 0, dict(delivery.fields)
        victims = np.array(neighbours.hosted)[:, None] < self.first
        lying, honest = (
            spoke & victims & (neighbours.speakers >= self.first),
            neighbours.speakers < self.first,
        )
        for name, field in turn.fields.items():
            true = fields[name]
            if true.dtype.kind != "f" or not true.size:
                continue
            own = field.values if field.each else field.values[:, None]
            known = Known(true, own, across(spoke & honest, true), across(lying, true))
            lie = ATTACKS[self.attack](known)
            if field.kind == "statistic":  # a negative sum of squares would give the liar away
                lie = np.where((lie < 0) & (own >= 0), 0, lie)
            fields[name] = np.where(known.lying, lie, true).astype(true.dtype, copy=False)
        return Delivery(fields, delivery.round)
