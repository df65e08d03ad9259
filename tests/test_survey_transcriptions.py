"""Each algorithm of the survey against its printed steps, written out one learner at a time."""

import math

import numpy as np
import pytest
from numpy.linalg import matrix_power, norm
from numpy.testing import assert_allclose
from scipy import sparse

import mpidooco
from mpidooco.problems import draws
from mpidooco.testing import small_experiment

N, T = 5, 40
LEARNERS = range(N)


class Case:
    """A run with the printed constants on failing links, and what a transcription needs to repeat it."""

    def __init__(self, algorithm, problem, options=(), **settings):
        options = {"constants": "paper", **dict(options)}
        settings = {
            "problem": problem,
            "learners": N,
            "rounds": T,
            "link_failure": 0.2,
            "set": options,
        } | settings
        self.run = mpidooco.run(algorithm=algorithm, record="decisions", **settings)
        experiment = small_experiment(algorithm, **settings)
        self.problem, self.network, self.d = (
            experiment.problem,
            experiment.network,
            experiment.problem.dimension,
        )

    def W(self, t):
        pattern = self.network.matrix
        return sparse.csr_array((self.network.weights(t), pattern.indices, pattern.indptr)).toarray()

    def sample(self, t, i):
        samples = getattr(self.problem, "linear", self.problem).stream.read(t - 1, t, range(i, i + 1))
        return samples.features[0, 0, 0], samples.targets[0, 0, 0]

    def f(self, t, i, x):
        a, y = self.sample(t, i)
        return (a @ x - y) ** 2 / 2

    def gradient(self, t, i, x):
        a, y = self.sample(t, i)
        return (a @ x - y) * a + self.problem.strong_convexity * x

    def conditions(self, t, i):
        return [v[0, 0] for v in self.problem.conditions(range(t - 1, t), range(i, i + 1)).values()]

    def u(self, t, i):
        u = draws.normal(0, "exploration", range(t - 1, t), range(i, i + 1), self.d)[0, 0]
        return u / norm(u)

    def check(self, transcription):
        played = [np.array(x) for _, x in zip(range(T), transcription, strict=False)]
        assert np.ptp(played, axis=0).max() > 1e-5
        assert_allclose(self.run.decisions, played, rtol=0, atol=1e-9)


def ball(x, radius=1.0):
    return x * radius / max(norm(x), radius)


def rounds():
    return range(1, T + 1)


@pytest.mark.parametrize("mirror", ["euclidean", "entropic"])
def test_domd(mirror):
    entropic = mirror == "entropic"
    domain, A = (
        ("simplex", np.roll(np.eye(3), 1, 0)) if entropic else ("ball:1", np.eye(3) + np.eye(3, k=1) / 2)
    )
    options = {"mirror": mirror, "path_length": 3, "dynamics": A.tolist()}
    c = Case("domd", "regression", options, domain=domain)
    alpha = math.sqrt((1 - c.network.sigma2) * (3 + 2 * (math.log(3) if entropic else 2)) / T)

    def transcription():
        x = np.full((N, 3), entropic / 3)
        for t in rounds():
            yield x
            y, g = c.W(t) @ x, [c.gradient(t, i, x[i]) for i in LEARNERS]
            if entropic:
                x = np.array(
                    [A @ (y[i] * np.exp(-alpha * g[i])) / (y[i] @ np.exp(-alpha * g[i])) for i in LEARNERS]
                )
            else:
                x = np.array([ball(A @ ball(y[i] - alpha * g[i])) for i in LEARNERS])

    c.check(transcription())


def test_domd_madgc():
    c = Case("domd-madgc", "regression", l2=0.2)
    K = {t: max(1, math.ceil(-2 * math.log(t) / math.log(c.network.sigma2))) for t in rounds()}

    def transcription():
        x = np.zeros((N, 3))
        for t in rounds():
            yield x
            power = matrix_power(c.W(t), K[t])
            y, g = power @ x, power @ [c.gradient(t, j, x[j]) for j in LEARNERS]
            x = np.array([ball(y[i] - 0.1 * g[i]) for i in LEARNERS])

    c.check(transcription())
    assert c.run.summary["exchanges"] == sum(K.values()) > 5 * T


@pytest.mark.parametrize(("mu", "link_failure"), [(0, 0), (0.2, 0.2)])
def test_d_bocg(mu, link_failure):
    c = Case("d-bocg", "regression", {"G": 0.1}, l2=mu, domain="box:0.1,1", link_failure=link_failure)
    K = round(T ** (2 / 3) * math.log(T) ** (-2 / 3) if mu else math.sqrt(T))
    beta = mu * K if mu else N**0.25 * T**0.75 * 0.1 / (math.sqrt(1 - c.network.sigma2) * math.sqrt(3))
    first = np.full(3, 0.1)

    def conditional_gradient(z, m, x):
        for _ in range(K):
            slope = z + (m - 1) * mu * K * x + 2 * beta * (x - first)
            way = np.where(slope > 0, 0.1, 1) - x
            x = x + np.clip(-slope @ way / (((m - 1) * mu * K + 2 * beta) * way @ way + 1e-300), 0, 1) * way
        return x

    def transcription():
        x, z = np.tile(first, (N, 1)), np.zeros((N, 3))
        for m in rounds():
            summed = np.zeros((N, 3))
            for t in range((m - 1) * K + 1, m * K + 1):
                yield x
                summed += [c.gradient(t, i, x[i]) for i in LEARNERS]
            following = np.array([conditional_gradient(z[i], m, x[i]) for i in LEARNERS])
            x, z = following, c.W(m * K) @ z + summed - mu * K * x

    c.check(transcription())
    assert c.run.summary["exchanges"] == T // K


@pytest.mark.parametrize(
    ("feedback", "options"),
    [("full", {}), ("one-point", {}), ("one-point", {"kappa": 0.6}), ("one-point", {"alpha": 30})],
)
def test_doco_ltc(feedback, options):
    c = Case("doco-ltc", "constrained-regression", {"feedback": feedback, "G": 0.5, "limit": 0.02} | options)
    kappa, mu = options.get("kappa", 0.75), options.get("alpha")
    epsilon = T ** (-1 / 3 if mu else -kappa / 3) if feedback == "one-point" else 0

    def alpha(t):
        return 1 / (mu * t) if mu else 1 / (2 * 3 * 0.25 * T**kappa)

    def eta(t):
        return 2 * 3 * 0.25 / (mu * t) if mu else T**-kappa

    def slope(t, i, x):
        return (
            3 / epsilon * c.f(t, i, x + epsilon * c.u(t, i)) * c.u(t, i) if epsilon else c.gradient(t, i, x)
        )

    def transcription():
        x, dual = np.zeros((2, N, 3))
        for t in rounds():
            yield x
            y = [x[i] - alpha(t) * (slope(t, i, x[i]) + dual[i] * (x[i] > 0.02)) for i in LEARNERS]
            x = np.array([ball(row, 1 - epsilon) for row in c.W(t) @ y])
            dual = np.maximum(x - 0.02, 0) / eta(t + 1)

    c.check(transcription())


def traded(t, kappa=0.5, step=1, alpha=None):
    """alpha, beta and gamma of Algorithm 7."""
    return 1 / (alpha * t) if alpha else step / t**kappa, t**-kappa, t ** (kappa - 1)


@pytest.mark.parametrize(
    ("feedback", "options"),
    [("full", {}), ("two-point", {}), ("full", {"kappa": 0.3, "step": 0.5}), ("full", {"alpha": 0.4})],
)
def test_doa(feedback, options):
    c = Case("doa", "constrained-regression", {"feedback": feedback} | options)

    def transcription():
        x, dual = np.zeros((2, N, 3))
        for t in rounds():
            yield x.copy()
            z, (step, beta, gamma), delta = c.W(t) @ x, traded(t, **options), 1 / (t + 1)
            for i in LEARNERS:
                slope, jacobian, radius = c.gradient(t, i, x[i]), np.eye(3), 1
                if feedback == "two-point":
                    u = c.u(t, i)
                    slope = 3 / delta * (c.f(t, i, x[i] + delta * u) - c.f(t, i, x[i])) * u
                    jacobian, radius = 3 * np.outer(u, u), 1 - 1 / (t + 2)
                jacobian = jacobian * (x[i] > 0.1)[:, None]
                moved = ball(z[i] - step * (slope + jacobian.T @ dual[i]), radius)
                ahead = np.maximum(x[i] - 0.1, 0) + jacobian @ (moved - x[i])
                x[i], dual[i] = moved, np.maximum((1 - beta * gamma) * dual[i] + gamma * ahead, 0)

    c.check(transcription())


def prices(c, t):
    """a, b and d of (55) and (56), with a row for each vehicle."""
    return map(np.array, zip(*(c.conditions(t, i) for i in LEARNERS), strict=True))


@pytest.mark.parametrize(("sigma", "kappa"), [(None, 0.5), (1, 0.3)])
def test_dispdol(sigma, kappa):
    c = Case(
        "dispdol", "vehicle-charging", {"load": 0.75} | ({"sigma": sigma, "kappa": kappa} if sigma else {})
    )
    sigma = sigma or 2 * N * (N * 2.5**2 + 1)
    alpha = 1 / (sigma * T**kappa)

    def transcription():
        x, dual = np.zeros((2, N, 1))
        y = N * (x + list(prices(c, 1))[2])
        for t in rounds():
            yield x
            (a, b, d), W = prices(c, t), c.W(t)
            moved = np.clip(x - alpha * (a * x + b + W @ dual), -1, 1)
            dual = np.maximum(W @ dual + alpha * (W @ y - sigma * alpha * W @ dual), 0)
            x, y = moved, W @ y + N * (moved + list(prices(c, t + 1))[2] - x - d)

    c.check(transcription())


@pytest.mark.parametrize(("l1", "options"), [(0, {}), (0.3, {"kappa": 0.7}), (0, {"alpha": 0.5})])
def test_disopdm(l1, options):
    A = np.array([[0.9, 0.1], [0.0, 0.8]])
    c = Case(
        "disopdm",
        "vehicle-charging",
        {"load": 0.75, "l1": l1, "dimension": 2, "dynamics": A.tolist()} | options,
    )

    def transcription():
        x, dual = np.zeros((2, N, 2))
        for t in rounds():
            yield x
            (a, b, d), mixed, (step, beta, gamma) = prices(c, t), c.W(t) @ dual, traded(t, **options)
            v = x - step * (a * x + b + mixed)
            moved = np.clip(np.sign(v) * np.maximum(abs(v) - step * l1, 0), -1, 1)
            x, dual = moved @ A.T, np.maximum(mixed + gamma * (moved + d - beta * mixed), 0)

    c.check(transcription())


@pytest.mark.parametrize("options", [{}, {"theta1": 0.9, "theta2": 0.1, "theta3": 0.4}])
def test_dbod_osge(options):
    first, second, third = options.values() or (5 / 6, 1 / 6, 1 / 3)
    c = Case("dbod-osge", "vehicle-charging", {"load": 0.75, "dimension": 2, "F": 0.5} | options)

    def transcription():
        z, dual = np.zeros((2, N, 2))
        for t in rounds():
            alpha, beta, gamma = 1 / (4 * 2 * 4 * 0.25 * t**first), 2 / t**second, t ** (second - 1)
            delta, u = (t + 1) ** -third, np.array([c.u(t, i) for i in LEARNERS])
            yield (x := z + delta * u)
            (a, b, d), mixed = prices(c, t), c.W(t) @ dual
            value = (a / 2 * x * x + b * x + (x + d) * mixed).sum(axis=1, keepdims=True)
            z = np.clip(z - alpha * 2 / delta * value * u, delta - 1, 1 - delta)
            dual = np.maximum((1 - beta * gamma) * mixed + gamma * (x + d), 0)

    c.check(transcription())


def firm(t, i):
    """The cost of a unit, the price at no output, and the quota."""
    season = math.sin(t / 12)
    return season + 1, 21 + (i + 1) / 9 - (i + 1) / 2 * season, 2 + season


def test_disopdm_og():
    c = Case("disopdm-og", "nash-cournot", {"capacity": 2})

    def transcription():
        estimates, dual = np.zeros((N, N)), np.zeros(N)
        for t in rounds():
            yield estimates.diagonal()[:, None]
            alpha, beta, gamma = t**-0.45, t**-0.1, t**-0.9
            following, mixed = c.W(t) @ estimates, c.W(t) @ dual
            for i in LEARNERS:
                (unit, price, quota), x = firm(t, i), estimates[i, i]
                slope = unit - price + estimates[i].sum() + x + mixed[i]
                following[i, i] = (1 - alpha) * x + alpha * np.clip(x - alpha * slope, 0, 30)
                dual[i] = max(mixed[i] + gamma * (x - quota - beta * mixed[i]), 0)
            estimates = following

    c.check(transcription())


@pytest.mark.parametrize("options", [{}, {"a1": 0.4, "a2": 0.15, "a3": 0.5}])
def test_disopdm_og_with_one_point(options):
    a1, a2, a3 = options.values() or (0.45, 0.1, 0.11)
    c = Case("disopdm-og", "nash-cournot", {"capacity": 2, "feedback": "one-point"} | options)

    def transcription():
        z, dual = np.full(N, 15 * 2**-a3), np.zeros(N)
        for t in rounds():
            alpha, beta, gamma, delta = t**-a1, t**-a2, t ** (a2 - 1), 15 * (t + 1) ** -a3
            u, mixed = np.array([c.u(t, i)[0] for i in LEARNERS]), c.W(t) @ dual
            yield (x := z + delta * u)[:, None]
            for i in LEARNERS:
                unit, price, quota = firm(t, i)
                value = unit * x[i] - x[i] * (price - x.sum()) + (x[i] - quota) * mixed[i]
                z[i] = (1 - alpha) * z[i] + alpha * np.clip(
                    z[i] - alpha * value * u[i] / delta, delta, 30 - delta
                )
                dual[i] = max(mixed[i] + gamma * (x[i] - quota - beta * mixed[i]), 0)

    c.check(transcription())


def test_aggregative_tracking():
    c = Case("aggregative-tracking", "target-surrounding", {"period": 30})

    def transcription():
        x, nu = np.zeros((2, N, 2))
        y = nu - c.conditions(1, 0)[0]
        for t in rounds():
            yield x
            intruders, W = [c.conditions(t, i)[1] for i in LEARNERS], c.W(t)
            moved = np.clip(x - (x - intruders + y) / math.sqrt(t), -10, 10)
            tracked = W @ nu + moved - x
            y = W @ y + (tracked - c.conditions(t + 1, 0)[0]) - (nu - c.conditions(t, 0)[0])
            x, nu = moved, tracked
            assert_allclose(nu.mean(axis=0), x.mean(axis=0), atol=1e-12)

    c.check(transcription())


def test_push_sum():
    c = Case("push-sum", "regression", graph="directed-random:0.4")
    assert c.network.directed and not c.network.balanced

    def transcription():
        u, phi = np.zeros((N, 3)), np.ones((N, 1))
        for t in rounds():
            yield (x := u / phi)
            u = c.W(t) @ u - np.array([c.gradient(t, i, x[i]) for i in LEARNERS]) / math.sqrt(t)
            phi = c.W(t) @ phi
            u = phi * [ball(row) for row in u / phi]

    c.check(transcription())
