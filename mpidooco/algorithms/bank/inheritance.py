"""A bank that begins where another run ended."""

import numpy as np

from mpidooco.algorithms.bank.mixing import GUARDED
from mpidooco.algorithms.bank.recipe import FIT, Recipe
from mpidooco.algorithms.base import Start, symmetric
from mpidooco.algorithms.reduction.algorithm import Reduction
from mpidooco.arrays import State

_LEAD = 20.0  # in losses of a row


def begin_at(state: State, start: Start, reduction: Reduction | None, recipe: Recipe, ageing: float) -> None:
    """Fill a fresh state: every expert is at the model, and the slowest one has the weight.

    The two slow fits also take on its sums. They are raised by the ``ageing`` that they will undergo.
    """
    x, fits = start.x, state.responses.shape[1]
    state.x[:], state.centre[:], state.points[:], state.descents[:] = x, x, x[:, None], x[:, None]
    state.scores[:] = recipe.floor
    state.scores[..., FIT + fits - 1 if fits else state.descents.shape[1]] = 0.0
    # The guard begins as if the slowest expert had been ahead, or one lucky row would decide.
    lead = _LEAD * abs(start.loss)
    state.variation += lead**2
    state.regrets[:, GUARDED.index("slowest fit")] = lead
    if start.curvature is not None and state.curvatures.size:
        state.curvatures[:, -2:] = start.curvature[:, None]
        state.curvatures[:, -1] *= ageing
        if fits:
            state.responses[:] = np.vecdot(symmetric(state.curvatures), x[:, None, None])
    if reduction:
        state.reduction = reduction.init_at(x)
