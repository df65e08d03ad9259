"""Dates and times of day: how they are spelled, and the calendar fields that become features."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError

DAY = 86_400
ISO = "ISO 8601"
FIELDS = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
}

#: Dates that are written as numbers: the values that they may have, and their seconds since 1970.
_NUMERIC = {
    "spreadsheet days": (20_000, 80_000, "round(({} - 25569) * 86400, 3)"),
    "YYYYMMDD": (1800_01_01, 2200_12_31, "epoch(try_strptime(try_cast({} AS BIGINT)::VARCHAR, '%Y%m%d'))"),
    "Unix seconds": (3e8, 4e9, "{}"),
    "Unix milliseconds": (3e11, 4e12, "{} / 1000"),
}
_DATE_WORDS = {"date", "dates", "datetime", "timestamp", "day", "datum", "fecha"}

TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
#: What a cell looks like, and the formats that it may then have.
_SHAPES = {
    r"\d{4}[-/]\d\d?[-/]\d": [ISO],
    r"\d{4}\.\d\d?\.\d": ["%Y.%m.%d"],
    r"\d{4}-\d\d$": ["%Y-%m"],
    r"\d{4}/\d\d$": ["%Y/%m"],
    r"\d\d?/\d{4}$": ["%m/%Y"],
    r"[A-Za-z]{3,9}[ -]\d{4}$": ["%b %Y", "%B %Y", "%b-%Y"],
    r"[A-Za-z]{3,9}, \w": ["%a, %d %b %Y", "%a, %b %d, %Y", "%A, %B %d, %Y", "%A, %d %B %Y"],
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?-\d\d?-\d\d": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?\.\d\d?\.\d\d": ["%d.%m.%Y", "%H.%M.%S"],
    r"\d\d?[- ][A-Za-z]{3,9}[- ]\d\d": ["%d %b %Y", "%d-%b-%Y", "%d %B %Y"],
    r"[A-Za-z]{3,9} \d\d?,? \d{4}": ["%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"],
    r"\d\d?:\d\d": ["%H:%M"],
}


def sql(cell: str, spelling: str) -> str:
    """Seconds since 1970 in UTC, or NULL. A date may have a two-digit year, and a time after it."""
    text = f"trim({cell}::VARCHAR)"
    if spelling in _NUMERIC:
        return _NUMERIC[spelling][2].format(f"try_cast(replace({text}, ',', '.') AS DOUBLE)")
    if spelling == ISO:
        return f"epoch(try_cast({text} AS TIMESTAMPTZ))"
    days = [spelling.replace("%Y", "%y"), spelling] if re.search(r"\W%Y", spelling) else [spelling]
    if spelling in TIMES:
        formats = [spelling, *TIMES]
    elif re.search("%[HI]", spelling):
        formats = days
    else:
        formats = [day + time for time in ("", *(f" {time}" for time in TIMES)) for day in days]
    literals = ", ".join("'" + item.replace("'", "''") + "'" for item in formats)
    return f"epoch(try_strptime({text}, [{literals}]))"


def says_date(name: str) -> bool:
    """Whether a column's name says that it holds dates. Sales to date and sales per day do not."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return words == {"time"} or bool(words & _DATE_WORDS and not words & {"to", "per"})


def numeric_format(texts: Sequence[str], name: str) -> str:
    """How these numbers are dates, if the column's name says that they are; else ""."""
    try:
        values = np.array([float(text.replace(",", ".")) for text in texts] if says_date(name) else [0])
    except ValueError:
        return ""
    for spelling, (low, high, _) in _NUMERIC.items():
        if low <= values.min() and values.max() <= high:
            days, months = values % 100, values // 100 % 100
            impossible = (days < 1) | (days > 31) | (days % 1 > 0) | (months < 1) | (months > 12)
            duration = spelling == "spreadsheet days" and name.lower() == "time"
            return "" if duration or (spelling == "YYYYMMDD" and impossible.any()) else spelling
    return ""


def choose_format(
    texts: Sequence[str], given: str | None, earlier: str | None, database: Any, strict: bool
) -> str:
    """The format that reads most of these distinct texts, or "" if they are not dates."""
    if given and 2 * _count(_parse(texts, given, database)) > len(texts):
        return given
    probes = [texts[0].strip(), texts[len(texts) // 2].strip(), texts[-1].strip()]
    shapes = [shape for shape in _SHAPES if any(re.match(shape, probe) for probe in probes)]
    parsed = {spelling: _parse(texts, spelling, database) for shape in shapes for spelling in _SHAPES[shape]}
    most = max(map(_count, parsed.values()), default=0)
    if 2 * most < len(texts):
        return ""
    best, *rivals = (spelling for spelling in parsed if _count(parsed[spelling]) == most)
    if earlier and earlier in rivals:
        return earlier
    for rival in rivals:
        if strict and parsed[rival] != parsed[best] and best != earlier:
            raise InputError(
                f"{probes[1]!r} can be read in two ways: pass --dates '{best}' or --dates '{rival}'"
            )
    return best


def _parse(texts: Sequence[str], spelling: str, database: Any) -> list[tuple[float | None]]:
    import duckdb

    query = f"SELECT {sql('cell', spelling)} FROM unnest(string_split(?, chr(31))) AS cells(cell)"
    try:
        return database.execute(query, ["\x1f".join(texts)]).fetchall()
    except duckdb.Error as error:
        raise InputError(f"bad --dates {spelling!r}: {str(error).splitlines()[0]}") from None


def _count(parsed: list[tuple[float | None]]) -> int:
    return sum(value is not None for (value,) in parsed)


def calendar_field(seconds: Array, field: str) -> Array:
    """The hour, weekday or month, counted from 0; NaN stays NaN."""
    whole = np.floor(np.nan_to_num(seconds)).astype(np.int64)
    if field == "month":
        values = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    else:
        values = whole // 3600 % 24 if field == "hour" else (whole // DAY + 3) % 7
    return np.where(np.isnan(seconds), np.nan, values)
