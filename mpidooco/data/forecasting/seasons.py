"""Which seasons a site has shown so far.

A surprise is what a simple smoother of the series failed to foresee. Each candidate length keeps the mean
surprise at each of its phases, and is judged by how well that mean foretold the next surprises there: by a
t statistic, which is about normal where there is no season. A second is sought in what the first leaves.
"""

import math

import numpy as np

from mpidooco.arrays import Array, lean_kernel

SEASONS = 2
_LENGTHS = (*range(2, 61), 96, 100, 144, 168, 288, 336, 365)
_NEEDED = 4.5  # the t statistic that makes a season
_HEAD_START = 2.5  # of a length that such data usually has
_LOYALTY = 0.5  # the head start of the length in use
_FORGETTING = 0.0005  # of the evidence, in a round
_CYCLES = 40  # that a phase's mean remembers
_SMOOTHERS = 1.0, 0.4, 0.1


def candidates(usual: list[int]) -> Array:
    """For each length: itself, where its phases start in a site's table, and its head start."""
    lengths = np.array(sorted({*_LENGTHS, *usual}))
    return np.column_stack([lengths, lengths.cumsum() - lengths, _HEAD_START * np.isin(lengths, usual)])


def fresh(sites: int, table: Array) -> dict[str, Array]:
    return {
        "smoothers": np.zeros((sites, len(_SMOOTHERS), 3)),  # a level, its mean error, and the rows seen
        "phases": np.zeros((sites, SEASONS, int(table[:, 0].sum())), np.float32),
        "evidence": np.zeros(
            (sites, SEASONS, len(table), 2)
        ),  # the sum of the products, and of their squares
        "chosen": np.zeros((sites, SEASONS)),  # a length, or 0
    }


@lean_kernel
def choose(
    table: Array, smoothers: Array, phases: Array, evidence: Array, chosen: Array, start: int, values: Array,
    lengths: Array,
) -> None:  # fmt: skip
    """Take in ``values[rounds, m]``, and write the seasons known after each round to ``lengths``."""
    for i in range(values.shape[1]):
        for k in range(len(values)):
            if not math.isnan(values[k, i]):
                left, seen = _surprise(smoothers[i], values[k, i]), smoothers[i, 0, 2]
                for s in range(SEASONS):
                    taken = chosen[i, s - 1] if s else 0.0
                    if s and not taken:
                        chosen[i, s] = 0.0
                        break
                    chosen[i, s], left = _judge(
                        table, phases[i, s], evidence[i, s], chosen[i, s], taken, start + k, seen, left
                    )
            for s in range(SEASONS):
                lengths[k, i, s] = chosen[i, s]


@lean_kernel
def _surprise(smoothers: Array, y: float) -> float:
    """The error of the best smoother, in units of its mean error, and limited."""
    least, error = math.inf, 0.0
    for j in range(len(_SMOOTHERS)):
        seen = smoothers[j, 2]
        miss = y - smoothers[j, 0] if seen else 0.0
        smoothers[j, 0] = smoothers[j, 0] + _SMOOTHERS[j] * miss if seen else y
        smoothers[j, 1] += max(1 / max(seen, 1.0), 0.005) * (abs(miss) - smoothers[j, 1])
        smoothers[j, 2] += 1
        if smoothers[j, 1] < least:
            least, error = smoothers[j, 1], miss
    return min(max(error / least, -5.0), 5.0) if least else 0.0


@lean_kernel
def _judge(
    table: Array, phases: Array, evidence: Array, current: float, taken: float, t: int, seen: float,
    surprise: float,
) -> tuple[float, float]:  # fmt: skip
    """The best length other than the one ``taken``, or 0, and what it leaves of the surprise."""
    best, highest, left = 0.0, _NEEDED, surprise
    for c in range(len(table)):
        length = table[c, 0]
        place = int(table[c, 1]) + t % int(length)
        expected = phases[place]
        phases[place] += max(1 / math.ceil(seen / length), 1 / _CYCLES) * (surprise - expected)
        evidence[c, 0] += surprise * expected - _FORGETTING * evidence[c, 0]
        evidence[c, 1] += (surprise * expected) ** 2 - 2 * _FORGETTING * evidence[c, 1]
        if evidence[c, 0] > 0 and length != taken:
            score = evidence[c, 0] / math.sqrt(evidence[c, 1]) + table[c, 2] + _LOYALTY * (length == current)
            if score > highest:
                best, highest, left = length, score, surprise - expected
    return best, left
