"""From the candidates to the decision: two mixtures by gossiped scores, and a guard with a regret bound.

The guard is ML-Poly (Gaillard, Stoltz and van Erven, 2014) on gossiped sums. docs/bank.md has the proof.
"""

import math

from mpidooco.algorithms.bank.recipe import BOLD, CAUTIOUS, DECISION, FIT, REDUCTION
from mpidooco.algorithms.bank.second_order import relax, temperature
from mpidooco.arrays import Array, lean_kernel, subkernel

#: What the guard chooses among. Without fits, the slowest descent stands in for the slowest fit.
GUARDED = ("bold mixture", "cautious mixture", "slowest descent", "slowest fit", "reduction")
FIRST_VARIATION = 1e-100  # the guard's sums of squares start here
_NEGLIGIBLE = -20.0  # a score that gets no weight
_WORST = -1e6  # the most that a score loses in a round: it must stay finite to be averaged


@lean_kernel
def score(
    constants: Array, guarded: Array, regrets: Array, variation: Array, scores: Array, noise: Array,
    shared: Array, t: int, losses: Array,
) -> None:  # fmt: skip
    """Enter the ``losses[m, K]`` of all the points in the guard, and their ``shared`` part in the scores."""
    c, sinking = constants[0], -math.log(t + 1)
    for i in range(len(scores)):
        unit, least = 1 / temperature(noise[i]), temperature(noise[i]) / t
        bold, cautious = scores[i, 0], scores[i, 1]
        for k in range(len(bold)):
            gain = _damped(unit * (shared[i, BOLD] - shared[i, k]), c.damping / c.batch)
            bold[k] = max(bold[k], c.floor) + c.trust * gain
            gain = _damped(unit * (shared[i, CAUTIOUS] - shared[i, k]), 1 / c.batch)
            cautious[k] = max(cautious[k], sinking) + c.caution * c.trust * gain
        for g in range(len(guarded)):
            regret = losses[i, DECISION] - losses[i, guarded[g]]
            if guarded[g] == BOLD:  # it leans now and then, and must not win weight by that
                regret = min(regret, losses[i, DECISION] - shared[i, BOLD])
            regrets[i, g] += regret
            variation[i, g] += regret * regret + least * least  # lest rounding errors win weight


@lean_kernel
def blend(
    constants: Array, guarded: Array, regrets: Array, variation: Array, scores: Array, heard_scores: Array,
    distance: Array, points: Array, centre: Array, x: Array, allowed: float,
) -> None:  # fmt: skip
    """Form the mixtures and the decision from candidates that are in the domain.

    The summed ``distance`` of the decisions from the reduction's stays within what is ``allowed``.
    """
    relax(constants[0], scores.reshape(-1), heard_scores.reshape(-1))
    for i in range(len(scores)):
        own, decision = points[i], points[i, DECISION]
        total = _mixture(scores[i, 0], own, own[BOLD])
        _without_trends(scores[i, 0], total, own, centre[i])
        _mixture(scores[i, 1], own, own[CAUTIOUS])
        if allowed - distance[i] < math.inf:
            for g in range(len(guarded)):
                _keep_near(own[guarded[g]], own[REDUCTION], max(allowed - distance[i], 0.0))
        total = 0.0
        for g in range(len(guarded)):
            total += regrets[i, g] / variation[i, g] if regrets[i, g] > 0 else 0.0
        _add(0.0, decision, 0.0 if total else 1.0, own[CAUTIOUS])
        for g in range(len(guarded)):
            if total and regrets[i, g] > 0:
                _add(1.0, decision, regrets[i, g] / variation[i, g] / total, own[guarded[g]])
        _add(0.0, x[i], 1.0, decision)
        if allowed < math.inf:
            distance[i] += _distance(decision, own[REDUCTION])


@subkernel
def _damped(gain: float, damping: float) -> float:
    """A loss counts in full, but a large gain may be luck."""
    if gain > 0:
        return gain / math.sqrt(1 + damping * gain)
    return gain if gain > _WORST else _WORST


@subkernel
def _mixture(scores: Array, points: Array, out: Array) -> float:
    """The candidates' mean, weighted by exp(score). The top score becomes 0. Returns the sum of weights."""
    top, total = -math.inf, 0.0
    for k in range(len(scores)):
        top = max(top, scores[k])
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(len(scores)):
        scores[k] -= top
        if scores[k] > _NEGLIGIBLE:
            weight = math.exp(scores[k])
            total += weight
            for j in range(len(out)):
                out[j] += weight * points[k, j]
    for j in range(len(out)):
        out[j] /= total
    return total


@subkernel
def _without_trends(scores: Array, total: float, points: Array, out: Array) -> None:
    """The bold mixture with each fit in place of its extrapolation, which the fast fits' ridges pull toward.

    In a direction that no row tests, an extrapolation of that pull would grow from round to round.
    """
    _add(0.0, out, 1.0, points[BOLD])
    fits = (len(scores) - FIT + 1) // 2
    for k in range(FIT, FIT + fits - 1):
        weight = math.exp(scores[k + fits]) / total
        for j in range(len(out)):
            out[j] += weight * (points[k, j] - points[k + fits, j])


@subkernel
def _add(kept: float, out: Array, weight: float, point: Array) -> None:
    for j in range(len(out)):
        out[j] = kept * out[j] + weight * point[j]


@subkernel
def _distance(point: Array, other: Array) -> float:
    square = 0.0
    for j in range(len(point)):
        square += (point[j] - other[j]) ** 2
    return math.sqrt(square)


@subkernel
def _keep_near(point: Array, centre: Array, radius: float) -> None:
    distance = _distance(point, centre)
    if distance > radius:
        _add(radius / distance, point, 1 - radius / distance, centre)
