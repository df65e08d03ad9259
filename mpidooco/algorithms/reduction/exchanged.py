"""What the reduction gossips during block z, and how each block's gossip is started from the last one's.

==========  ===================================================================================
proposal    the delayed learner's decision for block z + 1
gradient    the sum of gradient - alpha x over block z - 1
charged     under ``--delay``, that sum at the decisions played, for the last block that has it
squares     the squares of the summed gradient, and ...
loss        ... the summed loss, of block z - 1; both only where the scale is measured
decision    x(z) before its projection, and ...
alarm       ... 1 once revisions have disagreed too much; both only where a bound needs the check
==========  ===================================================================================
"""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial

import numpy as np

from mpidooco.arrays import Array, State, bind, lean_kernel
from mpidooco.messaging.message import Field, model, statistic

_KINDS = {
    "proposal": model,
    "gradient": model,
    "charged": model,
    "squares": statistic,
    "loss": statistic,
    "decision": model,
    "alarm": statistic,
}


def init(x: Array, proposal: Array, names: set[str]) -> State:
    """The arrays for block 1. A field that is not named has no columns."""
    copies, dimension = x.shape
    widths = {name: (1 if name in ("loss", "alarm") else dimension) * (name in names) for name in _KINDS}
    sent = State(**{name: np.zeros((copies, width)) for name, width in widths.items()})
    sent.proposal[:], sent.decision[:] = proposal, x[:, : widths["decision"]]
    return State(
        x=x,
        sent=sent,  # the iterate of the gossip: by the end of the block, the network's averages
        previous=deepcopy(sent),  # the iterate before it
        mixed=deepcopy(sent),  # where a host puts P times the iterate
        total=np.zeros_like(x),  # this block's gradients so far
        own=State(
            loss=np.zeros((copies, 1)),  # this block's so far
            proposal=proposal,  # as it was sent
            decision=sent.decision.copy(),  # likewise
            disagreement=np.zeros(copies),  # the distances of those decisions from their averages, summed
            point=x.copy(),  # where the gradient in `sent` was taken
        ),
    )


def fields(iterate: State, out: State | None = None) -> dict[str, Field]:
    sent = [name for name in _KINDS if getattr(iterate, name).shape[1]]
    return {name: _KINDS[name](getattr(iterate, name), getattr(out, name, None)) for name in sent}


def prepare_round(state: State, rows: Array) -> tuple[Callable[..., None], Callable[[], Callable[..., None]]]:
    """Calls that add a round's gradient ``[m, d]`` and losses, of any layout, to the block's totals.

    The first takes losses ``[m, 1]``. The second takes ``[m]`` and the number of a row of the schedule,
    which it applies to a host's averages if ``rows`` has it. It is compiled when it is first asked for.
    """
    totals, strided = (state.total, state.own.loss), np.zeros((2, 4))[:, ::2]
    iterates = (_in_one_array(part) for part in (state.sent, state.previous, state.mixed))
    hosted = cache(partial(bind, _add_and_apply, (*totals, *iterates, rows), (strided, strided[0], 0)))
    return bind(_add, totals, (strided, strided)), hosted


def _in_one_array(iterate: State) -> Array:
    """Make the fields views of one flat array, unless they are, so that a kernel takes them as one."""
    parts = {name: getattr(iterate, name) for name in _KINDS}
    whole = iterate.proposal.base
    if whole is None or whole.ndim != 1 or any(part.base is not whole for part in parts.values()):
        whole = np.concatenate([part.ravel() for part in parts.values()])
        views = np.split(whole, np.cumsum([part.size for part in parts.values()]))
        for (name, part), view in zip(parts.items(), views, strict=False):
            setattr(iterate, name, view.reshape(part.shape))
    return whole


def prepare_restart(state: State, curvature: float, revises: bool) -> Callable[..., None]:
    """A call that takes x, the revised proposal for block z + 1, that for z + 2, and the allowance."""
    sent, own, like = state.sent, state.own, state.total
    fixed = (
        *(sent.proposal, sent.gradient, sent.squares, sent.loss, sent.decision, sent.alarm),
        *(own.proposal, own.decision, own.disagreement, own.point, state.total, own.loss, curvature, revises),
    )
    return bind(_restart, fixed, (like, like, like, 0.0))


@lean_kernel
def _add_and_apply(
    total: Array, total_loss: Array, z: Array, previous: Array, mixed: Array, rows: Array,
    gradient: Array, losses: Array, k: int,
) -> None:  # fmt: skip
    if gradient.shape != total.shape or len(losses) != len(total):
        raise ValueError("a round needs a gradient and a loss for each learner")
    for i in range(total.shape[0]):
        total_loss[i, 0] += losses[i]
        for j in range(total.shape[1]):
            total[i, j] += gradient[i, j]
    if k >= len(rows):
        return
    a, b, c = rows[k, 0], rows[k, 1], rows[k, 2]
    for j in range(len(z)):
        z[j], previous[j] = a * mixed[j] + b * z[j] + c * previous[j], z[j]


@lean_kernel
def _add(total: Array, total_loss: Array, gradient: Array, losses: Array) -> None:
    for i in range(total.shape[0]):
        total_loss[i, 0] += losses[i, 0]
        for j in range(total.shape[1]):
            total[i, j] += gradient[i, j]


@lean_kernel
def _restart(
    proposal: Array, gradient: Array, squares: Array, loss: Array, decision: Array, alarm: Array,
    own_proposal: Array, own_decision: Array, disagreement: Array, point: Array, total: Array,
    total_loss: Array, curvature: float, revises: bool,
    x: Array, revised: Array, proposed: Array, allowance: float,
) -> None:  # fmt: skip
    """x <- the average proposal + the learner's revision of its own, and load the next block's gossip.

    ``point`` is the network's mean decision, the same for all, so that their forecasters cannot drift apart.
    Where no ``decision`` is sent, each proposal is the last one revised, and their average is that mean.
    """
    copies, dimension = x.shape
    for i in range(copies):
        apart = 0.0
        for j in range(decision.shape[1]):
            apart += (own_decision[i, j] - decision[i, j]) * (own_decision[i, j] - decision[i, j])
        for j in range(squares.shape[1]):
            squares[i, j] = total[i, j] * total[i, j]
        mean = decision if decision.shape[1] else proposal if revises else x
        for j in range(dimension):
            gradient[i, j], point[i, j], total[i, j] = total[i, j] - curvature * x[i, j], mean[i, j], 0.0
        for j in range(dimension):
            x[i, j] = proposal[i, j] + (revised[i, j] - own_proposal[i, j])
            proposal[i, j] = own_proposal[i, j] = proposed[i, j]
        for j in range(decision.shape[1]):
            decision[i, j] = own_decision[i, j] = x[i, j]
        if loss.shape[1]:
            loss[i, 0] = total_loss[i, 0]
        total_loss[i, 0] = 0.0
        if alarm.shape[1]:
            disagreement[i] += math.sqrt(apart)
            alarm[i, 0] = 1.0 if alarm[i, 0] or disagreement[i] > allowance else 0.0
