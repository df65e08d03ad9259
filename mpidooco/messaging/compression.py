"""``--compress``: a learner sends a short code of how a field differs from the copy that its neighbours hold.

What the code leaves out stays in the difference, and is sent later. With the copies c, a model is averaged as
z_i + gain sum_j P_ij (c_j - c_i), which keeps the learners' mean on an undirected graph: CHOCO gossip.
A field that may not be rounded is sent whole, and so seldom that it costs less for each number.
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from mpidooco.arrays import Array, State, lean_kernel
from mpidooco.errors import InputError
from mpidooco.messaging.compressors import HALVES, Compressor, Quantiser, Top
from mpidooco.messaging.inbox import Delivery, Inbox, across
from mpidooco.messaging.message import Field
from mpidooco.messaging.stage import Stage, Turn

_WHOLE = "exact fields"  # marks the messages that hold them
_WIDE = 32
_LONGEST_PERIOD = 256
_EASING = 3  # sums change most while they are young, so at first the period is 1 + the exchanges / this


@dataclass(frozen=True)
class Compression(Stage):
    """Models take the compressor's code, and other floats 16 bits. Whole numbers go as they are."""

    flag, effect = "--compress", "approximate"

    compressor: Compressor

    @classmethod
    def parse(cls, text: str) -> "Compression":
        spelled = text.strip().lower()
        if found := re.fullmatch(r"bits:([1-8])", spelled):
            return cls(Quantiser(int(found[1])))
        if (found := re.fullmatch(r"top:([0-9]*\.?[0-9]+(e-[0-9]+)?)", spelled)) and 0 < float(found[1]) <= 1:
            return cls(Top(float(found[1])))
        raise InputError(
            f"--compress takes bits:B, with B from 1 to 8, or top:SHARE, above 0 and at most 1; not {text!r}"
        )

    @property
    def period(self) -> int:
        """In the long run, the whole fields go in one of so many messages."""
        return min(math.ceil(96 / self.compressor.bits), _LONGEST_PERIOD)

    def init(self, turn: Turn) -> State:
        """The copies at both ends. Where links fail they fall out of step, so each link has its own."""
        told, heard, whole = State(), State(), State()
        for name, field in turn.fields.items():
            by_link = (*turn.neighbours.shape, *field.row_shape)
            if _goes_whole(field):
                setattr(whole, name, np.zeros(by_link, field.values.dtype))
            elif field.values.dtype.kind == "f" and all(field.row_shape):
                setattr(heard, name, np.zeros(by_link))
                setattr(told, name, np.zeros(by_link if turn.neighbours.changing else field.values.shape))
        return State(told=told, heard=heard, whole=whole, clock=0, due=0)

    def send(self, state: State, fields: dict[str, Field], turn: Turn) -> dict[str, Field]:
        waiting = vars(state.whole) if state.clock < state.due else {}
        if not waiting:
            state.due = state.clock + min(self.period, 1 + state.clock // _EASING)
        sent = {name: field for name, field in fields.items() if name not in vars(state.told) | waiting}
        state.clock += 1
        for name, copy in vars(state.told).items():
            field, each = fields[name], fields[name].each or turn.neighbours.changing
            compressor = self._compressor(field)
            parts = compressor.encode((field.values[:, None] if each > field.each else field.values) - copy)
            change = compressor.decode(parts, copy.shape[-1])
            copy += change * across(turn.telling != 0, change) if each else change
            sent |= {f"{name} {k}": Field(field.kind, part, each=each) for k, part in enumerate(parts)}
        return sent

    def receive(self, state: State, delivery: Delivery, turn: Turn) -> Delivery:
        """Where nothing came the code is all zeros, which stands for no change."""
        fields = {name: values for name, values in delivery.fields.items() if name in turn.fields}
        for name, copy in vars(state.heard).items():
            parts = [delivery.fields[key] for key in (f"{name} 0", f"{name} 1") if key in delivery.fields]
            copy += self._compressor(turn.fields[name]).decode(parts, copy.shape[-1])
            fields[name] = copy
        for name, copy in vars(state.whole).items():
            fields[_WHOLE] = (delivery.round > 0) & (name in fields)
            if name in fields:
                np.copyto(copy, fields[name], where=across(fields[_WHOLE], copy))
            fields[name] = copy
        return Delivery(fields, delivery.round)

    def aggregate(self, state: State, name: str, inbox: Inbox, turn: Turn) -> Array | None:
        field, heard = turn.fields[name], inbox[name]
        if name in vars(state.whole):  # each message counts once, as it arrives
            weight, own = inbox.weight * (inbox.fresh & inbox[_WHOLE]), field.values
            return (
                own + (across(weight, heard) * (heard - own[:, None])).sum(axis=1)
                if weight.any()
                else own.copy()
            )
        if field.kind != "model" or name not in vars(state.told):
            return None
        own = getattr(state.told, name)
        if turn.neighbours.changing:
            shares = turn.telling / (turn.telling.sum(axis=1, keepdims=True) + 1e-300)
            own = (across(shares, own) * own).sum(axis=1)
        # Against the exact z_i a copy's lag only damps. That gives up the exact mean, so it is for late
        # messages, which keep none, and for coarse codes on directed graphs, where lag feeds circling waves.
        gain, m = self._compressor(field).gain, len(own)
        current = turn.round if gain == 1 or not turn.neighbours.directed else -1
        mean, heard = np.array(field.values, float, order="C"), heard.reshape(*inbox.round.shape, own[0].size)
        _correct(mean.reshape(m, -1), own.reshape(m, -1), heard, inbox.weight, inbox.round, current, gain)
        return mean

    def _compressor(self, field: Field) -> Compressor:
        return self.compressor if field.kind == "model" and field.row_shape else HALVES


def _goes_whole(field: Field) -> bool:
    """A wide statistic does too, since at 16 bits in every message it would outweigh the models."""
    wide = field.kind == "statistic" and field.row_shape[-1:] >= (_WIDE,) and field.values.dtype.kind == "f"
    return field.exact or wide


@lean_kernel
def _correct(z: Array, copy: Array, heard: Array, weight: Array, sent: Array, now: int, gain: float) -> None:
    """z += gain sum_k weight_k (heard_k - copy), with z for the copy where a message was not sent ``now``."""
    for i in range(len(z)):
        for j in range(z.shape[1]):
            pull = 0.0
            for k in range(heard.shape[1]):
                pull += weight[i, k] * (heard[i, k, j] - (copy[i, j] if sent[i, k] == now else z[i, j]))
            z[i, j] += gain * pull
