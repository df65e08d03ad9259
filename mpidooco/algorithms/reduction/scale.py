"""The units of the problem, read off each block's averaged loss and squared gradients.

Gradients alone do not tell how far to move; with the losses they do. For least squares a row's gradient g
and loss l give its features a exactly: g_j^2 / (2 l) = a_j^2. Nothing here is needed for a guarantee.
"""

import math
from collections.abc import Callable

import numpy as np

from mpidooco.algorithms.base import Setup
from mpidooco.algorithms.reduction import curvature
from mpidooco.algorithms.reduction.curvature import MEMORY, apply_floors, remember_peaks, track
from mpidooco.arrays import Array, State, bind, lean_kernel
from mpidooco.problems.domains import Domain

# With nothing to go by, a first step is short: it can grow, and on pure noise every move is a gamble.
_BLIND_REACH, _BLIND_REACH_UNBOUNDED = 0.05, 0.001
_CAUTION = 0.8
_NEGLIGIBLE_GAIN = 0.01  # of the loss, from crossing the whole domain
_LONGEST_WAIT = 1000  # blocks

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


def blind_reach(domain: Domain) -> float:
    return _BLIND_REACH * min(1, domain.diameter) if domain.bounded else _BLIND_REACH_UNBOUNDED


def unmeasured(domain: Domain, copies: int) -> State:
    """The scale of losses that can be negative, or that are never seen."""
    scale = State(
        **{name: np.zeros(copies) for name in _BY_LEARNER},
        **{name: np.zeros((copies, domain.dimension)) for name in curvature.KEPT},
    )
    scale.curvature[:] = scale.fall[:] = 1
    scale.reach[:] = scale.length[:] = blind_reach(domain)
    return scale


class Scale:
    """Measures the curvature of each coordinate, and how far a first step may go.

    ``reach`` and ``length`` stay 0 until the gradients show a direction, so a quiet start moves nothing.
    """

    def __init__(self, setup: Setup, block: int) -> None:
        problem, model = setup.problem, setup.problem.linear_model
        self.domain, self.copies = problem.domain, len(setup.hosted)
        self.constants = problem.learners, block, float(self.domain.diameter), blind_reach(self.domain)
        #: For a classifier, the loss of a block of guesses, and the number of features. Else None.
        self.guessing, self.width = None, problem.dimension
        if model and model.loss.target in ("binary", "classes"):
            guess = model.loss.evaluate(np.zeros((1, model.outputs)), np.ones(1))[0].item()
            self.guessing, self.width = block * model.batch * guess, model.width

    def init(self) -> State:
        scale = unmeasured(self.domain, self.copies)
        scale.reach[:] = scale.length[:] = 0
        return scale

    def prepare(self, scale: State, averaged: State, point: Array, convexity: float) -> Callable[[], None]:
        """A call that measures the block at ``point``, from its averaged gradient, squares and loss."""
        squares = averaged.squares if averaged.squares.size else averaged.gradient  # one learner has none
        block = averaged.gradient, squares, averaged.loss, point, convexity
        kept = (getattr(scale, name) for name in _BY_LEARNER + curvature.KEPT)
        scratch = np.empty((2, self.domain.dimension))
        return bind(_measure, (*self.constants, self.guessing, self.width, *block, *kept, *scratch), ())


@lean_kernel
def guess_reach(loss: float, steepness: float, moments: float, block: int, dimension: int) -> float:
    """Somewhat less than the smaller of two estimates, given |mean g|^2 and the summed second moments.

    Polyak's 2 l / |mean g| is right for least squares without noise. sqrt(d) 2 l / (a round's |g|) is
    right for uncorrelated features, and takes over where noise makes the gradients cancel.
    """
    return _CAUTION * 2 * loss / math.sqrt(max(steepness, block * moments / dimension))


@lean_kernel
def _measure(
    learners: int, block: int, diameter: float, blind: float, guessing: float | None, width: int,
    slopes: Array, squares: Array, losses: Array, point: Array, convexity: float,
    waited: Array, usual_loss: Array, loss_at_guess: Array, reach: Array, length: Array, noise: Array,
    lowest: Array, fall: Array,
    h: Array, mean: Array, count: Array, leapt: Array, activity: Array, peak: Array, own_floor: Array,
    score: Array, score_variance: Array, g: Array, seen: Array,
) -> None:  # fmt: skip
    copies, dimension = slopes.shape
    unusual = 2 + 10 / math.sqrt(learners * block)  # chance rarely makes a block's mean this much larger
    # A coordinate's squared gradients, summed over a block's rounds and averaged over the learners, are
    # estimated from the mean of the learners' block sums and from their spread.
    of_mean, of_spread = (1 / block, 1 + (1 - 1 / block) / (learners - 1)) if learners > 1 else (1.0, 0.0)
    for i in range(copies):
        loss, waiting = losses[i, 0], not loss_at_guess[i]
        length[i] = 0.0
        if not loss > 0:
            for j in range(dimension):
                if slopes[i, j] and not waited[i]:  # a `Learner` that is handed only gradients
                    reach[i] = length[i] = blind
            continue
        if guessing is not None and not waiting:  # or sure mistakes would call for ever longer steps
            loss = min(loss, max(guessing, usual_loss[i]))
        per_loss = block / (2 * loss)
        for j in range(dimension):
            g[j] = slopes[i, j] + convexity * point[i, j]
            square = g[j] * g[j]
            seen[j] = per_loss * (of_mean * square + of_spread * max(squares[i, j] - square, 0.0))
        largest = track(i, seen, unusual, h, mean, count, leapt, activity)
        if guessing is not None:
            largest = max(largest, remember_peaks(i, seen, width, learners * block, h, mean, peak))
        louder = waiting and loss > unusual * unusual * usual_loss[i]
        apply_floors(
            i, g, seen, learners * per_loss, largest, guessing is not None, waiting, louder,
            h, mean, leapt, activity, own_floor, score, score_variance,
        )  # fmt: skip
        steepness = moments = descent = variance = 0.0
        for j in range(dimension):
            h[i, j] += convexity
            inverse = 1 / h[i, j] if h[i, j] > 0 else 0.0
            steepness, moments = steepness + g[j] * g[j], moments + seen[j]
            descent, variance = descent + g[j] * g[j] * inverse, variance + seen[j] * inverse
        noise[i] = variance / (per_loss * learners)
        if not descent > 0:
            continue
        if waiting:
            waited[i] += 1
            usual_loss[i] += (loss - usual_loss[i]) / (1.0 if louder else min(waited[i], MEMORY))
            worthwhile = diameter * math.sqrt(steepness) > _NEGLIGIBLE_GAIN * loss
            ready = worthwhile and _significant(i, score, score_variance, waited[i])
            if not ready and waited[i] < _LONGEST_WAIT:
                continue
        fall[i] = min(1.0, largest / lowest[i]) if lowest[i] else 1.0
        lowest[i] = lowest[i] * fall[i] or largest
        length[i] = 2 * loss / math.sqrt(descent)
        if loss > 2 * loss_at_guess[i]:
            loss_at_guess[i] = loss
            reach[i] = max(reach[i], guess_reach(loss, steepness, moments / per_loss, block, dimension))


@lean_kernel
def _significant(i: int, score: Array, variance: Array, looks: float) -> bool:
    """The score test: where gradients are pure noise, the statistic is about chi-squared.

    The threshold rises with the number of times that the test has been made.
    """
    statistic = freedom = 0.0
    for j in range(score.shape[1]):
        if variance[i, j]:
            statistic, freedom = statistic + score[i, j] * score[i, j] / variance[i, j], freedom + 1
    return statistic > freedom + 4.5 * math.sqrt(2 * freedom) + 4 + 2 * math.log(looks)
