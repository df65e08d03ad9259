"""How far a site trusts its own model: the share of it in the blend that has done best."""

import numpy as np

from mpidooco.arrays import Array, lean_kernel

SHARES = np.linspace(0, 1, 9)
_MEMORY = 1000.0  # rounds with a sample
_DOUBT = 6.0  # the rounds' worth of loss that the own model must have saved, to be trusted in full
#: The columns of ``counts``: the rounds with a sample, their discounted number, and the share chosen.
SEEN, WEIGHT, CHOICE = range(3)


def begin_in_full(sums: Array, counts: Array, loss: float) -> None:
    """As if the own model had done best for 100 rounds of about this loss, so that one row cannot undo it."""
    counts[:] = 100, 50, len(SHARES) - 1
    sums[:] = abs(loss) * (50 + 5 * _DOUBT * (1 - SHARES))


@lean_kernel
def follow(start: int, losses: Array, waiting: Array, sums: Array, counts: Array, chosen: Array) -> None:
    """Fill ``chosen[rounds, m]`` with places in SHARES, from the ``losses[rounds, m, shares]`` known by then.

    ``waiting[m, delay + 1, shares]`` holds those whose labels have not come. NaN is a round with no sample.
    The ``sums`` forget the first rounds quickly, since both models were then far from what they become.
    """
    rounds, m, shares = losses.shape
    ring = waiting.shape[1]
    needed = _DOUBT + min(ring - 1, 4 * _DOUBT)  # a wrong choice lasts until its labels come
    for t in range(rounds):
        for i in range(m):
            chosen[t, i] = counts[i, CHOICE]
            for g in range(shares):
                waiting[i, (start + t) % ring, g] = losses[t, i, g]
            due = (start + t + 1) % ring
            if np.isnan(waiting[i, due, 0]):
                continue
            counts[i, SEEN] += 1
            kept = 1 - max(2 / (counts[i, SEEN] + 2), 1 / _MEMORY)
            counts[i, WEIGHT] = kept * counts[i, WEIGHT] + 1
            least = np.inf
            for g in range(shares):
                sums[i, g] = kept * sums[i, g] + waiting[i, due, g]
                least = min(least, abs(sums[i, g]))
            doubt, best = needed * least / counts[i, WEIGHT] / (shares - 1), 0
            for g in range(shares):
                if sums[i, g] + doubt * g < sums[i, best] + doubt * best:
                    best = g
            counts[i, CHOICE] = best
