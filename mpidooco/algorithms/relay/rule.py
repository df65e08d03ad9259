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
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mpidooco.arrays import Array, lean_kernel

EXPERTS = 4
ENTRY = np.dtype([("index", "<i4"), ("sums", "<f4", 2 * EXPERTS)])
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


@intrinsic
def _add_eight(_: Any, into: Any, at: Any, source: Any, start: Any) -> Any:
    """Add eight float32 of one flattened array to eight of another, which numba would do one by one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(k: int) -> Any:
            data = context.make_array(signature.args[k])(context, builder, values[k]).data
            vector = ir.VectorType(ir.FloatType(), 2 * EXPERTS)
            return builder.bitcast(builder.gep(data, [values[k + 1]]), vector.as_pointer())

        total = builder.fadd(builder.load(address(0), align=4), builder.load(address(2), align=4))
        builder.store(total, address(0), align=4)

    return types.void(into, types.intp, source, types.intp), emit


@lean_kernel
def predict(model: Any, pool: Any, rows: Any, row: int, i: int, penalty: float, at: int, p: Array) -> int:
    """``p[0]`` gets each expert's predictions and last the mixture's, for learner i.

    The pool's entries after ``at`` get the weights and precisions that they came from. Returns their end.
    """
    slots, _, table, scores, _ = model
    numbers, floats = pool
    values, indptr, indices = rows
    classes, end, total = p.shape[1] // (EXPERTS + 1), at + 1, 0.0
    for c in range(classes):
        for k in range(EXPERTS + 1):
            p[0, k * classes + c] = 0.0
        for e in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            if values[e] == 0:
                continue
            weight, entry = np.uintp(indices[e] * classes + c), np.uintp(end)
            slot, numbers[entry, 0] = np.uintp(slots[weight]), weight
            for k in range(EXPERTS):
                precision = table[slot, i, EXPERTS + k]
                w = table[slot, i, k] / (precision + penalty) if precision > 0 else 0.0
                floats[entry, 1 + k], floats[entry, 1 + EXPERTS + k] = w, precision
                p[0, np.uintp(k * classes + c)] += values[e] * w
            end += 1
    for k in range(EXPERTS):
        share = math.exp(-scores[i, k])
        total += share
        for c in range(classes):
            p[0, EXPERTS * classes + c] += share * p[0, k * classes + c]
    for c in range(classes):
        p[0, EXPERTS * classes + c] /= total
    return end


@lean_kernel
def propose(pool: Any, rows: Any, row: int, tuning: Any, losses: Array, slopes: Array, at: int) -> None:
    """Turn the entries that :func:`predict` left at ``at`` into the row's update."""
    numbers, floats = pool
    values, indptr, _ = rows
    kept, prior, _ = tuning
    first, last = np.uintp(indptr[row]), np.uintp(indptr[row + 1])
    classes, end, norm, count = slopes.shape[1] // (EXPERTS + 1), at + 1, 0.0, 0
    for e in range(first, last):
        norm += values[e] * values[e]
        count += values[e] != 0
    least = prior * norm / max(count, 1)
    for c in range(classes):
        for e in range(first, last):
            if values[e] == 0:
                continue
            entry = np.uintp(end)
            for k in range(EXPERTS):
                scale, g = norm * STEPS[k] ** -2, values[e] * slopes[0, np.uintp(k * classes + c)]
                w, precision = floats[entry, 1 + k], float(floats[entry, 1 + EXPERTS + k])
                rise = math.sqrt(max(kept[k] * precision**2, scale * least) + scale * g * g) - precision
                floats[entry, 1 + k], floats[entry, 1 + EXPERTS + k] = rise * w - g, rise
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
        _add_eight(table, (slot * table.shape[1] + i) * 2 * EXPERTS, floats, entry * (1 + 2 * EXPERTS) + 1)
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
