"""The part of the model that stays at its site: a second learner, with no neighbours."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from mpidooco.algorithms import algorithm_class, choose
from mpidooco.algorithms.base import Algorithm, Setup, Start
from mpidooco.algorithms.sparse import SparseAlgorithm
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.messaging.exchange import Exchange
from mpidooco.network.mixing import Network
from mpidooco.parallel.world import World
from mpidooco.problems.base import Problem
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.final import trust
from mpidooco.runtime.final.holdout import added, blend, weighted_losses
from mpidooco.settings import Settings

#: The columns of ``paid``: the summed losses of what a site predicted, and of the shared model there.
PREDICTED, SHARED = range(2)


def lone_algorithm(setup: Setup, start: Start | None) -> Algorithm:
    """The default algorithm, as if each hosted learner were the only one."""
    alone = replace(setup, network=_unconnected(1), stages=(), inherited=start)
    return algorithm_class(choose("auto", setup.problem, alone.network))(alone)


def _unconnected(learners: int) -> Network:
    return Network(sparse.eye_array(learners, format="csr"), 0.0, 1.0, np.ones(learners))


class Personal:
    """It plays the rounds that the shared model has played, which never hears of it."""

    def __init__(self, algorithm: Algorithm) -> None:
        m, start = len(algorithm.setup.hosted), algorithm.setup.inherited
        self.engine = Engine(algorithm, Exchange(_unconnected(m), World()))
        self.state = State(
            waiting=np.full((m, self.engine.delay + 1, len(trust.SHARES)), np.nan),
            sums=np.zeros((m, len(trust.SHARES))),
            counts=np.zeros((m, 3)),
            paid=np.zeros((m, 2)),
        )
        if start:  # it begins as the site's saved model, which is a blend already
            trust.begin_in_full(self.state.sums, self.state.counts, start.loss)
        self._own: LinearFeedback | None = None

    @property
    def shares(self) -> Array:
        return trust.SHARES[self.state.counts[:, trust.CHOICE].astype(int)]

    def snapshot(self) -> State:
        return State(engine=self.engine.snapshot(), trust=self.state)

    def restore(self, saved: State) -> None:
        self.engine.restore(saved.engine)
        self.state = saved.trust

    def play(self, feedback: LinearFeedback, rounds: int) -> None:
        if self._own is None or self._own.samples is not feedback.samples:
            self._own = LinearFeedback(feedback.samples, feedback.loss, feedback.l2, feedback.start)
        self.engine.play(self._own, rounds)

    def apply(self, feedback: LinearFeedback, rounds: int) -> None:
        """Put each site's blend in place of the shared predictions and losses of a chunk's first rounds."""
        assert self._own is not None
        s, m, batch = self.state, len(self.state.sums), feedback.batch
        rows = rounds * m * batch
        blends = blend(
            feedback.predictions[:rows, None], self._own.predictions[:rows, None], trust.SHARES[:, None]
        )
        row_losses = weighted_losses(feedback, blends.reshape(rows, -1))[0]
        losses = row_losses.reshape(rounds, m, batch, -1).sum(axis=2)
        losses[np.isnan(feedback.targets[:rows]).reshape(rounds, m, batch).all(axis=2)] = np.nan
        chosen, shared = np.empty((rounds, m), np.int64), feedback.losses[:rounds]
        trust.follow(feedback.start, losses, s.waiting, s.sums, s.counts, chosen)
        places = np.arange(rows), np.repeat(chosen, batch)
        feedback.predictions[:rows], feedback.row_losses[:rows, 0] = blends[places], row_losses[places]
        s.paid = added(s.paid, np.stack([feedback.losses[:rounds], shared], axis=2))


def wanted(asked: Settings, name: str, problem: Problem) -> bool:
    """Whether a run that took the algorithm ``name`` has own parts. Unless asked, only the default does."""
    model, refusal = problem.linear_model, None
    if not model or model.loss.target == "none":
        refusal = "a model that predicts a target"
    elif model.wide_and_sparse or issubclass(algorithm_class(name), SparseAlgorithm):
        refusal = "a dense model, and these rows are too wide for one at each site"
    elif asked.liars:
        refusal = "honest learners: leave out --liars"
    if asked.personal and refusal:
        raise InputError(f"--personal needs {refusal}")
    default = name == "bank" or (name, asked.algorithm) == ("reduction", "auto")
    return bool(asked.site and default and not refusal) if asked.personal is None else asked.personal
