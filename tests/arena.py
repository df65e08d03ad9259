"""Play an algorithm in one process on given arrays, with no run folder, and keep what it did."""

from types import SimpleNamespace

import numpy as np

from mpidooco.algorithms.base import Setup
from mpidooco.algorithms.reduction.algorithm import Reduction
from mpidooco.messaging.exchange import Exchange
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream
from mpidooco.runtime.engine import Engine
from mpidooco.settings import NetworkSettings


class Arrays(Stream):
    def __init__(self, features, targets):
        self.features, self.targets = features, targets
        self.rounds, self.learners, self.width = features.shape

    def read(self, start, stop, hosted):
        return Samples(self.features[start:stop, :, None], self.targets[start:stop, :, None])


def network(graph, learners):
    return make_network(NetworkSettings(graph=graph), learners)


def regression(rounds, learners, dimension=3, switches=0, noise=0.3):
    """Features, targets, and the true weights of each round."""
    rng = np.random.default_rng(rounds)
    weights = rng.normal(size=(switches + 1, dimension))[np.arange(rounds) * (switches + 1) // rounds]
    features = rng.normal(size=(rounds, learners, dimension))
    return (
        features,
        np.vecdot(features, weights[:, None]) + noise * rng.normal(size=(rounds, learners)),
        weights,
    )


def play(
    features,
    targets=None,
    domain=None,
    l2=0.0,
    graph="ring",
    kind=Reduction,
    loss="squared",
    delay=0,
    **options,
):
    """Least squares, or with no targets the linear losses <features, x>."""
    loss = make_loss("linear" if targets is None else loss) if isinstance(loss, str) else loss
    stream = Arrays(features, np.zeros(features.shape[:2]) if targets is None else targets)
    problem, hosted = LinearProblem(stream, loss, domain, l2), range(stream.learners)
    problem.feedback_delay = delay
    setup = Setup(problem, network(graph, stream.learners), hosted, 0, lambda: problem.gradient_bound(hosted))
    algorithm = kind(setup, **options)
    engine, played, total = Engine(algorithm, Exchange(setup.network, World())), [], 0.0
    while engine.t < stream.rounds:
        feedback = engine.read()
        engine.play(feedback, feedback.rounds, lambda t, rounds, x, state: played.extend([x.copy()] * rounds))
        total += feedback.losses.sum()
    return SimpleNamespace(
        x=np.array(played),
        mean_loss=total / stream.targets.size,
        algorithm=algorithm,
        state=engine.state,
        P=setup.network.matrix.toarray(),
    )


def path_length(u):
    return np.linalg.norm(np.diff(u, axis=0), axis=1).sum()
