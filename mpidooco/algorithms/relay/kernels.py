"""The compiled round: predict, learn, and pass updates on.

A learner's ``log[i, :ends[i]]`` lists the updates that it has added, each as (its start in the pool, the link
that it came by or -1). A link's message is the log from ``sent[i, k]`` on, less what came by that link.
``filled`` counts the pool's entries, and no fewer updates than any log can come to hold of them.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.algorithms.relay.rule import EXPERTS, absorb, look_ahead, predict, propose
from mpidooco.arrays import Array, lean_kernel, parallel_kernel
from mpidooco.kernel_cache import sources
from mpidooco.problems.losses import built_in
from mpidooco.problems.losses.built_in import lose

#: What :func:`play` does with a round.
SCORE, LEARN, RELAY = range(3)


@lean_kernel
def _note(logs: Any, i: int, at: int, link: int) -> None:
    log, ends, _, _ = logs
    log[i, ends[i], 0], log[i, ends[i], 1] = at, link
    ends[i] += 1


@lean_kernel
def tidy(pool: Any, logs: Any, tree: Array) -> None:
    """Drop the start of each log, and of the pool, that no link of the tree has yet to carry."""
    (numbers, _), (log, ends, sent, filled) = pool, logs
    dropped, filled[1] = filled[0], 0
    for i in range(len(ends)):
        first = ends[i]
        for k in range(tree.shape[1]):
            first = min(first, sent[i, k]) if tree[i, k] else first
        for k in range(tree.shape[1]):
            sent[i, k] -= first * tree[i, k]
        ends[i] -= first
        filled[1] += ends[i]
        for place in range(ends[i]):
            log[i, place, 0], log[i, place, 1] = log[i, first + place, 0], log[i, first + place, 1]
            dropped = min(dropped, log[i, place, 0])
    for i in range(len(ends)):
        for place in range(ends[i]):
            log[i, place, 0] -= dropped
    filled[0] -= dropped
    for entry in range(filled[0]):
        for column in range(1 + 2 * EXPERTS):
            numbers[np.uintp(entry), column] = numbers[np.uintp(dropped + entry), column]


@lean_kernel
def pack(pool: Any, logs: Any, up: Array, lengths: Array, out: Array) -> None:
    """Measure the messages on the links that are ``up``, and write them too unless ``out`` is empty."""
    (numbers, _), (log, ends, sent, _), end = pool, logs, 0
    for i in range(up.shape[0]):
        for k in range(up.shape[1]):
            start = end
            for place in range(sent[i, k], ends[i] if up[i, k] else 0):
                if log[i, place, 1] != k:
                    at = log[i, place, 0]
                    for entry in range(1 + numbers[at, 0] if len(out) else 0):
                        for column in range(1 + 2 * EXPERTS):
                            out[end + entry, column] = numbers[at + entry, column]
                    end += 1 + numbers[at, 0]
            lengths[i, k] = end - start


@lean_kernel
def receive(model: Any, pool: Any, logs: Any, relative: bool, lengths: Array) -> None:
    """Add the messages that lie after the pool's last entry, one for each of the links."""
    filled = logs[3]
    for i in range(lengths.shape[0]):
        for k in range(lengths.shape[1]):
            end = filled[0] + lengths[i, k]
            while filled[0] < end:
                absorb(model, pool, relative, i, filled[0])
                _note(logs, i, filled[0], k)
                filled[0] += 1 + pool[0][filled[0], 0]
                filled[1] += 1


def _play_with(checksum: int) -> Callable[..., tuple[int, int]]:
    """A cached kernel is renewed when its folder or its closure changes: so that holds the losses' folder."""

    @parallel_kernel
    def play(
        model: Any,
        pool: Any,
        logs: Any,
        rows: Any,
        chunk: Any,
        tuning: Any,
        loss: Any,
        scratch: Any,
        tree: Array,
        up: Array,
        far: Array,
        first: int,
        learned: int,
        mode: int,
        judge: int,
    ) -> tuple[int, int]:
        """Play a round for each of ``up``, from the row ``first``, until the pool has to grow.

        Returns the rounds played, and the entries that were sent. ``learned`` rounds came before. In the mode
        RELAY, ``far`` is the other end of each link. A ``judge`` that is not -1 predicts for all learners.
        """
        (log, ends, sent, filled), (numbers, _), (targets, weights, predictions, paid) = logs, pool, chunk
        (code, parameter, l2, batch), (p, losses, slopes, four, said), relative = loss, scratch, tuning[2]
        learners, classes, indptr, entries, _ = len(ends), predictions.shape[1], rows[1], 0, checksum
        for t in range(len(up)):
            start, count = first + t * learners * batch, learners * batch
            needed = (indptr[start + count] - indptr[start]) * classes + count
            if filled[0] + needed > len(numbers) or filled[1] + count > log.shape[1]:
                tidy(pool, logs, tree)
                if 2 * (filled[0] + needed) > len(numbers) or 2 * (filled[1] + count) > log.shape[1]:
                    return t, entries
            for i in range(learners):
                before, penalty = ends[i], l2 * (learned + t)
                for row in range(start + i * batch, start + (i + 1) * batch):
                    at = filled[0]
                    look_ahead(model, rows, row, classes)
                    end = predict(model, pool, rows, row, i if judge < 0 else judge, penalty, at, p, four)
                    lose(code, parameter, p, targets[row : row + 1], losses, slopes)
                    if len(weights):
                        for k in range(EXPERTS + 1):
                            losses[0, k] *= weights[row]
                        for q in range(slopes.shape[1]):
                            slopes[0, q] *= weights[row]
                    paid[row, 0] = losses[0, EXPERTS]
                    for c in range(classes):
                        predictions[row, c] = p[0, EXPERTS * classes + c]
                    if mode != SCORE and not math.isnan(targets[row]):
                        propose(pool, rows, row, tuning, losses, slopes, at, four)
                        _note(logs, i, at, -1)
                        filled[0], filled[1] = end, filled[1] + 1
                for place in range(before, ends[i]):
                    absorb(model, pool, relative, i, log[i, place, 0])
                said[i] = ends[i]  # what it hears in this round goes on in the next
            for i in range(learners if mode == RELAY else 0):
                for k in range(up.shape[2]):
                    if up[t, i, k]:
                        j, back = far[i, k, 0], far[i, k, 1]
                        for place in range(sent[j, back], said[j]):
                            if log[j, place, 1] != back:
                                at = log[j, place, 0]
                                absorb(model, pool, relative, i, at)
                                _note(logs, i, at, k)
                                entries += 1 + numbers[at, 0]
                        sent[j, back] = said[j]
        return len(up), entries

    return play


play = _play_with(int(sources(Path(built_in.__file__).parent)[:15], 16))
