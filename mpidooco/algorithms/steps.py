"""Step sizes for the algorithms of Li, Xie and Li (2023), as printed or in units learned from the feedback."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from mpidooco.algorithms.base import Setup
from mpidooco.arrays import Array, State, lean_kernel
from mpidooco.problems.base import Feedback

Constants = Literal["adaptive", "paper"]
#: (c, a) for c / t^a.
Schedule = tuple[float, float]

_REACH, _SLOPES, _NORMALS, _LOSSES = range(4)
_SAMPLE = 4  # rounds before F / G is trusted
_EASING = 30  # rounds over which gamma comes in, lest the multipliers wind up while x first travels


class Steps:
    """The primal step alpha(t) and the dual step gamma(t), as columns ``[m, 1]``.

    A printed schedule suits a problem whose distances and gradients are about 1. Without one, they are::

        alpha = r / (caution G sqrt t)        gamma = G / (r J^2 sqrt t)

    G and J are the root mean squares, so far, of the descent direction and of the constraints' gradients. r is
    the farthest that the learner has been from its start (Ivgi, Hinder and Carmon, 2023), or a fixed ``reach``.
    Losses that are never negative, with mean F, say more: r is at least F / G, and alpha at most Polyak's F / G^2.
    Four numbers, ``state.units``, hold all this. They travel with each message, so that neighbours agree.
    """

    def __init__(
        self,
        setup: Setup,
        primal: Schedule | None = None,
        dual: Schedule = (1.0, 0.5),
        reach: float | None = None,
        caution: float = 1.0,
    ) -> None:
        m, problem, domain = len(setup.hosted), setup.problem, setup.problem.domain
        self.adaptive = primal is None
        self.polyak = self.adaptive and problem.kind == "consensus" and problem.nonnegative
        # A model's weights may be far smaller than its domain, but the bounds on a decision are meant.
        first = 1e-6 if self.polyak else 0.01 if problem.kind == "consensus" else math.inf
        self.reach = reach or min(first, domain.diameter / 20)
        self.start = domain.start if reach is None else domain.start[:0]
        self.schedules = np.array([*(primal or (1 / caution, 0.5)), *dual], float)
        self.alpha, self.gamma = np.zeros((m, 1)), np.zeros((m, 1))
        self.no_jacobian, self.no_losses = np.zeros((m, 0, domain.dimension)), np.zeros((m, 0))

    def init(self) -> Array:
        """The first ``state.units``."""
        return np.tile([self.reach, 0.0, 0.0, 0.0] if self.adaptive else [], (len(self.alpha), 1))

    def losses(self, state: State, feedback: Feedback) -> Array:
        """The losses ``[m, 1]`` just suffered, if they are of use."""
        return feedback.values(state.x[:, None]) if self.polyak else self.no_losses

    def __call__(
        self,
        state: State,
        t: int,
        direction: Array,
        jacobian: Array | None = None,
        losses: Array | None = None,
    ) -> Array:
        """Take in round t, and return alpha. Its ``gamma`` is then round t's too."""
        jacobian = self.no_jacobian if jacobian is None else jacobian
        losses = losses if self.polyak and losses is not None else self.no_losses
        _size(
            state.units,
            self.schedules,
            t,
            state.x,
            self.start,
            direction,
            jacobian,
            losses,
            self.alpha,
            self.gamma,
        )
        return self.alpha

    def mix(self, state: State, mix: Callable[[Array], Array], *parts: Array) -> Array:
        """P @ the parts side by side, in one message with the units."""
        if not self.adaptive:
            return mix(parts[0] if len(parts) == 1 else np.concatenate(parts, 1))
        mixed = mix(np.concatenate((*parts, state.units), 1))
        state.units[:] = mixed[:, -4:]
        return mixed[:, :-4]


@lean_kernel
def _size(
    units: Array,
    schedules: Array,
    t: int,
    x: Array,
    start: Array,
    direction: Array,
    jacobian: Array,
    losses: Array,
    alpha: Array,
    gamma: Array,
) -> None:
    primal, dual = schedules[0] / t ** schedules[1], schedules[2] / t ** schedules[3]
    for i in range(len(units)):
        alpha[i, 0], gamma[i, 0] = primal, dual
        if not units.shape[1]:
            continue
        own, distance = units[i], 0.0
        for j in range(len(start)):
            distance += (x[i, j] - start[j]) ** 2
        own[_REACH] = max(own[_REACH], math.sqrt(distance))
        for j in range(direction.shape[1]):
            own[_SLOPES] += direction[i, j] ** 2
            for k in range(jacobian.shape[1]):
                own[_NORMALS] += jacobian[i, k, j] ** 2 / jacobian.shape[1]
        reach, most = own[_REACH], math.inf
        if losses.shape[1]:
            own[_LOSSES] += losses[i, 0]
            most = own[_LOSSES] / own[_SLOPES] if own[_SLOPES] else 0.0
            reach = max(reach, most * math.sqrt(own[_SLOPES] / t) if t > _SAMPLE else 0.0)
        unit = reach / math.sqrt(own[_SLOPES] / t) if own[_SLOPES] else 1.0
        alpha[i, 0] = min(primal * unit, most)
        gamma[i, 0] = dual * t * t / ((t + _EASING) * unit * own[_NORMALS]) if own[_NORMALS] else 0.0
