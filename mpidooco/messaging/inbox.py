"""What a learner has heard from each of its neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.messaging.ragged import Ragged


class Delivery(NamedTuple):
    """What arrives in one exchange."""

    fields: dict[str, Any]  # [m, K, ...]
    round: Array  # [m, K], the exchange in which each message was sent, from 1; 0 where none arrives


@dataclass(frozen=True)
class Inbox:
    """``inbox[name][i, k]`` is that field of the latest message to learner i from its k-th neighbour.

    It is zero until one has come. A :class:`Ragged` field is delivered once, and is empty unless ``fresh``.
    All of it is the caller's to keep.
    """

    fields: Mapping[str, Any]
    round: Array  # [m, K], the exchange in which the message was sent, from 1; 0 if none has come
    fresh: Array  # [m, K], it came in this exchange
    live: Array  # [m, K], the link is up, and a message has come
    weight: Array  # [m, K], the entry of P, or 0 if not live
    own_weight: Array  # [m], the rest of the row of P

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


def file(kept: State, delivery: Delivery, weight: Array, total: Array) -> Inbox:
    """Keep the messages that are newer than those kept. ``total`` is the sum of each row of P."""
    fresh = delivery.round > kept.round
    kept.round = np.maximum(kept.round, delivery.round)
    fields, latest = dict(delivery.fields), vars(kept.fields)
    for name, values in delivery.fields.items():
        if not isinstance(values, Ragged):
            if name not in latest:
                latest[name] = np.zeros_like(values)
            np.copyto(latest[name], values, where=across(fresh, values))
            fields[name] = latest[name].copy()
    weight = weight * (kept.round > 0)
    return Inbox(fields, kept.round.copy(), fresh, weight != 0, weight, total - weight.sum(axis=1))


def across(scalars: Array, like: Array) -> Array:
    """``[m]`` or ``[m, K]``, with axes added so that it multiplies a field."""
    return scalars.reshape(scalars.shape + (1,) * (like.ndim - scalars.ndim))


def weighted_mean(own: Array, heard: Array, inbox: Inbox) -> Array:
    return across(inbox.own_weight, own) * own + (across(inbox.weight, heard) * heard).sum(axis=1)


def neighbour_sum(heard: Array, inbox: Inbox) -> Array:
    return heard.sum(axis=1, where=across(inbox.live, heard))
