"""What an algorithm is: settings, and a state that it advances one round at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, Protocol

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.messaging.inbox import Inbox
from mpidooco.messaging.message import Field, Message
from mpidooco.messaging.neighbours import Neighbours
from mpidooco.messaging.ragged import Ragged
from mpidooco.messaging.stage import Stage
from mpidooco.network.mixing import Network
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import Domain


class Mix(Protocol):
    """An algorithm's only way to its neighbours. The runtime counts every exchange."""

    def __call__(self, values: Array) -> Array:
        """P @ values, for a model ``[m, ...]``, by one exchange. The result is the caller's to keep."""

    def fields(self, /, **fields: Array | Field) -> SimpleNamespace:
        """The same for several named fields, in one exchange: ``mix.fields(x=x, n=statistic(n)).x``."""

    def average(self, message: Message) -> None:
        """The same into the message's own arrays, with no allocation."""

    def gossip(self, z: Array | Message, previous: Array | Message, rows: Array) -> None:
        """One exchange per row (a, b, c): z, previous <- a P z + b z + c previous, z. In place.

        They are two arrays ``[m, width]``, or two messages whose fields match.
        """

    def each(self, /, **fields: Array | Ragged | Field) -> Inbox:
        """One exchange that averages nothing: ``mix.each(x=x)["x"][i, k]`` is i's k-th neighbour's x.

        A field may have any dtype, be :class:`Ragged`, or differ by neighbour: see ``per_neighbour``.
        """

    def sum(self, values: Array) -> Array:
        """The plain sum over the neighbours whose link is up, without the learner itself, by one exchange."""


@dataclass(frozen=True)
class Start:
    """Where an earlier run ended: its saved model ``x[m, d]``, worth so many of this run's rounds."""

    x: Array
    rounds: float
    curvature: Array | None = None  # as :meth:`Algorithm.summed_hessian` gives it
    loss: float = 0.0  # of a row, on average, if it is known


def symmetric(triangles: Array) -> Array:
    """The matrices whose lower triangles, row by row, are on the last axis."""
    width = int(np.sqrt(2 * triangles.shape[-1]))
    below, matrices = np.tril_indices(width), np.empty((*triangles.shape[:-1], width, width))
    matrices[..., *below] = matrices.mT[..., *below] = triangles
    return matrices


@dataclass(frozen=True)
class Setup:
    """What is known before the first round."""

    problem: Problem  # for its facts: losses come only through the feedback
    network: (
        Network  # its number of `learners`, its mixing `matrix` P, and P's second singular value `sigma2`
    )
    hosted: range  # the m learners here
    seed: int  # for `Draws`
    gradient_bound: Callable[[], float]  # G. It may read all the data, so call it only in __init__
    stages: tuple[Stage, ...] = ()  # of the channel
    inherited: Start | None = None  # under --start-from

    @property
    def latency(self) -> int:
        """The most rounds by which a message is late."""
        return sum(stage.lateness for stage in self.stages)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Who is at each place of the arrays ``[m, K, ...]`` that ``mix.each`` takes and gives."""
        return Neighbours(self.network, self.hosted)

    @cached_property
    def domain(self) -> Domain:
        """The problem's, for the rows of the learners here."""
        return self.problem.domain.of(self.hosted)

    def start(self) -> Array:
        """A fresh ``[m, d]`` array of first decisions."""
        if self.inherited:
            return self.inherited.x.copy()
        return np.full((len(self.hosted), self.problem.dimension), self.domain.start)


class Algorithm(ABC):
    """A decentralized algorithm, for the learners hosted on one rank.

    The keyword-only parameters of ``__init__`` are its ``--set`` options. It does not change after
    that: whatever changes lives in the :class:`State`.
    """

    # What `mpidooco list` shows.
    #: For `mpidooco list`: the losses that it is for, its guarantee, and the numbers in its message.
    setting: ClassVar[str] = ""
    guarantee: ClassVar[str] = "none stated"
    message: ClassVar[str] = ""

    #: What it can be paired with: these kinds of problem, and by the flags below.
    kinds: ClassVar[frozenset[str]] = frozenset({"consensus"})
    needs_bounded_domain: ClassVar[bool] = False
    needs_horizon: ClassVar[bool] = False
    needs_nonnegative_losses: ClassVar[bool] = False
    needs_exact_mixing: ClassVar[bool] = False  # it conserves a sum, or counts on the spectrum of P
    needs_honest_neighbours: ClassVar[bool] = False  # no clipping makes what it averages safe from a lie
    handles_changing_network: ClassVar[bool] = True
    handles_balanced_network: ClassVar[bool] = False  # doubly stochastic, but not symmetric
    handles_directed_network: ClassVar[bool] = False  # only column stochastic

    #: The graph that it runs on whatever the user names: "complete" for a centralised baseline.
    own_graph: ClassVar[str | None] = None
    #: If set, the feedback shows these attributes and no others: for a bandit, ``t`` and ``values``.
    sees: frozenset[str] | None = None
    #: Whether it reads ``feedback.played``. If not, a late label waits without a copy of the decisions.
    needs_played: ClassVar[bool] = True
    #: The runtime fails a round with more exchanges than this.
    exchanges_per_round: float = 1
    #: What it settled on, such as ``gossip_steps``; copied into summary.json. Values are JSON.
    facts: Mapping[str, Any] = {}

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.domain = setup.domain

    @classmethod
    def objection(cls, problem: Problem, network: Network) -> str | None:
        """Why it cannot run on this problem and network, if so."""
        if problem.kind not in cls.kinds:
            return f"it solves {' and '.join(sorted(cls.kinds))} problems, not {problem.kind} ones"
        if cls.needs_bounded_domain and not problem.domain.bounded:
            return "it needs a bounded --domain"
        if cls.needs_horizon and problem.rounds is None:
            return "it needs to know the number of rounds"
        if cls.needs_nonnegative_losses and problem.privacy:
            return "it needs values of the loss, and --privacy releases only one noisy gradient a round"
        if cls.needs_nonnegative_losses and not problem.nonnegative:
            return "it needs losses that are never negative and can be evaluated at several points"
        if network.directed and not cls.handles_directed_network:
            if not cls.handles_balanced_network:
                return "it needs an undirected graph"
            if not network.balanced:
                return (
                    "it needs a doubly stochastic matrix, which a directed graph gives only with "
                    "--mixing balanced and no --link-failure"
                )
        if network.changing and not cls.handles_changing_network:
            return "it needs a graph that does not change"
        return None

    @classmethod
    def stage_objection(cls, stage: Stage) -> str | None:
        """Why it cannot run with this stage of the channel, if so."""
        if cls.needs_exact_mixing:
            return f"it needs exact linear mixing, and {stage.flag} makes messages {stage.effect}"
        if stage.distrusts and cls.needs_honest_neighbours:
            return f"one false score or curvature would derail it, so it does not suit {stage.flag}"
        if stage.distrusts and "consensus" not in cls.kinds:
            return f"it needs every learner's costs or constraints, and {stage.flag} leaves some out"
        if cls.exchanges_per_round > 1:
            return f"it makes several exchanges a round, and {stage.flag} works on one"
        return None

    @classmethod
    def numbers_per_learner(cls, problem: Problem) -> int:
        """About how many floats a learner holds, with its messages. A run that cannot fit is refused."""
        return 16 * problem.dimension * (problem.learners if problem.kind == "game" else 1)

    def init(self) -> State:
        """The state before round 1."""
        return State(x=self.setup.start())

    def upgrade(self, state: State, format: int) -> State:
        """Today's state, from one that was saved in an earlier format. Override it if the layout changed."""
        return state

    def play(self, state: State) -> Array:
        """The decisions ``[m, d]`` for the coming round."""
        return state.x

    @abstractmethod
    def step(self, state: State, feedback: Any, mix: Mix) -> None:
        """Learn from the round just played, whose :class:`Feedback` this is, and exchange once."""

    def candidates(self, state: State) -> Array | None:
        """Points ``[m, E, d]`` to be scored when a late label comes, as ``feedback.played_losses``."""
        return None

    def lasting(self, state: State) -> Array | None:
        """A steady model and a current one, ``[m, 2, d]``, of which one is saved. Else the decisions are."""
        return None

    def summed_hessian(self, state: State) -> Array | None:
        """The summed Hessian behind the steady model, as lower triangles ``[m, size]``."""
        return None

    def experts(self, state: State) -> Array | None:
        """The weights ``[m, K]`` on its experts, if it has any, for the report. K may grow."""
        return None

    def expert_names(self) -> list[str]:
        """What the report calls them, in that order. With fewer names than experts, it numbers them."""
        return []

    def sums(self, state: State) -> dict[str, Array]:
        """Named numbers ``[m]``, whose totals over the learners summary.json gives under ``sums``."""
        return {}

    def warm_up(self) -> None:  # noqa: B027
        """Call the kernels that the first three rounds do not reach, so that none compiles during the run."""


class Blocked(Algorithm):
    """An algorithm that holds a decision for a block of rounds, and needs only their summed gradient.

    To play k rounds at once, the runtime calls ``advance(state, mix, k - 1)``, reveals all k, and calls
    ``step``, whose ``feedback.gradient`` is their sum. It may choose any k up to ``held(state)``, so
    ``step`` must also work alone, round by round.
    """

    @abstractmethod
    def held(self, state: State) -> int:
        """For how many rounds, the coming one included, the decision stays and gradients can wait."""

    @abstractmethod
    def advance(self, state: State, mix: Mix, rounds: int) -> None:
        """Let that many rounds pass, with their exchanges, before their gradients arrive."""
