"""How much the losses and constraints change between rounds: (46), (48) and (50) of Li, Xie and Li (2023).

Each takes a largest difference over the domain, which is no convex problem. The largest among some points of
the domain is a lower bound.
"""

import numpy as np

from mpidooco.analysis.hindsight.losses import WORKING_NUMBERS, probed, total
from mpidooco.arrays import Array
from mpidooco.problems.formulas import Formulas, each
from mpidooco.runtime.experiment import Experiment

_POINTS = 64


def variations(experiment: Experiment, rounds: int) -> tuple[dict[str, float], list[str]]:
    """The figures, and notes on them."""
    problem = experiment.problem
    if not problem.domain.bounded:
        return {}, ["The variations of the losses need a bounded --domain."]
    formulas = problem if problem.kind != "consensus" else None
    if not isinstance(formulas, Formulas | None):
        return {}, []
    n, d = problem.learners, problem.dimension
    count = int(np.clip(WORKING_NUMBERS // (2 * n * d), 2, _POINTS)) // 2 * 2
    points = _points(experiment, count, 1 if problem.shared else n)
    length = max(1, WORKING_NUMBERS // (count * n * d))
    sums = np.zeros(3)
    for start in range(0, rounds - 1, length):
        stop = min(start + length + 1, rounds)
        found = (
            _of_formulas(formulas, start, stop, points)
            if formulas
            else _of_losses(experiment, start, stop, points)
        )
        f, slope, g = (np.linalg.norm(np.diff(part, axis=0), axis=2).max(axis=1) for part in found)
        sums += f.sum(), slope @ slope, g.sum()
    unit = problem.loss_unit
    figures = {"loss_variation": unit * sums[0], "gradient_variation": unit**2 * sums[1]}
    figures |= {"constraint_variation": sums[2]} if problem.constraint_count else {}
    return figures, [f"The variations take each round's largest change among {count} points of the domain."]


def _points(experiment: Experiment, count: int, learners: int) -> Array:
    """``[count, learners, d]``: the centre, and far points in opposite pairs, the first along (1, ..., 1)."""
    domain = experiment.problem.domain
    directions = np.random.default_rng(0).normal(size=(count // 2, learners, domain.dimension))
    directions[0] = 1
    far = 1e3 * domain.diameter * np.concatenate([directions, -directions])
    far[-1] *= count == 2
    return np.reshape(domain.project((domain.centre + far).reshape(-1, domain.dimension)), far.shape)


def _of_losses(experiment: Experiment, start: int, stop: int, points: Array) -> tuple[Array, Array, Array]:
    """The global loss, its gradient and the constraints at each point, as ``[rounds, points, width]``."""
    held = np.broadcast_to(points[:, 0], (stop - start, *points[:, 0].shape))
    own = [
        np.column_stack([f.sum(axis=0), slope.sum(axis=0)]) for f, slope in probed(experiment, start, held)
    ]
    sums = total(experiment.world, np.array(own))
    return sums[..., :1], sums[..., 1:], sums[..., :0]


def _of_formulas(problem: Formulas, start: int, stop: int, points: Array) -> tuple[Array, Array, Array]:
    """The same. A shared decision has all learners' constraints, and separate ones have their sum."""
    now = each(problem.over(start, stop, range(problem.learners)), lambda values: values[:, None])
    x = np.broadcast_to(points, (stop - start, len(points), problem.learners, problem.dimension))
    slopes, g = np.broadcast_to(problem.field(x, now), x.shape), problem.inequalities(x, now)
    g = g[..., : g.shape[-1] - problem.equality(x, now).shape[-1]]  # an equality counts once
    f = problem.charge(x, x.view, now).sum(axis=2, keepdims=True)
    if problem.shared:
        return f, slopes.sum(axis=2), g.reshape(*x.shape[:2], -1)
    return f, slopes.reshape(*x.shape[:2], -1), g.sum(axis=2)
