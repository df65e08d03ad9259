"""Accelerated decentralized follow the generalized leader: nearly optimal static regret."""

import math
from copy import deepcopy
from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Blocked, Mix, Setup
from mpidooco.algorithms.reduction.plan import affordable_steps, require_movement
from mpidooco.algorithms.reduction.scale import guess_reach
from mpidooco.arrays import Array, State, per_state
from mpidooco.errors import InputError
from mpidooco.messaging.message import Message, model, statistic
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
    needs_exact_mixing = True
    needs_played = False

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
        self.measures = self.inverse_step is None and problem.nonnegative
        self.messages = per_state(_messages, "x")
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
        """Beside z travel the first block's summed ``loss`` and gradient ``norm``, for a measured step."""
        x = self.setup.start()
        column = np.zeros((len(x), 1 * self.measures))
        sums = State(z=np.zeros_like(x), loss=column, norm=column.copy())
        state = State(x=x, sent=sums, previous=deepcopy(sums), total=deepcopy(sums), block=1, elapsed=0)
        state.last, state.squares = np.zeros_like(x), np.full(len(x), _NEGLIGIBLE**2)
        state.reach = np.full(len(x), self.domain.diameter / 2 if self.domain.bounded else 1.0)
        return state

    def upgrade(self, state: State, format: int) -> State:
        """Format 1 kept the loss and the norm as the last columns of z."""
        ends = self.domain.dimension, self.domain.dimension + 1
        for name, packed in (
            ("sent", vars(state).pop("z")),
            ("previous", state.previous),
            ("total", state.total),
        ):
            z, loss, norm = (part.copy() for part in np.split(packed, ends, axis=1))
            setattr(state, name, State(z=z, loss=loss, norm=norm))
        return state

    def held(self, state: State) -> int:
        return 1 if state.block == 1 and self.measures else self.block - state.elapsed

    def advance(self, state: State, mix: Mix, rounds: int) -> None:
        sent, previous = self.messages(state)
        mix.gossip(sent, previous, self.rows[:rounds])
        state.elapsed += rounds

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        self.advance(state, mix, 1)
        state.total.z += feedback.borrow_gradient()
        if state.block == 1 and self.measures:
            state.total.loss += feedback.suffered(state.x)
            state.total.norm += np.linalg.norm(feedback.borrow_gradient(), axis=1, keepdims=True)
        if state.elapsed == self.block:
            self._end_block(state)

    def _end_block(self, state: State) -> None:
        z, start = state.sent.z, self.domain.start
        shift = self.curvature * (state.x - start)
        inverse_step = self.inverse_step or self._measured(state, z, shift)
        state.x[:] = self.domain.project(start - z / ((state.block - 1) * self.curvature + inverse_step))
        state.total.z -= shift
        for name, total in vars(state.total).items():
            vars(state.sent)[name] += total
            vars(state.previous)[name] += total
            total[:] = 0
        state.block, state.elapsed = state.block + 1, 0

    def _measured(self, state: State, z: Array, shift: Array) -> Array:
        if state.block == _DELAY and self.measures:
            for i, (loss, norm) in enumerate(zip(state.sent.loss.flat, state.sent.norm.flat, strict=True)):
                if loss > 0 and norm > 0:
                    guess = guess_reach(loss, z[i] @ z[i], norm**2 / self.block, self.block, len(z[i]))
                    state.reach[i] = min(guess, self.domain.diameter / 2)
        state.reach = np.maximum(state.reach, np.linalg.norm(state.x - self.domain.start, axis=1) / 2)
        gradient = z - state.last + shift
        state.squares += np.vecdot(gradient, gradient)
        state.last[:] = z
        return (np.sqrt(state.squares) / state.reach)[:, None]


def _messages(state: State) -> list[Message]:
    return [
        Message(z=model(sums.z), loss=statistic(sums.loss), norm=statistic(sums.norm))
        for sums in (state.sent, state.previous)
    ]
