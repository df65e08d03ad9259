"""CSV and its relatives: where the table starts, what separates its cells, and which line a row is on."""

import csv
import io
import re
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from mpidooco.data.readers.base import Reading, fold
from mpidooco.data.readers.cells import is_number
from mpidooco.data.readers.files import BLOCK_CHARACTERS, MAX_LINE, scratch_errors, text_blocks
from mpidooco.data.readers.tables import Block, TableReader
from mpidooco.errors import InputError

#: Every query costs time for each column, so a wide table comes in larger blocks.
COLUMN_CHARACTERS = 2000

Record = tuple[int, int, list[str]]  # the lines before it, the lines up to its end, and its cells


class DelimitedReader(TableReader):
    """``head`` is the start of the file. ``known`` names columns that the header should have."""

    def __init__(self, path: Path, head: str, known: list[str]) -> None:
        super().__init__(path)
        self.separator = _separator(head)
        records = [record for record in islice(_records(head, self.separator), 200) if _used(record[2])]
        if not records:
            raise InputError(f"{path} is empty")
        self.check_width(max(len(cells) for *_, cells in records))
        at, has_header = _start([cells for *_, cells in records], set(map(fold, known)))
        self.above, end, cells = records[at]
        if has_header:
            names = [cell.strip() for cell in (cells[0].removeprefix("# "), *cells[1:])]
            below = [row for *_, row in records[at + 1 :]]
            unnamed = self.separator != "," and _has_row_names(names, below)  # commas may be decimal
            self.skip, self.columns = end, [""] * unnamed + names
        else:
            self.skip, self.columns = self.above, [f"column{k + 1}" for k in range(len(cells))]

    def cut(self, reading: Reading) -> Iterator[Block]:
        reading.skipped["lines above the header"] += self.above
        width = len(self.columns)
        types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width + 1))
        # No cell reads as NULL, so NULL is the padding of a short row. A spare column catches a long one.
        source = (
            f"read_csv(?, delim = ?, columns = {{{types}}}, auto_detect = false, header = false, "
            "quote = '\"', escape = '\"', new_line = '\\n', nullstr = '\x01', null_padding = true, "
            "parallel = false, max_line_size = ?, buffer_size = ?)"
        )
        everything = ", ".join(f"c{place}" for place in range(width + 1))
        empty = f"(CASE WHEN c0 < '!' THEN trim(concat({everything}), ' \t') = '' ELSE false END)"
        ragged = f"(c{_used(list(self.columns)) - 1} IS NULL OR coalesce(trim(c{width}), '') <> '')"
        size = max(BLOCK_CHARACTERS, COLUMN_CHARACTERS * width)
        for line, text in text_blocks(self.path, self.skip, size):
            with scratch_errors():
                scratch = tempfile.TemporaryFile()  # noqa: SIM115
                room = scratch.write(_squeeze(text, self.separator).encode()) + 1024
                scratch.seek(0)
            parameters = [f"/dev/fd/{scratch.fileno()}", self.separator, room, room + 1]
            locate, diagnose = partial(self._locate, line, text), partial(self._diagnose, line, text)
            lines = text.count("\n") + (text[-1] != "\n") if '"' in text else 0
            block = Block(source, parameters, locate, empty, ragged, diagnose, lines)
            weakref.finalize(block, scratch.close)
            yield block

    def _locate(self, line: int, text: str, row: int) -> str:
        starts = (before for before, _, cells in _records(text, self.separator) if cells)
        return f"line {line + next(islice(starts, row, None), 0)}"

    def _diagnose(self, line: int, text: str) -> str | None:
        width, needed = len(self.columns), _used(list(self.columns))
        before = 0
        try:
            for start, before, cells in _records(text, self.separator, strict=True):  # noqa: B007
                if len(cells) > width + 1 or _used(cells) > width or (_used(cells) and len(cells) < needed):
                    return f"line {line + start}: {len(cells)} cell(s), but the table has {width} columns"
        except csv.Error:
            return f"line {line + before}: a quote is not closed where its cell ends"
        return None


def _squeeze(text: str, separator: str) -> str:
    """Columns that are aligned with spaces, as ones that a single space separates."""
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text)) if separator == " " else text


def _records(text: str, separator: str, strict: bool = False) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines = io.StringIO(_squeeze(text, separator))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)
    before = 0
    for cells in reader:
        yield before, reader.line_num, cells
        before = reader.line_num


def _used(cells: list[str]) -> int:
    """How many cells there are, up to the last that is not blank."""
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def _separator(head: str) -> str:
    """The one that gives the most rows the same number of cells. Commas lose ties: they may be decimal."""

    def agreement(separator: str) -> int:
        counts = Counter(len(cells) for *_, cells in islice(_records(head, separator), 200) if _used(cells))
        shared = max((rows for width, rows in counts.items() if width > 1), default=0)
        return shared if shared > counts[1] / (1 if separator == " " else 3) else 0

    best = max("\t;|,", key=agreement)
    return best if agreement(best) or not agreement(" ") else " "


def _start(rows: list[list[str]], known: set[str]) -> tuple[int, bool]:
    """Which row the table starts with, and whether that is a header. Titles are narrower than the table."""
    usual = Counter(map(_used, rows)).most_common(1)[0][0]
    wide = [at for at, cells in enumerate(rows) if _used(cells) >= usual]
    naming = [at for at in [*wide, *range(wide[0])] if known and known <= set(map(fold, rows[at]))]
    if naming:  # a comment may name a column too, but numpy writes its header as one
        return min(naming, key=lambda at: rows[at][0].startswith("#")), True
    return wide[0], len(wide) == 1 or _is_header(rows[wide[0]], rows[wide[1]])


def _is_header(first: list[str], second: list[str]) -> bool:
    """False where the first row has numbers in the same places as the second, other than 0, 1, 2..."""
    with suppress(ValueError):
        if [int(cell) for cell in first if cell] == list(range(len(list(filter(None, first))))):
            return True
    pairs = [
        (is_number(a), is_number(b)) for a, b in zip(first, second, strict=False) if a.strip() and b.strip()
    ]
    return not any(a for a, _ in pairs) or any(b and not a for a, b in pairs)


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own that the header has no cell for, as R writes them."""
    longer = all(len(cells) == len(header) + 1 for cells in rows) and any(cells[-1].strip() for cells in rows)
    return longer and len({cells[0] for cells in rows}) == len(rows) > 2
