"""The black-box reduction from decentralized online learning to one learner with delayed feedback."""

import math
from functools import cache
from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Blocked, Mix, Setup
from mpidooco.algorithms.reduction.bases.base import Surrogate, Task
from mpidooco.algorithms.reduction.initial_scale import CLUES, clues, guess_reach
from mpidooco.algorithms.reduction.plan import DELAY, make_delayed, plan_gossip
from mpidooco.arrays import Array, State, lean_kernel
from mpidooco.plugins import Count, NonNegative, Positive
from mpidooco.problems.base import Feedback
from mpidooco.problems.domains import Simplex


class Reduction(Blocked):
    """Algorithm 1 of Wan, "Black-Box Reductions for Decentralized Online Convex Optimization".

    Time is cut into blocks of B rounds. During block z a learner plays x(z), and gossips for L steps on
    each of two things: the decision that its own delayed learner proposes for block z + 1, and its sum of
    gradient - alpha x over block z - 1. The first becomes x(z + 1). The second, g, goes to the delayed
    learner as the loss <g, x> + (alpha B / 2) |x|^2.

    With ``constants=paper`` the two take turns, and B = 2 L. With ``constants=adaptive`` they share a
    message, B = L, the gossip is the shortest certified one, and the bases measure their own scale.
    """

    setting = "convex or strongly convex losses that change"
    guarantee = "dynamic regret (base=ader) or adaptive regret (cbce, eflh, flh), near the lower bounds"
    message = "2 d (d with constants=paper)"
    handles_changing_network = False

    def __init__(
        self,
        setup: Setup,
        *,
        base: str | None = None,
        constants: Literal["adaptive", "paper"] = "adaptive",
        gossip_steps: Count | None = None,
        step: Positive | None = None,
        alpha: NonNegative | None = None,
        G: Positive | None = None,
    ) -> None:
        super().__init__(setup)
        problem, adaptive = setup.problem, constants == "adaptive"
        alpha = problem.strong_convexity if alpha is None else alpha
        base = base or ("ogd" if step else "eflh" if alpha and not adaptive else "ader")
        plan = plan_gossip(setup.network, problem.rounds, adaptive, gossip_steps)
        self.rows, self.steps, self.block = plan.rows, len(plan.rows), plan.block
        self.last_row = plan.rows[-1:]
        self.adaptive, self.curvature = adaptive, alpha * plan.block
        self.scouts = adaptive and problem.nonnegative
        self.centres = adaptive and isinstance(self.domain, Simplex)
        facts = self.facts = {"base": base, "constants": constants, "alpha": alpha, **plan.facts()}

        @cache
        def surrogate_bound() -> float:
            bound = facts["G"] = G or setup.gradient_bound() or 1.0
            return plan.block * (2 * bound + (3 * alpha * task.diameter() if alpha else 0))

        blocks = math.ceil(plan.horizon / plan.block)
        task = Task(self.domain, len(setup.hosted), blocks, surrogate_bound, self.curvature, adaptive)
        self.delayed = make_delayed(base, task, step)
        if G:
            facts["G"] = G

    def init(self) -> State:
        """``lanes`` are gossiped in turn: the proposal leads the first, and the gradient ends the last."""
        learner = self.delayed.init()
        x = self.delayed.decide(learner).copy()
        proposal, total = self.delayed.decide(learner).copy(), np.zeros_like(x)
        lanes = [np.hstack([proposal, total])] if self.adaptive else [proposal, total.copy()]
        state = State(x=x, learner=learner, lanes=lanes, previous=np.zeros_like(lanes[0]), total=total)
        state.block, state.elapsed, state.reach = 1, 0, None
        state.clues = np.zeros((len(x), CLUES)) if self.scouts else None
        return state

    def held(self, state: State) -> int:
        return 1 if state.block == 1 and self.scouts else self.block - state.elapsed

    def advance(self, state: State, mix: Mix, rounds: int) -> None:
        while rounds:
            lane, done = divmod(state.elapsed, self.steps)
            rows = self.rows[done : done + rounds]
            mix.gossip(state.lanes[lane], state.previous, rows)
            state.elapsed += len(rows)
            rounds -= len(rows)

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        if state.block == 1 and self.scouts:
            state.clues += clues(feedback, state.x)
        if state.elapsed + 1 < self.block:
            self.advance(state, mix, 1)
            state.total += feedback.borrow_gradient()
        else:
            mix.gossip(state.lanes[-1], state.previous, self.last_row)
            self._end_block(state, feedback.borrow_gradient())

    def experts(self, state: State) -> Array | None:
        return self.delayed.weights(state.learner)

    def warm_up(self) -> None:
        state = self.init()
        for _ in range(DELAY):
            self._end_block(state, np.zeros_like(state.x))

    def _end_block(self, state: State, gradient: Array) -> None:
        x, lanes, block = state.x, state.lanes, state.block
        slope = np.empty(x.shape)
        _turn(x, lanes[0], lanes[-1], state.total, gradient, self.curvature, slope)
        state.x = self.domain.project(x)
        if state.clues is not None:
            self._scout(state, slope)
        if self.centres:  # the part that the simplex does not feel would pass for the scale of the rest
            slope -= slope.sum(axis=1, keepdims=True) / slope.shape[1]
        if block > 1:
            self.delayed.receive(state.learner, block - 1, Surrogate(slope, self.curvature, state.reach))
        _propose(lanes[0], self.delayed.decide(state.learner))
        state.block, state.elapsed = block + 1, 0

    def _scout(self, state: State, slope: Array) -> None:
        """Block 1's clues about the distance to go ride in the middle of block 2's messages."""
        message, dimension = state.lanes[0], self.domain.dimension
        proposal, carried, gradient = np.split(message, [dimension, message.shape[1] - dimension], axis=1)
        if state.block == 1:
            state.lanes[0] = np.hstack([proposal, state.clues, gradient])
        else:
            state.reach = guess_reach(carried, slope + self.curvature * self.domain.start)
            state.lanes[0], state.clues = np.hstack([proposal, gradient]), None
        state.previous = np.zeros_like(state.lanes[0])


@lean_kernel
def _turn(
    x: Array, first: Array, last: Array, total: Array, gradient: Array, curvature: float, slope: Array
) -> None:
    """Take the averaged proposal and gradient out of the lanes, and put in the block's own gradient."""
    learners, dimension = x.shape
    for i in range(learners):
        averaged = last[i, last.shape[1] - dimension :]
        for j in range(dimension):
            slope[i, j] = averaged[j]
            averaged[j] = total[i, j] + gradient[i, j] - curvature * x[i, j]
        for j in range(dimension):
            total[i, j] = 0.0
            x[i, j] = first[i, j]


@lean_kernel
def _propose(lane: Array, proposal: Array) -> None:
    for i in range(proposal.shape[0]):
        for j in range(proposal.shape[1]):
            lane[i, j] = proposal[i, j]
