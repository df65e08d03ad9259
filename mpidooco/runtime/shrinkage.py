"""How much of the model's departure from the last value a site's forecasts take.

A site fits a parabola to its losses so far at none, half and all of the departure, which is exact for the
squared loss. It takes the share that was best, shrunk by its standard error as James and Stein do. So a
model that has shown nothing, as on a random walk, leaves the last value as it is. What a departure has beyond
the usual size is judged again, on a record of its own: a daily spike earns trust, and one wild week does not.
Under a quantile loss the departure is from that quantile of a random walk.
"""

import numpy as np
import scipy

from mpidooco.arrays import Array, lean_kernel
from mpidooco.problems.losses import Loss, make_loss

# A record's columns: the rows seen; sums of the parabolas' slopes and curvatures; and for the variance of the
# slope at the best share, running means of both, with the sums of those means' products.
SEEN, SLOPE, CURVATURE, NEAR_SLOPE, NEAR_CURVATURE, SS, SC, CC = range(8)
_USUAL = 3.0  # the largest usual departure, in mean changes
_LARGEST = 50.0
_FEWEST_HORIZONS = 4  # before any share
_DOUBT = 4.0  # the squared standard errors at which a share begins
_SEASONED = 150  # the horizons that halve that, since a long record leaves little to lose by chance
_YOUNG = 60  # the horizons in which a doubtful share is cut further
_FORGETTING = 0.0005  # in a horizon, once the sums no longer weigh row t as t^2


class Shrinkage:
    """``state`` and ``waiting`` are all that changes. Both have a usual and an unusual part."""

    def __init__(self, learners: int, loss: Loss, delay: int) -> None:
        self.loss = loss
        self.state, self.waiting = np.zeros((learners, 2, 8)), np.zeros((learners, 2, delay + 1, 2))

    def follow(self, start: int, scores: Array, targets: Array) -> Array:
        """What to play for ``scores[rounds, m]`` of the rounds from ``start``. The targets come late."""
        origin, usual, beyond = _parts(self.loss.name, scores.ravel())
        if not self.loss.linked:  # a jump that neither foresaw says little about which is better
            targets = targets.clip(scores.clip(max=0) - _USUAL, scores.clip(min=0) + _USUAL)
        tried = np.column_stack([0 * usual, usual / 2, usual, usual, usual + beyond / 2, usual + beyond])
        values = self.loss.evaluate(origin[:, None] + tried, targets.ravel())[0].reshape(*scores.shape, 2, 3)
        none, half, whole = np.moveaxis(values, -1, 0)
        slopes, curvatures = 3 * (none - half) + (whole - half), 4 * ((none - half) + (whole - half))
        shares = np.empty(slopes.shape)
        _follow(self.state, self.waiting, start, slopes, curvatures, shares)
        return shrunk(self.loss.name, scores, shares)

    def shares(self) -> Array:
        span = self.waiting.shape[2]
        return np.array([[_share(record, span, own[0, SEEN]) for record in own] for own in self.state])


def shrunk(loss: str, scores: Array, shares: Array) -> Array:
    """The scores under these ``shares[..., 2]`` of their usual part, and of the rest."""
    origin, usual, beyond = _parts(loss, scores)
    return origin + shares[..., 0] * (usual + shares[..., 1] * beyond)


def _parts(loss: str, scores: Array) -> tuple[Array, Array, Array]:
    """What a share of 0 plays, and the departure's two parts. A score of 0 may have no scale yet."""
    level = make_loss(loss).parameter if loss.startswith("quantile:") else 0.5
    origin = (scores != 0) * scipy.special.ndtri(level) * np.sqrt(np.pi / 2)
    usual = (scores - origin).clip(-_USUAL, _USUAL)
    return origin, usual, (scores - origin).clip(-_LARGEST, _LARGEST) - usual


@lean_kernel
def _share(own: Array, span: int, seen: float) -> float:
    if own[SLOPE] <= 0 or seen < _FEWEST_HORIZONS * span:
        return 0.0
    best = own[SLOPE] / max(own[CURVATURE], own[SLOPE])
    variance = max(own[SS] - 2 * best * own[SC] + best**2 * own[CC], 0.0)
    variance += own[SS] * min(span / own[SEEN], 1.0)  # a close fit to few horizons' worth of rows may be luck
    slope = own[SLOPE] - _DOUBT / (1 + (seen / span / _SEASONED) ** 2) * variance / own[SLOPE]
    if slope <= 0:
        return 0.0
    # A share that is wrong stays so until its labels come, so a long horizon takes less of a doubtful one.
    caution = 3 * (1 - 1 / span) * max(1 - seen / span / _YOUNG, 0.0)
    return slope / max(own[CURVATURE], slope) * (slope / own[SLOPE]) ** caution


@lean_kernel
def _follow(
    state: Array, waiting: Array, start: int, slopes: Array, curvatures: Array, shares: Array
) -> None:
    span = waiting.shape[2]  # the errors of this many rounds overlap
    for i in range(len(state)):
        for t in range(len(slopes)):
            seen = state[i, 0, SEEN]
            for part in range(2):
                own, ring = state[i, part], waiting[i, part]
                shares[t, i, part] = _share(own, span, seen)
                now, due = ring[(start + t) % span], ring[(start + t + 1) % span]
                now[0], now[1] = slopes[t, i, part], curvatures[t, i, part]
                if due[0] or due[1]:
                    own[SEEN] += 1
                    kept = 1 - max(2 / (own[SEEN] + 2), _FORGETTING / span)
                    own[SLOPE], own[CURVATURE] = kept * own[SLOPE] + due[0], kept * own[CURVATURE] + due[1]
                    own[NEAR_SLOPE] += (due[0] - own[NEAR_SLOPE]) / span
                    own[NEAR_CURVATURE] += (due[1] - own[NEAR_CURVATURE]) / span
                    s, c = own[NEAR_SLOPE], own[NEAR_CURVATURE]
                    own[SS] = kept**2 * own[SS] + (2 * span - 1) * s * s
                    own[SC] = kept**2 * own[SC] + (2 * span - 1) * s * c
                    own[CC] = kept**2 * own[CC] + (2 * span - 1) * c * c
