"""Pieces of the primal-dual step, for constraints g ``[m, p]`` with the Jacobian ``[m, p, d]``."""

import numpy as np

from mpidooco.algorithms.base import Algorithm
from mpidooco.algorithms.steps import Steps
from mpidooco.arrays import Array, State, kernel, lean_kernel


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


@kernel
def lagrangian(gradient: Array, jacobian: Array, multipliers: Array) -> Array:
    """gradient + J^T lambda."""
    s = np.empty(gradient.shape)
    for i in range(len(s)):
        for j in range(gradient.shape[1]):
            s[i, j] = gradient[i, j]
        for k in range(multipliers.shape[1]):
            for j in range(gradient.shape[1]):
                s[i, j] += multipliers[i, k] * jacobian[i, k, j]
    return s


@kernel
def linearise(g: Array, jacobian: Array, x: Array, moved: Array) -> Array:
    """g + J (moved - x)."""
    b = g.copy()
    for i in range(len(b)):
        for k in range(b.shape[1]):
            for j in range(x.shape[1]):
                b[i, k] += jacobian[i, k, j] * (moved[i, j] - x[i, j])
    return b


@lean_kernel
def ascend(multipliers: Array, start: Array, damping: float, gamma: Array, g: Array) -> None:
    """multipliers = max((1 - damping) start + gamma g, 0). The papers' damping is beta gamma."""
    for i in range(len(g)):
        for k in range(g.shape[1]):
            multipliers[i, k] = max((1 - damping) * start[i, k] + gamma[i, 0] * g[i, k], 0.0)


@kernel
def keep_violated(g: Array, jacobian: Array) -> tuple[Array, Array]:
    """max(g, 0), and its Jacobian."""
    excess, normals = np.zeros(g.shape), np.zeros(jacobian.shape)
    for i in range(len(g)):
        for k in range(g.shape[1]):
            if g[i, k] > 0:
                excess[i, k] = g[i, k]
                for j in range(jacobian.shape[2]):
                    normals[i, k, j] = jacobian[i, k, j]
    return excess, normals
