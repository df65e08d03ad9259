"""What every registered algorithm promises, and that the checks notice a broken promise."""

import numpy as np
import pytest

import mpidooco
from mpidooco import testing
from mpidooco.algorithms import ALGORITHMS, algorithm_class
from mpidooco.problems.losses import LOSSES


@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm(name):
    testing.check_algorithm(name)


@pytest.mark.parametrize("domain", ["ball:0.3", "box:0.1,0.4", "l1:0.5", "simplex"])
@pytest.mark.parametrize("name", ["bank", "dogd", "reduction"])
def test_main_algorithms_in_a_domain_that_binds(name, domain):
    testing.check_algorithm(name, domain=domain, graph="star", batch=2, l2=0.1)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_one_learner_works_and_the_listing_is_filled_in(name):
    testing.check_algorithm(name, learners=1)
    assert algorithm_class(name).setting and algorithm_class(name).message


@pytest.mark.parametrize("name", [name.replace("quantile", "quantile:0.2") for name in LOSSES])
def test_loss(name):
    testing.check_loss(name)


@pytest.mark.parametrize("dimension", [1, 7])
@pytest.mark.parametrize("domain", ["none", "ball:2", "box:-1,3", "box:1,2", "l1:2", "simplex"])
def test_domain(domain, dimension):
    testing.check_domain(domain, dimension)


class Peeks(mpidooco.Algorithm):
    def step(self, state, feedback, mix):
        state.x = self.domain.project(state.x - 0.01 * feedback.gradient.mean(axis=0))


class Remembers(mpidooco.Algorithm):
    momentum = 0.0

    def step(self, state, feedback, mix):
        self.momentum = 0.5 * self.momentum + feedback.gradient
        state.x = self.domain.project(state.x - 0.01 * self.momentum)


class Strays(mpidooco.Algorithm):
    def step(self, state, feedback, mix):
        state.x = state.x + 1


class Chatters(mpidooco.Algorithm):
    def step(self, state, feedback, mix):
        state.x = mix(mix(state.x))


class SpeaksWhenCrowded(mpidooco.Algorithm):
    def step(self, state, feedback, mix):
        if len(state.x) > 1:
            mix(state.x)


class SharesItsStart(mpidooco.Algorithm):
    def __init__(self, setup):
        super().__init__(setup)
        self.first = setup.start()

    def init(self):
        return mpidooco.State(x=self.first)

    def step(self, state, feedback, mix):
        state.x[:] = self.domain.project(state.x - 0.01 * feedback.gradient)


class CachesAnArray(mpidooco.Algorithm):
    state = None

    def step(self, state, feedback, mix):
        if state is not self.state:
            self.state, self.x = state, state.x
        self.x[:] = self.domain.project(state.x - 0.01 * feedback.gradient)


class KeepsWhatItBorrows(mpidooco.Algorithm):
    def step(self, state, feedback, mix):
        state.last = feedback.borrow_gradient()


class Cheats(mpidooco.Algorithm):
    sees = frozenset({"t", "values"})

    def step(self, state, feedback, mix):
        state.x = self.domain.project(state.x - feedback.gradient)


@pytest.mark.parametrize(
    ("broken", "error", "words"),
    [
        (Peeks, AssertionError, "placement"),
        (Remembers, AssertionError, "resume"),
        (Strays, AssertionError, "feasibility"),
        (Chatters, AssertionError, "message count: more than 1 exchange"),
        (SpeaksWhenCrowded, AssertionError, "placement: the exchanges depend"),
        (SharesItsStart, AssertionError, "init"),
        (CachesAnArray, AssertionError, "rebinding"),
        (KeepsWhatItBorrows, AssertionError, "borrowing"),
        (Cheats, AttributeError, "bandit algorithm sees only"),
    ],
)
def test_a_broken_algorithm_is_caught(broken, error, words):
    with pytest.raises(error, match=words):
        testing.check_algorithm(broken)


def test_a_run_fails_a_round_with_too_many_exchanges():
    with pytest.raises(mpidooco.RunError, match="more than 1 exchange"):
        mpidooco.run(problem="drifting-regression", rounds=10, algorithm=Chatters)


def test_a_wrong_slope_and_a_wrong_projection_are_caught():
    class Halved(mpidooco.Loss):
        def value(self, p, y):
            return (p - y) ** 2

        def slope(self, p, y):
            return p - y

    class Rescaled(mpidooco.Domain):
        def project(self, x):
            return x / np.maximum(np.abs(x).sum(axis=1, keepdims=True), 1)

    with pytest.raises(AssertionError, match="convexity"):
        testing.check_loss(Halved)
    with pytest.raises(AssertionError, match="nearest point"):
        testing.check_domain(Rescaled)
