"""Features from the other columns, each as a site last knew it.

Every column gives two, whatever it holds, so that no later cell can change the size of the model.
"""

import math

import numpy as np

from mpidooco.arrays import Array, lean_kernel
from mpidooco.data.forecasting.history import CHANGE, LEVEL, SCALE, SLOW, UNIT

#: A site tells apart this many categories of a column, the first that it sees.
CATEGORIES = 128
_LIMIT = 6.0  # in mean deviations
_PRIOR = 5.0  # the rows' worth of doubt that a category matters
SEEN, MEAN, SPREAD, RECENT, LAST = range(5)


def names(numbers: list[str], categories: list[str]) -> list[str]:
    found = [f"{name} {kind}" for name in numbers for kind in ("level", "change")]
    return found + [f"{name} mean {kind}" for name in categories for kind in ("level", "change")]


def fresh(sites: int, numbers: int, categories: int, ahead: int) -> dict[str, Array]:
    return {
        "numbers": np.zeros((sites, numbers, 5)),
        "waiting": np.full(
            (sites, categories, ahead), np.nan
        ),  # a ring of the codes whose outcome is to come
        "outcomes": np.zeros((sites, categories, CATEGORIES, 4)),  # a code, its rows, and the two means
    }


@lean_kernel
def of_numbers(ahead: int, numbers: Array, cells: Array, units: Array, features: Array) -> None:
    """A column's distance from its long mean and from its mean over the horizon, in its mean deviations."""
    for i in range(len(numbers)):
        for k in range(len(cells)):
            for c in range(numbers.shape[1]):
                own, x = numbers[i, c], cells[k, i, c]
                if math.isnan(x):
                    x = own[LAST]
                    recent = x
                else:
                    if not own[SEEN]:
                        own[MEAN] = own[RECENT] = x
                    own[SEEN] += 1
                    rate, recent = max(2 / (own[SEEN] + 1), SLOW), own[RECENT]
                    if own[SEEN] > 16 and own[SPREAD]:
                        most = max(_LIMIT, 0.1 / rate) * own[SPREAD]
                        x = min(max(x, own[MEAN] - most), own[MEAN] + most)
                    own[SPREAD] += rate * (abs(x - own[MEAN]) - own[SPREAD])
                    own[MEAN] += rate * (x - own[MEAN])
                    own[RECENT], own[LAST] = recent + (x - recent) / ahead, x
                if own[SPREAD] > 1e-12 * abs(own[MEAN]):
                    share = units[k, i, UNIT] / units[k, i, SCALE]
                    features[k, i, 2 * c] = share * min(max((x - own[MEAN]) / own[SPREAD], -_LIMIT), _LIMIT)
                    features[k, i, 2 * c + 1] = share * min(max((x - recent) / own[SPREAD], -_LIMIT), _LIMIT)


@lean_kernel
def of_categories(
    waiting: Array, outcomes: Array, start: int, cells: Array, units: Array, features: Array
) -> None:
    """The target's mean level, and its mean change, a horizon after the rows that had the same category."""
    for i in range(len(waiting)):
        for k in range(len(cells)):
            unit, slot = units[k, i], (start + k) % waiting.shape[2]
            for c in range(waiting.shape[1]):
                table = outcomes[i, c]
                place = _place(table, waiting[i, c, slot])
                if place >= 0 and not math.isnan(unit[CHANGE]):
                    own = table[place]
                    own[0], own[1] = waiting[i, c, slot], own[1] + 1
                    rate = max(1 / (own[1] + _PRIOR), SLOW)
                    own[2] += rate * (unit[LEVEL] - own[2])
                    own[3] += rate * (unit[CHANGE] - own[3])
                waiting[i, c, slot] = cells[k, i, c]
                place = _place(table, cells[k, i, c])
                if place >= 0 and unit[UNIT]:
                    features[k, i, 2 * c] = table[place, 2] / unit[SCALE]
                    features[k, i, 2 * c + 1] = table[place, 3] / unit[SCALE]


@lean_kernel
def _place(table: Array, code: float) -> int:
    """The code's row, or else the first free one; -1 if there is none, or no code."""
    if not math.isnan(code):
        for place in range(len(table)):
            if not table[place, 1] or table[place, 0] == code:
                return place
    return -1
