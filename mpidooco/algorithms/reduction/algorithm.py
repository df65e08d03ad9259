"""The black-box reduction from decentralized online learning to one learner with delayed feedback."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from mpidooco.algorithms.base import Blocked, Mix, Setup
from mpidooco.algorithms.reduction import exchanged, migration
from mpidooco.algorithms.reduction.bases.base import Surrogate, Task, project_each
from mpidooco.algorithms.reduction.late import Late
from mpidooco.algorithms.reduction.plan import DELAY, make_delayed, plan_gossip, pool_size
from mpidooco.algorithms.reduction.scale import Scale, unmeasured
from mpidooco.arrays import Array, State, per_state
from mpidooco.messaging.message import Field, Message
from mpidooco.plugins import Count, NonNegative, Positive
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import Domain, Simplex
from mpidooco.problems.feedback import Feedback


class _Calls(NamedTuple):
    """What is prepared for one state."""

    turns: list[tuple[Message, Message]]  # the messages of a block in order, each with the iterate before it
    add: Callable[[Array, Array], None]
    hosted_round: Callable[[], Callable[[Array, Array, int], None]]
    study: list[Callable[[], None]]  # what reads the last block's averages: the scale, and the forecaster
    loss: Surrogate  # the one that the delayed learner is due, once the gossip has averaged its slope
    restart: Callable[[Array, Array, Array, float], None]


class Reduction(Blocked):
    """Algorithm 1 of Wan, "Black-Box Reductions for Decentralized Online Convex Optimization".

    Time is cut into blocks of B rounds. During block z a learner plays x(z), and gossips for L steps on
    each of two things: the decision that its own delayed learner proposes for block z + 1, and its sum of
    gradient - alpha x over block z - 1. The first becomes x(z + 1). The second, g, goes to the delayed
    learner as the loss <g, x> + (alpha B / 2) |x|^2.

    With ``constants=paper`` the two take turns, and B = 2 L. With ``constants=adaptive`` they share a
    message, B = L, the gossip is the shortest certified one, and the scale of the losses is measured.
    The adaptive Ader also revises its proposal once g has arrived, for as long as the revisions agree.

    Another algorithm can hold the adaptive form. It keeps the state, reads the decision ``state.x``,
    averages :meth:`fields` in its own message, and then calls :meth:`finish_round`.
    """

    setting = "convex or strongly convex losses that change"
    guarantee = "dynamic regret (base=ader) or adaptive regret (cbce, eflh, flh), near the lower bounds"
    message = "3 d + 1, or 4 d + 2 in a bounded domain (d with constants=paper)"
    handles_changing_network = False
    needs_exact_mixing = True
    needs_played = False

    def __init__(
        self,
        setup: Setup,
        shortest_block: int = 1,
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
        plan = plan_gossip(setup.network, problem.rounds, adaptive, gossip_steps, shortest_block)
        self.rows, self.steps, self.block = plan.rows, len(plan.rows), plan.block
        self.last_row, self.needed = plan.rows[-1:], plan.needed
        self.adaptive, self.curvature = adaptive, float(alpha * plan.block)
        self.scale = Scale(setup, plan.block) if adaptive and problem.nonnegative and not step else None
        self.holds = not self.scale or problem.linear_model is not None  # only it sums several rounds' losses
        self.centres = adaptive and isinstance(self.domain, Simplex)
        self.projects = type(self.domain) is not Domain
        # Only a bound needs late gradients at what was played, and only a bounded domain has one.
        delay = problem.feedback_delay if self.domain.bounded else 0
        self.late, self.pool = Late(delay, plan.block, alpha) if delay else None, pool_size(delay, plan.block)
        #: The revisions of the first z blocks may be this far from their averages in all, times sqrt z.
        self.allowance = self.domain.diameter / 3 if plan.certified else math.inf
        facts = self.facts = {"base": base, "constants": constants, "alpha": alpha, **plan.facts()}

        @cache
        def surrogate_bound() -> float:
            bound = facts["G"] = G or setup.gradient_bound() or 1.0
            return plan.block * (2 * bound + (3 * alpha * task.diameter() if alpha else 0))

        blocks = math.ceil(plan.horizon / plan.block)
        task = Task(self.domain, len(setup.hosted), blocks, surrogate_bound, self.curvature, adaptive)
        self.delayed = make_delayed(base, task, step, self.pool)
        self.only_forecasts = self.delayed.revises and not self.domain.bounded
        self.calls = per_state(self._prepare, "total")
        self._no_losses = np.zeros((len(setup.hosted), 1))
        if G:
            facts["G"] = G

    @classmethod
    def numbers_per_learner(cls, problem: Problem, block: int = 1) -> int:
        bounded = 90 + 10 * math.ceil(problem.feedback_delay / block)
        return (bounded if problem.domain.bounded else 60) * problem.dimension

    def init(self) -> State:
        learner = self.delayed.init()
        x, proposal = (np.array(self.delayed.decide(learner), float) for _ in range(2))
        checked = self.delayed.revises and not self.only_forecasts
        spread = self.scale and self.setup.problem.learners > 1
        wanted = {
            "charged": self.late,
            "squares": spread,
            "loss": self.scale,
            "decision": checked,
            "alarm": checked,
        }
        state = exchanged.init(x, proposal, {"proposal", "gradient", *filter(wanted.get, wanted)})
        state.late = self.late and self.late.init(x)
        state.learner, state.block, state.elapsed, state.unseen = learner, 1, 0, 0
        state.scale = self.scale.init() if self.scale else unmeasured(self.domain, len(x))
        return state

    def init_at(self, x: Array) -> State:
        """A state of the adaptive Ader whose forecaster begins at ``x[m, d]``, a model learned elsewhere."""
        state = self.init()
        migration.begin_at(self.delayed, state, x)
        return state

    def upgrade(self, state: State, format: int) -> State:
        return migration.from_format_1(self.delayed, state, self.init())

    def held(self, state: State) -> int:
        return self.block - state.elapsed if self.holds else 1

    def advance(self, state: State, mix: Mix, rounds: int) -> None:
        turns = self.calls(state).turns
        state.unseen += rounds
        while rounds:
            turn, done = divmod(state.elapsed, self.steps)
            rows = self.rows[done : done + rounds]
            sent, previous = turns[turn]
            mix.gossip(sent, previous, rows)
            state.elapsed += len(rows)
            rounds -= len(rows)

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        calls = self.calls(state)
        if self.late:
            self.charge(state, feedback)
        if not self.scale:
            losses = self._no_losses
        elif state.unseen:
            losses = feedback.suffered_over(state.x, state.unseen + 1)
        else:
            losses = feedback.suffered(state.x)
        calls.add(feedback.borrow_gradient(), np.asarray(losses, float))
        if state.elapsed + 1 < self.block:
            self.advance(state, mix, 1)
        else:
            mix.gossip(*calls.turns[-1], self.last_row)
            self.end_block(state, calls)
        state.unseen = 0

    def fields(self, state: State) -> dict[str, Field]:
        """What a host averages in each round that :meth:`gossips`. The arrays last as long as the state."""
        self.calls(state)  # it settles where the fields lie
        return exchanged.fields(state.sent, state.mixed)

    def gossips(self, state: State) -> bool:
        """Whether this round needs the fields: once the certified steps are done, a block does not."""
        return state.elapsed < self.needed

    def charge(self, state: State, feedback: Feedback) -> None:
        """Where there is a :attr:`late`, a host calls this once a round, before :meth:`finish_round`."""
        assert self.late
        self.late.charge(state.late, feedback, state.x, (state.block - 1) * self.block + state.elapsed)

    def finish_round(self, state: State, gradient: Array, losses: Array) -> None:
        """For a host that has averaged :meth:`fields`, with float64 gradient[m, d], losses[m] at x."""
        calls = self.calls(state)
        calls.hosted_round()(gradient, losses, state.elapsed)
        state.elapsed += 1
        if state.elapsed == self.block:
            self.end_block(state, calls)

    def end_block(self, state: State, calls: _Calls) -> None:
        """Learn the loss of block z - 1, take up the decision of block z + 1, and propose that of z + 2."""
        block = state.block
        if block > 1:
            for call in calls.study:
                call()
        if self.only_forecasts:
            revised = proposal = state.learner.forecaster.x
        else:
            revised, proposal = self._turn_pool(state, calls.loss)
        calls.restart(state.x, revised, proposal, self.allowance * block**0.5)
        if self.projects:
            project_each(self.domain, state.x)
        state.block, state.elapsed = block + 1, 0

    def _turn_pool(self, state: State, loss: Surrogate) -> tuple[Array, Array]:
        """Give the delayed learner the loss that is due. Returns its proposals for z + 1 and z + 2."""
        delayed, learner, block = self.delayed, state.learner, state.block
        if (due := block - 1 - (self.pool - DELAY)) > 0:
            # Another base may keep its loss, so it gets a copy.
            delayed.receive(learner, due, loss if delayed.revises else loss.copy())
        if self.late:
            state.sent.charged[:] = state.late.complete
        revised = (
            delayed.revise(learner, block + 1, state.sent.alarm) if delayed.revises else state.own.proposal
        )
        proposal = np.ascontiguousarray(delayed.decide(learner), float)
        if proposal.shape != revised.shape:
            raise ValueError(f"the base plays the shape {proposal.shape}, not {revised.shape}")
        return revised, proposal

    def keep_floors(self, state: State, asleep: Array) -> None:
        """For a host that sees rows: the weights ``asleep[m, d]`` keep the floor under their curvature."""
        floors = state.scale.own_floor
        floors[:] = np.where(asleep, np.inf, np.where(floors < np.inf, floors, 0.0))

    def experts(self, state: State) -> Array | None:
        return self.delayed.weights(state.learner)

    def expert_names(self) -> list[str]:
        return self.delayed.expert_names()

    def warm_up(self) -> None:
        state = self.init()
        for _ in range(self.pool):
            self.end_block(state, self.calls(state))

    def _prepare(self, state: State) -> _Calls:
        each_round = exchanged.prepare_round(state, self.rows[: self.needed])
        sent, previous = exchanged.fields(state.sent), exchanged.fields(state.previous)

        def turn(*names: str) -> tuple[Message, Message]:
            return Message(**{k: sent[k] for k in names}), Message(**{k: previous[k] for k in names})

        slope = "charged" if self.late else "gradient"
        turns = [turn(*sent)] if self.adaptive else [turn("proposal"), turn(slope)]
        latest = Surrogate(state.sent.gradient, self.curvature, state.scale, state.own.point)
        due = replace(latest, slope=sent[slope].values)
        study = (
            [self.scale.prepare(state.scale, state.sent, state.own.point, self.curvature)]
            if self.scale
            else []
        )
        if self.centres:
            study += [partial(_centre, sent[name].values) for name in {"gradient", slope}]
        study += self.delayed.prepare(state.learner, latest)
        restart = exchanged.prepare_restart(state, self.curvature, self.delayed.revises)
        return _Calls(turns, *each_round, study, due, restart)


def _centre(slope: Array) -> None:
    """The part that the simplex does not feel would pass for the scale of the rest."""
    slope -= slope.mean(axis=1, keepdims=True)
