"""How much of the model's departure from the last value a site's forecasts take.

A site fits a parabola to its losses so far at none, half and all of the departure, which is exact for the
squared loss. It takes the share that was best, less its standard error. So a model that has shown nothing, as
on a random walk, leaves the last value as it is.
"""

import math

import numpy as np

from mpidooco.arrays import Array, lean_kernel
from mpidooco.problems.losses import Loss

# A site's columns: the rows seen; sums of the parabolas' slopes and curvatures; and for the variance of the
# slope at the best share, running means of both, with the sums of those means' products.
SEEN, SLOPE, CURVATURE, NEAR_SLOPE, NEAR_CURVATURE, SS, SC, CC = range(8)
_LEAST_RATIO = 0.01  # of a count to the last, for its logarithm
_DOUBT = 1.0  # the standard errors that are taken off
_FORGETTING = 0.0005  # in a row, once the sums no longer weigh row t as t


class Shrinkage:
    def __init__(self, learners: int, loss: Loss, delay: int) -> None:
        self.loss = loss
        #: The largest change known in each of the coming rounds. No forecast departs further.
        self.largest = np.zeros((learners, delay + 1))
        self.state, self.waiting = np.zeros((learners, 8)), np.full((learners, delay + 1, 2), np.nan)

    def follow(self, start: int, scores: Array, targets: Array) -> Array:
        """What to play for ``scores[rounds, m]`` of the rounds from ``start``. The targets come late."""
        sizes = np.abs(np.log(np.maximum(targets, _LEAST_RATIO)) if self.loss.linked else targets)
        sizes = np.fmax.accumulate(np.vstack([self.largest.T, sizes]))
        scores = scores.clip(-sizes[: len(scores)], sizes[: len(scores)])
        self.largest[:] = sizes[len(scores) :].T
        values = self.loss.evaluate(scores.reshape(-1, 1) * [0, 0.5, 1], targets.ravel())[0]
        none, half, whole = np.where(np.isnan(targets), np.nan, values.T.reshape(3, *scores.shape))
        shares = np.empty(scores.shape)
        slopes, curvatures = 3 * none - 4 * half + whole, 4 * (none - 2 * half + whole)
        _follow(self.state, self.waiting, start, slopes, curvatures, shares)
        return shares * scores

    def shares(self) -> Array:
        return np.array([_share(own) for own in self.state])


@lean_kernel
def _share(own: Array) -> float:
    if own[SLOPE] <= 0:
        return 0.0
    best = own[SLOPE] / max(own[CURVATURE], own[SLOPE])
    variance = max(own[SS] - 2 * best * own[SC] + best**2 * own[CC], 0.0)
    slope = own[SLOPE] - _DOUBT * math.sqrt(variance)
    return slope / max(own[CURVATURE], slope) if slope > 0 else 0.0


@lean_kernel
def _follow(
    state: Array, waiting: Array, start: int, slopes: Array, curvatures: Array, shares: Array
) -> None:
    span = waiting.shape[1]
    near = 1 - 2 / (span + 1)  # the errors of this many rounds overlap
    for i in range(len(state)):
        own = state[i]
        for t in range(len(slopes)):
            shares[t, i] = _share(own)
            now, due = waiting[i, (start + t) % span], waiting[i, (start + t + 1) % span]
            now[0], now[1] = slopes[t, i], curvatures[t, i]
            if math.isnan(due[0]) or not (due[0] or due[1]):
                continue
            own[SEEN] += 1
            kept = 1 - max(2 / (own[SEEN] + 2), _FORGETTING)
            own[SLOPE], own[CURVATURE] = kept * own[SLOPE] + due[0], kept * own[CURVATURE] + due[1]
            s = own[NEAR_SLOPE] = near * own[NEAR_SLOPE] + (1 - near) * due[0]
            c = own[NEAR_CURVATURE] = near * own[NEAR_CURVATURE] + (1 - near) * due[1]
            own[SS] = kept**2 * own[SS] + span * s * s
            own[SC] = kept**2 * own[SC] + span * s * c
            own[CC] = kept**2 * own[CC] + span * c * c
