"""What the runtime and the algorithms may ask of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.domains import Domain


@dataclass(frozen=True)
class Request:
    """The general settings that a problem's factory receives, beside its own options."""

    learners: int
    rounds: int | None = None
    seed: int = 0
    batch: int = 1
    loss: str | None = None
    l2: float = 0.0
    domain: str | None = None


class Feedback(ABC):
    """The losses of the hosted learners over one chunk of rounds, revealed in order.

    The runtime calls :meth:`reveal` with the decisions played. An algorithm then sees the
    attributes below, and can probe the loss of that round and of no later one.
    """

    t: int  # the round last revealed, counting from 1
    gradient: Array  # [m, D] at the decisions played, summed over the rounds of the last reveal
    losses: Array  # [rounds, m] what is reported as each round's loss; for the runtime, not for algorithms

    #: Set by the runtime: from rows ``[m, ...]`` to all learners' ``[n, ...]``. It plays the world, such as
    #: a market that sees every firm. Only a problem may call it, on all ranks alike. It is counted apart.
    joint: Callable[[Array], Array]

    def __init__(self, start: int, rounds: int, learners: int) -> None:
        self.start = self.t = start
        self.rounds = rounds
        self.losses = np.zeros((rounds, learners))

    @abstractmethod
    def reveal(self, x: Array, rounds: int = 1) -> None:
        """Charge ``x[m, D]`` for the next rounds: fill ``losses``, set ``gradient``, advance ``t``."""

    @abstractmethod
    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        """The losses ``[m, K]`` and gradients ``[m, K, D]`` of round ``t`` at ``points[m, K, D]``.

        With ``gradients``, only that many points, the first, get one. The next call may reuse the arrays.
        """

    def values(self, points: Array) -> Array:
        """The first half of :meth:`probe`."""
        return self.probe(points, 0)[0]

    def suffered(self, x: Array) -> Array:
        """The losses ``[m, 1]`` of round ``t`` at ``x``, which must be the decisions just revealed."""
        return self.values(x[:, None])

    def filled(self) -> int:
        """How many of the rounds come before the source's end. Asked only where the horizon is unknown."""
        return self.rounds


class ValuesOnly:
    """What a bandit algorithm gets in place of the feedback: function values, and no way to a gradient."""

    __slots__ = ("__reach",)

    def __init__(self, feedback: Feedback, allowed: frozenset[str]) -> None:
        def reach(name: str) -> Any:
            if name not in allowed:
                raise AttributeError(
                    f"a bandit algorithm sees only {', '.join(sorted(allowed))}, not {name!r}"
                )
            return getattr(feedback, name)

        self.__reach: Callable[[str], Any] = reach

    def __getattr__(self, name: str) -> Any:
        return self.__reach(name)


class Problem(ABC):
    """A sequence of losses f(t, i) for n learners, and the set that their decisions lie in."""

    learners: int
    rounds: int | None  # None where it ends when its source runs out
    domain: Domain

    #: "consensus": all learners minimise the sum of the losses over one decision. See docs/problems.md.
    kind: str = "consensus"
    #: Whether the losses are never negative, and :meth:`Feedback.probe` works.
    nonnegative: bool = False
    strong_convexity: float = 0.0
    seekable: bool = True
    #: A, where the best decision is known to move as x(t+1) = A x(t) + noise.
    dynamics: Array | None = None
    #: The learners' names, if they have any. A graph whose nodes have the same names is matched by them.
    sites: Sequence[str] = ()
    #: The graph to use when the user names none.
    graph: str = "ring"
    #: Facts for the run folder and the opening lines of the log. Values are JSON.
    notes: Mapping[str, Any] = {}

    @property
    def dimension(self) -> int:
        return self.domain.dimension

    @property
    def numbers_per_round(self) -> int:
        """About how many numbers one learner's round holds in memory; it sets the length of a chunk."""
        return self.dimension

    @abstractmethod
    def feedback(self, start: int, stop: int, hosted: range) -> Feedback:
        """The losses of the rounds ``start + 1`` to ``stop``."""

    def comparator(self, start: int, stop: int) -> Array | None:
        """The problem's own path ``[rounds, D]`` for dynamic regret, if it has one."""
        return None

    def gradient_bound(self, hosted: range) -> float:
        """G: a bound on these learners' gradient norms, over all rounds and the whole domain."""
        raise InputError("this problem does not bound its gradients: pass --set G=BOUND")
