"""Accelerated decentralized follow the generalized leader: nearly optimal static regret."""

import math
from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Blocked, Mix, Setup
from mpidooco.algorithms.reduction.initial_scale import CLUES, clues, guess_reach
from mpidooco.algorithms.reduction.plan import affordable_steps, require_movement
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.network import schedules
from mpidooco.plugins import Count, NonNegative, Positive
from mpidooco.problems.base import Feedback

_DELAY = 2  # blocks before the first move
_NEGLIGIBLE = 1e-150


class ADFTGL(Blocked):
    """AD-FTGL of Wan, Wei, Song and Zhang (2024).

    Accelerated gossip runs on z without a restart. Each block of L rounds adds its sum of gradient - alpha x
    to both z and the iterate before it, and block b ends with::

        x = project(-z / ((b - 1) L alpha + 1 / eta))

    ``step`` is a constant eta. ``constants=paper`` takes 1 / eta = 2 G sqrt(11 L T) / R, or 2 alpha L for
    strongly convex losses. By default 1 / eta = sqrt(V) / r, where V sums the squared changes of z over a
    block, and r is a guess at the distance to go, made from the first block's losses, or half the
    distance travelled once that is more.
    """

    setting = "convex or strongly convex losses that do not change"
    guarantee = "static regret near the lower bound, with constants=paper"
    message = "d (d + 2 with the default step)"
    handles_changing_network = False

    def __init__(
        self,
        setup: Setup,
        *,
        step: Positive | None = None,
        constants: Literal["adaptive", "paper"] = "adaptive",
        gossip_steps: Count | None = None,
        alpha: NonNegative | None = None,
        G: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        problem, printed = setup.problem, schedules.paper_steps(setup.network, 1)
        horizon = problem.rounds or schedules.DEFAULT_HORIZON
        if gossip_steps or constants == "paper":
            self.block = gossip_steps or printed
            require_movement(horizon, _DELAY, self.block, "lower --set gossip_steps")
        else:
            self.block = affordable_steps(printed, horizon)
        self.rows = np.tile(schedules.momentum(setup.network), (self.block, 1))
        self.curvature = self.block * (problem.strong_convexity if alpha is None else alpha)
        self.inverse_step = 1 / step if step else self._printed(G) if constants == "paper" else None
        self.scouts = self.inverse_step is None and problem.nonnegative
        self.facts = {"gossip_steps": self.block}

    def _printed(self, bound: float | None) -> float:
        rounds = self.setup.problem.rounds
        if self.curvature:
            return 2 * self.curvature
        if rounds is None or not self.domain.bounded:
            raise InputError("the printed step needs a bounded --domain and the number of rounds")
        bound = bound or self.setup.gradient_bound() or 1.0
        return 2 * bound * math.sqrt(11 * self.block * rounds) / self.domain.radius

    def init(self) -> State:
        """The clues about the distance to go travel in the last columns of z."""
        x = self.setup.start()
        z = np.zeros((len(x), x.shape[1] + CLUES * self.scouts))
        state = State(x=x, z=z, previous=z.copy(), total=z.copy(), block=1, elapsed=0)
        state.last, state.squares = np.zeros_like(x), np.full(len(x), _NEGLIGIBLE**2)
        state.reach = np.full(len(x), self.domain.diameter / 2 if self.domain.bounded else 1.0)
        return state

    def held(self, state: State) -> int:
        return 1 if state.block == 1 and self.scouts else self.block - state.elapsed

    def advance(self, state: State, mix: Mix, rounds: int) -> None:
        mix.gossip(state.z, state.previous, self.rows[:rounds])
        state.elapsed += rounds

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        dimension = self.domain.dimension
        self.advance(state, mix, 1)
        state.total[:, :dimension] += feedback.gradient
        if state.block == 1 and self.scouts:
            state.total[:, dimension:] += clues(feedback, state.x)
        if state.elapsed == self.block:
            self._end_block(state, dimension)

    def _end_block(self, state: State, dimension: int) -> None:
        z, start = state.z[:, :dimension], self.domain.start
        shift = self.curvature * (state.x - start)
        inverse_step = self.inverse_step or self._measured(state, z, shift)
        state.x = self.domain.project(start - z / ((state.block - 1) * self.curvature + inverse_step))
        state.total[:, :dimension] -= shift
        state.z += state.total
        state.previous += state.total
        state.total[:] = 0
        state.block, state.elapsed = state.block + 1, 0

    def _measured(self, state: State, z: Array, shift: Array) -> Array:
        if state.block == _DELAY and self.scouts:
            guess = guess_reach(state.z[:, -CLUES:], z)
            state.reach = np.where(guess > 0, np.minimum(guess, self.domain.diameter / 2), state.reach)
        state.reach = np.maximum(state.reach, np.linalg.norm(state.x - self.domain.start, axis=1) / 2)
        gradient = z - state.last + shift
        state.squares += np.vecdot(gradient, gradient)
        state.last[:] = z
        return (np.sqrt(state.squares) / state.reach)[:, None]
