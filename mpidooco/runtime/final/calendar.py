"""Date features that the saved model should do without.

Where errors wander, as with the weather, a trend or a month that has come only once fits the wandering. That
helps the next round and harms next week. Such features are taken out, and the others make up for them.
"""

import math

import numpy as np

from mpidooco.algorithms.base import symmetric
from mpidooco.arrays import Array
from mpidooco.data.encoding.features import Tabular
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.readers.dates import DAY

#: The days of data from which each kind of feature is trusted.
_NEEDED = {"month": 720, "trend": 720, "weekday": 140}
#: Errors wander if their sums over stretches have this many times the variance of independent ones.
WANDERING = 3.0
#: Groups of encoded features, each with whether it spans too few days.
Groups = list[tuple[list[int], bool]]


def unproven(saved: Saved | None) -> Groups:
    """The months and the trends that span too few days, and the weekdays."""
    if not saved or not isinstance(table := saved.encoding, Tabular):
        return []
    groups: dict[str, list[int]] = {kind: [] for kind in _NEEDED}
    days = {
        at: math.sqrt(12) * sd / DAY
        for at, sd in zip(table.numbers, table.scale, strict=True)
        if at in table.dates
    }
    if not saved.decorrelation:  # which mixes a trend into the other numbers
        groups["trend"] = [table.numbers.index(at) for at in days if 1 < days[at] < _NEEDED["trend"]]
    weekdays: list[int] = []
    longest, end = max(days.values(), default=math.inf), table.width
    for levels in reversed(table.levels):
        cycle = {7: "weekday", 12: "month"}.get(len(levels.codes)) if levels.column in table.numbers else None
        if (kind := levels.field or cycle) in groups and days.get(levels.column, longest) < _NEEDED[kind]:
            groups[kind] += range(end - len(levels.codes), end)
        elif kind == "weekday":
            weekdays += range(end - len(levels.codes), end)
        end -= len(levels.codes)
    return [(group, group is not weekdays) for group in (*groups.values(), weekdays) if group]


def needless(x: Array, curvature: Array, groups: Groups, loss: float, rows: float) -> list[int]:
    """The features of the groups, but for a group without which the summed ``loss`` would double.

    One that spans enough days need only pass Akaike's test, for so many independent ``rows``.
    """
    hessian, left_out = symmetric(curvature), list[int]()
    for group, young in groups:
        before, after = (without(x, curvature, left_out + more) - x for more in ([], group))
        chance = 1.0 if young else min(2 * (len(group) - 1) / rows, 1.0)
        if (after @ hessian @ after - before @ hessian @ before) / 2 < chance * loss:
            left_out += group
    return left_out


def without(x: Array, curvature: Array, left_out: list[int]) -> Array:
    """The nearest models to ``x[..., d]``, in the Hessian's metric, that give these features no weight."""
    if not left_out:
        return x
    hessian, kept, found = symmetric(curvature), np.setdiff1d(range(x.shape[-1]), left_out), np.zeros(x.shape)
    shift = np.linalg.lstsq(
        hessian[np.ix_(kept, kept)], hessian[np.ix_(kept, np.array(left_out))] @ x[..., left_out].T, 1e-9
    )[0]
    found[..., kept] = x[..., kept] + shift.T
    return found
