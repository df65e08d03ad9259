"""The default: a bank of fast experts, held to the guarantee of the reduction that runs beside them."""

import math
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from mpidooco.algorithms.bank import first_order, inheritance, metric, migration, mixing, second_order
from mpidooco.algorithms.bank.offsets import without_offsets
from mpidooco.algorithms.bank.recipe import (
    BOLD,
    CAUTIOUS,
    DECISION,
    DESCENT,
    DESCENTS,
    FIT,
    REDUCTION,
    Recipe,
    Shape,
    constants,
)
from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.algorithms.reduction.algorithm import Reduction
from mpidooco.algorithms.reduction.bases.base import project_each
from mpidooco.arrays import Array, State, bind, per_state
from mpidooco.messaging.message import Field, Message, model, statistic
from mpidooco.network.mixing import Network
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import Domain
from mpidooco.problems.feedback import Feedback

#: The reduction's blocks have at least this many rounds, so that it costs little where gossip is short.
SHORTEST_BLOCK = 8
#: The moments change slowly, so they are sent once in 1 + t // 64 rounds, and at least once in this many.
_MOMENTS_EVERY = 8


class Bank(Algorithm):
    """Needs no step, horizon, gradient bound or domain. docs/bank.md has the method.

    Each learner holds the reduction, with its pool, and two families of fast experts: descents at eight
    rates, and least-squares fits with memories of several lengths. All share one message a round. Gossiped
    scores make a bold and a cautious mixture of them, and a guard with a regret bound plays a mean of
    those two, the slowest experts and the reduction.
    """

    setting = "losses that are never negative, or portfolios, however they drift"
    guarantee = "the reduction's dynamic regret; a loss near the reduction's and the slowest experts'"
    message = "8 d + 44 to 16 d + 62, and more for the fits up to d = 256"
    needs_nonnegative_losses = True
    needs_honest_neighbours = True
    needs_played = False

    recipe: ClassVar[Recipe] = Recipe()

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        problem, network = setup.problem, setup.network
        self.shape = shape = Shape.of(problem, self.recipe)
        self.constants = constants(setup, self.recipe, shape)
        if setup.inherited:  # the slow descents go on as slowly as they were
            self.constants["head_start"] += setup.inherited.rounds
        self.constrained = type(self.domain) is not Domain
        exact = not (network.changing or setup.stages)
        self.reduction = Reduction(setup, SHORTEST_BLOCK, alpha=0.0) if exact else None
        #: In t rounds, the decisions' summed distance from the reduction's is at most this times sqrt t.
        self.budget = math.inf
        if self.reduction:
            self.facts = {key: value for key, value in self.reduction.facts.items() if key != "caveat"}
            self.budget = self.recipe.budget * self.domain.diameter * math.sqrt(self.reduction.block)
        slowest = DESCENT + DESCENTS - 1
        self.anchor = REDUCTION if self.reduction else slowest  # the point that the learners agree on best
        self.gradients = 1 + (self.anchor if self.constants["one_row"][0] else slowest)
        self.guarded = np.array(
            [BOLD, CAUTIOUS, slowest, FIT + shape.fits - 1 if shape.fits else slowest, REDUCTION]
        )
        self.ones = np.ones((len(setup.hosted), 1, shape.candidates + 3, 1))
        self.calls = per_state(self._prepare, *self._arrays(setup.start()[:0]))

    @classmethod
    def objection(cls, problem: Problem, network: Network) -> str | None:
        if problem.linear_model and problem.linear_model.loss.prices:
            return Reduction.objection(problem, network) if network.directed else None
        return super().objection(problem, network)

    @classmethod
    def numbers_per_learner(cls, problem: Problem) -> int:
        shape = Shape.of(problem, cls.recipe)
        matrices = 3 * shape.sums * shape.triangle + 4 * bool(shape.sums) * shape.width**2
        return 90 * problem.dimension + matrices + Reduction.numbers_per_learner(problem, SHORTEST_BLOCK)

    def init(self) -> State:
        reduction = self.reduction.init() if self.reduction else None
        state = State(**self._arrays(self.setup.start()), reduction=reduction)
        if start := self.setup.inherited:
            ageing = 1 + self.constants["ageing"][0] * (self.setup.problem.rounds or start.rounds) / 2
            inheritance.begin_at(state, start, self.reduction, self.recipe, ageing)
        return state

    def upgrade(self, state: State, format: int) -> State:
        return migration.from_format_1(state, self.init(), self.reduction, self.recipe)

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        calls, t, reduction = self.calls(state), feedback.t, self.reduction
        if reduction and reduction.late:
            reduction.charge(state.reduction, feedback)
        gradient = feedback.borrow_gradient()
        losses, gradients, predictions, slopes, row_losses = feedback.borrow_probe(
            state.points, self.gradients
        )
        if (rows := feedback.features()) is None:  # to first order, any loss is that of one row: its gradient
            rows, slopes = gradient[:, None], self.ones
            predictions = slopes * np.vecdot(gradient, state.x)[:, None, None, None]
            row_losses = slopes[..., 0] * losses[:, None, DECISION:]

        due = calls.track(losses, gradient)
        calls.accumulate(t, rows, row_losses, predictions, slopes)
        if due:
            self._renew_metric(state, feedback.rows())
        calls.descend(t, losses, gradients, rows, slopes)
        if (played := feedback.played_losses) is not None:
            calls.rescue(losses)
        judged = losses if played is None else np.ascontiguousarray(played)
        calls.without_offsets(gradients, gradient, judged)
        calls.score(t, judged)

        with_moments = t % min(1 + t // 64, _MOMENTS_EVERY) == 0
        mix.average(calls.messages[with_moments][bool(reduction and reduction.gossips(state.reduction))])

        calls.agree(t)
        calls.solve(t)
        if reduction:
            reduction.finish_round(state.reduction, gradients[:, REDUCTION], losses[:, REDUCTION])
            if not state.reduction.elapsed:
                state.points[:, REDUCTION] = state.reduction.x
        if self.constrained:
            project_each(self.domain, state.points)
        calls.blend(self.budget * math.sqrt(t))

    def candidates(self, state: State) -> Array:
        return state.points

    def lasting(self, state: State) -> Array:
        """The slowest expert, and the cautious mixture."""
        return state.points[:, [self.guarded[3], CAUTIOUS]]

    def summed_hessian(self, state: State) -> Array | None:
        return state.curvatures[:, -1] if self.shape.sums else None

    def experts(self, state: State) -> Array:
        """The bold mixture's weights."""
        weights = np.exp(state.scores[:, 0])
        return weights / weights.sum(axis=1, keepdims=True)

    def expert_names(self) -> list[str]:
        descents = [f"descent {k + 1}" for k in range(DESCENTS)]
        fits = [f"fit {k + 1}" for k in range(self.shape.fits)]
        ahead = [[f"{name}, extrapolated" for name in family[:-1]] for family in (descents, fits)]
        return ["reduction" if self.reduction else "start", *descents, *ahead[0], *fits, *ahead[1]]

    def sums(self, state: State) -> dict[str, Array]:
        """The guard's regret to each of its choices, and the squares of its terms. Gossip keeps both sums.

        That to the bold mixture is understated on purpose, so it is left out.
        """
        if self.setup.stages:  # they keep no sum exactly
            return {}
        named = list(enumerate(mixing.GUARDED if self.reduction else (*mixing.GUARDED[:-1], "start")))
        regrets = {f"regret to the {name}": state.regrets[:, g] for g, name in named[1:]}
        return regrets | {f"variation of the {name}": state.variation[:, g] for g, name in named}

    def extra_regret(self, known: Any) -> float:
        """What staying within the budget can add to a learner's regret, beyond the reduction's."""
        return known.n * known.G * self.budget * math.sqrt(known.T)

    def warm_up(self) -> None:
        if self.reduction:
            self.reduction.warm_up()

    def _arrays(self, x: Array) -> dict[str, Array]:
        (m, d), shape, width = x.shape, self.shape, self.shape.width
        descents = np.repeat(x[:, None], DESCENTS, axis=1)
        return {
            "x": x,
            "points": np.repeat(x[:, None], shape.candidates + 3, axis=1),
            # The descents.
            "descents": descents,
            "duals": np.zeros_like(descents),
            "velocities": np.zeros_like(descents),
            # Their metric.
            "clock": np.zeros(m),
            "renewal": np.ones(m),
            "mean_loss": np.zeros(m),
            "fourth": np.zeros((m, width)),
            "drift": np.zeros((m, d // width, width)),
            "exemption": np.zeros((m, width)),
            "steady": np.full((m, width), np.nan),
            "asleep": np.zeros((m, width)),
            "intercept": np.full(m, -1.0),
            "sizes": np.zeros((m, width)),
            "metric": np.zeros((m, width if shape.sums else 1, width)),
            # The fits.
            "ridges": np.zeros((m, shape.fits, width)),
            "centre": x.copy(),
            "pulls": np.zeros((m, shape.fits, width)),
            "curvatures": np.zeros((m, shape.sums, shape.triangle)),
            "responses": np.zeros((m, shape.fits, width)),
            "offset_rounds": np.zeros(m),
            "recent": np.zeros((m, DESCENT + DESCENTS)),
            "belief": np.ones(m),
            "own_gradient": np.zeros((m, d)),
            "mean_gradient": np.zeros((m, d)),
            "noise": np.zeros((m, 3)),
            # The mixing.
            "scores": np.tile(self._first_scores(), (m, 2, 1)),
            "regrets": np.zeros((m, len(mixing.GUARDED))),
            "variation": np.full((m, len(mixing.GUARDED)), mixing.FIRST_VARIATION),
            "distance": np.zeros(m),
        }

    def _first_scores(self) -> Array:
        """The faster an expert, the more it can lose before the scores know anything."""
        descents, fits = np.linspace(1, 0, DESCENTS), np.linspace(0, 1, self.shape.fits)[::-1]
        return -self.constants["handicap"] * np.hstack([0, descents, descents[:-1], fits, fits[:-1]])

    def _renew_metric(self, state: State, given: tuple[Array, Array] | None) -> None:
        features = np.where(np.isnan(given[1][:, :1]), np.nan, given[0][:, 0]) if given else None
        metric.renew(state, self.constants[0], features)
        if self.reduction:
            self.reduction.keep_floors(state.reduction, np.tile(state.asleep, state.drift.shape[1]))

    def _prepare(self, s: State) -> SimpleNamespace:
        """The message, and the kernels with the state's arrays bound."""
        c, width = self.constants, self.shape.width
        heard = {
            name: np.empty_like(getattr(s, name))
            for name in ("descents", "curvatures", "responses", "scores")
        }
        fields = {
            "descents": model(s.descents, out=heard["descents"]),
            "curvatures": statistic(s.curvatures, out=heard["curvatures"], exact=True),
            "responses": statistic(s.responses, out=heard["responses"], exact=True),
            "scores": statistic(s.scores, out=heard["scores"]),
            **_in_place(s, "mean_loss", "noise", "regrets", "variation"),
        }
        moments = _in_place(s, "fourth", "drift", "exemption", "mean_gradient")
        gossip = self.reduction.fields(s.reduction) if self.reduction else {}
        messages = [[Message(**fields, **one, **other) for other in ({}, gossip)] for one in ({}, moments)]
        matrix, cube, slopes = s.x, s.points, self.ones  # only their types count
        scratch, factors = np.empty((3, self.domain.dimension)), np.empty((self.shape.fits, width, width))
        sums = s.curvatures, s.responses, s.noise
        offsets = s.offset_rounds, s.recent, s.belief, s.own_gradient, s.mean_gradient, s.sizes, s.mean_loss
        shared = np.empty(s.points.shape[:2])
        guard = self.guarded, s.regrets, s.variation
        heard_sums = s.curvatures, heard["curvatures"], s.responses, heard["responses"]
        return SimpleNamespace(
            messages=messages[1:] * 2 if self.setup.stages else messages,  # a stage keeps one layout
            track=bind(
                metric.track, (c, s.mean_loss, s.fourth, s.drift, s.clock, s.renewal), (matrix, matrix)
            ),
            accumulate=bind(
                second_order.accumulate,
                (c, *sums, s.mean_loss, s.intercept, s.scores, np.empty(width)),
                (0, cube, cube, slopes, slopes),
            ),
            descend=bind(
                first_order.descend,
                (c, s.descents, s.duals, s.metric, s.points, s.scores, scratch),
                (0, matrix, cube, cube, slopes),
            ),
            rescue=bind(first_order.rescue, (s.descents, s.duals, s.velocities, s.mean_loss), (matrix,)),
            without_offsets=bind(
                without_offsets,
                (c, *offsets, s.points, scratch[0], shared, self.anchor),
                (cube, matrix, matrix),
            ),
            score=bind(mixing.score, (c, *guard, s.scores, s.noise, shared), (0, matrix)),
            agree=bind(
                first_order.agree, (c, s.descents, heard["descents"], s.duals, s.velocities, s.points), (0,)
            ),
            solve=bind(
                second_order.solve,
                (c, *heard_sums, s.ridges, s.pulls, self.domain.start, s.centre, s.points, factors),
                (0,),
            ),
            blend=bind(
                mixing.blend,
                (c, *guard, s.scores, heard["scores"], s.distance, s.points, s.centre, s.x),
                (0.0,),
            ),
        )


def _in_place(state: State, *names: str) -> dict[str, Field]:
    return {name: statistic(getattr(state, name)) for name in names}
