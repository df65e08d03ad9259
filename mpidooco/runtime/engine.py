"""The round loop: play, reveal, learn."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np

from mpidooco.algorithms.base import Algorithm, Blocked
from mpidooco.algorithms.sparse import SparseAlgorithm
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError, RunError
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World
from mpidooco.problems.feedback import Feedback
from mpidooco.problems.views import FeedbackView, ValuesOnly
from mpidooco.runtime.pending import Example, Key, Past, Pending, Reread
from mpidooco.storage.folder import FORMAT

#: Called with the rounds done, how many are about to be played at x[m, d], x, and the state.
Watch = Callable[[int, int, Array, State], None]

_CHUNK_NUMBERS = 2**17  # a megabyte, so that a chunk's samples stay in the cache
_CHUNK_ROUNDS = 1024
_SPARSE_CHUNKS = 4  # times as long, since their rounds cost so little beside the work between them


class Engine:
    """The learners hosted here, after ``t`` rounds. It enforces the model on the algorithm."""

    def __init__(
        self, algorithm: Algorithm, mix: Exchange, past: Past | None = None, watched: bool = False
    ) -> None:
        """A chunk of a ``watched`` engine is short enough for all its decisions to be kept."""
        self.algorithm, self.mix = algorithm, mix
        self.sparse = algorithm if isinstance(algorithm, SparseAlgorithm) else None
        self.problem, self.hosted = algorithm.setup.problem, algorithm.setup.hosted
        self.state = algorithm.init()
        mix.use(algorithm.setup.stages)
        self.t = 0
        self._view, self._late_view = FeedbackView(), FeedbackView()
        self.joints = 0  # collectives that a problem used to play the world
        most_hosted = -(-self.problem.learners // mix.world.size)
        dense, longer = (self.problem.dimension, 1) if watched or not self.sparse else (0, _SPARSE_CHUNKS)
        numbers = most_hosted * max(self.problem.numbers_per_round, dense)
        #: Rounds per chunk: the same on all ranks, and in a resumed run, so that sums round alike.
        self.chunk = max(1, min(longer * _CHUNK_NUMBERS // numbers, longer**2 * _CHUNK_ROUNDS))
        self.delay, self.pending = self.problem.feedback_delay, Pending()
        self.past = past or Reread(self.problem, self.hosted, self.chunk)

    @property
    def decisions(self) -> Array:
        return self.algorithm.play(self.state)

    @property
    def model(self) -> Any:
        """The decisions, as a sparse matrix if the algorithm keeps them so."""
        return self.sparse.model(self.state) if self.sparse else self.decisions

    def snapshot(self) -> State:
        """Its part of a checkpoint or of a saved Learner. The arrays are not copies."""
        counts = {"t": self.t, "exchanges": self.mix.count, "joints": self.joints}
        waiting = {"channel": self.mix.snapshot(), "pending": self.pending.snapshot(len(self.hosted))}
        state = self.sparse.saved(self.state) if self.sparse else self.state
        return State(format=FORMAT, algorithm=state, **waiting, **counts)

    def restore(self, saved: State) -> None:
        """Continue from a :meth:`snapshot`, of this format or an earlier one."""
        state = saved.algorithm
        if saved.format < FORMAT:
            state = self.algorithm.upgrade(state, saved.format)
        if self.sparse:
            state = self.sparse.restored(state)
        if missing := vars(self.state).keys() - vars(state).keys():
            raise InputError(
                f"the saved state has no {min(missing)!r}, so another version of the algorithm saved it: "
                "continue with that version"
            )
        self.t, self.state, self.joints, self.mix.count = saved.t, state, saved.joints, saved.exchanges
        self.pending.clear()
        if saved.format > 1:
            self.mix.restore(saved.channel)
            self.pending.restore(saved.pending)

    def read(self) -> Feedback:
        """The next chunk's losses."""
        stop = self.t + self.chunk
        feedback = self.problem.feedback(self.t, min(stop, self.problem.rounds or stop), self.hosted)
        feedback.joint = self._joint
        return feedback

    def play(self, feedback: Feedback, rounds: int, watch: Watch | None = None) -> None:
        """Play the next rounds of a chunk. Nothing here is collective."""
        if not self.delay:
            return self._rounds(feedback, rounds, watch, self._view)
        for t in range(self.t + 1, self.t + rounds + 1):
            if watch is not None:
                watch(t - 1, 1, self.decisions, self.state)
            self.predict(t, feedback)
            if t > self.delay:
                self.learn(t - self.delay, self.past.recall(self.pending[t - self.delay]))
            self.t = t

    def score(self, feedback: Any) -> None:
        """Charge the decisions for the feedback's next round, and learn nothing."""
        if self.sparse:
            self.sparse.score(self.state, feedback)
        else:
            feedback.reveal(self.decisions)

    def predict(self, key: Key, feedback: Feedback) -> Example:
        """Charge the decisions for the feedback's next round, and queue what will be needed to learn it."""
        example = Example(self.t + 1, {})
        self.score(feedback)
        if self.algorithm.needs_played:
            example.arrays["played"] = np.array(self.decisions, float)
        if (points := self.algorithm.candidates(self.state)) is not None:
            example.arrays["forecast"] = feedback.forecast(points)
        self.past.keep(example, feedback)
        self.pending[key] = example
        return example

    def learn(self, key: Key, feedback: Feedback) -> None:
        """Spend a round on a pending example, whose loss is the feedback's next."""
        example, view = self.pending[key], self._late_view
        view.delay = self.t + 1 - example.t
        view.played, view._forecast = example.arrays.get("played"), example.arrays.get("forecast")
        self._rounds(feedback, 1, None, view)
        del self.pending[key]

    def _rounds(self, feedback: Feedback, rounds: int, watch: Watch | None, view: FeedbackView) -> None:
        if self.sparse:
            return self._sparse_rounds(self.sparse, feedback, rounds, watch)
        algorithm, state, mix, network = self.algorithm, self.state, self.mix, self.mix.network
        play, step, reveal = algorithm.play, algorithm.step, feedback.reveal
        limit = algorithm.exchanges_per_round
        view._show(feedback)
        shown: Any = view if algorithm.sees is None else ValuesOnly(view, algorithm.sees)
        changing = network.changing
        blocked = algorithm if isinstance(algorithm, Blocked) and not changing else None
        t, stop, span, delay = self.t, self.t + rounds, 1, self.delay
        try:
            while t < stop:
                x = play(state)
                before = mix.count
                if blocked is not None:
                    span = min(blocked.held(state), stop - t)
                if watch is not None:
                    watch(t, span, x, state)
                if changing:
                    mix.reweigh(network.weights(t + 1))
                if span > 1:
                    blocked.advance(state, mix, span - 1)  # type: ignore[union-attr]
                reveal(x, span)
                view.t = t + span - delay
                step(state, shown, mix)
                if mix.count - before > span * limit:
                    raise RunError(
                        f"{type(algorithm).__name__} made more than {limit:g} exchange(s) in a round"
                    )
                t += span
        finally:
            self.t = t

    def _sparse_rounds(self, algorithm: SparseAlgorithm, rows: Any, rounds: int, watch: Watch | None) -> None:
        """Where no message leaves the process and nobody watches, one call plays them all."""
        mix, network, stop = self.mix, self.mix.network, self.t + rounds
        while self.t < stop:
            if watch is not None:
                watch(self.t, 1, self.decisions, self.state)
            span = stop - self.t if mix.enclosed and watch is None else 1
            if mix.enclosed:
                up = algorithm.setup.neighbours.up(network, range(self.t + 1, self.t + span + 1))
                mix.count_enclosed(up, algorithm.steps(self.state, rows, up))
            else:
                if network.changing:
                    mix.reweigh(network.weights(self.t + 1))
                algorithm.step(self.state, rows, mix)
            self.t += span

    def _joint(self, rows: Array) -> Array:
        self.joints += 1
        return self.mix.world.join(rows, self.problem.learners)


def warm_up(algorithm: Algorithm, mix: Exchange) -> Feedback:
    """Play three rounds that count for nothing, over a silent exchange, to compile or load the kernels."""
    engine = Engine(algorithm, mix)
    engine.delay = min(engine.delay, 1)
    shape = len(engine.hosted), engine.problem.dimension
    if (found := np.shape(engine.model)) != shape:
        raise RunError(f"{type(algorithm).__name__} plays the shape {found}, not {shape}")
    if engine.problem.kind == "consensus" and not engine.problem.linear_model:
        _require_gradients(engine.read(), engine.decisions)
    feedback = engine.read()
    feedback.joint = lambda rows: np.resize(rows, (engine.problem.learners, *rows.shape[1:]))
    with np.errstate(all="ignore"):
        engine.play(feedback, min(3, feedback.rounds))
        algorithm.warm_up()
    return feedback


def _require_gradients(feedback: Feedback, x: Array) -> None:
    """Kernels trust their shape, and a user's own feedback may get it wrong."""
    with np.errstate(all="ignore"):
        feedback.reveal(x)
        found = np.shape(feedback.gradient)
    if found != x.shape:
        raise InputError(f"{type(feedback).__name__}.gradient has the shape {found}, not [m, d] = {x.shape}")


def by_host(world: World, compiling: Callable[[], object]) -> None:
    """Call it on one rank of each host, and then on the others, which find its kernels in the cache."""
    leads = world.share(platform.node()).index(platform.node()) == world.rank
    for turn in (leads, not leads):
        if turn:
            compiling()
        world.barrier()
