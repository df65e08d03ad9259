"""``--liars``: the last K learners learn as the others do, but what they tell the honest ones is false.

A lie is made where it is heard. So it can differ by listener, and use what that listener's honest neighbours
said in the same round: the liars collude, and see every message.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError, unknown
from mpidooco.messaging.inbox import Delivery, across
from mpidooco.messaging.stage import Stage, Turn

_LARGEST_SIZE = 1e30


class Known(NamedTuple):
    """What the liars know of one field. The arrays broadcast to ``[m, K, ...]``."""

    true: Array  # what each speaker would have said
    own: Array  # the listener's value
    honest: Array  # where an honest neighbour has spoken
    lying: Array  # where a liar has

    def total(self, values: Array) -> Array:
        """The sum over the honest neighbours."""
        return values.sum(axis=1, where=self.honest, keepdims=True)


def _alie(known: Known, size: float) -> Array:
    """A little is enough (Baruch, Baruch and Goldberg, 2019): a bias that hides in the honest spread."""
    count = 1 + known.honest.sum(axis=1, keepdims=True)
    mean = (known.own + known.total(known.true)) / count
    variance = ((known.own - mean) ** 2 + known.total((known.true - mean) ** 2)) / count
    return mean - size * np.sqrt(variance)


def _dissensus(known: Known, size: float) -> Array:
    """Together the liars cancel the pull of the honest neighbours (He, Karimireddy and Jaggi, 2022)."""
    liars = known.lying.sum(axis=1, keepdims=True).clip(1)
    return known.own - size * known.total(known.true - known.own) / liars


#: Each lie, with its default size.
ATTACKS: dict[str, tuple[Callable[[Known, float], Array], float]] = {
    "flip": (lambda known, size: -size * known.true, 1),
    "constant": (lambda known, size: np.full_like(known.true, size), 100),
    "alie": (_alie, 1.5),
    "dissensus": (_dissensus, 1),
    "nan": (lambda known, _: np.where(known.true > known.own, np.inf, np.nan), 0),
}


@dataclass(frozen=True)
class Liars(Stage):
    """The learners from ``first`` on lie in every field of floats."""

    flag, effect = "--liars", "false"
    distrusts = True

    first: int
    attack: str
    size: float

    @classmethod
    def parse(cls, text: str, first: int) -> "Liars":
        name, colon, given = text.strip().lower().partition(":")
        if name not in ATTACKS:
            raise unknown("attack", name, ATTACKS)
        try:
            size = float(given) if colon else ATTACKS[name][1]
        except ValueError:
            size = math.nan
        if not abs(size) <= _LARGEST_SIZE or (colon and name == "nan"):
            raise InputError(
                f"--attack takes NAME or, except for nan, NAME:SIZE with a number up to {_LARGEST_SIZE:g}; "
                f"not {text!r}"
            )
        return cls(first, name, size)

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
            lie = ATTACKS[self.attack][0](known, self.size)
            if field.kind == "statistic":  # a negative sum of squares would give the liar away
                lie = np.where((lie < 0) & (own >= 0), 0, lie)
            fields[name] = np.where(known.lying, lie, true).astype(true.dtype, copy=False)
        return Delivery(fields, delivery.round)
