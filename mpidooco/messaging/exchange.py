"""The one way that learners talk: each sends a message to its neighbours, and averages what it hears."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.messaging import native
from mpidooco.messaging.fused import Fused
from mpidooco.messaging.message import Field, Message
from mpidooco.messaging.routes import Routes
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
        routes = Routes(network, world)
        self.hosted, self._learners = routes.hosted, len(routes.hosted)
        self.count = 0  # exchanges so far, per learner
        self._fused = Fused(routes, world, stall_timeout or math.inf, silent or world.size == 1)
        self._buffers = self._fused.buffers
        self.reweigh(network.matrix.data)

    def __call__(self, values: Array) -> Array:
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

    def fields(self, **fields: Array | Field) -> SimpleNamespace:
        arrays = [field.values if isinstance(field, Field) else field for field in fields.values()]
        mixed = self(np.concatenate([a if a.ndim == 2 else a.reshape(len(a), -1) for a in arrays], 1))
        means, end = {}, 0
        for name, array in zip(fields, arrays, strict=True):
            start, end = end, end + array.size // self._learners
            means[name] = mixed[:, start:end].copy().reshape(array.shape)
        return SimpleNamespace(**means)

    def average(self, message: Message) -> None:
        if message.learners != self._learners:
            raise self._misshapen()
        buffers = self._buffers.get(message.width) or self._fused.open(message.width)
        if failure := buffers.mix_fields(message.table):
            with self._fused.once_arrived(buffers, failure):
                buffers.mix_fields(message.table)
        self.count += 1

    def gossip(self, z: Any, previous: Any, rows: Array) -> None:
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

    @property
    def traffic(self) -> Array:
        """The messages and bytes that the learners here sent, and the bytes that left the rank."""
        return self._fused.traffic().copy()

    def reweigh(self, weights: Array) -> None:
        """Use these entries of P from now on. Ranks with no live link between them exchange nothing."""
        self._fused.reweigh(weights)

    def close(self) -> None:
        self._fused.close()

    def _misshapen(self) -> ValueError:
        return ValueError(f"an exchange takes one row for each of the {self._learners} learners hosted here")
