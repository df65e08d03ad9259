"""States that the reduction did not reach by itself: from format 1, or from a model learned elsewhere."""

from typing import Any

import numpy as np

from mpidooco.algorithms.reduction.bases.ader import Ensemble
from mpidooco.algorithms.reduction.bases.advised import Advised
from mpidooco.algorithms.reduction.bases.base import DelayedLearner, Learning
from mpidooco.algorithms.reduction.bases.ogd import OGD
from mpidooco.algorithms.reduction.bases.restarts import Restarts
from mpidooco.algorithms.reduction.pool import Pool
from mpidooco.arrays import Array, State

_TRUSTED_BLOCKS = 100  # the most that an inherited model counts for


def begin_at(delayed: DelayedLearner, state: State, x: Array) -> None:
    """Put a fresh state's decisions and forecaster at x."""
    assert isinstance(delayed, Advised)
    state.learner.forecaster = _forecaster_at(delayed, x, _TRUSTED_BLOCKS)
    for round in (1, 2):
        delayed.revise(state.learner, round, state.sent.alarm)
    for point in (state.x, state.own.point, state.own.proposal, state.sent.proposal):
        point[:] = x
    if delayed.aders:
        state.own.decision[:] = state.sent.decision[:] = x
    state.scale.loss_at_guess[:] = np.finfo(float).tiny


def from_format_1(delayed: DelayedLearner, old: State, state: State) -> State:
    """Fill a fresh state from a saved one.

    Format 1 gossiped plain arrays, ``lanes``: the proposal led the first, and the gradient ended the last.
    It kept no statistics of the scale, and no learner's own proposal apart from the gossip.
    """
    dimension = old.x.shape[1]
    state.block, state.elapsed = old.block, old.elapsed
    for iterate, first, last in (
        (state.sent, old.lanes[0], old.lanes[-1]),
        (state.previous, old.previous, old.previous),
    ):
        iterate.proposal[:], iterate.gradient[:] = first[:, :dimension], last[:, -dimension:]
    state.x[:] = state.own.point[:] = old.x
    state.total[:], state.own.proposal[:] = old.total, state.sent.proposal
    if old.reach is not None:  # it has started to move
        state.scale.reach[:], state.scale.loss_at_guess[:] = old.reach, np.finfo(float).tiny
    if not isinstance(delayed, Advised):
        state.learner = _converted(delayed, old.learner)
        return state
    state.learner.forecaster = _forecaster_at(delayed, old.x, min(max(old.block - 3, 0), _TRUSTED_BLOCKS))
    if delayed.aders:
        state.own.decision[:] = state.sent.decision[:] = state.previous.decision[:] = old.x
        state.learner.aders = _converted(delayed.aders, old.learner)
    state.own.proposal[:] = delayed.revise(state.learner, old.block + 1, np.ones_like(state.sent.alarm))
    return state


def _forecaster_at(delayed: Advised, x: Array, age: int) -> State:
    forecaster = delayed.forecaster.init(np.array(x, float, order="C"))
    forecaster.age[:] = age
    return forecaster


def _converted(learner: Learning, old: Any) -> State:
    """A base's or a delayed learner's state. Format 1 stacked the numbers of experts in ``accounts``."""
    if isinstance(learner, Pool):
        old.instances = [_converted(learner.base, instance) for instance in old.instances]
    elif isinstance(learner, Ensemble):
        _, old.losses, old.weights = np.ascontiguousarray(old.accounts.swapaxes(0, 1))
        del old.accounts, old.forecaster, old.t
        if hasattr(old, "snapshots"):
            old.snapshots = [
                State(x=x, points=points, weights=old.weights.copy()) for x, points in old.snapshots
            ]
    elif isinstance(learner, OGD | Restarts):
        least = learner.descent.init()
        old.sizes = State(reach=np.maximum(old.scale.diameter, least.reach), bound=old.scale.bound)
        del old.scale
        if isinstance(learner, OGD):
            old.age = np.full_like(least.reach, vars(old).pop("t"))
        else:
            old.step_ages = np.zeros_like(least.reach) + learner.ages(old) - 1
            names = learner.opening_account(1)
            old.accounts = State(**{name: old.accounts[..., k].copy() for k, name in enumerate(names)})
    return old
