"""The fits: least squares on the gossiped sums of each row's quadratic model of the loss.

A row a, whose loss has the slope s and the curvature c at the prediction p, adds c a a' to a fit's
``curvatures`` H, kept as a lower triangle, and (c p - s) a to its ``responses`` r. The fit solves H z = r.
Any positive weights give an unbiased fit, so one exchange a round uses every row that can have arrived.
"""

import math
from typing import Any

import numpy as np

from mpidooco.algorithms.bank.first_order import extrapolate, forgetting, is_wild, restart_share
from mpidooco.algorithms.bank.recipe import DECISION, FIT, GENERIC, LOGISTIC, SQUARED, TINY, WEALTH
from mpidooco.arrays import Array, lean_kernel, subkernel

#: The columns of ``noise``: running means of s^2 and of c at the decision, and of |a|^2.
SLOPE, CURVATURE, ROW = range(3)
_ONE, _TWO = np.uint64(1), np.uint64(2)


@lean_kernel
def accumulate(
    constants: Array, curvatures: Array, responses: Array, noise: Array, mean_loss: Array, intercept: Array,
    scores: Array, column: Array, t: int, rows: Array, losses: Array, predictions: Array, slopes: Array,
) -> None:  # fmt: skip
    """Restart the beaten fits, forget, and add the round's rows, whose ``losses`` are ``[m, batch, K]``."""
    c, (m, batch, width), sums, fits = constants[0], rows.shape, curvatures.shape[1], responses.shape[1]
    for i in range(m):
        _restart(c, curvatures[i], responses[i], scores[i, 0])
        for k in range(sums):
            H, own, slowest = curvatures[i, k], FIT + k if fits else DECISION, k == sums - 1
            kept = 1 - _forgetting(c, k, sums, t)
            if k == 0 and fits > 1 and intercept[i] >= 0 and c.level:
                _forget_level(H, responses[i, k], int(intercept[i]), c.level, column)
                kept = t / (t + 1)
            for b in range(batch):
                # At a wild point, a loss such as Poisson's bends so sharply that the fit could never leave.
                wild = is_wild(losses[i, b, own], mean_loss[i] / batch, losses[i, b, DECISION])
                place = DECISION if wild and c.form == GENERIC else own
                a, loss, slope = rows[i, b], losses[i, b, place], slopes[i, b, place]
                spread = _spread(c, loss, mean_loss[i])
                curvature = _square(slope) / spread
                _add_outer(H, 1.0 if b else kept, curvature, a)
                if fits:
                    most = c.influence**2 * max(t / width, 1.0) * temperature(noise[i])
                    share = math.sqrt(most / spread) if slowest and noise[i, SLOPE] and spread > most else 1.0
                    response = curvature * predictions[i, b, place, 0] - share * slope[0]
                    for j in range(width):
                        responses[i, k, j] = (1.0 if b else kept) * responses[i, k, j] + response * a[j]
            if c.l2:
                for j in range(width):
                    H[j * (j + 3) // 2] += c.l2
        _track_noise(c, noise[i], mean_loss[i], rows[i], losses[i], slopes[i], t)


@lean_kernel
def solve(
    constants: Array, curvatures: Array, heard_curvatures: Array, responses: Array, heard_responses: Array,
    ridges: Array, pulls: Array, start: Array, centre: Array, points: Array, factors: Array, t: int,
) -> None:  # fmt: skip
    """Take in the neighbours' average, and form the points, which are still to be projected.

    A solve costs width^3 / 6, so it is made once in width / 16 rounds.
    """
    c, (m, fits, width) = constants[0], responses.shape
    relax(c, curvatures.reshape(-1), heard_curvatures.reshape(-1))
    relax(c, responses.reshape(-1), heard_responses.reshape(-1))
    if not fits or t % min((width + 15) // 16, t):
        return
    for i in range(m):
        if not ridges[i, -1, 0]:  # there is none before the first gradient
            continue
        for k in range(fits):
            z, ridge, pull = points[i, FIT + k], ridges[i, k], pulls[i, k]
            for j in range(width):
                z[j] = responses[i, k, j] + ridge[j] * start[j] + pull[j] * (centre[i, j] - start[j])
        _solve(curvatures[i], ridges[i], factors, points[i, FIT : FIT + fits])
        for k in range(fits - 1):
            extrapolate(points[i, FIT + k], points[i, FIT + k + 1], c.trend, points[i, FIT + fits + k])


@subkernel
def temperature(noise: Array) -> float:
    """The loss that is worth one nat: the noise's variance under the squared loss, and 1 for log loss."""
    return noise[SLOPE] / (noise[CURVATURE] + TINY) + TINY


@subkernel
def relax(c: Any, values: Array, heard: Array) -> None:
    for j in range(len(values)):
        values[j] = heard[j] + c.relaxation * (heard[j] - values[j])


@subkernel
def _forget_level(triangle: Array, responses: Array, intercept: int, rate: float, column: Array) -> None:
    """Forget a share of what is known of the intercept given the other weights, as a Kalman filter would."""
    for j in range(len(column)):
        column[j] = triangle[max(intercept, j) * (max(intercept, j) + 1) // 2 + min(intercept, j)]
    weight, response = -rate / (column[intercept] + TINY), responses[intercept]
    _add_outer(triangle, 1.0, weight, column)
    for j in range(len(column)):
        responses[j] += weight * response * column[j]


@subkernel
def _spread(c: Any, loss: float, mean_loss: float) -> float:
    """s^2 / c. The logistic one is exact for small losses, and short enough to stay stable for large ones."""
    if c.form == SQUARED:
        return 2 * loss + TINY
    if c.form == LOGISTIC:
        return loss + min(loss * loss / 2, 1.0) + TINY
    return 1.0 if c.form == WEALTH else loss + mean_loss / c.batch + TINY


@subkernel
def _forgetting(c: Any, k: int, count: int, t: int) -> float:
    """The last fit but one is as slow as the last, but can be restarted."""
    if k == count - 1:
        return c.ageing / (t + c.ageing)
    return 1 / (t + 1) if k == count - 2 else c.forgetting * c.slower**k


@subkernel
def _restart(c: Any, curvatures: Array, responses: Array, bold: Array) -> None:
    """A beaten fit takes on the sums of the best one if that is faster, and so forgets what came before."""
    fits, best = len(responses), 0
    for k in range(fits):
        best = k if bold[FIT + k] > bold[FIT + best] else best
    for k in range(best + 1, fits - 1):
        pull = restart_share(c, max(bold[FIT + k], bold[FIT + fits + k - 1]), True)
        if pull > 0:
            extrapolate(curvatures[k], curvatures[best], -pull, curvatures[k])
            extrapolate(responses[k], responses[best], -pull, responses[k])


@subkernel
def _track_noise(
    c: Any, noise: Array, mean_loss: float, rows: Array, losses: Array, slopes: Array, t: int
) -> None:
    beta = forgetting(t) / len(rows)
    for b in range(len(rows)):
        square, length = _square(slopes[b, DECISION]), _square(rows[b]) if c.margins else 0.0
        if square:
            noise[SLOPE] += beta * (square - noise[SLOPE])
            noise[CURVATURE] += beta * (
                square / _spread(c, losses[b, DECISION], mean_loss) - noise[CURVATURE]
            )
        if length:
            noise[ROW] += beta * (length - noise[ROW])
    if c.form == GENERIC and not c.classes:  # a mean of curvatures would long remember one tiny loss
        noise[CURVATURE] = noise[SLOPE] * c.batch / (2 * mean_loss) if mean_loss else 0.0


@subkernel
def _square(v: Array) -> float:
    total = 0.0
    for j in range(len(v)):
        total += v[j] * v[j]
    return total


@subkernel
def _add_outer(triangle: Array, kept: float, weight: float, a: Array) -> None:
    for r in range(len(a)):
        line, scaled = triangle[r * (r + 1) // 2 :], weight * a[r]
        for j in range(r + 1):
            line[j] = kept * line[j] + scaled * a[j]


@subkernel
def _solve(triangles: Array, ridges: Array, factors: Array, z: Array) -> None:
    """z <- (H + diag(ridge))^-1 z for each fit, by Cholesky's method, with the factor's diagonal inverted.

    The fits take turns, so that one's division overlaps with the next one's sums. Indices are unsigned
    where the compiler would else check for negative ones.
    """
    fits, width = len(z), np.uint64(z.shape[1])
    for j in range(width):
        for k in range(fits):
            _factor_column(triangles[k], ridges[k, j], factors[k], z[k], j)
    for back in range(width):
        r = width - _ONE - back
        for k in range(fits):
            solved = z[k, r] = z[k, r] * factors[k, r, r]
            for q in range(r):
                z[k, q] -= factors[k, r, q] * solved


@subkernel
def _factor_column(triangle: Array, ridge: float, factor: Array, z: Array, j: Any) -> None:
    """Column j of the factor, and that step of the forward substitution."""
    last, diagonal = np.uint64(len(z) - 1), triangle[j * (j + _ONE) // _TWO + j]
    pivot, rest = diagonal, z[j]
    for k in range(j):
        pivot, rest = pivot - factor[j, k] ** 2, rest - factor[j, k] * z[k]
    factor[j, j] = inverse = 1 / math.sqrt(max(pivot, 1e-12 * diagonal) + ridge + TINY)  # against rounding
    z[j] = rest * inverse
    for p in range(j + _ONE, last + _ONE, _TWO + _TWO):  # four rows at once, since none waits for another
        q, r, s = min(p + _ONE, last), min(p + _TWO, last), min(p + _TWO + _ONE, last)
        a, b = triangle[p * (p + _ONE) // _TWO + j], triangle[q * (q + _ONE) // _TWO + j]
        c, d = triangle[r * (r + _ONE) // _TWO + j], triangle[s * (s + _ONE) // _TWO + j]
        for k in range(j):
            f = factor[j, k]
            a, b, c, d = (
                a - factor[p, k] * f,
                b - factor[q, k] * f,
                c - factor[r, k] * f,
                d - factor[s, k] * f,
            )
        factor[p, j], factor[q, j] = a * inverse, b * inverse
        factor[r, j], factor[s, j] = c * inverse, d * inverse
