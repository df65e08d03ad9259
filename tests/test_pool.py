"""Theorems 3 and 4, and the adaptive bases' bounds, against losses chosen after each decision."""

import math

import numpy as np
import pytest
from arena import path_length

from mpidooco.algorithms.reduction.bases.ader import Ader
from mpidooco.algorithms.reduction.bases.advised import Advised
from mpidooco.algorithms.reduction.bases.base import Surrogate, Task
from mpidooco.algorithms.reduction.bases.ogd import OGD
from mpidooco.algorithms.reduction.bases.restarts import CBCE, EFLH, FLH
from mpidooco.algorithms.reduction.pool import Pool
from mpidooco.algorithms.reduction.scale import unmeasured
from mpidooco.analysis.bounds import adaptive_ader_factor
from mpidooco.problems.domains import Ball

D = 2.0  # of [-1, 1]


def task(rounds, adaptive=False, convexity=0.0):
    return Task(Ball(1, 1.0), 1, rounds, lambda: 1.0, convexity, adaptive)


class WrongInstance(Pool):
    def receive(self, state, round, loss):
        self.base.update(state.instances[0], loss)
        state.awaited[state.awaited.index(round)] = 0


def duel(pool, delays, u, sizes=None, reach=None):
    """On [-1, 1], each slope points from u to the decision. Returns each round's regret and decider."""
    state, arrivals, regrets, deciders = pool.init(), {}, [], []
    scale, convexity = unmeasured(pool.domain, 1), pool.task.strong_convexity
    scale.reach[:] = scale.reach if reach is None else reach
    for z, delay in enumerate(delays, 1):
        x = pool.decide(state).copy()
        apart = x[0, 0] - u[z - 1, 0]
        slope = math.copysign(1 if sizes is None else sizes[z - 1], apart)
        regrets.append(slope * apart + convexity / 2 * apart**2)
        deciders.append(getattr(state, "aders", state).awaited.index(z))
        arrivals.setdefault(z + delay - 1, []).append(
            (z, Surrogate(slope - convexity * u[z - 1 : z], convexity, scale, x))
        )
        for k, loss in arrivals.pop(z, ()):
            for call in pool.prepare(state, loss):
                call()
            pool.receive(state, k, loss)
    return np.array(regrets), np.array(deciders)


def jumping(rounds, every):
    return 0.7 * (-1.0) ** (np.arange(rounds)[:, None] // every)


DELAYS = [np.full(900, 3), np.full(900, 25), np.random.default_rng(0).integers(1, 12, 900)]


@pytest.mark.parametrize("delays", DELAYS)
def test_theorem_3(delays):
    regrets, deciders = duel(Pool(CBCE(task(900))), delays, jumping(900, 300))
    assert deciders.max() < delays.max()  # (25)
    for start, stop in [(0, 300), (300, 310), (300, 600), (700, 900)]:
        counts = np.bincount(deciders[start:stop])
        each = 4 * 32 * np.sqrt(counts) * (1 + math.sqrt(7 * math.log2(901)) / 4)  # gamma1 = 1/4
        theorem = 4 * 32 * math.sqrt((stop - start) * delays.max()) * (1 + math.sqrt(7 * math.log2(901)) / 4)
        assert (np.bincount(deciders[start:stop], regrets[start:stop]) <= each).all()
        assert regrets[start:stop].sum() <= each.sum() <= theorem * (1 + 1e-12)  # (24)


@pytest.mark.parametrize("delays", DELAYS)
@pytest.mark.parametrize("kind", [Pool, WrongInstance])
def test_theorems_3_and_4_with_the_tight_bound_of_gradient_descent(delays, kind):
    """Each instance keeps the undelayed bound on its own rounds, unless losses go to the wrong one."""
    u, eta = jumping(900, 450), 0.3
    regrets, deciders = duel(kind(OGD(task(900), eta)), delays, u)
    counts, instances = np.bincount(deciders), range(deciders.max() + 1)
    paths = np.array([path_length(u[deciders == i]) for i in instances])
    each = (D**2 + 2 * D * paths) / (2 * eta) + eta * counts / 2
    assert paths.sum() <= delays.max() * path_length(u) + 1e-9  # (27)
    assert (np.bincount(deciders, regrets) <= each).all() == (kind is Pool)  # (26)
    before_the_jump = np.bincount(deciders[:450], regrets[:450])
    static = D**2 / (2 * eta) + eta * np.bincount(deciders[:450]) / 2
    assert (before_the_jump <= static).all() or kind is WrongInstance  # (24)


@pytest.mark.parametrize("sabotaged", [False, True])
@pytest.mark.parametrize("sizes", [np.ones(6000), np.logspace(-6, 0, 6000) ** 0.1 * 1e-9])
def test_the_adaptive_ader_keeps_its_bound_whatever_the_forecaster_does(sabotaged, sizes, monkeypatch):
    learner = Advised(Pool(Ader(task(6000, adaptive=True))))
    if sabotaged:
        monkeypatch.setattr(learner.forecaster, "prepare", lambda state, loss: [lambda: state.x.fill(-1)])
    u = jumping(6000, 4000)
    regrets, _ = duel(learner, np.ones(6000, int), u, sizes)
    bound = adaptive_ader_factor(D, path_length(u)) * np.linalg.norm(sizes)
    assert regrets.sum() <= bound < sizes @ abs(-1 - u[:, 0]) / 1.5


@pytest.mark.parametrize("quiet", [8, 300])
@pytest.mark.parametrize(("kind", "convexity"), [(OGD, 0), (CBCE, 0), (OGD, 1), (EFLH, 1), (FLH, 1)])
def test_the_adaptive_descents_keep_their_bounds_after_the_worst_start(kind, convexity, quiet):
    """The first gradients are tiny, and the reach is never guessed. Standing still would break the limit."""
    rounds = 1200 if kind is FLH else 2400
    sizes = np.where(np.arange(rounds) < quiet, 1e-30, 1.0)
    u = jumping(rounds, rounds) * (sizes[:, None] == 1)
    learner = Pool(kind(task(rounds, adaptive=True, convexity=convexity)))
    regrets, _ = duel(learner, np.ones(rounds, int), u, sizes, reach=0)
    G = 1 + convexity * D
    bound = 99 * D * G + G**2 * (1 + math.log(rounds)) / convexity if convexity else 100 * D * rounds**0.5
    limit = bound if convexity else bound / 10
    assert regrets[quiet:].sum() <= limit < (rounds - quiet) * (0.7 + convexity / 2 * 0.49)


def test_the_gap_of_exponential_weights_is_paid_by_the_growth_of_the_gradients():
    """Step 2 of the adaptive Ader's proof, on experts that stay at the two ends of the domain."""
    ader = Ader(task(5, adaptive=True))
    ader.lengths[:], ader.log_priors[:] = 0, np.log(np.arange(1.0, len(ader.lengths) + 1))
    priors = np.exp(ader.log_priors) / np.exp(ader.log_priors).sum()
    for growth in (1.0, 1.1, 2.2, 30.0):
        state, regret, squares = ader.init(), 0.0, 0.0
        ends = state.points[0, :, 0] = (-1.0) ** np.arange(len(priors))
        state.x[:] = priors @ ends
        for t in range(60):
            slope = math.copysign(growth**t, state.x[0, 0])
            regret, squares = regret + slope * (state.x[0, 0] - ends), squares + slope**2
            ader.update(state, Surrogate(np.array([[slope]])))
            assert (regret <= D * squares**0.5 * (np.log(1 / priors) / 4 + 1.62)).all()
        assert regret.max() > 0.2 * D * squares**0.5
