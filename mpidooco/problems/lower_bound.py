"""The adversary behind the lower bound on dynamic regret: Theorem 8 of Wan's reductions paper."""

import math
from functools import lru_cache

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.plugins import Count, Fraction, NonNegative, Positive
from mpidooco.problems import draws
from mpidooco.problems.base import Request
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream


class Adversary(Stream):
    """Linear losses on a ring, redrawn before news of them can reach learner 0.

    With k about n / 4, the learners within k - 1 hops of learner 0 have no loss. All others share <w, x>,
    whose coordinates are random signs times G / sqrt(d), drawn again every k rounds. So whatever learner 0
    plays costs nothing on average, while the best corner of the box in hindsight gains. The game starts
    afresh, with a new best corner, every ``segment`` rounds.
    """

    rounds: int

    def __init__(
        self, request: Request, dimension: int, path: float, bound: float, diameter: float, trend: float
    ) -> None:
        self.learners, self.rounds, self.width = request.learners, request.rounds or 20_000, dimension
        self.seed, self.trend = request.seed, trend
        self.slope, self.half_side = bound / math.sqrt(dimension), diameter / (2 * math.sqrt(dimension))
        self.hops = max(1, self.learners // 4)
        self.segment = math.ceil(self.rounds * diameter / max(path, diameter))
        self._best_corner = lru_cache(maxsize=2)(self._corner)

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        places = np.array(hosted)
        far = np.minimum(places, self.learners - places) >= self.hops
        features = self._slopes(start, stop)[:, None, None] * far[:, None, None]
        return Samples(features, np.zeros(features.shape[:3]))

    def comparator(self, start: int, stop: int) -> Array:
        segments = np.arange(start, stop) // self.segment
        corners = [self._best_corner(segment) for segment in range(segments[0], segments[-1] + 1)]
        return np.array(corners)[segments - segments[0]]

    def _slopes(self, start: int, stop: int) -> Array:
        """w for each round. A sign follows its segment's trend with the probability (1 + trend) / 2."""
        segments, offsets = np.divmod(np.arange(start, stop), self.segment)
        spells = segments * math.ceil(self.segment / self.hops) + offsets // self.hops
        chance = draws.uniform(self.seed, "signs", range(spells[0], spells[-1] + 1), range(1), self.width)
        signs = np.where(chance[spells - spells[0], 0] < (1 + self.trend) / 2, self.slope, -self.slope)
        return signs * (-1) ** segments[:, None]

    def _corner(self, segment: int) -> Array:
        start, end = segment * self.segment, min((segment + 1) * self.segment, self.rounds)
        length = max(1, 2**18 // self.width)
        parts = (
            np.sign(self._slopes(t, min(t + length, end))).sum(axis=0) for t in range(start, end, length)
        )
        return -self.half_side * np.sign(sum(parts))


def theorem_8(learners: int, rounds: int, path: float, bound: float, diameter: float) -> float | None:
    """What learner 0's expected dynamic regret is at least, if the theorem covers these sizes."""
    segment = math.ceil(rounds * diameter / max(path, diameter))
    if learners % 2 or not 4 <= learners <= 8 * segment + 8 or rounds % segment:
        return None
    gap = math.sin(math.pi / learners) ** 2
    return (
        learners * bound * math.sqrt(math.pi * diameter * max(path, diameter) * rounds / 2) / 32 / gap**0.25
    )


def lower_bound(
    request: Request,
    *,
    dimension: Count = 10,
    path_length: NonNegative = 0.0,
    lipschitz: Positive = 1.0,
    diameter: Positive = 1.0,
    trend: Fraction = 0.0,
) -> LinearProblem:
    """Linear losses that no algorithm can learn: the adversary of the lower bound on dynamic regret.

    The comparator moves by at most ``path_length``. A ``trend`` above 0 leaves the theorem, and gives the
    signs a direction to be learned, which reverses in each segment.
    """
    if request.loss not in (None, "linear") or request.domain or request.batch > 1:
        raise InputError("the problem lower-bound fixes its own --loss, --domain and --batch")
    if request.learners < 2:
        raise InputError("the problem lower-bound needs at least 2 learners")
    stream = Adversary(request, dimension, path_length, lipschitz, diameter, trend)
    least = theorem_8(stream.learners, stream.rounds, path_length, lipschitz, diameter)
    notes = {"theorem_8_on_a_ring": least} if least and not (trend or request.l2) else {}
    box = f"box:{-stream.half_side},{stream.half_side}"
    return LinearProblem(stream, make_loss("linear"), box, request.l2, notes=notes)
