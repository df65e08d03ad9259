"""Gossip schedules: tables of rows (a, b, c) for z(k+1) = a P z(k) + b z(k) + c z(k-1).

A schedule is *certified* for T rounds if it shrinks any disagreement among n learners to 1 / (T sqrt n)
of what it was. That is all that the proofs of Wan's reduction ask of it. The first row of a schedule
has c = 0, so it needs no z(-1).
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mpidooco.arrays import Array
from mpidooco.network.mixing import Network

#: What schedules are certified for where the number of rounds is unknown.
DEFAULT_HORIZON = 1_000_000
_SAME_EIGENVALUE = 1e-10
_ROUGH_SHRINKAGE = 0.03


def gossip_schedules(network: Network, rounds: int | None) -> dict[str, Array]:
    """The certified schedules by name. Finite-time gossip is left out where it cannot be verified."""
    rounds = rounds or DEFAULT_HORIZON
    schedules = {
        "paper": momentum_schedule(network, paper_steps(network, rounds)),
        "chebyshev": chebyshev_schedule(network.smallest, network.sigma2, chebyshev_steps(network, rounds)),
        "finite-time": finite_time_schedule(network, rounds),
    }
    return {name: rows for name, rows in schedules.items() if rows is not None}


def shortest_certified(network: Network, rounds: int) -> tuple[str, Array]:
    """The name and rows of the shortest one. The paper's never is: Chebyshev's polynomial is the minimax."""
    steps = chebyshev_steps(network, rounds)
    exact = finite_time_schedule(network, rounds, at_most=steps)
    if exact is not None:
        return "finite-time", exact
    return "chebyshev", chebyshev_schedule(network.smallest, network.sigma2, steps)


def tolerance(network: Network, rounds: int) -> float:
    return 1 / (rounds * math.sqrt(network.learners))


def momentum(network: Network) -> Array:
    """The row (1 + theta, 0, -theta) of Liu and Morse (2011), with the theta of Wan's equation (5)."""
    theta = 1 / (1 + math.sqrt(1 - network.sigma2**2))
    return np.array([1 + theta, 0.0, -theta])


def paper_steps(network: Network, rounds: int) -> int:
    """The L of equation (5)."""
    root = math.sqrt(2)
    return math.ceil(
        root * math.log(rounds * math.sqrt(14 * network.learners)) / ((root - 1) * math.sqrt(network.gap))
    )


def momentum_schedule(network: Network, steps: int) -> Array:
    """The paper's accelerated gossip, from z(-1) = z(0)."""
    rows = np.tile(momentum(network), (steps, 1))
    rows[0, 1:] = rows[0, 2], 0.0
    return rows


def chebyshev_steps(network: Network, rounds: int) -> int:
    spread = _spread(network.smallest, network.sigma2)
    return (
        max(1, math.ceil(math.acosh(1 / tolerance(network, rounds)) / math.acosh(1 / spread)))
        if spread
        else 1
    )


def chebyshev_schedule(low: float, high: float, steps: int) -> Array:
    """The polynomial of this degree that is 1 at 1, and as small as can be on [low, high]."""
    square = _spread(low, high) ** 2
    omega = [2.0]
    for _ in range(steps - 1):
        omega.append(1 / (1 - square * omega[-1] / 4))
    weights = np.array([1.0, *omega[1:]])
    return np.column_stack(
        [2 * weights / (2 - high - low), -(high + low) * weights / (2 - high - low), 1 - weights]
    )


def rough_schedule(network: Network, steps: int) -> Array:
    """The best use of a given number of steps, which may be too few for a certificate.

    Aimed at the whole spectrum, a short Chebyshev polynomial swings between nearly -1 and 1 and averages
    nothing. So it gives up the slowest modes: learners then agree with those a few hops away.
    """
    spread = 1 / math.cosh(math.acosh(1 / _ROUGH_SHRINKAGE) / steps)
    high = (network.smallest + spread * (2 - network.smallest)) / (1 + spread)
    return chebyshev_schedule(network.smallest, min(high, network.sigma2), steps)


def finite_time_schedule(network: Network, rounds: int, at_most: float = math.inf) -> Array | None:
    """The product of (P - e) / (1 - e) over the distinct eigenvalues e other than 1: the exact average.

    ``None`` if the eigenvalues are unknown, too many, or such that rounding spoils the result.
    """
    if network.eigenvalues is None:
        return None
    others = network.eigenvalues[:-1] if network.learners > 1 else np.zeros(1)
    roots = others[np.diff(others, prepend=-1.0) > _SAME_EIGENVALUE]
    if len(roots) > at_most:
        return None
    roots = _leja_order(roots)
    rows = np.column_stack([1 / (1 - roots), -roots / (1 - roots), np.zeros(len(roots))])
    return rows if is_certified(network, rows, rounds) else None


def is_certified(network: Network, rows: Array, rounds: int) -> bool:
    """Check the polynomial at each eigenvalue, and then its rounding errors on a trial with P itself."""
    if network.eigenvalues is None:
        return False
    allowed, others = tolerance(network, rounds), network.eigenvalues[:-1]
    with np.errstate(all="ignore"):
        if not np.all(
            abs(apply_schedule(rows, partial(np.multiply, others), np.ones_like(others))) <= allowed
        ):
            return False
        trial = np.random.default_rng(0).normal(size=(network.learners, 4))
        errors = apply_schedule(rows, network.matrix.dot, trial) - trial.mean(axis=0)
        return bool(np.linalg.norm(errors) <= allowed * np.linalg.norm(trial))


def apply_schedule(rows: Array, multiply: Callable[[Array], Array], z: Array) -> Array:
    """The schedule's polynomial in any linear map, applied to z."""
    previous = z
    for a, b, c in rows:
        z, previous = a * multiply(z) + b * z + c * previous, z
    return z


def _spread(low: float, high: float) -> float:
    """Half the width of [low, high], over the distance from its middle to 1."""
    return max(high - low, 0.0) / (2 - high - low)


def _leja_order(roots: Array) -> Array:
    """Each root as far, in product of distances, from those before it: partial products then stay small."""
    order, distances = [0], np.zeros(len(roots))
    with np.errstate(divide="ignore"):
        for _ in roots[1:]:
            distances += np.log(abs(roots - roots[order[-1]]))
            order.append(int(distances.argmax()))
    return roots[order]
