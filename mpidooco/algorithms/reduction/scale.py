"""The units of the problem, read off each block's averaged loss and squared gradients.

Gradients alone do not tell how far to move; with the losses they do. For least squares a row's gradient g
and loss l give its features a exactly: g_j^2 / (2 l) = a_j^2. Nothing here is needed for a guarantee.
"""

import math
from collections.abc import Callable

import numpy as np

from mpidooco.algorithms.base import Setup
from mpidooco.arrays import Array, State, bind, lean_kernel
from mpidooco.problems.domains import Domain

# With nothing to go by, a first step is short: it can grow, and on pure noise every move is a gamble.
_BLIND_REACH, _BLIND_REACH_UNBOUNDED = 0.05, 0.001
_CAUTION = 0.8
_MEMORY = 200  # blocks
_NEGLIGIBLE_GAIN = 0.01  # of the loss, from crossing the whole domain
_LONGEST_WAIT = 1000  # blocks
# A coordinate's curvature is taken to be at least this share of the largest, if it is mostly 0 or mostly not.
_SPARSE_FLOOR, _DENSE_FLOOR = 0.1, 0.01
_PROOF = 20  # the squared standard score with which a dense coordinate earns a floor of its own
_LEAP = 10  # times what chance explains: an outlier, or if it comes twice running a change of units

#: What is kept about each learner, as arrays ``[m]``.
_BY_LEARNER = (
    "waited",  # blocks, before the gradients showed a direction
    "usual_loss",  # during that wait
    "loss_at_guess",  # the loss when `reach` was last raised; 0 during the wait
    "reach",  # a guess at the distance from the start to a good decision; it never falls
    "length",  # of this block's Polyak step, in the norm of `curvature`
    "noise",  # the squared size of this block's sampling error, in the inverse norm; 0 if unknown
    "lowest",  # the least that the largest mean curvature has been since the wait
    "fall",  # the factor by which this block lowered that
)
#: And about each coordinate, as arrays ``[m, d]``.
_BY_COORDINATE = (
    "curvature",  # the diagonal of a block's Hessian
    "mean_curvature",
    "count",  # of the blocks in that mean
    "leapt",  # 1 if the last block was far above it
    "activity",  # the share of the blocks in which its gradient is not 0
    "own_floor",  # 0 until it is earned
    "score",  # the sum of the standardised gradients
    "score_variance",
)


def blind_reach(domain: Domain) -> float:
    return _BLIND_REACH * min(1, domain.diameter) if domain.bounded else _BLIND_REACH_UNBOUNDED


def unmeasured(domain: Domain, copies: int) -> State:
    """The scale of losses that can be negative, or that are never seen."""
    scale = State(
        **{name: np.zeros(copies) for name in _BY_LEARNER},
        **{name: np.zeros((copies, domain.dimension)) for name in _BY_COORDINATE},
    )
    scale.curvature[:] = scale.fall[:] = 1
    scale.reach[:] = scale.length[:] = blind_reach(domain)
    return scale


class Scale:
    """Measures the curvature of each coordinate, and how far a first step may go.

    ``reach`` and ``length`` stay 0 until the gradients show a direction, so a quiet start moves nothing.

    A small curvature gives long steps. It may mean small units, but also a feature that is rare or asleep,
    which would gather a huge weight out of noise. So it has a floor, until it proves that it matters.
    """

    def __init__(self, setup: Setup, block: int) -> None:
        problem = setup.problem
        self.domain, self.copies = problem.domain, len(setup.hosted)
        self.constants = problem.learners, block, float(self.domain.diameter), blind_reach(self.domain)

    def init(self) -> State:
        scale = unmeasured(self.domain, self.copies)
        scale.reach[:] = scale.length[:] = 0
        return scale

    def prepare(self, scale: State, averaged: State, point: Array, convexity: float) -> Callable[[], None]:
        """A call that measures the block at ``point``, from its averaged gradient, squares and loss."""
        block = averaged.gradient, averaged.squares, averaged.loss, point, convexity
        kept = (getattr(scale, name) for name in _BY_LEARNER + _BY_COORDINATE)
        return bind(_measure, (*self.constants, *block, *kept), ())


@lean_kernel
def _second_moment(gradient: float, square: float, learners: int, block: int) -> float:
    """A coordinate's squared gradients, summed over a block's rounds and averaged over the learners.

    It is estimated from the mean of the learners' block sums, and the mean of their squares.
    """
    if learners == 1:
        return gradient * gradient
    spread = max(square - gradient * gradient, 0.0)
    return gradient * gradient / block + spread * (1 + (1 - 1 / block) / (learners - 1))


@lean_kernel
def guess_reach(loss: float, steepness: float, moments: float, block: int, dimension: int) -> float:
    """Somewhat less than the smaller of two estimates, given |mean g|^2 and the summed second moments.

    Polyak's 2 l / |mean g| is right for least squares without noise. sqrt(d) 2 l / (a round's |g|) is
    right for uncorrelated features, and takes over where noise makes the gradients cancel.
    """
    return _CAUTION * 2 * loss / math.sqrt(max(steepness, block * moments / dimension))


@lean_kernel
def _measure(
    learners: int, block: int, diameter: float, blind: float,
    slopes: Array, squares: Array, losses: Array, point: Array, convexity: float,
    waited: Array, usual_loss: Array, loss_at_guess: Array, reach: Array, length: Array, noise: Array,
    lowest: Array, fall: Array,
    curvature: Array, mean_curvature: Array, count: Array, leapt: Array, activity: Array, own_floor: Array,
    score: Array, score_variance: Array,
) -> None:  # fmt: skip
    copies, dimension = slopes.shape
    unusual = 2 + 10 / math.sqrt(learners * block)  # chance rarely makes a block's mean this much larger
    for i in range(copies):
        loss, waiting = losses[i, 0], not loss_at_guess[i]
        length[i] = 0.0
        if not loss > 0:
            for j in range(dimension):
                if squares[i, j] and not waited[i]:  # a `Learner` that is handed only gradients
                    reach[i] = length[i] = blind
            continue
        per_loss, largest = block / (2 * loss), 0.0
        for j in range(dimension):
            g = slopes[i, j] + convexity * point[i, j]
            seen, mean = _second_moment(g, squares[i, j], learners, block) * per_loss, mean_curvature[i, j]
            leaps = seen > _LEAP * unusual * mean
            count[i, j] = 1 if leaps and leapt[i, j] else min(count[i, j] + 1, _MEMORY)
            counted = _LEAP * unusual * mean if leaps and mean and not leapt[i, j] else seen
            mean_curvature[i, j] = mean + (counted - mean) / count[i, j]
            activity[i, j] += ((seen > 0) - activity[i, j]) / count[i, j]
            curvature[i, j], leapt[i, j] = seen, leaps
            largest = max(largest, mean_curvature[i, j])
        louder = waiting and loss > unusual * unusual * usual_loss[i]
        steepness = moments = descent = variance = 0.0
        for j in range(dimension):
            g, seen, mean = slopes[i, j] + convexity * point[i, j], curvature[i, j], mean_curvature[i, j]
            own = seen if leapt[i, j] else max(mean, seen / unusual)
            dense = activity[i, j] > 0.5
            if own and not own_floor[i, j]:
                kept = 0.0 if louder or leapt[i, j] else 1.0
                score[i, j] = kept * score[i, j] + g * math.sqrt(learners * per_loss / own)
                score_variance[i, j] = kept * score_variance[i, j] + seen / own
                if dense and score[i, j] * score[i, j] > _PROOF * score_variance[i, j]:
                    own_floor[i, j] = _DENSE_FLOOR * mean
            floor = largest * (_DENSE_FLOOR if dense else _SPARSE_FLOOR)
            h = curvature[i, j] = max(own, min(floor, own_floor[i, j] or floor)) + convexity
            steepness, moments = steepness + g * g, moments + seen / per_loss
            if h > 0:
                descent, variance = descent + g * g / h, variance + seen / (per_loss * h)
        noise[i] = variance / learners
        if not descent > 0:
            continue
        if waiting:
            waited[i] += 1
            usual_loss[i] += (loss - usual_loss[i]) / (1 if louder else min(waited[i], _MEMORY))
            worthwhile = diameter * math.sqrt(steepness) > _NEGLIGIBLE_GAIN * loss
            ready = worthwhile and _significant(score[i], score_variance[i], waited[i])
            if not ready and waited[i] < _LONGEST_WAIT:
                continue
        fall[i] = min(1.0, largest / lowest[i]) if lowest[i] else 1.0
        lowest[i] = lowest[i] * fall[i] or largest
        length[i] = 2 * loss / math.sqrt(descent)
        if loss > 2 * loss_at_guess[i]:
            loss_at_guess[i] = loss
            reach[i] = max(reach[i], guess_reach(loss, steepness, moments, block, dimension))


@lean_kernel
def _significant(score: Array, variance: Array, looks: float) -> bool:
    """The score test: where gradients are pure noise, the statistic is about chi-squared.

    The threshold rises with the number of times that the test has been made.
    """
    statistic, freedom = 0.0, 0
    for j in range(len(score)):
        if variance[j]:
            statistic, freedom = statistic + score[j] ** 2 / variance[j], freedom + 1
    return statistic > freedom + 4.5 * math.sqrt(2 * freedom) + 4 + 2 * math.log(looks)
