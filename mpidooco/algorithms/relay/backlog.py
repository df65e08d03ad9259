"""The updates that some link has yet to carry. Learners in one process share one copy of each."""

from typing import Any

import numpy as np

from mpidooco.algorithms.relay import kernels
from mpidooco.algorithms.relay.rule import ENTRY
from mpidooco.arrays import Array, State
from mpidooco.messaging.ragged import Ragged

#: The least room in the pool, which then stays in the cache, and in a log.
POOL_ENTRIES, LOG_UPDATES = 2**14, 2**11
_WORDS = ENTRY.itemsize // 4


def empty(learners: int, degree: int) -> State:
    """The arrays that :mod:`kernels` describes."""
    return State(
        pool=np.empty((0, _WORDS), np.int32),
        log=np.empty((learners, 0, 2), np.int32),
        ends=np.zeros(learners, np.int64),
        sent=np.zeros((learners, degree), np.int64),
        filled=np.zeros(2, np.int64),
    )


def arguments(backlog: State) -> tuple[Any, Any]:
    """The kernels' ``pool`` and ``logs``."""
    logs = backlog.log, backlog.ends, backlog.sent, backlog.filled
    return (backlog.pool, backlog.pool.view(np.float32)), logs


def make_room(backlog: State, tree: Array, entries: int, updates: int) -> None:
    """Forget what every link has carried, and leave room for at least so much more."""
    kernels.tidy(*arguments(backlog), tree)
    (held, waiting), pool, log = backlog.filled.tolist(), backlog.pool, backlog.log
    if (room := max(POOL_ENTRIES, 4 * (held + entries))) > len(pool):
        backlog.pool = np.empty((2 * room - POOL_ENTRIES, _WORDS), np.int32)
        backlog.pool[:held] = pool[:held]
    if (room := max(LOG_UPDATES, 2 * (waiting + updates))) > log.shape[1]:
        backlog.log = np.empty((len(log), 2 * room - LOG_UPDATES, 2), np.int32)
        backlog.log[:, : backlog.ends.max()] = log[:, : backlog.ends.max()]


def take(backlog: State, up: Array) -> Ragged:
    """The messages ``[m, K]`` for the links that are up, which then count as sent."""
    lengths = np.empty(up.shape, np.int64)
    kernels.pack(*arguments(backlog), up, lengths, backlog.pool[:0])
    kernels.pack(*arguments(backlog), up, lengths, out := np.empty((lengths.sum(), _WORDS), np.int32))
    np.copyto(backlog.sent, backlog.ends[:, None], where=up)
    return Ragged(out.ravel().view(ENTRY), lengths)


def put(backlog: State, tree: Array, heard: Ragged) -> None:
    """Lay messages after the pool's last entry, for :func:`kernels.receive`."""
    size, (entries, updates) = len(heard.data), backlog.filled
    if entries + size > len(backlog.pool) or updates + size > backlog.log.shape[1]:
        make_room(backlog, tree, size, size)
    backlog.pool[backlog.filled[0] :][:size] = heard.data.view(np.int32).reshape(size, _WORDS)


def saved(backlog: State, tree: Array) -> State:
    """Each learner's own copy of what waits in its log."""
    kernels.tidy(*arguments(backlog), tree)
    log = backlog.log[:, : backlog.ends.max()]
    waits, sizes = np.arange(log.shape[1]) < backlog.ends[:, None], np.zeros(log.shape[:2], np.int64)
    starts = log[waits, 0]
    each = sizes[waits] = 1 + backlog.pool[starts, 0].astype(np.int64)
    places = np.repeat(starts - (each.cumsum() - each), each) + np.arange(each.sum())
    own = np.zeros((len(log), sizes.sum(axis=1).max(), _WORDS), np.int32)
    own[np.arange(own.shape[1]) < sizes.sum(axis=1, keepdims=True)] = backlog.pool[places]
    return State(padded=True, entries=own, sizes=sizes, links=log[..., 1] * waits, sent=backlog.sent)


def restored(saved: State) -> State:
    learners, length, _ = saved.entries.shape
    starts = saved.sizes.cumsum(axis=1) - saved.sizes + length * np.arange(learners)[:, None]
    return State(
        pool=np.array(saved.entries, order="C").reshape(-1, _WORDS),
        log=np.stack([starts, saved.links], axis=-1).astype(np.int32, order="C"),
        ends=np.count_nonzero(saved.sizes, axis=1),
        sent=np.array(saved.sent, order="C"),
        filled=np.array([learners * length, np.count_nonzero(saved.sizes)]),
    )
