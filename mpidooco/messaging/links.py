"""Takes fields along the links that are up, from the learners that speak to those that listen."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mpidooco.arrays import Array
from mpidooco.messaging import wire
from mpidooco.messaging.message import Field
from mpidooco.messaging.neighbours import Neighbours
from mpidooco.messaging.routes import Routes
from mpidooco.messaging.transport import Transport


class _Rows(NamedTuple):
    """Some rows of a field that is the same for all neighbours, and of one with a row for each of them."""

    shared: Array
    each: Array


class Links:
    """A rank sends one message to each rank that hosts a neighbour. A shared row is in it once."""

    def __init__(self, routes: Routes, neighbours: Neighbours, transport: Transport | None) -> None:
        self.routes, self.neighbours, self.transport = routes, neighbours, transport
        self.traffic = np.zeros(3, np.int64)
        # Each entry's place in the flattened [m, K] of its listener and of its speaker, if they are here.
        self._into, self._from = np.full((2, len(routes.speaker)), -1)
        for places, table in ((self._into, neighbours.heard), (self._from, neighbours.told)):
            places[table[table >= 0]] = np.flatnonzero(table >= 0)

    def reweigh(self, weights: Array) -> None:
        (m, degree), up, padded = self.neighbours.shape, weights != 0, np.append(weights, 0.0)
        speaker = self.routes.speaker - self.routes.hosted.start
        told = self.routes.told[up[self.routes.told]]
        self._told = _Rows(speaker[told], self._from[told])
        #: For each place of a listener, the row of a field's own rows followed by those received. -1: none.
        self._source = _Rows(*np.full((2, m * degree), -1))
        local = told[self._into[told] >= 0]
        self._source.shared[self._into[local]] = speaker[local]
        self._source.each[self._into[local]] = self._from[local]
        self._sends: dict[int, _Rows] = {}
        self._receives: dict[int, tuple[int, int]] = {}
        shared, each = m, m * degree
        for route in self.routes.ranks if self.transport else ():
            entries = route.entries[up[route.entries]]
            speakers, order = np.unique(speaker[entries], return_inverse=True)
            if len(entries) and route.sends:
                self._sends[route.peer] = _Rows(speakers, self._from[entries])
            elif len(entries):
                self._receives[route.peer] = len(speakers), len(entries)
                self._source.shared[self._into[entries]] = shared + order
                self._source.each[self._into[entries]] = each + np.arange(len(entries))
                shared, each = shared + len(speakers), each + len(entries)
        #: ``[m, K]``: the speakers' weights, those that will be heard, and the listeners' weights.
        self.weight = padded[self.neighbours.heard]
        self.hearing = self._source.shared.reshape(m, degree) >= 0
        self.telling = padded[self.neighbours.told]
        self.total = np.bincount(
            self.routes.listener[self.routes.heard] - self.routes.hosted.start, weights[self.routes.heard], m
        )

    def carry(self, fields: Mapping[str, Field]) -> dict[str, wire.Rows]:
        """Each field as its listeners get it, ``[m, K, ...]``, with zeros where nothing came."""
        m, degree = self.neighbours.shape
        for name, field in fields.items():
            if field.each and field.values.shape[:2] != (m, degree):
                raise ValueError(
                    f"the field {name} needs the shape [{m}, {degree}, ...] of `setup.neighbours`"
                )
        each = [field.each for field in fields.values()]
        own = [
            f.values.reshape((m * degree, *f.values.shape[2:])) if f.each else f.values
            for f in fields.values()
        ]
        sent = {
            peer: wire.pack(values[rows[e]] for values, e in zip(own, each, strict=True))
            for peer, rows in self._sends.items()
        }
        payloads = self.transport.swap(sent, list(self._receives)) if self.transport else {}
        received = [
            wire.unpack(payloads[peer], own, [counts[e] for e in each])
            for peer, counts in self._receives.items()
        ]
        size = sum(wire.size(values, self._told[e]) for values, e in zip(own, each, strict=True))
        self.traffic += len(self._told.each), size, sum(map(len, sent.values()))
        return {
            name: wire.stack(parts)[self._source[e].reshape(m, degree)]
            for name, e, *parts in zip(fields, each, own, *received, strict=True)
        }
