"""Relayed sums, after RelaySum (Vogels et al., 2021): every learner adds every row's update exactly once.

On a spanning tree, a learner sends each neighbour its own update and those that it heard from the others.
Nothing is averaged, so a round's work and bytes follow the rows' non-zeros. docs/sparse.md has the method.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.algorithms.base import Setup
from mpidooco.algorithms.relay import backlog, kernels, rule
from mpidooco.algorithms.relay.rule import ENTRY, EXPERTS
from mpidooco.algorithms.relay.tree import Tree, far_ends
from mpidooco.algorithms.sparse import SparseAlgorithm
from mpidooco.arrays import Array, State
from mpidooco.messaging import wire
from mpidooco.messaging.message import per_neighbour
from mpidooco.messaging.stage import Stage
from mpidooco.network.mixing import Network
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import Domain
from mpidooco.problems.linear_feedback import LinearFeedback

_NO_WEIGHTS, _NO_LINKS = np.empty(0), np.empty((0, 0, 2), np.int64)


class Relay(SparseAlgorithm):
    setting = "a linear model of wide sparse rows; nothing to tune"
    message = "36 bytes for each non-zero of the rows that it passes on"
    needs_nonnegative_losses = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        problem, changes = setup.problem.linear_model, setup.network.changes
        assert problem is not None
        self.classes, self.tree = problem.outputs, Tree(setup.network, setup.neighbours)
        hop = len(changes.phases) / (1 - changes.failure) if changes else 1
        in_flight = problem.batch * (1 + problem.learners * self.tree.distance * hop)
        # Each update in flight forgets a share of the same precision: together they must not forget it all.
        kept = 1 - 1 / np.maximum(rule.MEMORIES, 4 * in_flight)
        numeric = problem.loss.target == "number"
        self.tuning = kept, rule.PRIOR * (1.0 if numeric else 0.25), numeric
        self.loss = problem.loss.code, float(problem.loss.parameter), float(problem.l2 * problem.learners)
        self.facts = {"tree_distance": self.tree.distance}
        if problem.wide_and_sparse:
            self.facts["caveat"] = (
                f"rows are wide and sparse, with about {problem.stream.row_size:,} of {problem.width:,} "
                "features set, so learners relay their updates instead of averaging models"
            )

    @classmethod
    def objection(cls, problem: Problem, network: Network) -> str | None:
        if found := super().objection(problem, network):
            return found
        if problem.linear_model is None or problem.linear_model.loss.code is None:
            return "it needs a linear model with a built-in loss"
        return None if type(problem.domain) is Domain else "it never projects, so it needs --domain none"

    @classmethod
    def stage_objection(cls, stage: Stage) -> str | None:
        return f"its updates must arrive exactly and once, and {stage.flag} makes messages {stage.effect}"

    @classmethod
    def numbers_per_learner(cls, problem: Problem) -> int:
        """A weight that is used has its sums, its slot, and its part in the model that is written."""
        assert problem.linear_model is not None
        entries = problem.numbers_per_round * problem.linear_model.outputs if problem.seekable else 0
        waiting = max(backlog.POOL_ENTRIES // problem.learners, 4 * problem.learners * entries)
        most = problem.dimension
        used = min(most, problem.learners * problem.rounds * entries) if entries and problem.rounds else most
        return most // problem.learners + 6 * used + 5 * waiting + backlog.LOG_UPDATES

    def init(self) -> State:
        (m, degree), d = self.setup.neighbours.shape, self.domain.dimension
        return State(  # the system supplies these zeros only as they are written
            slots=np.zeros(d, np.int32),
            weights=np.zeros(d + 1, np.int32),
            table=_aligned_zeros(d + 1, m, 2 * EXPERTS),
            scores=np.zeros((m, EXPERTS + 2)),
            used=np.ones(1, np.int64),
            learned=0,
            backlog=backlog.empty(m, degree),
        )

    def score(self, state: State, feedback: LinearFeedback, learner: int | None = None) -> None:
        self._play(state, feedback, self.tree.links[None], kernels.SCORE, -1 if learner is None else learner)

    def step(self, state: State, feedback: LinearFeedback, mix: Any) -> None:
        tree, waiting = self.tree.links, state.backlog
        self._play(state, feedback, tree[None], kernels.LEARN)
        heard = mix.each(updates=per_neighbour(backlog.take(waiting, tree & mix.up)))["updates"]
        backlog.put(waiting, tree, heard)
        kernels.receive(_model(state), *backlog.arguments(waiting), self.tuning[2], heard.lengths)

    def steps(self, state: State, feedback: LinearFeedback, up: Array) -> int:
        entries = self._play(state, feedback, up & self.tree.links, kernels.RELAY)
        return wire.ragged_size(np.count_nonzero(up), entries, ENTRY)

    def experts(self, state: State) -> Array:
        shares = np.exp(-state.scores[:, :EXPERTS])
        return shares / shares.sum(axis=1, keepdims=True)

    def expert_names(self) -> list[str]:
        return [f"step {step:g}" for step in rule.STEPS]

    def model(self, state: State) -> sparse.csr_array:
        m, used = len(state.scores), int(state.used[0]) - 1
        values = np.empty((m, used))
        rule.mixed(state.table[1 : used + 1], self.experts(state), self.loss[2] * state.learned, values)
        columns = state.weights[1 : used + 1]
        if self.classes > 1:  # a feature's weights are neighbours here, and a class's in a decision
            columns = (
                columns % self.classes * (self.domain.dimension // self.classes) + columns // self.classes
            )
        columns = np.tile(columns, m)
        ends = np.arange(m + 1, dtype=np.int32 if m * used < 2**31 else np.int64) * used
        return sparse.csr_array((values.ravel(), columns, ends), (m, self.domain.dimension))

    def saved(self, state: State) -> State:
        """Only the weights in use, and as views."""
        m, used = len(state.scores), int(state.used[0])
        numbered = np.broadcast_to(state.weights[1:used] + 1, (m, used - 1))
        return State(
            sums=State(padded=True, weights=numbered, table=state.table[1:used].swapaxes(0, 1)),
            backlog=backlog.saved(state.backlog, self.tree.links),
            scores=state.scores,
            learned=state.learned,
        )

    def restored(self, saved: State) -> State:
        state = self.init()
        for i, (numbered, table) in enumerate(zip(saved.sums.weights, saved.sums.table, strict=True)):
            weights = numbered[: np.count_nonzero(numbered)] - 1
            new, used = weights[state.slots[weights] == 0], state.used[0]
            state.slots[new], state.weights[used : used + len(new)] = used + np.arange(len(new)), new
            state.table[state.slots[weights], i] = table[: len(weights)]
            state.used += len(new)
        state.scores[:], state.learned = saved.scores, saved.learned
        state.backlog = backlog.restored(saved.backlog)
        return state

    def warm_up(self) -> None:
        self.model(self.init())

    @cached_property
    def _far(self) -> Array:
        return far_ends(self.setup.neighbours)

    def _play(self, state: State, feedback: LinearFeedback, up: Array, mode: int, judge: int = -1) -> int:
        """Play a round for each of ``up``. Returns the entries that were sent."""
        rows, m, outputs = feedback.sparse_rows, len(state.scores), (EXPERTS + 1) * self.classes
        weights = _NO_WEIGHTS if feedback.weights is None else feedback.weights
        chunk = feedback.targets, weights, feedback.predictions, feedback.row_losses
        (p, slopes), losses = np.empty((2, 1, outputs)), np.empty((1, EXPERTS + 1))
        scratch = p, losses, slopes, np.empty(EXPERTS), np.empty(m, int)
        fixed = rows, chunk, self.tuning, (*self.loss, feedback.batch), scratch, self.tree.links
        far, each, entries = self._far if mode == kernels.RELAY else _NO_LINKS, m * feedback.batch, 0
        while True:
            first, arrays = (feedback.t - feedback.start) * each, backlog.arguments(state.backlog)
            rounds, sent = kernels.play(
                _model(state), *arrays, *fixed, up, far, first, state.learned, mode, judge
            )
            feedback.t, entries, up = feedback.t + rounds, entries + sent, up[rounds:]
            state.learned += rounds * (mode != kernels.SCORE)
            if not len(up):
                return entries
            start = first + rounds * each
            needed = int(rows[1][start + each] - rows[1][start]) * self.classes + each
            backlog.make_room(state.backlog, self.tree.links, needed, each)


def _aligned_zeros(*shape: int) -> Array:
    """numpy's start 16 bytes into a cache line, so that every other weight's sums would lie in two."""
    floats = np.zeros(math.prod(shape) + 16, np.float32)
    return floats[-floats.ctypes.data % 64 // 4 :][: len(floats) - 16].reshape(shape)


def _model(state: State) -> Any:
    return state.slots, state.weights, state.table, state.scores, state.used
