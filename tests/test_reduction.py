from functools import partial
from math import sqrt

import numpy as np
import paper
import pytest
from arena import play, regression
from numpy.testing import assert_allclose

from mpidooco.algorithms.base import Algorithm
from mpidooco.algorithms.baselines.ad_ftgl import ADFTGL
from mpidooco.algorithms.reduction.algorithm import Reduction
from mpidooco.algorithms.reduction.bases import BASES
from mpidooco.arrays import State
from mpidooco.errors import InputError
from mpidooco.messaging.message import Message
from mpidooco.problems.domains import make_domain
from mpidooco.testing import check_base

STRONG = [("ogd", 0.3), ("flh", 0.3), ("eflh", 0.3), ("ader", 0.3), ("delayed-ader", 0.3)]
CONVEX = [("ogd", 0.0), ("ader", 0.0), ("delayed-ader", 0.0), ("cbce", 0.0)]


def transcribed(run, features, targets, base, alpha, L=None, step=None):
    """The paper's decisions. It needs the origin in K, so it works in x - x0."""
    (T, _, d), domain = features.shape, run.algorithm.domain
    x0, G = domain.start, run.algorithm.setup.gradient_bound()
    theta, printed = paper.equation_5(run.P, T)
    L = L or printed

    def project(y):
        return domain.project((y + x0)[None])[0] - x0

    def gradient(t, i, y):
        a = features[t - 1, i]
        return (a @ (y + x0) - targets[t - 1, i]) * a + alpha * (y + x0)

    create = partial(paper.delayed_learner, base, d, project, domain.diameter, G, alpha, L, T, step)
    return x0 + paper.algorithm_1(run.P, T, d, gradient, project, create, theta, L, alpha)


@pytest.mark.parametrize("domain", ["ball:1", "simplex"])
@pytest.mark.parametrize(("base", "alpha"), CONVEX + STRONG)
def test_decisions_are_the_papers(base, alpha, domain):
    features, targets, _ = regression(401, 5, switches=2)  # the last block is cut short
    run = play(features, targets, domain, alpha, base=base, constants="paper", gossip_steps=2)
    assert_allclose(run.x, transcribed(run, features, targets, base, alpha, L=2), rtol=0, atol=1e-10)
    assert abs(run.x - run.x[0]).max() > 0.02


@pytest.mark.parametrize("learners", [1, 4])
def test_printed_gossip_and_a_constant_step(learners):
    features, targets, _ = regression(900, learners)
    run = play(features, targets, "box:-1,2", base="ogd", step=0.004, constants="paper")
    L = run.algorithm.facts["gossip_steps"]
    assert paper.equation_5(run.P, 900)[1] == L
    assert not run.x[: 6 * L].any() and run.x[6 * L].all()
    assert_allclose(run.x, transcribed(run, features, targets, "ogd", 0, step=0.004), rtol=0, atol=1e-10)


def test_the_adaptive_setting_is_algorithm_1_with_exact_averages_and_blocks_of_L():
    features, targets, _ = regression(200, 6)
    run = play(features, targets, l2=0.5, step=0.05)
    L, expected = run.algorithm.facts["gossip_steps"], [np.zeros(3)] * 3
    for start in range(0, 200, L):
        a, y, x = features[start : start + L], targets[start : start + L], expected[-3]
        expected.append(x - 0.05 * (((a @ x - y)[..., None] * a).sum(axis=(0, 1)) / 6 + 0.5 * L * x))
    assert L == 3
    assert_allclose(run.x, np.repeat(expected, L, axis=0)[:200, None] + 0 * run.x, atol=1e-10)


@pytest.mark.parametrize(
    ("constants", "base"),
    [("paper", "ogd"), ("paper", None), ("paper", "flh")] + [("adaptive", base) for base in BASES],
)
def test_strongly_convex_losses_lead_to_the_true_minimiser(constants, base):
    slopes = np.random.default_rng(0).normal(size=(4, 3)) + 1
    rounds = 20_000 if constants == "paper" else 2000 if base == "flh" else 6000
    run = play(np.tile(slopes, (rounds, 1, 1)), None, "ball:3", 2.0, constants=constants, base=base)
    # As printed, FLH's newest expert stands at 0 with the weight 1 / t. A wrong curvature would miss by 0.2.
    assert_allclose(run.x[-1] + slopes.mean(axis=0) / 2, 0, atol=0.02 if constants == "paper" else 0.002)


@pytest.mark.parametrize("domain", [None, "ball:4", "ball:4e6"])
@pytest.mark.parametrize("base", BASES)
def test_every_adaptive_base_learns_whatever_the_domain(base, domain):
    features, targets, _ = regression(1200, 8)
    assert play(features, targets, domain, base=base).mean_loss < 0.15 * (targets**2).mean() / 2


@pytest.mark.parametrize("base", ["ader", "cbce", "ogd"])
def test_units_do_not_matter(base):
    features, targets, _ = regression(600, 4, switches=1)
    plain = play(features, targets, base=base).x
    assert_allclose(play(features * 1e5, targets * 1e-3, base=base).x * 1e8, plain, atol=1e-7)


def test_the_default_follows_switches_and_survives_badly_scaled_features():
    features, targets, weights = regression(6000, 8, dimension=6, switches=5)
    run = play(features, targets)
    assert np.median(np.linalg.norm(run.x[:, 0] - weights, axis=1)) < 0.05 * np.linalg.norm(weights[0])
    assert play(features * np.logspace(-3, 3, 6), targets).mean_loss < (targets**2).mean() / 2


@pytest.mark.parametrize("offset", [0, 100])
def test_it_finds_the_best_corner_of_the_simplex_as_that_changes(offset):
    costs = np.random.default_rng(0).random((3000, 8, 10)) + offset
    costs[:1500, :, 2] -= 0.2
    costs[1500:, :, 7] -= 0.2
    x = play(costs, None, "simplex").x
    assert x[200:1500, :, 2].mean() > 0.95 and x[1700:, :, 7].mean() > 0.95


def test_on_a_market_with_nothing_to_learn_it_stays_spread_out():
    returns = 0.02 * np.random.default_rng(0).normal(size=(1200, 1, 25))
    assert np.median(play(-1 - returns, None, "simplex").x.max(axis=2)) < 0.2


@pytest.mark.parametrize("kind", [None, ADFTGL])
def test_a_short_run_on_a_large_ring_still_learns(kind):
    features, targets, _ = regression(300, 200)
    run = play(features, targets, **{"kind": kind} if kind else {})
    assert run.mean_loss < (0.4 if kind else 0.2) * (targets**2).mean() / 2
    assert kind or (run.algorithm.facts["certified_rounds"] == 0 and "caveat" in run.algorithm.facts)


@pytest.mark.parametrize("rounds", [1, 2, 3, 4])
@pytest.mark.parametrize("learners", [1, 2, 5])
def test_any_horizon_and_any_number_of_learners(rounds, learners):
    run = play(*regression(rounds, learners)[:2])
    assert run.x.shape == (rounds, learners, 3) and np.isfinite(run.x).all() and not run.x[:2].any()


@pytest.mark.parametrize(("base", "blocks"), [("ader", 2), ("ogd", 3)])
def test_clear_gradients_move_it_as_soon_as_they_can_have_arrived(base, blocks):
    x = play(np.ones((5, 64, 1)), np.ones((5, 64)), graph="complete", base=base).x
    assert not x[:blocks].any() and x[blocks:].all()


def test_losses_of_zero_leave_it_where_it_is():
    for base in BASES:
        assert not play(np.zeros((60, 4, 2)), np.zeros((60, 4)), "ball:1", base=base).x.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"constants": "paper", "domain": "ball:1"}, "too short for anything to move"),
        ({"gossip_steps": 40}, "too short for anything to move"),
        ({"constants": "paper", "gossip_steps": 2, "G": 1.0}, "bounded --domain"),
        ({"constants": "paper", "gossip_steps": 2, "base": "flh", "domain": "ball:1"}, "strongly convex"),
        ({"base": "ader", "step": 0.1}, "step is for base=ogd"),
        ({"base": "cbec"}, "Did you mean 'cbce'"),
        ({"base": "math:pi"}, "subclass of mpidooco.BaseLearner"),
    ],
)
def test_refusals_name_the_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        play(*regression(100, 4)[:2], **options)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("more", [{}, {"constants": "paper", "gossip_steps": 2}])
def test_every_base_passes_the_shared_checks(base, more):
    check_base(base, l2=0.1, set=more)


@pytest.mark.parametrize("base", sorted(BASES.keys() - {"flh"}))
def test_experts_stay_few_and_their_weights_sum_to_one(base):
    run = play(*regression(1500, 2)[:2], "ball:3", base=base)
    weights = run.algorithm.experts(run.state)
    assert base == "ogd" or (np.allclose(weights.sum(axis=1), 1) and weights.shape[1] < 20)
    if base != "delayed-ader":
        instances = getattr(run.state.learner, "aders", run.state.learner).instances
        assert len(instances) == 3 and all(len(getattr(one, "births", ())) <= 9 for one in instances)


class Host(Algorithm):
    """Holds the reduction, and averages a number of its own in the same message."""

    def __init__(self, setup):
        super().__init__(setup)
        self.reduction = Reduction(setup, 8)

    def init(self):
        inner = self.reduction.init()
        return State(x=inner.x, inner=inner, own=np.arange(len(inner.x), dtype=float))

    def step(self, state, feedback, mix):
        fields = self.reduction.fields(state.inner) if self.reduction.gossips(state.inner) else {}
        mix.average(Message(own=state.own, **fields))
        if self.reduction.late:
            self.reduction.charge(state.inner, feedback)
        self.reduction.finish_round(state.inner, feedback.gradient, feedback.suffered(state.x)[:, 0])


@pytest.mark.parametrize(
    ("graph", "learners", "delay"), [("ring", 6, 0), ("regular:4", 40, 0), ("ring", 1, 0), ("ring", 6, 11)]
)
def test_a_host_gets_the_same_decisions_in_its_own_message(graph, learners, delay):
    features, targets, _ = regression(400, learners, switches=1)
    held = play(features, targets, "ball:3", graph=graph, delay=delay, kind=Host)
    block = held.algorithm.reduction.block
    assert block == 8 or held.algorithm.reduction.rows[:, 2].any()
    assert_allclose(
        held.x, play(features, targets, "ball:3", graph=graph, delay=delay, gossip_steps=block).x, atol=1e-8
    )
    assert_allclose(held.state.own, (learners - 1) / 2)
    assert held.x[-1].all()


def test_it_can_begin_at_a_model_learned_elsewhere():
    features, targets, weights = regression(200, 4)

    class Begun(Reduction):
        def init(self):
            return Reduction(self.setup).init_at(np.tile(weights[0], (4, 1)))

    for domain in (None, "ball:4"):
        assert abs(play(features, targets, domain, kind=Begun).x - weights[0]).max() < 0.2


@pytest.mark.parametrize(("alpha", "step"), [(0, None), (0.3, None), (0, 0.01)])
def test_ad_ftgl_is_as_printed(alpha, step):
    features, targets, _ = regression(300, 5)
    run = play(features, targets, "ball:1", alpha, kind=ADFTGL, constants="paper", step=step)
    (theta, L), G = paper.equation_5(run.P, 1), run.algorithm.setup.gradient_bound()
    h = 1 / (2 * step) if step else alpha * L or G * sqrt(11 * L * 300)
    x, z, previous, total = np.zeros((4, 5, 3))
    for t in range(300):
        if t % L == 0:
            z, previous, total = z + total, previous + total, 0
        assert_allclose(run.x[t], x, rtol=0, atol=1e-10)
        total = total + (np.vecdot(features[t], x) - targets[t])[:, None] * features[t]
        z, previous = (1 + theta) * run.P @ z - theta * previous, z
        if (t + 1) % L == 0:
            x = make_domain("ball:1", 3).project(-z / (t // L * L * alpha + 2 * h))
    assert x.all()


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_ad_ftgl_learns_by_default(scale):
    features, targets, weights = regression(3000, 8)
    assert_allclose(play(features * scale, targets, kind=ADFTGL).x[-1] * scale - weights[0], 0, atol=0.05)
