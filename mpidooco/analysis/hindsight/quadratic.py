"""Many small convex quadratics, each minimised over the run's domain."""

import math

import numpy as np

from mpidooco.analysis.hindsight.gradient import Slopes, descend
from mpidooco.arrays import Array, kernel
from mpidooco.problems.domains import Ball, Box, Domain, L1Ball, Simplex

#: This share of its diagonal is added to a Hessian, so that a singular one can be factored.
RIDGE = 1e-13
_PROJECTED_STEPS = 1000


def minimise_quadratic(
    domain: Domain, hessian: Array, g: Array, x: Array, sliding: bool = False
) -> tuple[Array, Array]:
    """The z[W, d] in the domain that minimise <g, z - x> + (z - x)' H (z - x) / 2, and their gaps.

    ``x`` lies in the domain. With ``sliding``, each problem is like the one before, and starts at its answer.
    """
    hessian, g, x = (np.ascontiguousarray(array) for array in (hessian, g, x))
    z, gap = x.copy(), np.zeros(len(x))
    if type(domain) in (Domain, Ball):
        _on_ball(hessian, g, x, domain.radius, z, gap)
    elif type(domain) is Box:
        _on_polytope(hessian, g, x, float(domain.low), float(domain.high), False, sliding, z, gap)
    elif type(domain) is Simplex:
        _on_polytope(hessian, g, x, 0.0, math.inf, True, sliding, z, gap)
    elif type(domain) is L1Ball:  # the image of a simplex, whose corners are +-R e_j and 0
        d, radius = domain.dimension, domain.radius
        corners = radius * np.vstack([np.eye(d), -np.eye(d), np.zeros(d)])
        shares = np.maximum(x @ corners.T, 0) / radius**2
        shares[:, -1] = np.maximum(1 - shares.sum(axis=1), 0)
        lifted = corners @ hessian @ corners.T, g @ corners.T, shares
        shares, gap = minimise_quadratic(Simplex(2 * d + 1), *lifted, sliding)
        z = shares @ corners
    else:

        def slopes(which: Array, points: Array, _: Array) -> Slopes:
            step = points - x[which]
            bend = (hessian[which] @ step[..., None])[..., 0]
            return Slopes(np.vecdot(g[which] + bend / 2, step), g[which] + bend, np.zeros(len(which)))

        z, _, gap = descend(slopes, domain, x, _PROJECTED_STEPS)
    return z, gap


def solves_exactly(domain: Domain) -> bool:
    """A user's domain, of which only the projection is known, takes gradient steps instead."""
    return type(domain) in (Domain, Ball, Box, Simplex, L1Ball)


def favouring_short_steps(hessian: Array, which: Array) -> Array:
    """These Hessians with a trace of the identity added, so that the nearest of many minimisers is found."""
    if not which.any():
        return hessian
    trace = which * np.trace(hessian, axis1=1, axis2=2)
    return hessian + 1e-12 * trace[:, None, None] * np.eye(hessian.shape[1])


def quadratic_work(domain: Domain, sliding: bool = False) -> float:
    """About how many microseconds one problem takes."""
    d = domain.dimension
    factoring = 0.3 + d**2 / 150 + d**3 / 15_000
    if type(domain) in (Domain, Ball):
        return factoring * (4 if domain.bounded else 1)
    if type(domain) in (Box, Simplex, L1Ball):
        return factoring * (3 if sliding else 2 + d / 4) * (3 if type(domain) is L1Ball else 1)
    return _PROJECTED_STEPS * (0.3 + d**2 / 1000)


@kernel
def _factor(matrix: Array, size: int, shift: float, lower: Array) -> None:
    """Cholesky's factor of the leading block plus ``shift`` I, with a ridge that grows until there is one."""
    ridge, i = RIDGE, 0
    while i < size:
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest * lower[j, j]
            else:  # the diagonal is stored inverted
                lower[i, i] = 1 / math.sqrt(rest + ridge * abs(matrix[i, i]) + shift)
        if lower[i, i] < math.inf or ridge > 1:
            i += 1
        else:
            ridge, i = 100 * ridge, 0


@kernel
def _forward(lower: Array, size: int, v: Array) -> None:
    for i in range(size):
        rest = v[i]
        for k in range(i):
            rest -= lower[i, k] * v[k]
        v[i] = rest * lower[i, i]


@kernel
def _solve(lower: Array, size: int, v: Array) -> None:
    _forward(lower, size, v)
    for i in range(size - 1, -1, -1):
        v[i] *= lower[i, i]
        for k in range(i):
            v[k] -= lower[i, k] * v[i]


@kernel
def _norm(v: Array) -> float:
    square = 0.0
    for j in range(len(v)):
        square += v[j] * v[j]
    return math.sqrt(square)


@kernel
def _on_ball(hessians: Array, g: Array, x: Array, radius: float, z: Array, gap: Array) -> None:
    """Newton's method on the multiplier of |z| <= radius <= infinity (More and Sorensen, 1983)."""
    d = x.shape[1]
    lower, v = np.empty((d, d)), np.empty(d)
    multiplier = 0.0
    for w in range(len(x)):
        least = 1e-15 * _norm(g[w]) / radius + 1e-100  # a flat direction gets a long but finite step
        for _ in range(60):
            _factor(hessians[w], d, multiplier + least, lower)
            for j in range(d):
                v[j] = -g[w, j] - multiplier * x[w, j]
            _solve(lower, d, v)
            for j in range(d):
                z[w, j] = v[j] = x[w, j] + v[j]
            norm = _norm(v)
            if (multiplier == 0 and norm <= radius) or abs(norm / radius - 1) < 1e-10:
                break
            _forward(lower, d, v)
            change = (norm / _norm(v)) ** 2 * (norm / radius - 1)
            multiplier = multiplier + change if multiplier + change > 0 else 0.0
        if multiplier > 0:
            gap[w] = multiplier * (norm - radius) ** 2
            for j in range(d):
                z[w, j] *= radius / norm


@kernel
def _on_polytope(
    hessians: Array,
    g: Array,
    x: Array,
    low: float,
    high: float,
    summed: bool,
    sliding: bool,
    z: Array,
    gap: Array,
) -> None:
    """An active-set method for low <= z_j <= high and, if ``summed``, a fixed sum."""
    d = x.shape[1]
    free, order = np.empty(d, np.bool_), np.empty(d, np.int64)
    slope, step, reduced, lower = np.empty(d), np.empty(d), np.empty((d, d)), np.empty((d, d))
    for w in range(len(x)):
        hessian, point, settled, entering = hessians[w], z[w], False, -1
        for j in range(d):
            point[j] = z[w - 1, j] if sliding and w else x[w, j]
            free[j] = low < point[j] < high
        least = 1e-15 * _norm(g[w]) / (1.0 if summed else high - low) + 1e-100
        gap[w] = math.inf
        for _ in range(20 * d + 50):
            pivot = 0 if summed else -1  # the largest entry makes up for the others' steps
            for i in range(d):
                slope[i] = g[w, i]
                for j in range(d):
                    slope[i] += hessian[i, j] * (point[j] - x[w, j])
                if summed and point[i] > point[pivot]:
                    pivot = i
            if settled:
                entering = _most_held_back(
                    slope, point, free, low, slope[pivot] if summed else 0.0, 10 * least
                )
                if entering < 0:
                    gap[w] = 0.0
                    break
                free[entering] = True
            size = _reduce(hessian, slope, free, pivot, order, reduced, step)
            _factor(reduced, size, least, lower)
            _solve(lower, size, step)
            blocking, length = _advance(point, step, order, size, pivot, low, high)
            if settled and blocking == entering and length == 0:  # only rounding asked for that entry
                gap[w] = 0.0
                break
            settled = blocking < 0
            if not settled:
                free[blocking] = False


@kernel
def _most_held_back(slope: Array, point: Array, free: Array, low: float, level: float, least: float) -> int:
    """The entry at a bound that gains most by leaving it, or -1."""
    best = -1
    for j in range(len(slope)):
        pull = level - slope[j] if point[j] <= low else slope[j] - level
        if not free[j] and pull > least:
            best, least = j, pull
    return best


@kernel
def _reduce(
    hessian: Array, slope: Array, free: Array, pivot: int, order: Array, reduced: Array, step: Array
) -> int:
    """Newton's equations for the free entries but the pivot, which ``order`` lists. Returns how many."""
    size = 0
    for i in range(len(free)):
        if free[i] and i != pivot:
            order[size], step[size] = i, -slope[i] if pivot < 0 else slope[pivot] - slope[i]
            for b in range(size + 1):
                j = order[b]
                reduced[size, b] = hessian[i, j]
                if pivot >= 0:
                    reduced[size, b] += hessian[pivot, pivot] - hessian[i, pivot] - hessian[pivot, j]
            if pivot >= 0:  # the difference keeps the rounding of its terms
                rounding = RIDGE * (hessian[i, i] + hessian[pivot, pivot])
                reduced[size, size] = max(reduced[size, size], 0.0) + rounding
            size += 1
    return size


@kernel
def _advance(
    point: Array, step: Array, order: Array, size: int, pivot: int, low: float, high: float
) -> tuple[int, float]:
    """Go as far as the bounds allow. Returns the entry that blocked the step, or -1, and the share taken."""
    if pivot >= 0:
        order[size], step[size] = pivot, 0.0
        for a in range(size):
            step[size] -= step[a]
        size += 1
    length, blocking, bound = 1.0, -1, low
    for a in range(size):
        end = high if step[a] > 0 else low
        if step[a] != 0 and (end - point[order[a]]) / step[a] < length:
            length, blocking, bound = (end - point[order[a]]) / step[a], order[a], end
    for a in range(size):
        point[order[a]] = min(max(point[order[a]] + length * step[a], low), high)
    if blocking >= 0:
        point[blocking] = bound
    return blocking, length
