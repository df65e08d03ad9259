"""A learner's model once its records hold words or many categories: `relay`'s rule, on a hashed row.

The features are the 2^BITS hashed ones, and then the layout's terms. Each has two sums for each expert,
whose ratio is its weight. So in an average of two learners' sums, the one who knows a feature decides it.
"""

import math
from typing import Any, cast

import numpy as np

from mpidooco.algorithms.relay.algorithm import Relay
from mpidooco.algorithms.relay.rule import EXPERTS, STEPS
from mpidooco.arrays import Array, State
from mpidooco.data.encoding.live.encoder import MAX_TERMS, Encoder
from mpidooco.data.encoding.live.hashed import BITS
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.records.lone import Heard, shares
from mpidooco.runtime.records.translation import Translation
from mpidooco.settings import MAX_DIMENSION

HASHED = 2**BITS
WIDTH = HASHED + MAX_TERMS
#: With more, the model would pass the limit on the dimension.
MOST_CLASSES = MAX_DIMENSION // WIDTH
_LEAST_PRECISION = 1e-6

#: "features" [n], their "sums" [n, outputs, 2 EXPERTS], and the experts' "scores".
Sums = dict[str, Array]


class WideModel:
    def __init__(self, engine: Engine, encoder: Encoder) -> None:
        self.engine, self.encoder = engine, encoder
        self._relay = cast(Relay, engine.algorithm)
        self._outputs = self._relay.classes
        self._alone = np.zeros((1, *self._relay.tree.links.shape), bool)
        self._row = State(t=0, start=0, batch=1, targets=np.zeros(1), weights=np.ones(1))
        self._row.predictions, self._row.row_losses = np.zeros((1, self._outputs)), np.zeros((1, 1))

    def scores(self) -> Array:
        """Of the record that the encoder holds."""
        self._relay.score(self.engine.state, self._feedback(math.nan, 1.0))
        return self._row.predictions[0].copy()

    def step(self, y: float, weight: float) -> None:
        self._relay.steps(self.engine.state, self._feedback(y, weight), self._alone)
        self.engine.t += 1

    def weights(self) -> tuple[Array, Array, Array]:
        """The hashed places in use, and ``[outputs, ...]`` their weights and the terms'."""
        model = self.engine.model.reshape(self._outputs, WIDTH).tocsr()
        places = np.unique(model.indices[model.indices < HASHED])
        return places, model[:, places].toarray(), model[:, HASHED:][:, : len(self.encoder.row)].toarray()

    def sums(self) -> Sums:
        state = self.engine.state
        features = np.unique(state.weights[1 : state.used[0]] // self._outputs)
        sums = state.table[state.slots[self._weights(features)], 0]
        return {"features": features, "sums": sums, "scores": state.scores}

    def add(self, part: Sums, share: float = 1.0) -> None:
        state, weights = self.engine.state, self._weights(part["features"])
        new, used = weights[state.slots[weights] == 0], state.used[0]
        state.slots[new], state.weights[used : used + len(new)] = used + np.arange(len(new)), new
        state.used += len(new)
        state.table[state.slots[weights], 0] += share * part["sums"]
        state.scores += share * part["scores"]
        state.learned = self.engine.t

    def average(self, heard: Heard) -> None:
        state = self.engine.state
        parts, self.engine.t = shares(self.engine.t, heard)
        for array in (state.table[: state.used[0]], state.scores):
            array *= 1 - sum(share for share, _ in parts)
        for share, part in parts:
            self.add(part, share)

    def _weights(self, features: Array) -> Array:
        return features[:, None] * self._outputs + np.arange(self._outputs)

    def _feedback(self, y: float, weight: float) -> Any:
        row, (places, values) = self._row, self.encoder.hashed.entries()
        terms = np.flatnonzero(self.encoder.row != 0)
        columns = np.concatenate((places, HASHED + terms), dtype=np.int32)
        ends = np.array([0, len(columns)], np.int32)
        row.sparse_rows = np.concatenate((values, self.encoder.row[terms])), ends, columns
        row.t, row.targets[0], row.weights[0] = 0, y, weight
        return row


def inherited(weights: Array, rounds: int) -> Sums:
    """From a dense model's ``[outputs, width]``. Each term counts as if it had come in a few rounds."""
    precisions = np.broadcast_to(min(math.sqrt(rounds) / 8, 4.0) / STEPS, (*weights.T.shape, EXPERTS))
    return _sums(HASHED + np.arange(weights.shape[1]), weights.T[..., None], precisions)


def translated(old: Sums, translation: Translation) -> Sums:
    features, (totals, precisions) = old["features"], np.split(old["sums"].astype(float), 2, axis=2)
    weights = np.divide(totals, precisions, out=np.zeros_like(totals), where=precisions > 0)
    hashed, outputs = features < HASHED, len(translation.outputs)
    of_terms = np.zeros((2, translation.old_width, *weights.shape[1:]))
    of_terms[:, features[~hashed] - HASHED] = weights[~hashed], precisions[~hashed]
    term_weights = translation.weights(of_terms[0].T.reshape(EXPERTS, -1)).reshape(EXPERTS, outputs, -1).T
    weights = np.concatenate((translation.scaled(weights[hashed]), term_weights))
    precisions = np.concatenate((precisions[hashed], translation.moved(of_terms[1].T).T))
    if outputs != precisions.shape[1]:
        precisions = precisions.mean(axis=1, keepdims=True).repeat(outputs, axis=1)
    features = np.concatenate((features[hashed], HASHED + np.arange(translation.width)))
    return _sums(features, weights, precisions) | {"scores": old["scores"]}


def _sums(features: Array, weights: Array, precisions: Array) -> Sums:
    precisions = np.maximum(precisions, _LEAST_PRECISION)
    sums = np.concatenate((weights * precisions, precisions), axis=2, dtype=np.float32)
    return {"features": features, "sums": sums, "scores": np.zeros((1, EXPERTS + 2))}
