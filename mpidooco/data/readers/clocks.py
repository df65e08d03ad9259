"""Which column of a table tells the order of its rows in time, and which way they run."""

from pathlib import Path

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers import dates
from mpidooco.data.readers.cells import Cells
from mpidooco.errors import InputError
from mpidooco.text import fold

_YEARS = {"year", "yr", "yyyy", "jahr", "année", "año", "ano", "anno"}
#: Columns that refine a year, and about how many of each it has.
_PARTS = {"quarter": 5, "month": 13, "week": 54, "day": 13 * 32, "hour": 13 * 32 * 25}


def candidates(columns: dict[str, Cells]) -> dict[str, str]:
    """Expressions for the times in each column of dates or years. A time of day alone tells no order."""
    names = {cell: fold(each.name) for cell, each in columns.items() if each.name != each.reading.target}
    parts = {name: cell for cell, name in names.items() if name in _PARTS}
    if "month" in parts:
        parts = {name: cell for name, cell in parts.items() if name not in ("quarter", "week")}
    else:
        parts = {name: parts[name] for name in ("quarter", "week") if name in parts}
    number = "try_cast({}::VARCHAR AS DOUBLE)".format
    finer = "".join(f" + coalesce({number(cell)} / {_PARTS[name]}, 0)" for name, cell in parts.items())
    found = {}
    for cell, column in columns.items():
        if column.format and column.format not in dates.TIMES:
            found[cell] = dates.sql(cell, column.format)
        elif names.get(cell) in _YEARS or (names.get(cell), column.kind) == ("date", "number"):
            found[cell] = number(cell) + finer
    return found


def steps(times: Array, sites: Array | None = None) -> Array:
    """How often the time rises, and how often it falls, from one of a site's rows to the next."""
    if sites is None:
        changes = np.diff(times[np.isfinite(times)])
    else:
        order = np.flatnonzero(np.isfinite(times))
        order = order[np.argsort(sites[order], kind="stable")]
        changes = np.diff(times[order])[np.diff(sites[order]) == 0]
    return np.array([(changes > 0).sum(), (changes < 0).sum()])


def descends(counts: Array) -> bool:
    """Whether four in five of these :func:`steps` fall. The others may start the next shop or ticker."""
    return bool(counts[1] > 0 and counts[1] >= 4 * counts[0])


def choose_clock(names: list[str], times: list[Array], path: Path) -> int:
    """The place of the column whose dates most nearly run one way."""
    counts = np.array([steps(each) for each in times])
    long = counts.sum(axis=1) >= 5
    falling, rising = ([at for at in np.flatnonzero(long) if descends(counts[at, ::way])] for way in (1, -1))
    if falling and rising:
        raise InputError(
            f"{path}: the dates in {names[falling[0]]!r} descend, but those in {names[rising[0]]!r} ascend. "
            "Say with --time which to follow"
        )
    return int(np.argmax(np.abs(counts[:, 0] - counts[:, 1]) / (counts.sum(axis=1) + 2)))
