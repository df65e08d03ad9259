"""Hindsight solutions of problems written as formulas: constrained minima and equilibria alike.

Each is a point x of the domain, with multipliers lambda >= 0, where no learner can move against F(x) + J(x)^T
lambda, and where a constraint with a positive multiplier holds with equality. For a game that is the
variational equilibrium, in which all players face the same multipliers.

The axes are [programme, round, learner, width]. Programmes are solved side by side. In each, the field F is
averaged over the rounds, and the constraints of every round must hold.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from mpidooco.arrays import Array
from mpidooco.problems.formulas import Formulas, RoundData, each

#: The mean residual sought, and the most that is accepted once progress stalls, as fractions of the diameter.
TOLERANCE, ROUGH = 1e-8, 1e-5
_GOLDEN = 1.5
_PATIENCE = 1000  # iterations in which the residual must halve
_CUTS = 200


class Unsolved(Exception):
    """There is no solution, or it was not found. The message says which."""


def solve(problem: Formulas, now: RoundData) -> Array:
    """The solutions ``[programmes, 1, learners, d]``, with one learner where the decision is shared.

    Few of the rounds' constraints bind. So it solves with some, adds the most violated, and repeats.
    """
    if problem.shared:  # then each learner's round is just another round
        now = each(now, lambda values: values.reshape(len(values), -1, 1, values.shape[-1]))
    programmes, _, learners, _ = now.t.shape
    x = np.full((programmes, 1, learners, problem.dimension), problem.domain.centre)
    chosen = np.unique(_worst_rounds(problem, now, x), axis=1)
    for _ in range(_CUTS):
        x = _Programmes(problem, now, chosen, x).solve()
        worst = _worst_rounds(problem, now, x)
        excess = _Programmes(problem, now, worst, x).constraints(x).diagonal(axis1=1, axis2=2)
        new = ((excess > 100 * TOLERANCE) & (worst[:, None] != chosen[..., None]).all(axis=1)).any(axis=0)
        if not new.any():
            return x
        chosen = np.unique(np.hstack([chosen, worst[:, new]]), axis=1)
    raise Unsolved(f"the constraints of more than {_CUTS} rounds bind")


def _worst_rounds(problem: Formulas, now: RoundData, x: Array) -> Array:
    """``[programmes, p]``: the round in which each constraint is most violated."""
    g = problem.inequalities(x, now)
    return np.broadcast_to(g, (*now.t.shape[:3], g.shape[-1])).mean(axis=2).argmax(axis=1)


class _Programmes:
    """The programmes with only the constraints of the rounds ``chosen[programmes, W]``, scaled around x."""

    def __init__(self, problem: Formulas, now: RoundData, chosen: Array, x: Array) -> None:
        self.problem, self.now, self.x = problem, now, x
        self.kept = each(now, lambda values: np.take_along_axis(values, chosen[:, :, None, None], axis=1))
        self.shape = (*chosen.shape, x.shape[2], problem.constraint_count)
        self.length = problem.domain.diameter
        normals = np.broadcast_to(self._jacobian(x), (*self.shape, x.shape[3]))
        #: Constraints are divided by the size of their gradients, which makes them distances.
        self.sizes = np.sqrt(np.vecdot(normals, normals).mean(axis=2))
        self.sizes = np.where(self.sizes > 0, self.sizes, 1.0)

    def constraints(self, x: Array) -> Array:
        """``[programmes, W, p]``, as fractions of the diameter."""
        g = np.broadcast_to(self.problem.inequalities(x, self.kept), self.shape)
        return g.mean(axis=2) / (self.sizes * self.length)

    def solve(self) -> Array:
        """The saddle point of the augmented Lagrangian. Each learner carries a copy of the multipliers."""
        self._require_feasible()
        programmes, _, learners, d = self.x.shape
        aside = self._project(
            self.x + self.length * np.random.default_rng(0).normal(0, 0.1, self.x.shape[2:])
        )
        here, there = self._field(self.x), self._field(aside)
        stiffness = np.maximum(
            _norm(here - there) / (_norm(self.x - aside) + 1e-300), _norm(here) / self.length
        )
        stiffness = np.where(stiffness > 0, stiffness, 1.0)

        def operator(z: Array) -> Array:
            x, multipliers = z[..., :d], z[:, 0, 0, d:].reshape(self.sizes.shape)
            ahead = np.maximum(multipliers + self.length * self.constraints(x), 0)
            dual = (multipliers - ahead).reshape(programmes, 1, 1, -1).repeat(learners, axis=2)
            return np.concatenate([self._field(x) / stiffness + self._push(x, ahead), dual], axis=-1)

        def proximal(z: Array, step: Array) -> Array:
            rows = np.ascontiguousarray(z[..., :d]).reshape(-1, d)
            steps = (step / stiffness).repeat(learners).reshape(-1, 1)
            z[..., :d] = self.problem.proximal(rows, steps).reshape(self.x.shape)
            return z

        start = np.concatenate([self.x, np.zeros((programmes, 1, learners, self.sizes[0].size))], axis=-1)
        return _golden_ratio(operator, proximal, start, self.length)[..., :d]

    def _require_feasible(self) -> None:
        def operator(x: Array) -> Array:
            return self._push(x, self.length * np.maximum(self.constraints(x), 0))

        nearest = _golden_ratio(operator, lambda x, _: self._project(x), self.x, self.length)
        if self.constraints(nearest).max(initial=0) > 10 * ROUGH:
            raise Unsolved("no decision in the domain meets the constraints")

    def _field(self, x: Array) -> Array:
        slopes = self.problem.field(x, self.now)
        return np.broadcast_to(slopes, np.broadcast_shapes(slopes.shape, x.shape)).mean(axis=1, keepdims=True)

    def _jacobian(self, x: Array) -> Array:
        return (
            self.problem.inequality_jacobian(x, self.kept)
            if all(self.shape)
            else np.zeros((*self.shape, x.shape[3]))
        )

    def _push(self, x: Array, multipliers: Array) -> Array:
        """J^T lambda."""
        jacobian = np.broadcast_to(self._jacobian(x), (*self.shape, x.shape[3]))
        return np.einsum("bwp,bwnpd->bnd", multipliers / self.sizes, jacobian)[:, None]

    def _project(self, x: Array) -> Array:
        return self.problem.domain.project(np.array(x).reshape(-1, x.shape[3])).reshape(x.shape)


def _golden_ratio(
    operator: Callable[[Array], Array], proximal: Callable[[Array, Array], Array], z: Array, length: float
) -> Array:
    """Solve monotone variational inequalities by the adaptive golden ratio algorithm (Malitsky, 2020)."""
    step, growth = np.full((len(z), 1, 1, 1), 0.1), np.ones((len(z), 1, 1, 1))
    anchor, slope = z, operator(z)
    record, deadline = np.inf, _PATIENCE
    for k in count():
        if k % 10 == 0:
            residual = _norm(z - proximal(z - slope, np.ones_like(step))).mean() / length
            if residual < record / 2:
                record, deadline = residual, k + _PATIENCE
            if residual <= (TOLERANCE if k < deadline else ROUGH):
                return z
            if k >= deadline:
                break
        anchor = z + (anchor - z) / _GOLDEN
        moved = proximal(anchor - step * slope, step)
        turned = operator(moved)
        change = _norm(turned - slope)
        stable = (
            _GOLDEN * growth / (4 * step) * (_norm(moved - z) / np.where(change > 0, change, np.nan)) ** 2
        )
        following = np.fmin(np.minimum((1 / _GOLDEN + 1 / _GOLDEN**2) * step, 1e4), stable).clip(min=1e-12)
        z, slope, growth, step = moved, turned, _GOLDEN * following / step, following
    raise Unsolved("the solver did not converge: it needs smooth convex formulas, and a monotone game")


def _norm(z: Array) -> Array:
    """For each programme, the root mean square over the learners of the Euclidean norm."""
    return np.sqrt(np.einsum("brnd,brnd->b", z, z) / z.shape[2]).reshape(-1, 1, 1, 1)
