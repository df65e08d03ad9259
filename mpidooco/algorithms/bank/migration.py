"""The bank's state from format 1, which had the descents alone, with all that they sent in one array."""

import numpy as np

from mpidooco.algorithms.bank.recipe import DESCENT, DESCENTS, FIT, Recipe
from mpidooco.algorithms.reduction.algorithm import Reduction
from mpidooco.arrays import State

_INHERITED_ROUNDS = 100  # the most that the saved decision counts for in the slowest fit


def from_format_1(old: State, state: State, reduction: Reduction | None, recipe: Recipe) -> State:
    """Fill a fresh state. The parts that format 1 lacked begin at its decision."""
    (m, outputs, width), x = state.drift.shape, old.points[:, -1]
    d, candidates = outputs * width, FIT - DESCENT
    descents, moments, scores, mean_loss = np.split(old.message, [DESCENTS * d, -candidates - 1, -1], axis=1)
    fourth, drift, exemption = moments.reshape(m, -1, outputs, width).swapaxes(0, 1)[:3]

    state.x[:], state.points[:], state.points[:, DESCENT:FIT] = x, x[:, None], old.points[:, :-1]
    state.centre[:], state.descents[:] = x, descents.reshape(m, DESCENTS, d)
    state.duals[:], state.velocities[:] = old.gossip.swapaxes(0, 1)
    state.mean_loss[:], state.drift[:], state.steady[:] = mean_loss[:, 0], drift, old.steady[:, :width]
    state.clock[:] = old.due
    state.fourth[:], state.exemption[:] = fourth.mean(axis=1), exemption.max(axis=1)
    state.scores[:], state.scores[..., DESCENT:FIT] = recipe.floor, scores[:, None]

    sums, fits = state.curvatures.shape[1], state.responses.shape[1]
    if sums:
        hessian = np.eye(width) * np.sqrt(state.fourth / 5)[:, None]
        rounds = np.geomspace(min(old.due, _INHERITED_ROUNDS), 1, sums)[::-1, None]
        state.curvatures[:] = rounds * hessian[:, None, *np.tril_indices(width)]
        if fits:
            state.responses[:] = rounds * np.vecdot(hessian, x[:, None])[:, None]
    if reduction:
        state.reduction = reduction.init_at(x)
    return state
