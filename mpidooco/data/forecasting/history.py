"""Features from a site's own earlier targets.

Each is a guess at the change from the last value, so weights of 0 repeat that value. Each is divided by the
site's usual change over the horizon, so sites of any level and size can share their weights.
"""

import math

import numpy as np

from mpidooco.arrays import Array, lean_kernel
from mpidooco.data.forecasting.screening import SETTLED
from mpidooco.data.forecasting.seasons import SEASONS

#: The rates of the recent means. The long ones follow the first rounds closely, and end at ``SLOW``.
RATES = 0.3, 0.04
SLOW = 0.002
_FEWEST = 3  # rows before the model has any say
_FEW_CYCLES, _CYCLES = 5, 40
_KEPT = 50  # the rows that the means still count for after a break
_LIMIT = 10.0  # on a feature or a change, in multiples of its usual size

# What is known of a site.
# SINCE counts the rows from the round of the latest BREAK of level, at which it JUMPED so far.
SEEN, LAST, WHEN, MEAN, SPREAD, USUAL, DRIFT, SINCE, BREAK, JUMPED = range(10)
# The OVERALL mean is of so many ROWS, and has that DEVIATION. It restarts only when the EXCESS grows large.
OVERALL, ROWS, DEVIATION, EXCESS, RECENT = range(10, 15)
# What is written for each round, beside the features: the last value; the scale of the forecast, which is
# its staleness times the usual change; and the round's target less that a horizon before, and less the mean;
# that mean, a little raised so that counts never have one of 0; and the jump of a break within the horizon.
OFFSET, SCALE, STALENESS, UNIT, CHANGE, LEVEL, TYPICAL, JUMP = range(8)
_PER_SEASON = (
    "last cycle's change",
    "recent cycles' change",
    "mean change",
    "mean level",
    "lag 1",
    "recent mean",
)


def names(lags: list[int], automatic: bool) -> list[str]:
    found = ["(intercept)", "long mean", *(f"lag {lag}" for lag in lags)]
    found += [f"season 1 {wave} {k}" for k in (1, 2) for wave in ("sine", "cosine")]
    if automatic:
        found += ["drift", *(f"mean at rate {rate}" for rate in RATES)]
        found += ["overall mean", "distance from the overall mean", "overall deviation"]
        found += [f"season {s + 1} {name}" for s in range(SEASONS) for name in _PER_SEASON]
    return found


def fresh(sites: int, lags: list[int], ahead: int, depth: int, width: int) -> dict[str, Array]:
    return {
        "known": np.zeros((sites, RECENT + len(RATES) + len(lags))),
        "filled": np.zeros((sites, max([ahead, *lags]) + 1)),  # a ring of the last values
        "past": np.zeros((sites, depth, 3)),  # a ring of: whether seen, the target, and its recent mean
        "sizes": np.zeros((sites, width, 2)),  # of each feature: its usual size, and how often it was not 0
    }


@lean_kernel
def advance(
    ahead: int, lags: Array, known: Array, filled: Array, past: Array, sizes: Array, start: int,
    values: Array, breaks: Array, lengths: Array, features: Array, units: Array,
) -> None:  # fmt: skip
    """Take in ``values[rounds, m]``, and after each round write the features for the one ``ahead``."""
    for i in range(values.shape[1]):
        site = known[i]
        for k in range(len(values)):
            now, y, out, unit = start + k, values[k, i], features[k, i], units[k, i]
            unit[CHANGE] = unit[LEVEL] = math.nan
            if not math.isnan(y):
                if breaks[k, i]:
                    _level_with(site, filled[i], now - 1)
                _see(ahead, lags, site, filled[i], now, y, unit)
            unit[TYPICAL] = site[MEAN] + 1 / (site[SEEN] + 1)
            unit[JUMP] = site[JUMPED] if now - ahead < site[BREAK] - 1 else 0.0
            slot = past[i, now % past.shape[1]]
            slot[0], slot[1], slot[2] = not math.isnan(y), site[LAST], site[RECENT]
            filled[i, now % filled.shape[1]] = site[LAST]
            unit[OFFSET], unit[STALENESS] = site[LAST] if site[SEEN] else math.nan, 1.0
            if site[USUAL]:  # after a gap the last value is further off, but no more than any earlier one
                most = max(1.5 * site[SPREAD] / site[USUAL], 1.0)
                unit[STALENESS] = min(math.sqrt(1 + (now - site[WHEN]) / ahead), most)
            unit[UNIT] = site[USUAL] if site[SEEN] >= _FEWEST else 0.0
            unit[SCALE] = unit[STALENESS] * site[USUAL] or 0.1 * abs(site[LAST]) or 1.0
            if unit[UNIT]:
                _write(ahead, len(lags), site, past[i], now, lengths[k, i], out[: sizes.shape[1]])
                for j in range(sizes.shape[1]):
                    out[j] = _limited(out[j], sizes[i, j]) / unit[SCALE]


@lean_kernel
def _level_with(site: Array, filled: Array, when: int) -> None:
    """Add the jump of round ``when`` to the values and means before it, so that no change or lag spans it."""
    jump = filled[when % len(filled)] - filled[(when - 1) % len(filled)]
    for back in range(1, len(filled)):
        filled[(when - back) % len(filled)] += jump
    site[MEAN] += (1 - max(2 / (site[SINCE] + 1), SLOW)) * jump
    for j in range(len(RATES)):
        site[RECENT + j] += (1 - max(RATES[j], 1 / site[SINCE])) * jump
    site[SINCE], site[BREAK], site[JUMPED] = min(site[SINCE], _KEPT), when + 1, jump


@lean_kernel
def _see(ahead: int, lags: Array, site: Array, filled: Array, now: int, y: float, unit: Array) -> None:
    if not site[SEEN]:
        for j in range(len(filled)):
            filled[j] = y
    else:
        rate, change = max(2 / (site[SEEN] + 1), SLOW), y - filled[(now - ahead) % len(filled)]
        change *= math.sqrt(max(ahead / site[SEEN], 1.0))
        if site[SEEN] > SETTLED and site[USUAL]:
            most = max(_LIMIT, 0.1 / rate) * site[USUAL]
            change = min(max(change, -most), most)
        site[USUAL] += rate * (abs(change) - site[USUAL])
        site[DRIFT] += rate * (change - site[DRIFT])
        site[SPREAD] += rate * (abs(y - site[MEAN]) - site[SPREAD]) if site[SINCE] else 0.0
        unit[CHANGE], unit[LEVEL] = change, y - site[MEAN]
    _see_overall(site, y)
    site[SINCE] += 1
    site[MEAN] += max(2 / (site[SINCE] + 1), SLOW) * (y - site[MEAN])
    for j in range(len(RATES)):
        site[RECENT + j] += max(RATES[j], 1 / site[SINCE]) * (y - site[RECENT + j])
    for j in range(len(lags)):
        site[RECENT + len(RATES) + j] = filled[(now - lags[j]) % len(filled)]
    site[SEEN], site[LAST], site[WHEN] = site[SEEN] + 1, y, now


@lean_kernel
def _see_overall(site: Array, y: float) -> None:
    """A spell far from the mean is an episode, until its squares outweigh those of all rows before it."""
    away = abs(y - site[OVERALL]) if site[ROWS] else 0.0
    if site[SEEN] > SETTLED and site[DEVIATION]:
        site[EXCESS] = max(site[EXCESS] + min(away / site[DEVIATION], 100.0) ** 2 - 9, 0.0)
        away = min(away, _LIMIT * site[DEVIATION])
    if site[EXCESS] > 2 * site[ROWS] + 200:
        site[OVERALL], site[ROWS], site[EXCESS], away = site[MEAN], _KEPT, 0.0, 0.0
    site[ROWS] += 1
    site[OVERALL] += (y - site[OVERALL]) / site[ROWS]
    site[DEVIATION] += (away - site[DEVIATION]) / (site[SEEN] + 1)


@lean_kernel
def _write(ahead: int, lags: int, site: Array, past: Array, now: int, lengths: Array, out: Array) -> None:
    """The features in the target's units, in the order of :func:`names`."""
    last, at = site[LAST], 2 + lags
    out[0], out[1] = site[USUAL], site[MEAN] - last
    for j in range(lags):
        out[2 + j] = site[RECENT + len(RATES) + j] - last
    for k in range(2 if lengths[0] else 0):
        angle = 2 * math.pi * (k + 1) * ((now + ahead) % lengths[0]) / lengths[0]
        if 2 * (k + 1) <= lengths[0]:
            out[at + 2 * k] = site[USUAL] * math.sin(angle) if 2 * (k + 1) < lengths[0] else 0.0
            out[at + 2 * k + 1] = site[USUAL] * math.cos(angle)
    at += 4
    if at == len(out):
        return
    out[at] = site[DRIFT]
    for j in range(len(RATES)):
        out[at + 1 + j] = site[RECENT + j] - last
    at += 1 + len(RATES)
    out[at], out[at + 1], out[at + 2] = site[OVERALL] - last, abs(site[OVERALL] - last), site[DEVIATION]
    for s in range(len(lengths)):
        if lengths[s]:
            own = out[at + 3 + s * len(_PER_SEASON) :]
            _cycles(site, past, now, now + ahead, int(lengths[s]), own)


@lean_kernel
def _cycles(site: Array, past: Array, now: int, then: int, length: int, out: Array) -> None:
    """What earlier cycles did between the phases of the last value and of the round ``then``."""
    depth, when, count = len(past), int(site[WHEN]), 0
    back = -((when - then) // length) * length
    while count < _CYCLES and when - back > max(now - depth + 1, 0):
        before, origin, end = (
            past[(when - back - 1) % depth],
            past[(when - back) % depth],
            past[(then - back) % depth],
        )
        broken = when - back - 1 <= site[BREAK] <= then - back + 1 and site[BREAK] > 0
        # A cycle from before a break is moved to today's level, by the recent means then and now.
        level = site[LAST] + (0.0 if when - back >= site[BREAK] else origin[2] - site[RECENT])
        back += length
        if origin[0] and end[0] and not broken:
            count += 1
            change = end[1] - origin[1]
            out[0] = change if count == 1 else out[0]
            out[1] += (change - out[1]) / count if count <= _FEW_CYCLES else 0.0
            out[2] += (change - out[2]) / count
            out[3] += (end[1] - level - out[3]) / count
            out[4] += ((before[1] - origin[1] if before[0] else 0.0) - out[4]) / count
            out[5] += (origin[2] - origin[1] - out[5]) / count


@lean_kernel
def _limited(value: float, size: Array) -> float:
    if size[1] >= SETTLED:
        value = min(max(value, -_LIMIT * size[0]), _LIMIT * size[0])
    if value:
        size[1] += 1
        size[0] += max(2 / (size[1] + 1), 10 * SLOW) * (abs(value) - size[0])
    return value
