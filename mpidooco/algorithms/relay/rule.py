"""The update rule: four copies of FTRL-Proximal with AdaGrad's steps (McMahan, 2011), mixed by their losses.

For each weight an expert keeps two sums, and plays their ratio: ``total / (precision + penalty)``. An update
only adds to them, so learners that have heard the same updates, in any order, hold the same model.

``table[slots[weight], learner]`` is the four totals and then the four precisions. A weight gets a slot when
it is first updated, and slot 0 stays zero. An update is consecutive entries of a pool, each an integer and
eight floats: first (the number of entries that follow, the experts' losses), then (weight, what to add).
``numbers`` and ``floats`` are the pool as either type.
"""

import math
from typing import Any

import numpy as np

from mpidooco.algorithms.relay import lanes
from mpidooco.algorithms.relay.lanes import add_to, if_positive, load, maximum, prefetch, sqrt, store
from mpidooco.arrays import Array, lean_kernel

EXPERTS = lanes.COUNT
_SUMS, _WORDS = 2 * EXPERTS, 1 + 2 * EXPERTS
_LINE, _MOST_FETCHED = 16, 128  # floats
ENTRY = np.dtype([("index", "<i4"), ("sums", "<f4", _SUMS)])
#: Each expert's step, over the row's norm, and how many updates of a weight its step size remembers.
STEPS = np.array([0.3, 0.9, 2.2, 4.0])
MEMORIES = np.array([2.0**20, 2.0**12, 2.0**20, 2.0**7])
#: A new weight's precision is as after this share of an ordinary update.
PRIOR = 0.1
#: An expert's score rises by this times its loss, and is never further than this behind the best.
RATE, MOST_BEHIND = 0.5, 12.0
#: After the experts' scores come the mean of the least loss, and the updates that it is over.
MEAN, HEARD = EXPERTS, EXPERTS + 1
MEAN_OVER = 1000.0


@lean_kernel
def look_ahead(model: Any, rows: Any, row: int, classes: int) -> None:
    """Start to fetch the next row's sums, which all learners will soon add to, and the slots after."""
    (slots, _, table, _, _), (_, indptr, indices) = model, rows
    last, size = len(indptr) - 1, table.shape[1] * _SUMS
    middle = np.uintp(indptr[min(row + 2, last)])
    for e in range(middle, np.uintp(indptr[min(row + 3, last)])):
        prefetch(slots, indices[e] * classes)
    for e in range(np.uintp(indptr[row + 1]), middle):
        place = slots[np.uintp(indices[e] * classes)] * size
        for line in range(place, place + min(size, _MOST_FETCHED), _LINE):
            prefetch(table, line)


@lean_kernel
def predict(
    model: Any, pool: Any, rows: Any, row: int, i: int, penalty: float, at: int, p: Array, four: Array
) -> int:
    """``p[0]`` gets each expert's predictions and last the mixture's, for learner i. ``four`` is scratch.

    The pool's entries after ``at`` get the weights and precisions that they came from. Returns their end.
    """
    (slots, _, table, scores, _), (numbers, floats), (values, indptr, indices) = model, pool, rows
    classes, end, total = p.shape[1] // (EXPERTS + 1), at + 1, 0.0
    for c in range(classes):
        predictions = 0.0 * load(STEPS, 0)
        for e in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            if values[e] != 0:
                weight = numbers[np.uintp(end), 0] = indices[e] * classes + c
                place = (slots[np.uintp(weight)] * table.shape[1] + i) * _SUMS
                precision = load(table, place + EXPERTS)
                w = if_positive(precision, load(table, place) / (precision + penalty))
                store(floats, end * _WORDS + 1, w)
                store(floats, end * _WORDS + 1 + EXPERTS, precision)
                predictions = predictions + values[e] * w
                end += 1
        store(four, 0, predictions)
        for k in range(EXPERTS):
            p[0, k * classes + c] = four[k]
        p[0, EXPERTS * classes + c] = 0.0
    for k in range(EXPERTS):
        share = math.exp(-scores[i, k])
        total += share
        for c in range(classes):
            p[0, EXPERTS * classes + c] += share * p[0, k * classes + c]
    for c in range(classes):
        p[0, EXPERTS * classes + c] /= total
    return end


@lean_kernel
def propose(
    pool: Any, rows: Any, row: int, tuning: Any, losses: Array, slopes: Array, at: int, four: Array
) -> None:
    """Turn the entries that :func:`predict` left at ``at`` into the row's update."""
    (numbers, floats), (values, indptr, _), (memory, prior, _) = pool, rows, tuning
    first, last = np.uintp(indptr[row]), np.uintp(indptr[row + 1])
    classes, end, norm, count = slopes.shape[1] // (EXPERTS + 1), at + 1, 0.0, 0
    for e in range(first, last):
        norm += values[e] * values[e]
        count += values[e] != 0
    kept, scale = load(memory, 0), norm / (load(STEPS, 0) * load(STEPS, 0))
    least = scale * (prior * norm / max(count, 1))
    for c in range(classes):
        for k in range(EXPERTS):
            four[k] = slopes[0, k * classes + c]
        slope = load(four, 0)
        for e in range(first, last):
            if values[e] != 0:
                place = end * _WORDS + 1
                w, precision, g = load(floats, place), load(floats, place + EXPERTS), values[e] * slope
                rise = sqrt(maximum(kept * precision * precision, least) + scale * g * g) - precision
                store(floats, place, rise * w - g)
                store(floats, place + EXPERTS, rise)
                end += 1
    numbers[at, 0] = end - at - 1
    for k in range(EXPERTS):
        floats[at, 1 + k], floats[at, 1 + EXPERTS + k] = losses[0, k], 0.0


@lean_kernel
def absorb(model: Any, pool: Any, relative: bool, i: int, at: int) -> None:
    """Learner i adds the update at ``at``. Losses are ``relative`` to their mean where they have a unit."""
    slots, weights, table, scores, used = model
    numbers, floats = pool
    for entry in range(at + 1, at + 1 + numbers[at, 0]):
        weight = np.uintp(numbers[np.uintp(entry), 0])
        slot = slots[weight]
        if not slot:
            slot = slots[weight] = used[0]
            weights[slot], used[0] = weight, slot + 1
        add_to(table, (slot * table.shape[1] + i) * _SUMS, floats, entry * _WORDS + 1)
    rate, best = RATE, math.inf
    if relative:
        least = min(floats[at, 1], floats[at, 2], floats[at, 3], floats[at, 4])
        scores[i, HEARD] = min(scores[i, HEARD] + 1, MEAN_OVER)
        scores[i, MEAN] += (least - scores[i, MEAN]) / scores[i, HEARD]
        rate = RATE / (4 * scores[i, MEAN] + 1e-30)
    for k in range(EXPERTS):
        scores[i, k] += rate * floats[at, 1 + k]
        best = min(best, scores[i, k])
    for k in range(EXPERTS):
        scores[i, k] = min(scores[i, k] - best, MOST_BEHIND)


@lean_kernel
def mixed(table: Array, shares: Array, penalty: float, out: Array) -> None:
    """``out[learner, slot]`` gets the weights that :func:`predict` amounts to."""
    for slot in range(len(table)):
        for i in range(table.shape[1]):
            w = 0.0
            for k in range(EXPERTS):
                precision = table[slot, i, EXPERTS + k]
                w += shares[i, k] * table[slot, i, k] / (precision + penalty) if precision > 0 else 0.0
            out[i, slot] = w
