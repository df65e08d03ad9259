"""A portfolio's table has a column for each asset and a row for each time. Other layouts are refused."""

import re

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers.base import Reading, Rows, listed
from mpidooco.data.readers.dates import says_date
from mpidooco.errors import InputError
from mpidooco.text import fold

_WIDE = "A portfolio needs one table, with a column for each asset and a row for each date"
_QUOTES = {"open", "high", "low", "close", "bid", "ask"}
_COUNTS = {"volume", "vol", "turnover", "dividends", "splits", "change", "mcap", "year", "month", "weekday"}


def check_assets(
    names: list[str], cells: Array, rows: Rows, reading: Reading, where: str, files: int
) -> None:
    """Refuse columns that are no prices, unless ``--feature`` chose them, and assets that are chained."""
    if len(names) > 2 and all(re.match(r"\d{1,4}[-/.]\d\d?[-/.]\d\d", name) for name in names):
        raise InputError(f"{where} has a column for each date. {_WIDE}")
    if not reading.settings.feature:
        words = [set(re.findall(r"[^\W\d_]+", fold(name))) for name in names]
        doubts = [name for at, name in enumerate(names) if _is_no_price(name, words[at], cells[:, at])]
        quotes = [name for at, name in enumerate(names) if words[at] & _QUOTES]
        fields = set().union(*words) & {*_QUOTES, "adj"}
        paired = "close" in fields or fields >= {"high", "low"} or fields >= {"bid", "ask"}
        if paired and len({frozenset(each & fields) for each in words} - {frozenset()}) > 1:
            doubts = list(dict.fromkeys(quotes + doubts))
        if doubts := doubts or [names[at] for at in _one_asset(cells)]:
            raise InputError(
                f"{where}: not every column seems to be an asset of its own ({listed(doubts)}). "
                "Say which columns are assets with --feature, or leave the others out with --drop"
            )
    for name in reading.features if rows.times is None else []:
        if says_date(name) and reading.kinds.get(name) in ("category", "identifier"):
            raise InputError(
                f"{where}: the dates in {name!r} cannot be read, so the order of the rows is unknown. "
                "Give their format with --dates, or --drop them if the oldest row is first"
            )
    if rows.times is None and len(names) == 1 and not reading.site:
        labels = [name for name in reading.features if reading.kinds.get(name) == "category"]
        if files > 1 or labels:
            by = f"values of {labels[0]!r}" if labels else "files"
            raise InputError(f"{where} has one column of prices, so its {by} would be one asset. {_WIDE}")


def _is_no_price(name: str, words: set[str], values: Array) -> bool:
    """Whether the name says so, or the values are whole and count, as dates do, or leap, as volumes do."""
    values = values[~np.isnan(values)]
    if words & _COUNTS:
        return True
    if len(values) < 2 or (values % 1).any():
        return False
    changes = np.diff(values)
    counts = ((changes > 0).all() or (changes < 0).all()) and (len(values) >= 20 or values.min() > 1e7)
    size = np.median(values)
    return bool(says_date(name) or counts or (size >= 1000 and np.median(np.abs(changes)) > 0.1 * size))


def _one_asset(cells: Array) -> Array:
    """Three or more columns that keep together as they move, like a day's quotes under any names."""
    cells = cells[(cells > 0).all(axis=1)]
    if len(cells) < 40 or cells.shape[1] > 12:
        return np.empty(0, int)
    logs = np.log(cells)
    gaps = logs[:, :, None] - logs[:, None]
    together = (np.abs(gaps).mean(axis=0) < 0.1) & ~_wanders(gaps)
    return np.flatnonzero(_wanders(logs) & (together.sum(axis=0) >= 3))


def _wanders(values: Array) -> Array:
    return np.diff(values, axis=0).std(axis=0) < 0.8 * values.std(axis=0)


def check_dates(times: Array, numbers: Array, reading: Reading, where: str) -> None:
    """Refuse times that go back, or that often repeat. The first is that of the row before ``numbers``."""
    changes, column = np.diff(times), reading.time or reading.clock
    finer = (
        fold(column) == "year" or list(reading.kinds.values()).count("date") > 1
    )  # a time of day beside it
    if not finer and (changes == 0).mean() > 0.25:
        row = numbers[np.argmax(changes == 0)] + 1
        raise InputError(f"{where}, row {row}: the times in {column!r} repeat. {_WIDE}")
    for at in np.flatnonzero(changes < 0)[:1]:
        raise InputError(
            f"{where}, row {numbers[at] + 1}: the times in {column!r} go back. {_WIDE}. "
            "If this is one, --time sorts its rows"
        )
