"""Step sizes: a paper's schedule as printed, or one in units learned from the feedback."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Annotated, Literal

import msgspec
import numpy as np

from mpidooco.algorithms.base import Mix, Setup
from mpidooco.arrays import Array, State, bind, lean_kernel
from mpidooco.errors import InputError
from mpidooco.messaging.message import Field, statistic
from mpidooco.problems.base import Feedback, Problem
from mpidooco.problems.domains import Simplex

Constants = Literal["adaptive", "paper"]
#: (c, a) for c / t^a.
Schedule = tuple[float, float]
Exponent = Annotated[float, msgspec.Meta(gt=0, lt=1)]

# The units: r, and the sums of G^2, of J^2, and of the losses or, where there are constraints, of |grad f|^2.
_REACH, _SLOPES, _NORMALS, _COSTS = range(4)
_SAMPLE = 4  # rounds before a ratio of the sums is trusted
_EASING = 30  # rounds over which gamma comes in, lest the multipliers wind up while x first travels


def printed(constants: Constants, problem: Problem, **theirs: float | None) -> int:
    """The horizon T for the printed constants, or 0 for adaptive ones, which take none of ``theirs``."""
    if not is_printed(constants, **theirs):
        return 0
    if problem.rounds is None:
        raise InputError("the printed constants need to know the number of rounds")
    return problem.rounds


def is_printed(constants: Constants, **theirs: float | None) -> bool:
    """The same for schedules that need no horizon."""
    for name, value in theirs.items():
        if value is not None and constants != "paper":
            raise InputError(f"--set {name} goes with --set constants=paper")
    return constants == "paper"


class Steps:
    """The primal step alpha(t) and the dual step gamma(t), as columns ``[m, 1]``.

    A printed schedule suits a problem whose distances and gradients are about 1. Without one, they are::

        alpha = r / (caution G sqrt t)        gamma = G / (r J^2 sqrt t)

    G and J are the root mean squares, so far, of the descent direction and of the constraints' gradients. r
    is the farthest that the learner has been from its start (Ivgi, Hinder and Carmon, 2023), or a fixed
    ``reach``. In gamma, G is the size of grad f alone: the multipliers must neither feed their own step nor
    starve it. Losses that are never negative, with mean F, say more: r is at least F / G, and alpha at most
    Polyak's F / G^2. Four numbers, ``state.units``, hold all this. They travel with each message, so that
    neighbours agree.
    """

    def __init__(
        self,
        setup: Setup,
        primal: Schedule | None = None,
        dual: Schedule = (1.0, 0.5),
        reach: float | None = None,
        caution: float = 1.0,
    ) -> None:
        m, problem, domain = len(setup.hosted), setup.problem, setup.domain
        self.adaptive = primal is None
        self.polyak = self.adaptive and problem.kind == "consensus" and problem.nonnegative
        # A model's weights may be far smaller than its domain, but the bounds on a decision are meant.
        first = 1e-6 if self.polyak else 0.01 if problem.kind == "consensus" else math.inf
        self.reach = reach or min(first, domain.diameter / 20)
        self.start = np.atleast_2d(domain.start) if reach is None else np.zeros((1, 0))
        private = problem.privacy.get("step")  # its noise cancels only under a constant step
        c, a = primal or ((private, 0.0) if private else (1 / caution, 0.5))
        self.primal = np.array([c, a, isinstance(domain, Simplex), bool(private)], float)
        self.dual, self.mixing_time = (float(dual[0]), float(dual[1])), 1 / setup.network.gap
        self.alpha = np.zeros((m, 1))
        self.no_losses = np.zeros((m, 0))

    def init(self) -> Array:
        """The first ``state.units``."""
        return np.tile([self.reach, 0.0, 0.0, 0.0] if self.adaptive else [], (len(self.alpha), 1))

    def losses(self, state: State, feedback: Feedback) -> Array:
        """The losses ``[m, 1]`` just suffered, if they are of use."""
        return feedback.suffered(state.x) if self.polyak else self.no_losses

    def __call__(self, state: State, t: int, direction: Array, losses: Array | None = None) -> Array:
        """Take in round t, and return alpha."""
        losses = losses if self.polyak and losses is not None else self.no_losses
        _primal(self.primal, self.start, state.units, state.x, self.alpha, t, direction, losses)
        return self.alpha.copy()

    def bound(self, state: State) -> Callable[[int, Array, Array], None]:
        """The same for contiguous arrays, without numba's dispatch. For use inside ``per_state``."""
        return bind(
            _primal, (self.primal, self.start, state.units, state.x, self.alpha), (0, state.x, self.alpha)
        )

    def gamma(self, state: State, t: int, gradient: Array, jacobian: Array) -> Array:
        """Take in round t's gradient of f and Jacobian of g, and return gamma."""
        gamma = np.empty(self.alpha.shape)
        _dual(state.units, *self.dual, t, gradient, jacobian, self.mixing_time, gamma)
        return gamma

    def mix(self, state: State, mix: Mix, **fields: Array | Field) -> SimpleNamespace:
        """``mix.fields``, in one message with the units."""
        if not self.adaptive:
            return mix.fields(**fields)
        mixed = mix.fields(**fields, units=statistic(state.units))
        state.units = mixed.units
        return mixed


@lean_kernel
def _primal(
    rule: Array, start: Array, units: Array, x: Array, alpha: Array, t: int, direction: Array, losses: Array
) -> None:
    c, a, simplex, private = rule[0], rule[1], rule[2], rule[3]
    scheduled = c / (math.sqrt(t) if a == 0.5 else t**a)
    for i in range(len(units)):
        alpha[i, 0] = scheduled
        if private or not units.shape[1]:
            continue
        own, distance, square, level = units[i], 0.0, 0.0, 0.0
        first = min(i, len(start) - 1)  # one row may serve all
        for j in range(start.shape[1]):
            distance += (x[i, j] - start[first, j]) ** 2
        for j in range(direction.shape[1]):
            square += direction[i, j] ** 2
            level += direction[i, j]
        if simplex:  # where the part along (1, ..., 1) moves nothing
            square = max(square - level**2 / direction.shape[1], 1e-12 * square)
        own[_REACH] = reach = max(own[_REACH], math.sqrt(distance))
        own[_SLOPES] += square
        G, most = math.sqrt(own[_SLOPES] / t), math.inf
        if losses.shape[1]:
            own[_COSTS] += losses[i, 0]
            if own[_COSTS] > 0:  # else only gradients are known
                most = own[_COSTS] / own[_SLOPES] if G else 0.0
                reach = max(reach, most * G if t > _SAMPLE else 0.0)
        alpha[i, 0] = min(scheduled * (reach / G if G else 1.0), most)


@lean_kernel
def _dual(
    units: Array,
    c: float,
    a: float,
    t: int,
    gradient: Array,
    jacobian: Array,
    mixing_time: float,
    gamma: Array,
) -> None:
    """A learner whose own constraints have no gradient waits until the others' J has reached it."""
    scheduled, (m, p, d) = c / t**a, jacobian.shape
    for i in range(m):
        gamma[i, 0] = scheduled
        if not units.shape[1]:
            continue
        own, square, normals = units[i], 0.0, 0.0
        for j in range(d):
            square += gradient[i, j] ** 2
        for k in range(p):
            for j in range(d):
                normals += jacobian[i, k, j] ** 2
        own[_COSTS] += square
        own[_NORMALS] += normals / max(p, 1)
        known = own[_NORMALS] > 0 and t > _SAMPLE and (normals > 0 or t > mixing_time)
        G = math.sqrt(own[_COSTS] / t) or 1.0
        gamma[i, 0] *= t / (t + _EASING) * G * t / (own[_REACH] * own[_NORMALS]) if known else 0.0
