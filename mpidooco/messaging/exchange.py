"""The one way that learners talk: each sends a message to its neighbours, and learns what they sent.

An average with no stage on goes through the kernels of fused.py, and all else through channel.py.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.messaging import native
from mpidooco.messaging.channel import Channel
from mpidooco.messaging.fused import Fused
from mpidooco.messaging.inbox import Inbox, neighbour_sum
from mpidooco.messaging.links import Links
from mpidooco.messaging.message import Field, Message, dense, marked
from mpidooco.messaging.neighbours import Neighbours
from mpidooco.messaging.ragged import Ragged
from mpidooco.messaging.routes import Routes
from mpidooco.messaging.stage import Stage
from mpidooco.messaging.transport import Transport
from mpidooco.network.mixing import Network
from mpidooco.parallel.world import World


class Exchange:
    """The ``mix`` that an algorithm is given, which :class:`mpidooco.algorithms.base.Mix` describes.

    A ``silent`` exchange sends nothing and hears zeros: it serves to compile kernels before a run.
    """

    def __init__(
        self, network: Network, world: World, stall_timeout: float = 0, silent: bool = False
    ) -> None:
        self.network, self.world = network, world
        self._routes, timeout, silent = (
            Routes(network, world),
            stall_timeout or math.inf,
            silent or world.size == 1,
        )
        self.hosted, self._learners = self._routes.hosted, len(self._routes.hosted)
        self.count = 0  # exchanges so far, per learner
        self._enclosed_traffic = np.zeros(3, np.int64)
        self._fused = Fused(self._routes, world, timeout, silent)
        self._buffers = self._fused.buffers
        self._rooms: dict[Any, Message] = {}  # for `fields` to copy into, by their shapes
        self._transport = None if silent else Transport(world, timeout)
        self._links: Links | None = None  # made when first needed, since it grows with the largest degree
        self.use(())
        self.reweigh(network.matrix.data)

    def __call__(self, values: Array) -> Array:
        if self._staged:
            return self.fields(values=np.asarray(values, float)).values
        values = np.ascontiguousarray(values, float)
        shape = values.shape
        if shape[0] != self._learners:
            raise self._misshapen()
        if len(shape) != 2:
            return self(values.reshape(shape[0], -1)).reshape(shape)
        buffers, mixed = self._buffers.get(shape[1]) or self._fused.open(shape[1]), np.empty(shape)
        if failure := buffers.mix(values, mixed):
            with self._fused.once_arrived(buffers, failure):
                buffers.mix(values, mixed)
        self.count += 1
        return mixed

    def fields(self, /, **fields: Array | Field) -> SimpleNamespace:
        if self._staged:
            return SimpleNamespace(**self._mean(self._checked(fields)))
        arrays: Any = [f.values if type(f) is Field and not f.each else f for f in fields.values()]
        shapes = tuple([getattr(array, "shape", None) for array in arrays])
        if (message := self._rooms.get(shapes)) is None:
            rooms = {name: np.zeros(f.values.shape) for name, f in dense(self._checked(fields)).items()}
            message = self._rooms[shapes] = Message(**rooms)
        for k, room in enumerate(message.outs):
            room[...] = arrays[k]
        self.average(message)
        for k, name in enumerate(fields):
            fields[name] = message.outs[k].copy()
        return SimpleNamespace(**fields)

    def average(self, message: Message) -> None:
        if message.learners != self._learners:
            raise self._misshapen()
        if self._staged:
            for out, mean in zip(message.outs, self._mean(message.fields).values(), strict=True):
                out[...] = mean
            return
        buffers = self._buffers.get(message.width) or self._fused.open(message.width)
        if failure := buffers.mix_fields(message.table):
            with self._fused.once_arrived(buffers, failure):
                buffers.mix_fields(message.table)
        self.count += 1

    def gossip(self, z: Any, previous: Any, rows: Array) -> None:
        if self._staged:
            return self._gossip_staged(z, previous, rows)
        if type(z) is Message:
            if not z.learners == previous.learners == self._learners:
                raise self._misshapen()
            buffers = self._buffers.get(z.width) or self._fused.open(z.width)
            kernel, z, previous = buffers.gossip_fields, z.table, previous.table
        else:
            buffers = self._buffers.get(z.shape[1]) or self._fused.open(z.shape[1])
            kernel = buffers.gossip
        while failure := kernel(z, previous, rows):
            done, late, rows = np.split(rows, buffers.plan[native.STEP] + [0, 1])
            self.count += len(done)  # now, because a stall is traced to the rank with the lowest count
            with self._fused.once_arrived(buffers, failure):
                kernel(z, previous, late)
            self.count += 1
        self.count += len(rows)

    def each(self, /, **fields: Array | Ragged | Field) -> Inbox:
        inbox = self._channel().hear(self._checked(fields), self.count + 1)
        self.count += 1
        return inbox

    def sum(self, values: Array) -> Array:
        inbox = self.each(values=values)
        return neighbour_sum(inbox["values"], inbox)

    @property
    def up(self) -> Array:
        """``[m, K]``: the links that will carry the next exchange's message."""
        return self._channel().links.telling != 0

    # For the runtime.

    @property
    def enclosed(self) -> bool:
        """Whether messages stay in this process and pass no stage, so that a kernel may deliver them."""
        return self.world.size == 1 and not self._staged

    def count_enclosed(self, up: Array, size: int) -> None:
        """Count the exchanges that it made on the links ``up[rounds, m, K]``, of so many bytes in all."""
        self.count += len(up)
        self._enclosed_traffic[:2] += int(np.count_nonzero(up)), size

    def use(self, stages: Sequence[Stage]) -> None:
        """Start afresh, with these stages."""
        self._stages, self._staged, self._state = stages, bool(stages), State()

    def snapshot(self) -> State:
        """The inbox, and the stages' states."""
        return self._state

    def restore(self, saved: State) -> None:
        self._state = saved

    @property
    def traffic(self) -> Array:
        """The messages and bytes that the learners here sent, and the bytes that left the rank."""
        return self._fused.traffic() + self._enclosed_traffic + (self._links.traffic if self._links else 0)

    def reweigh(self, weights: Array) -> None:
        """Use these entries of P from now on. Ranks with no live link between them exchange nothing."""
        self._weights = weights
        self._fused.reweigh(weights)
        if self._links:
            self._links.reweigh(weights)

    def close(self) -> None:
        self._fused.close()

    def _channel(self) -> Channel:
        if not self._links:
            self._links = Links(self._routes, Neighbours(self.network, self.hosted), self._transport)
            self._links.reweigh(self._weights)
        return Channel(self._links, self._stages, self._state)

    def _mean(self, fields: dict[str, Field]) -> dict[str, Array]:
        means = self._channel().mean(fields, self.count + 1)
        self.count += 1
        return means

    def _gossip_staged(self, z: Any, previous: Any, rows: Array) -> None:
        now, before = (m.fields if isinstance(m, Message) else self._checked({"z": m}) for m in (z, previous))
        for a, b, c in rows:
            for new, old, mean in zip(now.values(), before.values(), self._mean(now).values(), strict=True):
                new.values[...], old.values[...] = (
                    a * mean + b * new.values + c * old.values,
                    new.values.copy(),
                )

    def _checked(self, given: Any) -> dict[str, Field]:
        fields = marked(given)
        if any(field.values.shape[:1] != (self._learners,) for field in fields.values()):
            raise self._misshapen()
        return fields

    def _misshapen(self) -> ValueError:
        return ValueError(f"an exchange takes one row for each of the {self._learners} learners hosted here")
