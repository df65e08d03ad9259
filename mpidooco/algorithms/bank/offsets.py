"""A learner's offset: the lasting part of its gradient that the others do not share.

The offsets add up to about 0, so taking <offset, x> from each learner's loss leaves the global loss as it is.
But a candidate then gains no score by leaning toward its own learner's data.
"""

from mpidooco.algorithms.bank.first_order import forgetting, is_wild
from mpidooco.algorithms.bank.recipe import DECISION, TINY
from mpidooco.arrays import Array, lean_kernel

_SIGNIFICANCE = 3.0  # the variances by which the square of an offset is halved


@lean_kernel
def without_offsets(
    constants: Array, rounds: Array, own: Array, mean: Array, sizes: Array, mean_loss: Array,
    points: Array, offset: Array, out: Array, anchor: int, gradients: Array, gradient: Array, losses: Array,
) -> None:  # fmt: skip
    """``out[m, K]`` gets the points' ``losses`` less the offsets' part.

    ``own`` is the running mean of the gradient at the ``anchor``, a point that all learners
    share: at one that leans, the offset would not show. Where the loss there is wild, the decision's
    ``gradient`` stands in. ``mean`` is gossiped, and gets the same changes as ``own``, so it tracks the mean
    of that however slowly the graph mixes.
    """
    c, width = constants[0], sizes.shape[1]
    for i in range(len(own)):
        rounds[i] += 1  # fewer than the run's, if it began in an earlier format
        beta, leak = max(1 / rounds[i], c.offset_forgetting), c.leak * forgetting(rounds[i])
        wild = is_wild(losses[i, anchor], mean_loss[i], losses[i, DECISION])
        seen = gradient[i] if wild else gradients[i, anchor]
        for first in range(0, len(offset), width):
            part, mine, ours, g = offset[first:], own[i, first:], mean[i, first:], seen[first:]
            for j in range(width):
                gap, change = mine[j] - ours[j], beta * (g[j] - mine[j])
                doubt = _SIGNIFICANCE * beta * sizes[i, j] * mean_loss[i]
                part[j] = c.offset * gap * gap**2 / (gap**2 + doubt + TINY)
                mine[j] += change
                ours[j] += change + leak * gap
        for k in range(points.shape[1]):
            lean = 0.0
            for j in range(len(offset)):
                lean += offset[j] * (points[i, k, j] - points[i, DECISION, j])
            out[i, k] = losses[i, k] - lean
