"""The arithmetic of a round of the bank: before its exchange, and after.

A learner's message is, in order: the experts z_k, the moments of its gradients, the candidates' scores,
and the mean loss. Its points are the candidates (the experts, then the extrapolations) and last the decision,
all inside the domain.
"""

import math
from typing import Any

from mpidooco.arrays import Array, lean_kernel

EXPERTS = 8
CANDIDATES = 2 * EXPERTS - 1
TINY = 1e-300
#: The rows of the moments, each of d numbers. The second moments take d rows, or none. See bank_metric.py.
FOURTH, MEAN, LICENCE, SECOND = range(4)


@lean_kernel
def learn(
    constants: Array,
    scratch: Array,
    message: Array,
    points: Array,
    gossip: Array,
    metric: Array,
    t: int,
    losses: Array,
    gradients: Array,
    played: Array,
) -> None:
    """Update the message from the losses at all points, and the gradients at the experts and as played."""
    c, d = constants[0], points.shape[2]
    ratio, beta = _ratio(c, t), forgetting(t)
    for i in range(len(message)):
        own, scores, loss = message[i], message[i, -CANDIDATES - 1 : -1], losses[i, CANDIDATES]
        if loss > 0:  # a round with no sample says nothing about the size of a loss
            own[-1] += beta * (loss - own[-1])
        weight = c.batch / (loss + own[-1] + TINY)
        _track(own[EXPERTS * d : -CANDIDATES - 1], played[i], weight, beta)
        best, rate = 0, c.fastest
        for k in range(CANDIDATES):
            best = k if scores[k] > scores[best] else best
        for k in range(EXPERTS):
            z = own[k * d : (k + 1) * d]
            if c.constrained:
                _return(z, points[i, k], metric[i], scratch[0], scratch[1])
            square = _precondition(metric[i], gradients[i, k], scratch[0])
            step = rate / math.sqrt(1 + (rate * square / (c.cap[k] * losses[i, k] + TINY)) ** 2)
            pull = _pull(c, scores, k, best % EXPERTS)
            for j in range(d):
                moved = z[j] + rate * gossip[i, 0, k, j] - step * scratch[0, j]
                z[j] = (1 - pull) * moved + pull * points[i, CANDIDATES, j]
            rate /= ratio
        for k in range(CANDIDATES):
            scores[k] = max(scores[k], c.floor[k]) + c.trust * (loss - losses[i, k]) / (2 * own[-1] + TINY)


@lean_kernel
def agree(constants: Array, message: Array, points: Array, gossip: Array, t: int, mixed: Array) -> None:
    """Take in the neighbours' average, and form the next round's points, which are still to be projected."""
    c, d = constants[0], points.shape[2]
    ratio = _ratio(c, t)
    for i in range(len(message)):
        rate = c.fastest
        for k in range(EXPERTS):
            speed = math.sqrt(min(1.0, c.mixing + 0.2 * rate))
            theta = c.momentum * (1 - speed) / (1 + speed)
            z, heard = message[i, k * d : (k + 1) * d], mixed[i, k * d : (k + 1) * d]
            for j in range(d):
                gap = heard[j] - z[j]
                gossip[i, 0, k, j] += c.dual * gap
                gossip[i, 1, k, j] = theta * gossip[i, 1, k, j] + (1 + theta) * gap
                points[i, k, j] = z[j] = z[j] + gossip[i, 1, k, j]
            rate /= ratio
        rest, heard = message[i, EXPERTS * d :], mixed[i, EXPERTS * d :]
        for j in range(len(rest)):
            rest[j] = heard[j]
        _blend(points[i], rest[-CANDIDATES - 1 : -1], c.extrapolation / (max(ratio, 2.0) - 1))


@lean_kernel
def forgetting(t: int) -> float:
    """The weight of round t in a running mean."""
    return max(1 / t, 0.002)


@lean_kernel
def _ratio(c: Any, t: int) -> float:
    """Of one expert's rate to the next one's."""
    return (c.fastest * (t + c.delay) / c.slowest) ** (1 / (EXPERTS - 1))


@lean_kernel
def _track(moments: Array, g: Array, weight: float, beta: float) -> None:
    """Update the running means of u^4, u and u u', for u = sqrt(weight) g."""
    d, root = len(g), math.sqrt(weight)
    fourth, mean = moments[FOURTH * d :], moments[MEAN * d :]
    for j in range(d):
        u = root * g[j]
        fourth[j] += beta * (u**4 - fourth[j])
        mean[j] += beta * (u - mean[j])
    for r in range(len(moments) // d - SECOND):
        row, factor = moments[(SECOND + r) * d :], weight * g[r]
        for j in range(d):
            row[j] += beta * (factor * g[j] - row[j])


@lean_kernel
def _precondition(metric: Array, v: Array, out: Array) -> float:
    """out = M v. Returns <v, M v>."""
    if len(metric) == 1:
        for j in range(len(v)):
            out[j] = metric[0, j] * v[j]
    else:
        for r in range(len(v)):
            total = 0.0
            for j in range(len(v)):
                total += metric[r, j] * v[j]
            out[r] = total
    square = 0.0
    for j in range(len(v)):
        square += out[j] * v[j]
    return square


@lean_kernel
def _return(z: Array, inside: Array, metric: Array, normal: Array, direction: Array) -> None:
    """Project z, in the metric, onto the half-space that touches the domain at ``inside``, its nearest point.

    Steps in a metric need projections in that metric, or they settle on the wrong point. This one needs
    only the Euclidean projection, and has the same fixed points as the exact one.
    """
    square = 0.0
    for j in range(len(z)):
        normal[j] = z[j] - inside[j]
        square += normal[j] * normal[j]
    if square > 0:
        length = square / (_precondition(metric, normal, direction) + TINY)
        for j in range(len(z)):
            z[j] -= length * direction[j]


@lean_kernel
def _pull(c: Any, scores: Array, k: int, best: int) -> float:
    """How far expert k moves to the decision. The slowest never does, so that one expert is always sound."""
    if k == EXPERTS - 1:
        return 0.0
    score = max(scores[k], scores[EXPERTS + k - 1]) if k else scores[k]  # an extrapolation needs its lag
    return min(1.0, (c.pull if k > best else c.rescue) * max(c.floor[k] - score, 0.0))


@lean_kernel
def _blend(points: Array, scores: Array, reach: float) -> None:
    """From the experts, fill in the extrapolations and the decision. The top score becomes 0."""
    d, top, total = points.shape[1], -math.inf, 0.0
    for k in range(CANDIDATES):
        top = max(top, scores[k])
    for k in range(EXPERTS - 1):
        for j in range(d):
            points[EXPERTS + k, j] = points[k, j] + reach * (points[k, j] - points[k + 1, j])
    for j in range(d):
        points[CANDIDATES, j] = 0.0
    for k in range(CANDIDATES):
        scores[k] -= top
        if scores[k] > -30:
            weight = math.exp(scores[k])
            total += weight
            for j in range(d):
                points[CANDIDATES, j] += weight * points[k, j]
    for j in range(d):
        points[CANDIDATES, j] /= total
