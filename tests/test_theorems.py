"""The paper's lemmas and theorems, on what the package really does.

The final bounds are loose enough to hold for almost anything, so the steps that lead to them are
asserted too, and faults are planted to show that those steps notice.
"""

import math
from functools import cache

import numpy as np
import pytest
from arena import network, path_length, play

from mpidooco.algorithms.reduction.algorithm import Reduction
from mpidooco.analysis.bounds import Constants
from mpidooco.network import schedules

N, T, D = 12, 12_000, 2.0  # on the unit ball


class Watched(Reduction):
    """Keeps the proposals and the surrogate slopes: the paper's x-hat(z) and g(z)."""

    def init(self):
        self.proposals, self.slopes = [], []
        decide, receive = self.delayed.decide, self.delayed.receive
        self.delayed.decide = lambda state: self.kept(self.proposals, decide(state))
        self.delayed.receive = lambda state, z, loss: receive(state, z, self.heard(loss))
        if self.delayed.revises:
            revise = self.delayed.revise
            self.delayed.revise = lambda state, z, alarm: self.revised(z, revise(state, z, alarm))
        return super().init()

    def revised(self, z, value):
        self.proposals[z - 1 : z] = [value.copy()] * (z <= len(self.proposals))
        return value

    def kept(self, where, value):
        where.append(value.copy())
        return value

    def heard(self, loss):
        self.kept(self.slopes, loss.slope)
        return loss


class LateGradient(Watched):
    def heard(self, loss):
        loss.slope, self.stale = getattr(self, "stale", 0 * loss.slope), loss.slope
        return super().heard(loss)


class NoMomentum(Watched):
    def init(self):
        self.rows[:] = 1, 0, 0
        return super().init()


class LeakyGossip(Watched):
    def init(self):
        self.rows[len(self.rows) // 2, 0] *= 0.95
        return super().init()


def hostile_slopes(flip):
    """Half of the ring pulls against the rest, which gossip is slowest to undo; the sum keeps reversing."""
    sides = np.where(np.arange(N) < N // 2, 1.0, -1.0)[:, None]
    signs = (-1.0) ** (np.arange(T) // flip)[:, None, None]
    return sides * [0.8, 0.0] + signs * [0.0, 0.6]


class Trace:
    """A run on the losses <slope, x> + (alpha / 2) |x|^2, over the blocks whose gradient was gossiped."""

    def __init__(self, constants, base, alpha=0.0, flip=1500, kind=Watched, **options):
        slopes = hostile_slopes(flip)
        run = play(slopes, None, "ball:1", alpha, kind=kind, constants=constants, base=base, **options)
        algorithm = run.algorithm
        self.B, self.Z, self.alpha, self.G = algorithm.block, len(algorithm.slopes), alpha, 1 + alpha
        self.known = Constants(N, T, self.B / 2, self.G, D, alpha)
        self.g, self.proposals = np.array(algorithm.slopes), np.array(algorithm.proposals[: self.Z])
        self.x, self.totals = run.x[: self.Z * self.B], slopes[: self.Z * self.B].sum(axis=1)
        self.slack = 8 * N * self.G * D + 2 * N * alpha * D**2

    def loss(self, x):
        """The global loss of each round at x[rounds, ..., 2]."""
        return np.einsum("td,t...d->t...", self.totals, x) + N * self.alpha / 2 * np.vecdot(x, x)

    def surrogate(self, x):
        """The sum over learners of l(z, j) at x[Z, N, 2]."""
        return (np.vecdot(self.g, x) + self.alpha * self.B / 2 * np.vecdot(x, x)).sum(axis=1)

    def regrets(self, u):
        """Against u[rounds, 2]: each learner's in each round, and the surrogates' in each block."""
        surrogates = self.surrogate(self.proposals) - self.surrogate(u[:: self.B, None])
        return self.loss(self.x) - self.loss(u)[:, None], surrogates

    def best(self, start, stop):
        total = self.totals[start:stop].sum(axis=0)
        return -total / max(np.linalg.norm(total), N * self.alpha * (stop - start), 1e-9)

    def lemma_1(self):
        mean_gradient = self.totals.reshape(self.Z, self.B, 1, 2).sum(axis=1) / N
        apart = self.x[:: self.B] - self.proposals.mean(axis=1, keepdims=True)
        return (
            np.linalg.norm(self.g - mean_gradient, axis=2).max() <= 2 * self.B * (self.G + self.alpha * D) / T
            and np.linalg.norm(apart, axis=2).max() <= 2 * D / T
        )

    def tight_step(self):
        """Appendix A, and (19): on whole blocks the regret is the surrogates', give or take a constant."""
        path = np.repeat([self.best(t, t + self.B) for t in range(0, len(self.x), self.B)], self.B, axis=0)
        real, surrogates = self.regrets(path)
        gaps = real.reshape(self.Z, self.B, N).sum(axis=1) - surrogates[:, None]
        return abs(gaps).sum(axis=0).max() <= self.slack

    def intervals(self):
        for start, stop in np.sort(np.random.default_rng(0).choice(len(self.x), (25, 2), replace=False)):
            real, surrogates = self.regrets(np.tile(self.best(start, stop), (len(self.x), 1)))
            inner = surrogates[start // self.B + 1 : (stop - 1) // self.B].sum()
            yield stop - start, real[start:stop].sum(axis=0).max(), inner


trace = cache(Trace)
RUNS = [
    ("paper", "cbce"),
    ("paper", "eflh", 0.5),
    ("paper", "ader"),
    ("adaptive", "ader"),
    ("adaptive", "ogd", 0.5),
]


@pytest.mark.parametrize(("graph", "learners"), [("ring", 32), ("path", 12), ("star", 9), ("complete", 5)])
def test_lemma_2_holds_for_the_worst_vector_at_every_step(graph, learners):
    net = network(graph, learners)
    values, rows = net.eigenvalues[:-1], schedules.momentum_schedule(net, 150)
    for steps in range(1, 151, 7):
        left = schedules.apply_schedule(rows[:steps], values.__mul__, np.ones_like(values))
        assert abs(left).max() <= math.sqrt(14) * (1 - (1 - 0.5**0.5) * math.sqrt(net.gap)) ** steps


def test_lemma_2_fails_without_momentum():
    net = network("ring", 64)
    assert net.sigma2**300 > math.sqrt(14) * (1 - (1 - 0.5**0.5) * math.sqrt(net.gap)) ** 300


@pytest.mark.parametrize("run", RUNS)
def test_lemma_1_and_the_tight_step_of_theorems_1_and_2(run):
    assert trace(*run).lemma_1() and trace(*run).tight_step()


@pytest.mark.parametrize(
    ("constants", "fault"),
    [("paper", LateGradient), ("paper", LeakyGossip)]
    + [("adaptive", fault) for fault in (LateGradient, LeakyGossip, NoMomentum)],
)
def test_a_broken_delay_or_gossip_step_fails_them(constants, fault):
    broken = Trace(constants, "ogd", flip=400, kind=fault, step=0.01)
    assert not broken.lemma_1()
    assert not broken.tight_step()


@pytest.mark.parametrize("run", RUNS)
def test_theorem_1(run):
    seen = trace(*run)
    constant = 4 * N * seen.G * D * (2 + seen.B / 2) + 2 * N * seen.alpha * D**2
    assert all(regret <= inner + constant for _, regret, inner in seen.intervals())


@pytest.mark.parametrize("run", RUNS)
def test_theorem_2(run):
    seen = trace(*run)
    u = np.array([seen.best(t, t + 1) for t in range(len(seen.x))])
    real, surrogates = seen.regrets(u)
    holding = N * seen.G * min(D * T, seen.B * path_length(u))
    assert real.sum(axis=0).max() <= surrogates.sum() + holding + seen.slack


def test_theorems_5_and_6():
    convex, strong = trace("paper", "cbce"), trace("paper", "eflh", 0.5)
    assert all(regret <= convex.known.theorem_5(tau) for tau, regret, _ in convex.intervals())
    assert all(regret <= strong.known.theorem_6(tau) for tau, regret, _ in strong.intervals())


@pytest.mark.parametrize(("constants", "bound"), [("paper", "theorem_7"), ("adaptive", "adaptive_ader")])
def test_theorem_7_and_its_adaptive_form(constants, bound):
    seen = trace(constants, "ader")
    u = -np.sign(seen.totals) * [0, 1]
    assert seen.regrets(u)[0].sum(axis=0).max() <= getattr(seen.known, bound)(path_length(u))


class Quarrelling(Reduction):
    """Its forecasters jump about, each in its own way."""

    def init(self):
        rng = np.random.default_rng(0)
        self.delayed.forecaster.prepare = lambda state, loss: [
            lambda: np.copyto(state.x, rng.uniform(-0.7, 0.7, (N, 2)))
        ]
        return super().init()


class Unalarmed(Quarrelling):
    def init(self):
        self.allowance = math.inf
        return super().init()


@pytest.mark.parametrize("kind", [Quarrelling, Unalarmed])
def test_revisions_that_disagree_stop_within_their_allowance(kind):
    run = play(np.zeros((1200, N, 2)), None, "ball:1", kind=kind)
    x = run.x[:: run.algorithm.block]
    apart = np.linalg.norm(x - x.mean(axis=1, keepdims=True), axis=2)
    assert apart[2].max() > 0.1
    assert (apart.sum(axis=0).max() <= D * math.sqrt(len(x)) / 3 + 9 * D) == (kind is Quarrelling)
    assert (apart[10:].max() <= 2 * D / 1200) == (kind is Quarrelling)


def test_the_bounds_by_hand():
    known = Constants(n=2, T=1023, L=1.5, G=3.0, D=0.5, alpha=2.0)
    assert known.theorem_5(5) == pytest.approx(3 * (32 * 6 * (4 + 70**0.5) + 14))
    assert known.theorem_6(5) == pytest.approx(3 * 18**2 * 3 / 4 * 701 + 42 + 2)
    assert known.theorem_7(7.0) == pytest.approx(
        3 * (3 * 7**0.5 + 10) * (1023 * 1.5 * 27) ** 0.5 + 6 * (1.5 * 1023 * 7) ** 0.5 + 24
    )
    root = (3 * 1023) ** 0.5
    assert known.adaptive_ader(7.0) == pytest.approx(
        12 * 3**0.5 * root * (1.25 * 14.5**0.5 + 6.25) + 6 * root * 3.5**0.5 + 24 + 3 * (root + 81)
    )
