"""Which column of a table tells the order of its rows in time, and which way they run."""

from pathlib import Path

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers import dates
from mpidooco.data.readers.cells import Cells
from mpidooco.errors import InputError
from mpidooco.text import fold


def candidate(cell: str, column: Cells) -> str | None:
    """An expression for the times in a column of dates or years. A time of day alone tells no order."""
    if column.format and column.format not in dates.TIMES:
        return dates.sql(cell, column.format)
    if fold(column.name) == "year" and column.name != column.reading.target:
        return f"try_cast({cell}::VARCHAR AS DOUBLE)"
    return None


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
