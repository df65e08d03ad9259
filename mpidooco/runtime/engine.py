"""The round loop: play, reveal, learn."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np

from mpidooco.algorithms.base import Algorithm, Blocked
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError, RunError
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World
from mpidooco.problems.feedback import Feedback, FeedbackView, ValuesOnly
from mpidooco.storage.states import FORMAT

#: Called with the rounds done, how many are about to be played at x[m, D], x, and the state.
Watch = Callable[[int, int, Array, State], None]

_CHUNK_NUMBERS = 2**17  # a megabyte, so that a chunk's samples stay in the cache
_CHUNK_ROUNDS = 1024


class Engine:
    """The learners hosted here, after ``t`` rounds. It enforces the model on the algorithm."""

    def __init__(self, algorithm: Algorithm, mix: Exchange) -> None:
        self.algorithm, self.mix = algorithm, mix
        self.problem, self.hosted = algorithm.setup.problem, algorithm.setup.hosted
        self.state = algorithm.init()
        mix.use(algorithm.setup.stages)
        self.t = 0
        self._view = FeedbackView()
        self.joints = 0  # collectives that a problem used to play the world
        most_hosted = -(-self.problem.learners // mix.world.size)
        numbers = most_hosted * max(self.problem.numbers_per_round, self.problem.dimension)
        #: Rounds per chunk: the same on all ranks, and in a resumed run, so that sums round alike.
        self.chunk = max(1, min(_CHUNK_NUMBERS // numbers, _CHUNK_ROUNDS))

    @property
    def decisions(self) -> Array:
        return self.algorithm.play(self.state)

    def snapshot(self) -> State:
        """Its part of a checkpoint or of a saved Learner. The arrays are not copies."""
        counts = {"t": self.t, "exchanges": self.mix.count, "joints": self.joints}
        return State(format=FORMAT, algorithm=self.state, channel=self.mix.snapshot(), **counts)

    def restore(self, saved: State) -> None:
        """Continue from a :meth:`snapshot`, of this format or an earlier one."""
        state = saved.algorithm
        if saved.format < FORMAT:
            state = self.algorithm.upgrade(state, saved.format)
        if missing := vars(self.state).keys() - vars(state).keys():
            raise InputError(
                f"the saved state has no {min(missing)!r}, so another version of the algorithm saved it: "
                "continue with that version"
            )
        self.t, self.state, self.joints, self.mix.count = saved.t, state, saved.joints, saved.exchanges
        if saved.format > 1:
            self.mix.restore(saved.channel)

    def read(self) -> Feedback:
        """The next chunk's losses."""
        stop = self.t + self.chunk
        feedback = self.problem.feedback(self.t, min(stop, self.problem.rounds or stop), self.hosted)
        feedback.joint = self._joint
        return feedback

    def play(self, feedback: Feedback, rounds: int, watch: Watch | None = None) -> None:
        """Play the next rounds of a chunk. Nothing here is collective."""
        algorithm, state, mix, network = self.algorithm, self.state, self.mix, self.mix.network
        play, step, reveal = algorithm.play, algorithm.step, feedback.reveal
        limit = algorithm.exchanges_per_round
        view = self._view
        view._show(feedback)
        shown: Any = view if algorithm.sees is None else ValuesOnly(view, algorithm.sees)
        changing = network.changing
        blocked = algorithm if isinstance(algorithm, Blocked) and not changing else None
        t, stop, span = self.t, self.t + rounds, 1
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
                view.t = t + span
                step(state, shown, mix)
                if mix.count - before > span * limit:
                    raise RunError(
                        f"{type(algorithm).__name__} made more than {limit:g} exchange(s) in a round"
                    )
                t += span
        finally:
            self.t = t

    def _joint(self, rows: Array) -> Array:
        self.joints += 1
        return self.mix.world.join(rows, self.problem.learners)


def warm_up(algorithm: Algorithm, mix: Exchange) -> Feedback:
    """Play three rounds that count for nothing, over a silent exchange, to compile or load the kernels."""
    engine = Engine(algorithm, mix)
    shape = len(engine.hosted), engine.problem.dimension
    if np.shape(engine.decisions) != shape:
        raise RunError(
            f"{type(algorithm).__name__} plays the shape {np.shape(engine.decisions)}, not {shape}"
        )
    feedback = engine.read()
    feedback.joint = lambda rows: np.resize(rows, (engine.problem.learners, *rows.shape[1:]))
    with np.errstate(all="ignore"):
        engine.play(feedback, min(3, feedback.rounds))
        algorithm.warm_up()
    return feedback


def by_host(world: World, compiling: Callable[[], object]) -> None:
    """Call it on one rank of each host, and then on the others, which find its kernels in the cache."""
    leads = world.share(platform.node()).index(platform.node()) == world.rank
    for turn in (leads, not leads):
        if turn:
            compiling()
        world.barrier()
