"""Where a text table starts and ends, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from mpidooco.data.readers.cells import MISSING_NUMBER, is_number
from mpidooco.text import fold

Row = list[str]
_TOTALS = ("total", "totals", "grand total", "sum", "all", "gesamt", "summe")


def used(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not blank."""
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def find_header(rows: list[Row], known: set[str]) -> tuple[int, bool]:
    """Which row the table starts with, and whether that is a header. Titles are narrower than the table."""
    usual = Counter(map(used, rows)).most_common(1)[0][0]
    wide = [at for at, cells in enumerate(rows) if used(cells) >= usual]
    naming = [at for at in [*wide, *range(wide[0])] if known and known <= set(map(fold, rows[at]))]
    if naming:  # a comment may name a column too, but numpy writes its header as one
        return min(naming, key=lambda at: rows[at][0].startswith("#")), True
    if known and all(re.fullmatch(r"column\d+", name) for name in known):
        return wide[0], False
    return wide[0], len(wide) == 1 or _is_header(rows[wide[0]], rows[wide[1]])


def _is_header(first: Row, second: Row) -> bool:
    """False where the first row has numbers in the same places as the second, other than 0, 1, 2..."""
    with suppress(ValueError):
        if [int(cell) for cell in first if cell] == list(range(len(list(filter(None, first))))):
            return True
    pairs = [
        (is_number(a), is_number(b)) for a, b in zip(first, second, strict=False) if a.strip() and b.strip()
    ]
    return not any(a for a, _ in pairs) or any(b and not a for a, b in pairs)


def recurs(first: Row, rows: list[Row]) -> bool:
    """Whether each cell of a row comes again in its column, in rows without numbers. Names do not."""
    again = (any(row[at : at + 1] == [cell] for row in rows) for at, cell in enumerate(first))
    return len(first) > 1 and all(again) and not any(map(is_number, rows[0]))


def has_units(rows: list[Row]) -> bool:
    """Whether the first of these rows has no number, but words above two or more columns of numbers."""
    if len(rows) < 3 or any(is_number(cell) or cell.strip()[:2].isdigit() for cell in rows[0]):
        return False
    columns = zip(*rows[:3], strict=False)
    return (
        sum(fold(unit) not in MISSING_NUMBER and all(map(is_number, below)) for unit, *below in columns) > 1
    )


def two_level_header(rows: list[Row]) -> Row | None:
    """The names, if the rows open as pandas saves columns of two levels: the levels, then the index's name.

    Price downloads look so, with a field and a ticker. A level that is the same throughout is left out.
    """
    if len(rows) < 4 or used(rows[2]) != 1 or not len(rows[0]) == len(rows[1]) == used(rows[1]) > 1:
        return None
    levels = [[cell.strip() for cell in row[1:]] for row in rows[:2]]
    worded = not any(map(is_number, [*levels[0], *levels[1], rows[2][0]]))
    if not (worded and all(levels[0]) and any(map(is_number, rows[3][1:])) and len(rows[2]) > 1):
        return None
    telling = [level for level in levels if len(set(level)) > 1] or levels[:1]
    return [rows[2][0].strip(), *map(" ".join, zip(*telling, strict=True))]


def has_row_names(header: Row, rows: list[Row]) -> bool:
    """Whether each row starts with a name of its own that the header has no cell for, as R writes them."""
    longer = all(len(cells) == len(header) + 1 for cells in rows) and any(cells[-1].strip() for cells in rows)
    return longer and len({cells[0] for cells in rows}) == len(rows) > 2


def is_footer(cells: Row, example: Row, text: str) -> bool:
    """Whether one of the last lines of ``text`` is an end mark, a note or a total, and no row like this."""
    first = cells[0].strip()
    if fold(first).rstrip(":") in _TOTALS:
        return text.count(first) == 1
    if re.match(r"(?i)(sources?|notes?) ?:|©", first) and used(cells) < used(example):
        return True
    if any(map(is_number, cells)) or fold(first) in MISSING_NUMBER or len(example) < 2:
        return False
    padded = used(cells) == 1 and example[0].strip()[:1].isdigit() and not first[0].isdigit()
    return padded or len(cells) < used(example)
