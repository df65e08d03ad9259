"""A user's loss, domain or formula with a usual mistake gives the right numbers, or is refused."""

import numpy as np
import pytest

import mpidooco
from mpidooco import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(800, 3))
Y = 280 + X @ [6.0, -4.0, 2.0] + 0.4 * RNG.normal(size=800)


def loss(value=lambda p, y: (p - y) ** 2 / 2, slope=lambda p, y: p - y, **declared):
    methods = {"value": staticmethod(value), "slope": staticmethod(slope)}
    return type("Mine", (mpidooco.Loss,), methods | {"nonnegative": True} | declared)


def in_place(p, y):
    p -= y
    y *= 0
    return p


@pytest.mark.parametrize("l2", [0.0, 0.01])
@pytest.mark.parametrize("own", [loss(), loss(lambda p, y: in_place(p, y) ** 2 / 2, in_place)])
def test_a_loss_equal_to_squared_gives_its_result(own, l2):
    ours, theirs = (mpidooco.run(data=(X, Y), loss=name, l2=l2, learners=2) for name in ("squared", own))
    assert theirs.summary["mean_loss"] == pytest.approx(ours.summary["mean_loss"], rel=1e-4)
    expected = mpidooco.predict(ours, X[:5])["prediction"]
    np.testing.assert_allclose(mpidooco.predict(theirs, X[:5])["prediction"], expected, atol=1e-2)


def test_a_loss_on_scaled_targets_keeps_its_thresholds_in_the_users_units():
    def value(p, y):
        return np.where(y > 285, 2, 1) * np.maximum(np.abs(p - y) - 0.5, 0) ** 2

    def slope(p, y):
        return np.where(y > 285, 4, 2) * np.maximum(np.abs(p - y) - 0.5, 0) * np.sign(p - y)

    run = mpidooco.run(data=(X, Y), loss=loss(value, slope), learners=2, record="predictions")
    saved = mpidooco.saved_predictions(run)
    losses = value(saved["prediction"], saved["target"])
    assert run.summary["mean_loss"] == pytest.approx(losses.mean())
    assert losses[-200:].mean() < 0.2


@pytest.mark.parametrize(
    ("own", "words"),
    [
        (loss(slope=lambda p, y: (p - y).mean()), "slope must work entry by entry"),
        (loss(slope=lambda p, y: (p - y)[0]), "slope must work entry by entry"),
        (loss(value=lambda p, y: ((p - y) ** 2).sum() / 2), "value must work entry by entry"),
        (loss(slope=lambda p, y: y - p), "not the derivative"),
        (loss(slope=lambda p, y: 2 * (p - y)), "not the derivative"),
        (loss(value=lambda p, y: (p - y) ** 2 / 2 - 1), "says that it is nonnegative"),
        (loss(target="numbers"), "not one of number"),
        (type("Mine", (mpidooco.Loss,), {}), "must define both"),
    ],
)
def test_a_wrong_loss_is_refused(own, words):
    with pytest.raises(InputError, match=words):
        mpidooco.run(problem="regression", loss=own, rounds=5)
    with pytest.raises(InputError, match=words):
        mpidooco.Learner(3, loss=own)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"project": lambda self, x: x / max(1, np.linalg.norm(x))}, "for that row alone"),
        ({"project": lambda self, x: x[0].clip(-1, 1)}, "the shape"),
        ({"project": lambda self, x: x.clip(-1, 1, out=x) is None or None}, "the shape"),
        ({"project": lambda self, x: x.clip(-1, 1), "diameter": 1.0}, "its diameter is 1"),
        ({"minimise_linear": lambda self, g: -g / np.linalg.norm(g)}, "minimise_linear must"),
        ({"__init__": lambda self, dimension: None}, "must call super"),
    ],
)
def test_a_wrong_domain_is_refused(members, words):
    with pytest.raises(InputError, match=words):
        mpidooco.run(problem="regression", domain=type("Mine", (mpidooco.Domain,), members), rounds=5)


def shifted(x):
    x -= 1
    return x


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        (lambda x: (shifted(x) ** 2).sum(axis=-1), "changes x in place"),
        (lambda x: (x**2).sum(axis=-1) + np.linalg.norm(x), "mixes the rounds"),
    ],
)
def test_a_wrong_formula_is_refused(cost, words):
    class Mine(mpidooco.FunctionProblem):
        def __init__(self, request):
            super().__init__(request, 2, "box:-3,3", rounds=5)

        def cost(self, x, now):
            return cost(x)

    with pytest.raises(InputError, match=words):
        mpidooco.run(problem=Mine)


@pytest.mark.parametrize(("algorithm", "wrong"), [("dogd", "gradient"), ("bank", "probe")])
def test_feedback_of_the_wrong_shape_is_refused(algorithm, wrong):
    class Chunk(mpidooco.Feedback):
        def reveal(self, x, rounds=1):
            self.t, self.gradient = self.t + rounds, x[0] if wrong == "gradient" else x

        def probe(self, points, gradients=None):
            return np.ones(points.shape[:2]), points[:, 0]

    class Mine(mpidooco.Problem):
        def __init__(self, request):
            self.rounds, self.learners, self.domain, self.nonnegative = 5, 3, mpidooco.Domain(2), True

        def feedback(self, start, stop, hosted):
            return Chunk(start, stop - start, len(hosted))

    with pytest.raises(InputError, match=f"Chunk.{wrong} .* the shape"):
        mpidooco.run(problem=Mine, algorithm=algorithm)
