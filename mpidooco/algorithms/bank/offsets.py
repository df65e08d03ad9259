"""A learner's offset: the lasting part of its gradient that the others do not share.

The offsets add up to about 0, so taking <offset, x> from each learner's loss leaves the global loss as it is.
But a candidate then gains no score by leaning toward its own learner's data.
"""

import math

from mpidooco.algorithms.bank.first_order import forgetting, height
from mpidooco.algorithms.bank.recipe import DECISION, DESCENT, TINY
from mpidooco.arrays import Array, lean_kernel

_SIGNIFICANCE = 3.0  # the variances by which the square of an offset is halved
_RECENT = 0.05  # the weight of a round in a recent loss
_MOST = 1000.0  # times the decision's loss, that one round counts for there
_RECOVERY = 0.004  # of the belief, each round: about as fast as the running means forget the lag
_LAG = 5.0  # times the best descent's recent loss


@lean_kernel
def without_offsets(
    constants: Array, rounds: Array, recent: Array, belief: Array, own: Array, mean: Array, sizes: Array,
    mean_loss: Array, points: Array, offset: Array, out: Array, anchor: int, gradients: Array,
    gradient: Array, losses: Array,
) -> None:  # fmt: skip
    """``out[m, K]`` gets the points' ``losses`` less the offsets' part.

    ``own`` is the running mean of the gradient at the ``anchor``, a point that all learners share: at one
    that leans, the offset would not show. ``mean`` is gossiped, and gets the same changes as ``own``, so it
    tracks the mean of that however slowly the graph mixes.

    While the anchor's ``recent`` loss is far above the best descent's, its gradients show only that it lags.
    Then the decision's ``gradient`` stands in, and the ``belief`` in the offset starts again from 0.
    """
    c, width = constants[0], sizes.shape[1]
    for i in range(len(own)):
        rounds[i] += 1  # fewer than the run's, if it began in an earlier format
        beta, leak = max(1 / rounds[i], c.offset_forgetting), c.leak * forgetting(rounds[i])
        most, best = _MOST * (mean_loss[i] + height(c, losses[i, DECISION])), math.inf
        for k in range(recent.shape[1]):
            loss = height(c, losses[i, k])
            recent[i, k] += max(1 / rounds[i], _RECENT) * ((loss if loss < most else most) - recent[i, k])
            best = min(best, recent[i, k]) if k >= DESCENT else best
        lags = recent[i, anchor] > _LAG * best
        belief[i] = 0.0 if lags else belief[i] + _RECOVERY * (1 - belief[i])
        seen, share = gradient[i] if lags else gradients[i, anchor], c.offset * belief[i]
        for first in range(0, len(offset), width):
            part, mine, ours, g = offset[first:], own[i, first:], mean[i, first:], seen[first:]
            for j in range(width):
                gap, change = mine[j] - ours[j], beta * (g[j] - mine[j])
                doubt = _SIGNIFICANCE * beta * sizes[i, j] * mean_loss[i]
                part[j] = share * gap * gap**2 / (gap**2 + doubt + TINY)
                mine[j] += change
                ours[j] += change + leak * gap
        for k in range(points.shape[1]):
            lean = 0.0
            for j in range(len(offset) if share and c.learners > 1 else 0):
                lean += offset[j] * (points[i, k, j] - points[i, DECISION, j])
            out[i, k] = losses[i, k] - lean
