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

_DIGITS = "epoch(try_strptime(try_cast({} AS BIGINT)::VARCHAR, '%s'))"
#: Dates that are written as numbers: the values that they may have, and their seconds since 1970.
_NUMERIC = {
    "spreadsheet days": (20_000, 80_000, "round(({} - 25569) * 86400, 3)"),
    "YYYYMM": (1800e2, 2201e2, _DIGITS % "%Y%m"),
    "YYYYMMDD": (1800e4, 2201e4, _DIGITS % "%Y%m%d"),
    "YYYYMMDDHH": (1800e6, 2201e6, _DIGITS % "%Y%m%d%H"),
    "YYYYMMDDHHMM": (1800e8, 2201e8, _DIGITS % "%Y%m%d%H%M"),
    "YYYYMMDDHHMMSS": (1800e10, 2201e10, _DIGITS % "%Y%m%d%H%M%S"),
    "Unix seconds": (3e8, 4e9, "{}"),
    "Unix milliseconds": (3e11, 4e12, "{} / 1e3"),
    "Unix microseconds": (3e14, 4e15, "{} / 1e6"),
    "Unix nanoseconds": (3e17, 4e18, "{} / 1e9"),
}
_DATE_WORDS = {"date", "dates", "datetime", "timestamp", "day", "datum", "fecha"}
#: These may name a duration or a count too, so the numbers must also be in order.
_CLOCK_WORDS = {"time", "ts", "dt", "utc", "unix", "unixtime", "epoch", "month", "period", "created"}
_QUARTERS = "quarters"

TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
#: What a cell looks like, and the formats that it may then have.
_SHAPES = {
    r"\d{4}[-/]\d\d?[-/]\d": [ISO, "%Y-%m-%d", "%Y/%m/%d"],
    r"\d{8}[T ]\d\d": ["%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d"],
    r"\d{4}[- ]?Q[1-4]$|Q[1-4][- /]?\d{4}$": [_QUARTERS],
    r"\d{4}-?W\d\d$": ["%G-W%V", "%GW%V"],
    r"\d{4}-?M\d\d?$": ["%YM%m", "%Y-M%m"],
    r"\d{4}[- ][A-Za-z]{3}": ["%Y %b", "%Y %B", "%Y-%b", "%Y-%b-%d"],
    r"[A-Za-z]{3}-\d\d$": ["%b-%Y", "%b-%d"],
    r"\d\d[A-Za-z]{3}\d{4}": ["%d%b%Y"],
    r"[A-Za-z]{3} [A-Za-z]{3} +\d": ["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %Y"],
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
    if spelling == _QUARTERS:
        year = f"regexp_replace({text}, '[- ]?Q[1-4][- /]?', '')"
        quarter = f"regexp_extract({text}, 'Q([1-4])', 1)"
        return f"epoch(try_strptime({year} || '-' || (3 * try_cast({quarter} AS INT) - 2), '%Y-%m'))"
    literals = ", ".join("'" + item.replace("'", "''") + "'" for item in variants(spelling))
    return f"epoch(try_strptime({text}, [{literals}]))"


def _words(name: str) -> set[str]:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return set() if words & {"to", "per"} else words


def variants(spelling: str) -> list[str]:
    """The strptime formats that count as this one."""
    days = [spelling.replace("%Y", "%y"), spelling] if re.search(r"\W%Y", spelling) else [spelling]
    if spelling in TIMES:
        formats = [spelling, *TIMES]
    elif re.search("%[HI]", spelling):
        formats = days
    else:
        times = [gap + time for gap in (" ", ", ") for time in TIMES]
        formats = [day + time for time in ("", *times, " %H:%M:%S %z", " %H:%M:%S GMT") for day in days]
    return formats


def spellings(text: str) -> list[str]:
    """The formats that a cell of this shape may have."""
    return [spelling for shape in _SHAPES if re.match(shape, text) for spelling in _SHAPES[shape]]


def says_date(name: str) -> bool:
    """Whether a column's name says that it holds dates. Sales to date and sales per day do not."""
    return _words(name) == {"time"} or bool(_words(name) & _DATE_WORDS)


def numeric_format(texts: Sequence[str], name: str, earlier: str | None, database: Any) -> str:
    """How these distinct numbers are dates, if the column's name or an earlier file says so; else ""."""
    sure = bool(earlier) or says_date(name)
    if not (sure or _words(name) & _CLOCK_WORDS):
        return ""
    try:
        values = np.array([float(text.replace(",", ".")) for text in texts])
    except ValueError:
        return ""
    if not sure and (len(values) < 10 or abs(np.sign(np.diff(values)).mean()) < 0.8):
        return ""
    for spelling in sorted(_NUMERIC, key=lambda spelling: spelling != earlier):
        low, high, _ = _NUMERIC[spelling]
        if not low <= values.min() <= values.max() <= high:
            continue
        if spelling == "spreadsheet days" and not (earlier or _words(name) & _DATE_WORDS):
            return ""  # a duration
        if not spelling.startswith("YYYY"):
            return spelling
        if not (values % 1).any() and _count(_parse(texts, spelling, database)) == len(texts):
            return spelling
    return ""


def look_like_dates(texts: Sequence[str], name: str) -> bool:
    """Whether a column that no format reads is named for dates, and has years or three numbers in a cell."""
    dated = [re.search(r"(?<!\d)(19|20)\d\d|\d\D+\d\d?\D+\d\d", text) for text in texts]
    return says_date(name) and all(dated)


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
