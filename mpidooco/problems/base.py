"""What the runtime and the algorithms may ask of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.domains import Domain
from mpidooco.problems.feedback import Feedback

if TYPE_CHECKING:
    from mpidooco.problems.linear import LinearProblem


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
    scenario_seed: int | None = None

    @property
    def scenario(self) -> int:
        """The seed for what the problem is, such as the path of its best decision. ``seed`` is for noise."""
        return self.seed if self.scenario_seed is None else self.scenario_seed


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
    #: Each loss includes the penalty (l2 / 2) |x|^2, which the reported losses leave out.
    l2: float = 0.0
    #: Whether all learners seek one decision, or each its own.
    shared: bool = True
    #: Each round's loss reaches the algorithm this many rounds later than usual. The runtime sets it.
    feedback_delay: int = 0
    #: This many learners, the last, lie to the others, and count in no result. The runtime sets it.
    liars: int = 0
    #: Under --privacy, the budget, the clip, the noise's deviation, and the constant ``step`` that suits it.
    privacy: Mapping[str, float] = {}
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
    def linear_model(self) -> "LinearProblem | None":
        """The problem as a linear model of rows, if it is one: with a width, outputs, batch and loss."""
        return None

    @property
    def unprotected(self) -> "Problem":
        """The problem without the noise of --privacy, for one who holds the rows. No algorithm may use it."""
        return self

    @property
    def loss_unit(self) -> float:
        """A loss, times this, is in the user's units."""
        return 1.0

    @property
    def constraint_count(self) -> int:
        """p, the constraints that hold only in the long run."""
        return 0

    @property
    def regularised(self) -> bool:
        """Whether the costs have a part that only a proximal step handles."""
        return False

    @property
    def numbers_per_round(self) -> int:
        """About how many numbers one learner's round holds in memory; it sets the length of a chunk."""
        return self.dimension

    @abstractmethod
    def feedback(self, start: int, stop: int, hosted: range) -> Feedback:
        """The losses of the rounds ``start + 1`` to ``stop``."""

    def comparator(self, start: int, stop: int) -> Array | None:
        """The problem's own path ``[rounds, d]`` for dynamic regret, if it has one."""
        return None

    def gradient_bound(self, hosted: range) -> float:
        """G: a bound on these learners' gradient norms, over all rounds and the whole domain."""
        raise InputError("this problem does not bound its gradients: pass --set G=BOUND")
