"""The reductions paper and its base learners, transcribed naively: one expert and one round at a time.

It shares no code with the package. Decisions start at 0, and a loss is a pair of functions.
"""

from collections import namedtuple
from math import ceil, exp, floor, log, log2, sqrt

import numpy as np

Loss = namedtuple("Loss", "value gradient")
Told = namedtuple("Told", "d project D G strong horizon")


class OGD:
    def __init__(self, told, step=None):
        self.told, self.step, self.x, self.t = told, step, np.zeros(told.d), 0

    def update(self, loss):
        self.t += 1
        told = self.told
        eta = self.step or (1 / (told.strong * self.t) if told.strong else told.D / (told.G * sqrt(self.t)))
        self.x = told.project(self.x - eta * loss.gradient(self.x))


class Ader:
    def __init__(self, told):
        T, D, G = told.horizon, told.D, told.G
        N = ceil(log2(1 + 4 * T / 7) / 2) + 1
        self.begin(told, [2**i * D / G * sqrt(7 / (2 * T)) for i in range(N)], sqrt(2 / T) / (G * D))

    def begin(self, told, etas, rate):
        self.told, self.etas, self.rate, N = told, etas, rate, len(etas)
        self.w = [(1 + 1 / N) / (i * (i + 1)) for i in range(1, N + 1)]
        self.experts, self.x = [np.zeros(told.d)] * N, np.zeros(told.d)

    def update(self, loss):
        self.learn(loss.gradient(self.x), self.x, self.experts)

    def learn(self, g, x, experts):
        w = [w * exp(-self.rate * g @ (then - x)) for w, then in zip(self.w, experts, strict=True)]
        self.w = [share / sum(w) for share in w]
        self.experts = [
            self.told.project(y - eta * g) for y, eta in zip(self.experts, self.etas, strict=True)
        ]
        self.x = sum(w * y for w, y in zip(self.w, self.experts, strict=True))


class DelayedAder(Ader):
    def __init__(self, told):
        T, D, G, S = told.horizon, told.D, told.G, 3 * told.horizon
        N = ceil(log2(T + 1) / 2) + 1
        self.begin(told, [2**i * D / (G * sqrt(S)) for i in range(N)], 1 / (G * D * sqrt(S)))
        self.past = {}

    def decide(self, z):
        self.past[z] = self.x, self.experts
        return self.x

    def receive(self, z, loss):
        x, experts = self.past[z]
        self.learn(loss.gradient(x), x, experts)


class CBCE:
    def __init__(self, told):
        self.told, self.t, self.awake = told._replace(strong=0), 0, []
        self.next_round()

    def next_round(self):
        t = self.t = self.t + 1
        self.awake = [expert for expert in self.awake if expert.end >= t]
        for k in range(floor(log2(t)) + 1):
            if t % 2**k == 0:
                expert = OGD(self.told)
                expert.start, expert.end, expert.R, expert.V = t, t + 2**k - 1, 0.0, 1.0
                self.awake.append(expert)
        prior = np.array([1 / (e.start**2 * (1 + floor(log2(e.start)))) for e in self.awake])
        self.bets = np.array([e.R * e.V / (t - e.start + 1) for e in self.awake])
        p = prior * np.maximum(self.bets, 0)
        p = p / p.sum() if p.sum() > 0 else prior / prior.sum()
        self.x = sum(share * e.x for share, e in zip(p, self.awake, strict=True))

    def update(self, loss):
        for expert, bet in zip(self.awake, self.bets, strict=True):
            assert 0 <= loss.value(expert.x) <= 1
            reward = loss.value(self.x) - loss.value(expert.x)
            reward = reward if bet > 0 else max(reward, 0)
            expert.V, expert.R = expert.V + reward * bet, expert.R + reward
            expert.update(loss)
        self.next_round()


class FLH:
    def __init__(self, told):
        self.told, self.t, self.x = told, 1, np.zeros(told.d)
        self.experts, self.v = {1: OGD(told)}, {1: 1.0}

    def alive(self, j):
        return True

    def update(self, loss):
        a, t = self.told.strong / self.told.G**2, self.t
        v = {j: self.v[j] * exp(-a * loss.value(expert.x)) for j, expert in self.experts.items()}
        v = {j: share / sum(v.values()) * t / (t + 1) for j, share in v.items()} | {t + 1: 1 / (t + 1)}
        for expert in self.experts.values():
            expert.update(loss)
        self.t, self.experts[t + 1] = t + 1, OGD(self.told)
        self.experts = {j: expert for j, expert in self.experts.items() if self.alive(j)}
        self.v = {j: v[j] / sum(v[k] for k in self.experts) for j in self.experts}
        self.x = sum(self.v[j] * expert.x for j, expert in self.experts.items())


class EFLH(FLH):
    def alive(self, j):
        k = 0
        while j % 2 ** (k + 1) == 0:
            k += 1
        return self.t <= j + 2**k - 1


class Algorithm2:
    def __init__(self, create, gamma1=1.0, gamma2=0.0):
        self.create, self.gamma1, self.gamma2, self.free, self.halted = create, gamma1, gamma2, [], {}

    def decide(self, z):
        self.halted[z] = self.free.pop(0) if self.free else self.create()
        return self.halted[z].x

    def receive(self, z, loss):
        gamma1, gamma2, instance = self.gamma1, self.gamma2, self.halted.pop(z)
        instance.update(Loss(lambda x: gamma1 * loss.value(x) + gamma2, lambda x: gamma1 * loss.gradient(x)))
        self.free.append(instance)


def delayed_learner(base, d, project, D, G, alpha, L, T, step=None):
    Z = ceil(T / (2 * L))
    told = Told(d, project, D, L * (4 * G + 6 * alpha * D), 2 * alpha * L, ceil(Z / 3))
    if base == "delayed-ader":
        return DelayedAder(told._replace(horizon=Z))
    if base == "cbce":
        return Algorithm2(lambda: CBCE(told._replace(G=1 / (2 * D))), 1 / (8 * L * G * D), 1 / 2)
    if base == "ogd":
        return Algorithm2(lambda: OGD(told, step))
    return Algorithm2(lambda: {"ader": Ader, "flh": FLH, "eflh": EFLH}[base](told))


def equation_5(P, T):
    sigma2 = np.linalg.svd(P, compute_uv=False)[1] if len(P) > 1 else 0.0
    L = ceil(sqrt(2) * log(T * sqrt(14 * len(P))) / ((sqrt(2) - 1) * sqrt(1 - sigma2)))
    return 1 / (1 + sqrt(1 - sigma2**2)), L


def algorithm_1(P, T, d, gradient, project, create, theta, L, alpha):
    """The decisions [T, n, d], for ``gradient(t, i, x)`` with t from 1 and ``create()`` a delayed learner."""
    n, played, g, g_start = len(P), [], {}, None
    learners = [create() for _ in range(n)]
    x = np.array([learner.decide(1) for learner in learners])
    for z in range(1, ceil(T / (2 * L)) + 1):
        for i, slope in enumerate(g.get(z - 2, ())):
            value = lambda x, slope=slope: slope @ x + alpha * L * x @ x  # noqa: E731
            learners[i].receive(z - 2, Loss(value, lambda x, slope=slope: slope + 2 * alpha * L * x))
        xs = [np.array([learner.decide(z + 1) for learner in learners])] * 2
        gs, total = [g_start] * 2, np.zeros((n, d))
        for t in range(2 * (z - 1) * L + 1, min(2 * z * L, T) + 1):
            played.append(x)
            total += np.array([gradient(t, i, x[i]) - alpha * x[i] for i in range(n)])
            if t <= (2 * z - 1) * L:
                xs.append((1 + theta) * P @ xs[-1] - theta * xs[-2])
            elif z >= 2:
                gs.append((1 + theta) * P @ gs[-1] - theta * gs[-2])
        x, g_start = np.array([project(row) for row in xs[-1]]), total
        if z >= 2:
            g[z - 1] = gs[-1]
    return np.array(played)
