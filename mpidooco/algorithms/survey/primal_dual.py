"""Pieces of the primal-dual step, for constraints g ``[m, p]`` with the Jacobian ``[m, p, d]``."""

import numpy as np

from mpidooco.algorithms.base import Algorithm, Setup
from mpidooco.algorithms.steps import Steps
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError


class PrimalDual(Algorithm):
    """An algorithm that keeps a multiplier for each of the problem's p constraints."""

    handles_balanced_network = True
    steps: Steps

    @property
    def p(self) -> int:
        return self.setup.problem.constraint_count

    def init(self) -> State:
        x = self.setup.start()
        return State(x=x, multipliers=np.zeros((len(x), self.p)), units=self.steps.init())


def traded_steps(setup: Setup, kappa: float, step: float | None, convexity: float | None) -> Steps:
    """The steps with which kappa trades regret for violation. Strong convexity changes the primal one."""
    if step and convexity:
        raise InputError("give either --set step or --set alpha, not both")
    return Steps(setup, (1 / convexity, 1.0) if convexity else (step or 1.0, kappa), (1.0, 1 - kappa))


def lagrangian(gradient: Array, jacobian: Array, multipliers: Array) -> Array:
    """gradient + J^T lambda."""
    return gradient + np.vecdot(jacobian.mT, multipliers[:, None])


def linearise(g: Array, jacobian: Array, x: Array, moved: Array) -> Array:
    """g + J (moved - x)."""
    return g + np.vecdot(jacobian, (moved - x)[:, None])


def ascend(multipliers: Array, damping: float, gamma: Array, g: Array) -> Array:
    """The next multipliers. The papers' damping is beta gamma."""
    return np.maximum((1 - damping) * multipliers + gamma * g, 0.0)
