"""A bank of gossiping learners with different step sizes, weighted by their gossiped losses."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from mpidooco.algorithms.bank import kernels
from mpidooco.algorithms.bank.kernels import CANDIDATES, EXPERTS, SECOND
from mpidooco.algorithms.bank.metric import inverse_curvature, watch_constants
from mpidooco.algorithms.base import Algorithm, Mix, Setup
from mpidooco.arrays import Array, State, bind, per_state
from mpidooco.problems.base import Feedback, Problem
from mpidooco.problems.domains import Domain


class Recipe(NamedTuple):
    """The constants, none of which has a unit. docs/bank.md measures what each ingredient is worth."""

    fastest: float = 0.7  # the largest rate
    slowest: float = 0.5  # the smallest rate, times t + d / 5
    sharing: float = 0.7  # how far the fast experts count on averaging to shorten their steps
    extrapolation: float = 1.0  # the share of an expert's lag that its extrapolation cancels
    momentum: float = 0.75  # of gossip, as a share of the value that converges fastest
    dual: float = 1.0  # the gain of the correction for learners whose data differ
    pull: float = 1.0  # toward the decision, per nat below the floor, of experts slower than the best
    rescue: float = 0.006  # the same for the others
    trust: float = 0.7  # scales the scores
    shrinkage: float = 0.3  # of each coordinate's curvature toward the median
    proof: float = 10.0  # the squared standard errors of mean gradient that exempt a coordinate from that
    correlated: int = 32  # the largest dimension at which correlations are tracked


class Bank(Algorithm):
    """Needs no step, horizon, gradient bound or domain, and has no regret proof. See docs/bank.md.

    Each learner runs eight experts, whose rates fall geometrically from 0.7 to 0.5 / t, and gossips them. It
    plays a softmax mixture of them and of seven extrapolations between them, by their gossiped losses. All
    experts step in one metric, which follows the curvature of the losses, and never far past a loss of zero.
    """

    setting = "non-negative losses, however they drift"
    guarantee = "none, but the lowest measured regret"
    message = "11 d + 16, and d^2 more up to d = 32"
    needs_nonnegative_losses = True
    needs_played = False

    recipe: ClassVar[Recipe] = Recipe()

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        d = self.domain.dimension
        self.tracked = d if 1 < d <= self.recipe.correlated else 0
        self.constrained = type(self.domain) is not Domain
        self.constants = self._constants()
        self._bound = per_state(self._bind, "message", "points", "gossip", "metric")

    @classmethod
    def numbers_per_learner(cls, problem: Problem) -> int:
        return 80 * problem.dimension

    def init(self) -> State:
        x = self.setup.start()
        m, d = x.shape
        statistics = np.zeros((m, (SECOND + self.tracked) * d + CANDIDATES + 1))
        return State(
            message=np.hstack([np.tile(x, EXPERTS), statistics]),
            points=np.repeat(x[:, None], CANDIDATES + 1, axis=1),
            gossip=np.zeros((m, 2, EXPERTS, d)),  # the experts' duals, then their velocities
            metric=np.zeros((m, self.tracked or 1, d)),
            steady=np.full((m, d), np.nan),  # see watch_constants
            due=1,  # the round of the next metric
        )

    def play(self, state: State) -> Array:
        self._bound(state)
        return self._decision

    def step(self, state: State, feedback: Feedback, mix: Mix) -> None:
        self._bound(state)
        t, g = feedback.t, feedback.borrow_gradient()
        losses, gradients, _, _ = feedback.borrow_probe(state.points, EXPERTS)
        if t >= state.due:
            self._renew_metric(state, feedback, 0.4 * g**2 / (losses[:, -1:] + kernels.TINY))
        self._learn(t, losses, gradients, g)
        self._agree(t, mix(state.message))
        if self.constrained and (inside := self.domain.project(self._rows)) is not self._rows:
            self._rows[:] = inside

    def experts(self, state: State) -> Array:
        weights = np.exp(state.message[:, -CANDIDATES - 1 : -1])
        return weights / weights.sum(axis=1, keepdims=True)

    def _bind(self, state: State) -> None:
        """A state's arrays only change in place, so the views of them and the calls on them are made once."""
        arrays = state.message, state.points, state.gossip
        scratch = np.empty((2, self.domain.dimension))
        fixed = self.constants, scratch, *arrays, state.metric
        self._learn = bind(kernels.learn, fixed, (0, scratch, state.points, scratch))
        self._agree = bind(kernels.agree, (self.constants, *arrays), (0, state.message))
        self._decision, self._rows = state.points[:, -1], state.points.reshape(-1, self.domain.dimension)

    def _renew_metric(self, state: State, feedback: Feedback, first: Array) -> None:
        (m, d), t, recipe = first.shape, feedback.t, self.recipe
        proof = np.full((m, d), recipe.proof)
        if rows := feedback.rows():
            latest = np.where(np.isnan(rows[1][:, :1]), np.nan, rows[0][:, 0])
            proof[watch_constants(state.steady, np.tile(latest, d // latest.shape[1]))] = np.inf
        moments = state.message[:, EXPERTS * d : -CANDIDATES - 1].reshape(m, -1, d)
        state.metric[:] = inverse_curvature(moments, t, first, recipe.shrinkage, proof)
        state.due = t + min(1 + t // 4, 256)

    def _constants(self) -> Array:
        """One record for the kernels: the recipe, and what follows from the network and the problem."""
        problem, network, recipe = self.setup.problem, self.setup.network, self.recipe
        n, d = network.learners, self.domain.dimension
        averaged = n / np.sum(network.matrix.data**2)  # how many learners one exchange averages over
        batch = problem.linear_model.batch if problem.linear_model else 1
        # A cap of 2 takes a squared loss to 0, but averaging shortens steps that point different ways.
        steps = (recipe.sharing * averaged * np.array([2, 1])).clip(1, n)
        bold, usual = 2 * steps * d / (steps + d - 1)
        table: dict[str, Any] = recipe._asdict() | {
            "cap": [bold, *np.geomspace(usual, 2.3, EXPERTS - 1)],
            "floor": np.resize(np.linspace(-10, -6, EXPERTS), CANDIDATES),
            "trust": recipe.trust * batch * n**0.25 * averaged**0.5,
            "batch": batch,
            "delay": d / 5,
            "mixing": 1 - network.sigma2**2,
            "constrained": self.constrained,
        }
        if network.changing:  # both would carry a learner on while its links are down
            table |= {"momentum": 0.0, "dual": 0.1 * recipe.dual}
        fields = [(name, float, np.shape(value)) for name, value in table.items()]
        return np.array([tuple(table.values())], fields)
