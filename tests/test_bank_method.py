"""The bank against a transcription of docs/bank.md, and its guarantees against sabotage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import mpidooco
from mpidooco.algorithms.bank.algorithm import SHORTEST_BLOCK, Bank
from mpidooco.algorithms.bank.mixing import GUARDED
from mpidooco.algorithms.bank.recipe import BOLD, DESCENT, Recipe

AVERAGED = "z", "H", "r", "S", "lam", "noise", "R", "V"
MOMENTS = "h", "drift", "exempt", "common"


def ring(n):
    return np.eye(n) / 2 + (np.roll(np.eye(n), 1, 0) + np.roll(np.eye(n), -1, 0)) / 4


class Naive:
    """One learner, for the squared loss in a ball. The reduction's decisions are given to it."""

    def __init__(self, P, d, radius):
        n, self.F = len(P), 5 if d <= 32 else 1 if d <= 256 else 0
        self.n, self.d, self.radius, self.due, self.belief = n, d, radius, 1, 1
        self.z, self.dual, self.velocity = np.zeros((3, 8, d))
        self.H, self.r, self.fits = np.zeros((self.F, d, d)), np.zeros((self.F, d)), np.zeros((self.F, d))
        self.h, self.drift, self.exempt, self.own, self.common, self.sizes, self.x, self.centre = np.zeros(
            (8, d)
        )
        self.y = np.zeros((16 + max(2 * self.F - 1, 0), d))
        descents, fits = np.linspace(-5, 0, 8), np.linspace(0, -5, self.F)[::-1]
        self.S = np.tile([0, *descents, *descents[:-1], *fits, *fits[:-1]], (2, 1))
        self.lam, self.noise, self.recent = 0.0, np.zeros(2), np.zeros(9)
        self.R, self.V, self.choices = np.zeros(5), np.full(5, 1e-100), np.zeros((5, d))
        low, *_, self.sigma2, _ = np.linalg.eigvalsh(P)
        self.relaxed = min(0.5, (self.sigma2 + low) / (2 - self.sigma2 - low))
        a = n / (P**2).sum()
        first, second = (2 * s * d / (s + d - 1) for s in (min(1.4 * a, n), 0.7 * a))
        self.caps, self.trust = [first, *np.geomspace(max(second, 2.3), 2.3, 7)], 0.9 * n**0.25 * a**0.5

    def project(self, x):
        return x * self.radius / np.maximum(self.radius, np.linalg.norm(x, axis=-1, keepdims=True))

    def renew_metric(self, t, a):
        self.first = a if t == 1 else self.first * (abs(a - self.first) <= abs(self.first) / 100)
        size, share = np.sqrt(self.h / 5), 0.6 + min(self.d / t, 30)
        floor = share * max(np.sort(size)[self.d // 2], size.max() / 100)
        evidence, small = self.drift**2 / (max(1 / t, 0.002) * size), size < floor
        asleep = small & (self.first != 0) & (self.first != 1)
        for j in np.flatnonzero(small & ~asleep & (evidence > 10 + 4 * evidence[~small].max(initial=0))):
            self.exempt[j] = max(self.exempt[j], 1 / (share * size[j]))
        floor = 1 / (1 / floor + self.exempt)
        self.sizes, C = (size + floor) / (1 + share), np.eye(self.d)
        self.held, self.active = asleep * (t - 1) * self.sizes, size > floor / 100
        if self.F:
            scale = np.sqrt(size / (size + floor) / np.diag(self.H[-1]))
            C = self.H[-1] * np.outer(scale, scale) / (1.1 + self.d / (4 * t))
            np.fill_diagonal(C, 1)
        self.M = np.linalg.inv(C) / np.sqrt(np.outer(self.sizes, self.sizes))
        self.due = t + min(1 + t // 4, 256)

    def learn_fits(self, t, a, y):
        scores = self.S[0, 16:]
        for k in range(scores[: self.F].argmax() + 1, self.F - 1) if self.F else ():
            best, pull = scores[: self.F].argmax(), np.clip(-7 - max(scores[k], scores[self.F + k - 1]), 0, 1)
            self.H[k] += pull * (self.H[best] - self.H[k])
            self.r[k] += pull * (self.r[best] - self.r[k])
        for k, rate in enumerate([0.4, 0.12, 0.036, 1 / (t + 1), 0][5 - self.F :]):
            p = self.y[16 + k] @ a
            most = (
                np.inf if rate or t == 1 else 2 * np.sqrt(max(t / self.d, 1) * self.noise[0] / self.noise[1])
            )
            if rate == 0.4 and t > 1 and a[0] == 1:  # noise enters the intercept alone, as in a Kalman filter
                h, rate = self.H[k][0] / self.H[k][0, 0], 1 / (t + 1)
                self.H[k], self.r[k] = (
                    self.H[k] - 0.4 * np.outer(h, self.H[k][0]),
                    self.r[k] - 0.4 * h * self.r[k][0],
                )
            self.H[k] = (1 - rate) * self.H[k] + np.outer(a, a)
            self.r[k] = (1 - rate) * self.r[k] + (p + np.clip(y - p, -most, most)) * a

    def learn_descents(self, t, a, y):
        self.rates, best = np.geomspace(0.7, 1 / (t + self.d / 5), 8), self.S[0, 1:16].argmax() % 8
        for k, (rate, cap) in enumerate(zip(self.rates.clip(max=0.7), self.caps, strict=True)):
            z, error = self.z[k], self.y[1 + k] @ a - y
            if np.linalg.norm(z) > self.radius:
                w = z - self.y[1 + k]
                z = z - self.M @ w * (w @ w) / (w @ self.M @ w)
            step = (rate**-2 + (2 * a @ self.M @ a / cap) ** 2) ** -0.5
            z = z + rate * self.dual[k] - step * error * self.M @ a
            short = -7 - max(self.S[0, [1 + k, 8 + k] if k else [1]])
            pull = np.clip(short * (1 if k > best else 0.006), 0, 1) if k < 7 else 0
            self.z[k] = z + pull * (self.x - z)

    def learn(self, t, a, y):
        def loss(points):
            return (points @ a - y) ** 2 / 2

        beta, g = max(1 / t, 0.002), (self.x @ a - y) * a
        self.lam += beta * (loss(self.x) - self.lam)
        u = g / np.sqrt(loss(self.x) + self.lam)
        self.h, self.drift = self.h + beta * (u**4 - self.h), self.drift + beta * (u - self.drift)
        self.learn_fits(t, a, y)
        self.noise = self.noise + beta * ([2 * loss(self.x), 1] - self.noise)
        if t == self.due:
            self.renew_metric(t, a)
        self.learn_descents(t, a, y)
        self.recent += max(1 / t, 0.05) * (
            loss(self.y[:9]).clip(max=1000 * (self.lam + loss(self.x))) - self.recent
        )
        lags = self.recent[0] > 5 * self.recent[1:].min()
        self.belief = 0 if lags else 0.996 * self.belief + 0.004
        shared = self.x if lags else self.y[0]
        offset, change = self.own - self.common, beta * ((shared @ a - y) * a - self.own)
        offset *= self.belief * offset**2 / (offset**2 + 3 * beta * self.sizes * self.lam)
        self.own, self.common = self.own + change, self.common + change
        for k, (floor, rate, damping) in enumerate([(-7, 1, 0.1), (-np.log(t + 1), 0.25, 1)]):
            gain = loss(self.choices[k]) - loss(self.y) - (self.choices[k] - self.y) @ offset
            gain *= self.noise[1] / self.noise[0]
            self.S[k] = self.S[k].clip(floor) + rate * self.trust * gain / np.sqrt(1 + damping * gain.clip(0))
        regret = loss(self.x) - loss(self.choices)
        regret[0] -= max((self.x - self.choices[0]) @ offset, 0)
        temperature = self.noise[0] / self.noise[1]
        self.V = self.V + regret**2 + (temperature / t) ** 2
        self.R = self.R + regret

    def hear(self, t, reduction, z, H, r, S, **averages):
        speed = np.sqrt(np.minimum(1, 1 - self.sigma2**2 + 0.2 * self.rates.clip(max=0.7)))[:, None]
        theta = 0.75 * (1 - speed) / (1 + speed)
        self.dual += z - self.z
        self.velocity = theta * self.velocity + (1 + theta) * (z - self.z)
        self.z = self.z + self.velocity
        self.H, self.r, self.S = (
            new + self.relaxed * (new - old) for new, old in [(H, self.H), (r, self.r), (S, self.S)]
        )
        self.S -= self.S.max(axis=1, keepdims=True)
        vars(self).update(averages)
        for k in range(self.F):
            if t % min(-(-self.d // 16), t) == 0:
                rows, centre = (0.05 + 1.5 / self.n, self.centre) if k < self.F - 1 else (0.5 / self.n, 0)
                matrix = self.H[k] + np.diag(rows * self.sizes + self.held)
                self.fits[k] = np.linalg.solve(matrix, self.r[k] + rows * self.sizes * self.active * centre)
        lagless = self.z[:-1] - np.diff(self.z, axis=0) / (max(self.rates[0] / self.rates[1], 2) - 1)
        trends = self.fits[:-1] - 0.4 * np.diff(self.fits, axis=0)
        self.y = self.project(np.vstack([reduction, self.z, lagless, self.fits, trends]))
        self.fits = self.project(self.fits)
        self.centre = softmax(self.S[0]) @ np.vstack([self.y[: 16 + self.F], self.fits[:-1]])
        slowest = self.y[[8, 15 + self.F if self.F else 8, 0]]
        self.choices = np.vstack([softmax(self.S, axis=1) @ self.y, slowest])
        weights = self.R * (self.R > 1e-13) / self.V  # two choices that are equal must tie
        self.x = weights @ self.choices / weights.sum() if weights.any() else self.choices[1]


def switching(T, n, d, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(T, n, d))
    weights = np.repeat(rng.normal(size=(2, 1, d)), T // 2, axis=0)
    return features, np.vecdot(features, weights) + 0.3 * rng.normal(size=(T, n))


@pytest.mark.parametrize(
    ("d", "radius", "unit", "T"),
    [
        (4, 100, 1, 200),
        (4, 1.5, 1, 200),
        (4, 100, None, 200),
        (3, 1e4, 1e-3, 200),
        (33, 100, 1, 100),
        (257, 100, 1, 100),
    ],
)
def test_it_is_the_documented_method(d, radius, unit, T):
    P, (features, targets) = ring(5), switching(T, 5, d, d)
    features[..., 0] = features[..., 0] * unit if unit else 1
    settings = {"data": (features, targets), "mixing": P, "domain": f"ball:{radius}", "record": "decisions"}
    run = mpidooco.run(**settings)
    alone = mpidooco.run(algorithm="reduction", set={"gossip_steps": run.summary["gossip_steps"]}, **settings)
    learners, expected = [Naive(P, d, radius) for _ in P], []
    for t in range(1, T):
        for learner, a, y in zip(learners, features[t - 1], targets[t - 1], strict=True):
            learner.learn(t, a, y)
        sent = AVERAGED if t % min(1 + t // 64, 8) else AVERAGED + MOMENTS
        heard = {name: np.tensordot(P, [vars(learner)[name] for learner in learners], 1) for name in sent}
        for i, learner in enumerate(learners):
            learner.hear(t, alone.decisions[t, i], **{name: values[i] for name, values in heard.items()})
        expected.append([learner.x for learner in learners])
    assert unit != 1e-3 or learners[0].exempt[0] > 0
    assert_allclose(run.decisions[1:], expected, rtol=1e-5, atol=1e-5)


def sabotaged(spoil, **recipe):
    """A bank whose fast experts, and the mixtures of them, are at `spoil(points, t)` in every round."""

    class Sabotaged(Bank):
        def _prepare(self, state):
            calls = super()._prepare(state)
            solve = calls.solve

            def spoiling(t):
                solve(t)
                state.points[:, DESCENT:BOLD] = spoil(state.points[:, DESCENT:BOLD], t)

            calls.solve = spoiling
            return calls

    Sabotaged.recipe = Recipe(**recipe)
    return Sabotaged


def regrets(algorithm, rounds, **options):
    settings = {"problem": "drifting-regression", "learners": 16, "rounds": rounds, "record": "decisions"}
    run = mpidooco.run(algorithm=algorithm, set={"dimension": 4} | options, **settings)
    return mpidooco.evaluate(run, intervals=())


@pytest.fixture(scope="module")
def reduction_alone():
    return regrets("reduction", 10_000)


SABOTAGE = {
    "stuck": sabotaged(lambda points, t: 0),
    "reversed": sabotaged(lambda points, t: -points),
    "good until trusted": sabotaged(
        lambda points, t: points if t % 500 < 400 else 3 * np.sin(t + 9 * points)
    ),
    "stuck, with scores that never move": sabotaged(lambda points, t: 1, trust=0),
}


@pytest.mark.parametrize("how", SABOTAGE)
def test_with_its_fast_experts_sabotaged_it_does_nearly_as_well_as_the_reduction(how, reduction_alone):
    found = regrets(SABOTAGE[how], 10_000)
    assert max(found["dynamic_regret"]) < 1.5 * max(reduction_alone["dynamic_regret"])
    assert max(found["dynamic_regret"]) < found["bounds"]["dynamic_regret"]
    for over in found["bounds"]["loss_over"].values():
        assert over["value"] <= over["bound"]


@pytest.mark.parametrize("budget", [0.01, 0.3])
def test_the_decisions_keep_within_their_budget_of_the_reductions(budget):
    settings = {"data": switching(600, 4, 3, 0), "domain": "ball:3", "record": "decisions"}
    alone = mpidooco.run(algorithm="reduction", set={"gossip_steps": SHORTEST_BLOCK}, **settings)
    run = mpidooco.run(algorithm=sabotaged(lambda points, t: points, budget=budget), **settings)
    spent = np.linalg.norm(run.decisions - alone.decisions, axis=2).cumsum(axis=0)
    allowed = budget * 6 * np.sqrt(SHORTEST_BLOCK * np.arange(600))[:, None]
    assert (spent <= allowed + 1e-9).all() and (spent[1:] > 0.99 * allowed[1:]).any()


def test_evaluate_reports_the_loss_over_the_reductions_without_a_domain(cli, tmp_path):
    features, targets = data = switching(400, 4, 3, 1)
    run = mpidooco.run(data=data, out=tmp_path / "run")
    alone = mpidooco.run(
        data=data, algorithm="reduction", set={"gossip_steps": SHORTEST_BLOCK}, record="decisions"
    )
    theirs = np.sum((np.vecdot(alone.decisions, features) - targets) ** 2) / 2
    over = mpidooco.evaluate(run, intervals=())["bounds"]["loss_over"]
    assert over["reduction"]["value"] == pytest.approx(run.summary["mean_loss"] * targets.size - theirs)
    assert all(found["value"] < found["bound"] for found in over.values()) and len(over) == 4
    assert "over that of the reduction" in cli("evaluate", run.folder).stdout


def test_on_a_changing_graph_the_bound_to_the_slowest_experts_remains():
    run = mpidooco.run(data=switching(400, 4, 3, 1), link_failure=0.3, domain="ball:9")
    bounds = mpidooco.evaluate(run, intervals=())["bounds"]
    assert bounds["unmet"] and set(bounds["loss_over"]) == set(GUARDED[1:-1])
    assert all(found["value"] < found["bound"] for found in bounds["loss_over"].values())


@pytest.mark.parametrize("kind", ["rare", "skewed", "heavy", "hub"])
def test_on_a_still_stream_its_regret_levels_off(kind):
    rng, (T, n) = np.random.default_rng(0), (3000, 30) if kind == "hub" else (16_000, 8)
    rows, truth = rng.normal(size=(T, n, 4)), np.array([-6 if kind == "rare" else 1, 0.5, -0.5, 0.2])
    rows[..., 0] = 1
    best, gauss = rows @ truth, rng.normal(size=(T, n))
    noise = {"skewed": np.exp(1.5 * gauss) - np.exp(1.125), "heavy": rng.standard_t(2.5, (T, n))}.get(
        kind, gauss
    )
    targets = np.where(rng.logistic(size=(T, n)) < best, 1.0, -1.0) if kind == "rare" else best + noise
    run = mpidooco.run(data=(rows, targets), graph="star" if kind == "hub" else "ring", record="decisions")
    p = np.vecdot(run.decisions, rows)
    excess = (p - best) ** 2 / 2
    if kind == "rare":
        excess = np.logaddexp(0, p) - np.logaddexp(0, best) - (p - best) / (1 + np.exp(-best))
    assert excess[T // 2 :].sum() < 0.25 * excess[: T // 2].sum()


def test_with_large_counts_its_poisson_regret_levels_off():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 8, 5))
    rows[..., 0] = 1
    best = rows @ [6, 1, -1, 0.7, 0.5]
    run = mpidooco.run(data=(rows, rng.poisson(np.exp(best))), loss="poisson", record="decisions")
    error = np.vecdot(run.decisions, rows) - best
    excess = np.exp(best) * (np.expm1(error) - error)
    assert excess[2000:].mean() < 0.01  # the noise costs 0.5 a row


def test_a_reduction_that_overshoots_on_a_steep_loss_does_not_spoil_the_scores():
    best = np.array([3, -2, 1, 0.5])

    class Steep(mpidooco.FunctionProblem):
        nonnegative = True

        def __init__(self, request):
            super().__init__(request, 4, "box:-9,9")

        def cost(self, x, now):
            return np.cosh(2 * (x - best) - 0.4 * (now.i - 2.5)).sum(axis=-1)

    run = mpidooco.run(problem=Steep, rounds=600, learners=6, record="decisions")
    assert np.mean((run.decisions[300:] - best) ** 2) < 1e-3


@pytest.mark.parametrize(("graph", "n"), [("star", 30), ("ring", 32)])
def test_learners_whose_true_models_differ_come_to_agree(graph, n):
    rng = np.random.default_rng(0)
    rows, truths = rng.normal(size=(5000, n, 3)), 1 + 2 * rng.normal(size=(n, 3))
    targets = np.vecdot(rows, truths) + 0.1 * rng.normal(size=(5000, n))
    run = mpidooco.run(data=(rows, targets), graph=graph, record="decisions")
    excess = (run.decisions - truths.mean(axis=0)) ** 2
    assert excess[2500:].sum() < 0.25 * excess[:2500].sum()


def test_over_failing_links_learners_that_come_to_differ_agree_again():
    rng = np.random.default_rng(0)
    rows, own = rng.normal(size=(3000, 8, 5)), 2 * rng.normal(size=(8, 5))
    targets = rows.sum(axis=2) + 0.5 * rng.normal(size=(3000, 8))
    targets[1000:] += np.vecdot(rows[1000:], own - own.mean(axis=0))
    run = mpidooco.run(data=(rows, targets), link_failure=0.3, record="decisions")
    assert np.mean((run.decisions[2000:] - 1) ** 2) < 0.01


def test_a_reduction_that_lags_a_moving_target_shows_no_offset():
    run = mpidooco.run(problem="target-tracking", learners=16, rounds=3000)
    assert run.summary["mean_loss"] < 0.2  # the noise costs 0.125
