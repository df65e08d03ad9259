"""The regret bounds of Wan's Theorems 5 to 7 with their constants, and whether a run has earned them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from mpidooco.algorithms.reduction.algorithm import Reduction
from mpidooco.algorithms.reduction.plan import DELAY, pool_size
from mpidooco.errors import InputError
from mpidooco.runtime.experiment import Experiment
from mpidooco.storage.folder import Run

_THEOREMS = {
    ("paper", "cbce"): "Theorem 5",
    ("paper", "eflh"): "Theorem 6",
    ("paper", "ader"): "Theorem 7",
    ("adaptive", "ader"): "Theorem 2 with the adaptive Ader",
}
NO_BOUNDS = {"unmet": ["release 0.1.0 began this run, and they are proved for today's form of the algorithm"]}


@dataclass(frozen=True)
class Constants:
    """The paper's symbols. L is half a block, and the bounds are on each learner's global loss.

    K is ``--delay``. It adds instances to the paper's pool of 3, and K rounds before the first block.
    """

    n: int
    T: int
    L: float
    G: float
    D: float
    alpha: float = 0.0
    K: int = 0

    def theorem_5(self, tau: int) -> float:
        """Adaptive regret over tau rounds, with CBCE."""
        factor = (
            32 * math.sqrt(2 * self._pool * self.L * (tau - 1)) * (4 + math.sqrt(7 * math.log2(self.T + 1)))
        )
        return self.n * self.G * self.D * (factor + 4 * (2 + self.L) + self.K)

    def theorem_6(self, tau: int) -> float:
        """Adaptive regret over any number of rounds, with EFLH and strongly convex losses."""
        n, L, G, D, alpha = self.n, self.L, self.G, self.D, self.alpha
        each = (4 * G + 6 * alpha * D) ** 2 * n * L / (2 * alpha) * (1 + 7 * math.log2(self.T + 1) ** 2)
        return self._pool * each + n * G * D * (4 * (2 + L) + self.K) + 2 * n * alpha * D**2

    def theorem_7(self, path: float) -> float:
        """Dynamic regret against a path of this length, with Ader."""
        root = math.sqrt(self._whole_blocks * self.L * self._pool * (1 + 4 * path / (7 * self.D)))
        return self._theorem_2((3 * math.sqrt(7) + 10) * self.G * self.D * root, path)

    def adaptive_ader(self, path: float) -> float:
        """The same with ``constants=adaptive``, as docs/guarantees.md derives it."""
        block, root = 2 * self.L, math.sqrt(2 * self.L * self._whole_blocks)
        pool = 2 * self.G * math.sqrt(self._pool) * root * adaptive_ader_factor(self.D, path)
        revisions = self.G * self.D * (root + 27 * block)
        return self._theorem_2(pool + revisions, path)

    def _theorem_2(self, delayed_regret: float, path: float) -> float:
        holding = self.G * math.sqrt(2 * self.D * self.L * self.T * path)
        return self.n * (delayed_regret + holding + (8 + self.K) * self.G * self.D)

    @property
    def _whole_blocks(self) -> float:
        """T, filled up by losses of zero to whole blocks, and under a delay to whole turns of the pool."""
        unit = 2 * self.L * (self._pool if self._pool > DELAY else 1)
        return unit * math.ceil(self.T / unit)

    @property
    def _pool(self) -> int:
        return pool_size(self.K, 2 * self.L)


@runtime_checkable
class Host(Protocol):
    """An algorithm that holds the reduction, and whose regret is within a stated term of the reduction's."""

    reduction: Reduction | None

    def extra_regret(self, known: Constants) -> float: ...


def adaptive_ader_factor(diameter: float, path: float) -> float:
    """One adaptive Ader's dynamic regret is at most this times sqrt(sum |g|^2)."""
    return 1.25 * math.sqrt(2 * diameter * (diameter + 2 * path)) + 12.5 * diameter


def theorem_bounds(
    run: Run, experiment: Experiment, intervals: list[int], path_length: float | None
) -> dict[str, Any]:
    """The bounds that hold for the run, keyed as its regrets are; or in ``unmet``, why none does."""
    host, rounds = experiment.algorithm, run.summary["rounds"]
    algorithm = host.reduction if isinstance(host, Host) else host
    if not isinstance(algorithm, Reduction):
        return {"unmet": [f"Theorems 5 to 7 are about the reduction, not {experiment.settings.algorithm}"]}
    facts, problem = algorithm.facts, experiment.problem
    theorem = _THEOREMS.get((facts["constants"], facts["base"]))
    if unmet := list(_unmet(algorithm, theorem, rounds)):
        return {"theorem": theorem, "unmet": unmet}
    try:
        lipschitz = _lipschitz(algorithm)
    except InputError as error:
        return {
            "theorem": theorem,
            "unmet": [f"Assumption 1 (G-Lipschitz losses) is not established: {error}"],
        }
    diameter, unit = problem.domain.diameter, problem.loss_unit
    horizon, delay = facts["certified_rounds"], problem.feedback_delay
    known = Constants(
        problem.learners, horizon, algorithm.block / 2, lipschitz, diameter, facts["alpha"], delay
    )
    bounds: dict[str, Any] = {"theorem": theorem, "G": lipschitz, "D": diameter, "L": known.L, "unmet": []}
    if facts["base"] == "ader":
        against = known.adaptive_ader if algorithm.adaptive else known.theorem_7
        extra = host.extra_regret(known) if isinstance(host, Host) else 0.0
        dynamic = None if path_length is None else unit * (against(path_length) + extra)
        return bounds | {"static_regret": unit * (against(0.0) + extra), "dynamic_regret": dynamic}
    over = known.theorem_5 if facts["base"] == "cbce" else known.theorem_6
    adaptive = {tau: unit * over(tau) for tau in intervals}
    return bounds | {"static_regret": unit * over(rounds), "adaptive_regret": adaptive}


def _unmet(algorithm: Reduction, theorem: str | None, rounds: int) -> Iterator[str]:
    facts, problem = algorithm.facts, algorithm.setup.problem
    if theorem is None:
        yield (
            "Theorems 5 to 7 need constants=paper and base=cbce, eflh or ader; "
            f"this run has constants={facts['constants']} and base={facts['base']}"
        )
    if not problem.domain.bounded:
        yield "Assumption 2 fails: the domain is not bounded"
    if facts["alpha"] > problem.strong_convexity:
        yield (
            f"Assumption 3 is not established: alpha is {facts['alpha']:g}, but the losses are only "
            f"known to be {problem.strong_convexity:g}-strongly convex"
        )
    if facts["alpha"] and theorem not in (None, "Theorem 6"):
        yield f"{theorem} is for alpha = 0, and this run has alpha = {facts['alpha']:g}"
    if not facts["certified_rounds"]:
        yield f"Lemma 1 is not established: {facts['gossip_steps']:,} gossip steps are too few to certify it"
    elif rounds > facts["certified_rounds"]:
        yield f"Lemma 1 is not established: the gossip is certified for {facts['certified_rounds']:,} rounds"


def _lipschitz(algorithm: Reduction) -> float:
    """The G that the run used. The user's own is taken on trust only if the problem has none to offer."""
    given = algorithm.facts.get("G")
    try:
        found = algorithm.setup.gradient_bound()
    except InputError:
        if given is None:
            raise
        return given
    if not math.isfinite(found):
        raise InputError("the gradients have no bound on this domain")
    if given is None or algorithm.adaptive:
        return found
    if given < found * (1 - 1e-12):
        raise InputError(f"G is {given:g}, but the data and the domain only guarantee {found:g}")
    return given
