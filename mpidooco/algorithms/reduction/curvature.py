"""Each coordinate's curvature H: a robust running mean of what the blocks show, with floors under it.

A small curvature gives long steps. It may mean small units, but also a feature that is rare or asleep,
which would gather a huge weight out of noise. So it has a floor, until it proves that it matters.

The kernels work on row i of arrays ``[m, d]``. ``g`` and ``seen`` are one block's gradient and curvature.
"""

import math

from mpidooco.arrays import Array, lean_kernel

MEMORY = 200.0  # blocks
_LEAP = 10.0  # times what chance explains: an outlier, or if it comes twice running a change of units
# H is at least this share of the largest: if the gradient is mostly 0, or else in a classifier or not.
_SPARSE_FLOOR, _CLASSIFIER_FLOOR, _DENSE_FLOOR = 0.1, 0.05, 0.01
_PROOF = 20.0  # the squared standard score with which a dense coordinate earns a floor of its own
_TWINS = 1e-4  # how closely two constant features' standardised gradients agree
_OF_PEAK = 0.4  # a classifier's H is at least this share of its feature's peak
_PEAK_ROWS = 30.0  # a smaller block raises the peak only by its share of this many rows

KEPT = (
    "curvature",  # H, the diagonal of a block's Hessian
    "mean_curvature",
    "count",  # of the blocks in that mean
    "leapt",  # 1 if the last block was far above it
    "activity",  # the share of the blocks in which its gradient is not 0
    "peak",  # in a classifier, the most that the feature has shown, summed over the classes
    "own_floor",  # 0 until it is earned
    "score",  # the sum of the standardised gradients
    "score_variance",
)


@lean_kernel
def track(
    i: int, seen: Array, unusual: float, h: Array, mean: Array, count: Array, leapt: Array, activity: Array
) -> float:
    """Renew the means, and set H to them, or above them after a steep block. Returns the largest."""
    for j in range(len(seen)):
        now, before, second = seen[j], mean[i, j], leapt[i, j] > 0
        limit = _LEAP * unusual * before
        leaps = now > limit
        blocks = 1.0 if leaps & second else min(count[i, j] + 1, MEMORY)
        share, outlier = 1 / blocks, leaps & (before > 0) & (not second)
        after = before + ((limit if outlier else now) - before) * share
        activity[i, j] += ((now > 0) - activity[i, j]) * share
        count[i, j], mean[i, j], leapt[i, j] = blocks, after, leaps
        h[i, j] = now if leaps else max(after, now * (1 / unusual))
    largest = 0.0
    for j in range(len(seen)):
        largest = max(largest, mean[i, j])
    return largest


@lean_kernel
def remember_peaks(i: int, seen: Array, width: int, rows: int, h: Array, mean: Array, peak: Array) -> float:
    """Keep a classifier's H near the most that it has been. Returns the largest of those floors.

    Its curvature vanishes wherever it is sure, rightly or not, so the present one says nothing of how long a
    step is safe. One block raises a peak at most tenfold, so that a wild row does not freeze the feature.
    """
    largest, share = 0.0, min(1.0, rows / _PEAK_ROWS)
    for feature in range(width):
        usual = now = 0.0
        for j in range(feature, len(seen), width):
            usual, now = usual + mean[i, j], now + seen[j]
        top = max(peak[i, feature], usual)
        top = peak[i, feature] = max(top, min(share * now, _LEAP * top))
        for j in range(feature, len(seen), width):
            h[i, j] = max(h[i, j], _OF_PEAK * top)
        largest = max(largest, _OF_PEAK * top)
    return largest


@lean_kernel
def apply_floors(
    i: int, g: Array, seen: Array, precision: float, largest: float,
    classifies: bool, waiting: bool, louder: bool,
    h: Array, mean: Array, leapt: Array, activity: Array, own_floor: Array, score: Array, variance: Array,
) -> None:  # fmt: skip
    """Raise H to its floor, and score the coordinates that the floor holds back, or all during the wait."""
    dense_floor = _CLASSIFIER_FLOOR if classifies else _DENSE_FLOOR
    for j in range(len(g)):
        own, dense = h[i, j], activity[i, j] > 0.5
        floor = largest * (dense_floor if dense else _SPARSE_FLOOR)
        if own >= floor and not waiting:
            continue
        if own and not own_floor[i, j]:
            kept = 0.0 if louder or leapt[i, j] else 1.0
            score[i, j] = kept * score[i, j] + g[j] * math.sqrt(precision / own)
            variance[i, j] = kept * variance[i, j] + seen[j] / own
            if dense and own < floor and score[i, j] * score[i, j] > _PROOF * variance[i, j]:
                if _has_twin(i, j, g, mean):
                    score[i, j] = variance[i, j] = 0.0
                else:
                    own_floor[i, j] = _DENSE_FLOOR * mean[i, j]
        h[i, j] = max(own, min(floor, own_floor[i, j] or floor))


@lean_kernel
def _has_twin(i: int, j: int, g: Array, mean: Array) -> bool:
    """Whether a larger feature is a multiple of this one, as an intercept is of a constant that may wake."""
    for k in range(len(g)):
        own, other = g[j] * g[j] * mean[i, k], g[k] * g[k] * mean[i, j]
        if mean[i, k] * _SPARSE_FLOOR > mean[i, j] and abs(own - other) <= _TWINS * own:
            return True
    return False
