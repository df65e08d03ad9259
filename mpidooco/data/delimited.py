"""CSV and its relatives: where the table starts, what separates its cells, and which line a row is on."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from mpidooco.data.cells import is_number
from mpidooco.data.files import MAX_LINE, text_blocks
from mpidooco.data.rows import Reading, fold
from mpidooco.data.spool import scratch_errors
from mpidooco.data.tables import Block, TableReader
from mpidooco.errors import InputError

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
        wanted = set(map(fold, known))
        named = (at for at, (*_, cells) in enumerate(records) if wanted and wanted <= set(map(fold, cells)))
        at = next(named, None)
        if at is None:
            usual = Counter(_used(cells) for *_, cells in records).most_common(1)[0][0]
            at = next(at for at, (*_, cells) in enumerate(records) if _used(cells) >= usual)
            has_header = at + 1 == len(records) or _is_header(records[at][2], records[at + 1][2])
        else:
            has_header = True
        self.above, end, cells = records[at]
        self.skip = end if has_header else self.above
        self.columns = self._names(cells) if has_header else [f"column{k + 1}" for k in range(len(cells))]

    def _names(self, header: list[str]) -> list[str]:
        names = [header[0].removeprefix("# ").strip(), *(cell.strip() for cell in header[1:])]
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                raise InputError(f"{self.path}, line {self.above + 1}: {count} columns are named {name!r}")
        return names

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
        for line, text in text_blocks(self.path, self.skip):
            with scratch_errors(), tempfile.TemporaryFile() as scratch:
                size = scratch.write(_squeeze(text, self.separator).encode()) + 1024
                scratch.seek(0)
                parameters = [f"/dev/fd/{scratch.fileno()}", self.separator, size, size + 1]
                locate, diagnose = partial(self._locate, line, text), partial(self._diagnose, line, text)
                lines = text.count("\n") + (text[-1] != "\n") if '"' in text else 0
                yield Block(source, parameters, locate, empty, ragged, diagnose, lines)

    def _locate(self, line: int, text: str, row: int) -> str:
        starts = (before for before, _, cells in _records(text, self.separator) if cells)
        return f"line {line + next(islice(starts, row, None), 0)}"

    def _diagnose(self, line: int, text: str) -> str | None:
        width, needed = len(self.columns), _used(list(self.columns))
        before = 0
        try:
            for start, before, cells in _records(text, self.separator, strict=True):  # noqa: B007
                if len(cells) > width + 1 or _used(cells) > width or (_used(cells) and len(cells) < needed):
                    return f"line {line + start}: {len(cells)} cells, but the table has {width} columns"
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
        return shared if 2 * shared >= counts[1] else 0

    best = max("\t;|,", key=agreement)
    return best if agreement(best) or not agreement(" ") else " "


def _is_header(first: list[str], second: list[str]) -> bool:
    """False where the first row has numbers in the same places as the second, other than 0, 1, 2..."""
    with suppress(ValueError):
        if [int(cell) for cell in first if cell] == list(range(len(list(filter(None, first))))):
            return True
    pairs = [
        (is_number(a), is_number(b)) for a, b in zip(first, second, strict=False) if a.strip() and b.strip()
    ]
    return not any(a for a, _ in pairs) or any(b and not a for a, b in pairs)
