"""A site's wild targets, and its breaks of level, each judged by the rows up to it."""

import math

from mpidooco.arrays import Array, lean_kernel

SETTLED = 16  # rows before any is judged
#: A target is wild this many times the range so far outside it. One that is all nines is so much sooner.
_FAR, _FAR_FOR_NINES = 50.0, 3.0
#: A break is a jump of this many root mean square steps, to that many deviations from the mean, that stays.
_JUMP, _AWAY = 5.0, 3.0
_SLOW = 0.002

# A site's columns. OUTLIER is the latest wild value, and STUCK how often running it has come again.
SEEN, LOW, HIGH, OUTLIERS, OUTLIER, STUCK, LAST, JUMP, STEPS, MEAN, VARIANCE = range(11)
COLUMNS = 11


@lean_kernel
def screen(screening: Array, values: Array, breaks: Array) -> None:
    """Blank the wild ones of ``values[rounds, m]``, and mark the rounds that confirm a break."""
    for i in range(values.shape[1]):
        for k in range(len(values)):
            if math.isnan(values[k, i]) or _wild(screening[i], values[k, i]):
                values[k, i] = math.nan
            else:
                breaks[k, i] = _confirms_break(screening[i], values[k, i])


@lean_kernel
def _wild(site: Array, y: float) -> bool:
    """A second value like a wild one is real. The same whole number is a mark, unless 0 or lasting."""
    low, high, before = site[LOW], site[HIGH], site[OUTLIER]
    site[STUCK] = site[STUCK] + 1 if y == before else 0
    nines = abs(y) == 10.0 ** round(math.log10(abs(y) + 1)) - 1 and abs(y) > 9
    if (
        site[SEEN] >= SETTLED
        and max(low - y, y - high) > (_FAR_FOR_NINES if nines else _FAR) * (high - low) > 0
    ):
        edge = high if y > high else low
        alike = site[OUTLIERS] > 0 and 1 / 8 < (before - edge) / (y - edge) < 8
        site[OUTLIERS], site[OUTLIER] = site[OUTLIERS] + 1, y
        if nines or not alike or (y == before == y // 1 != 0 and site[STUCK] < SETTLED):
            return True
    site[LOW], site[HIGH] = (min(low, y), max(high, y)) if site[SEEN] else (y, y)
    return False


@lean_kernel
def _confirms_break(site: Array, y: float) -> bool:
    if not site[SEEN]:
        site[LAST] = site[MEAN] = y
    step, away = y - site[LAST], y - site[MEAN]
    confirmed = abs(step) < abs(site[JUMP]) / 3
    jumped = step**2 > _JUMP**2 * site[STEPS] and away**2 > _AWAY**2 * site[VARIANCE]
    site[JUMP], site[LAST] = step if jumped and site[SEEN] >= SETTLED else 0.0, y
    site[SEEN] += 1
    rate = max(2 / (site[SEEN] + 1), _SLOW)
    site[STEPS] += rate * (step**2 - site[STEPS])
    site[VARIANCE] += rate * (away**2 - site[VARIANCE])
    site[MEAN] = y if confirmed else site[MEAN] + rate * away
    return confirmed
