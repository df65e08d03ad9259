"""CSV and its relatives: what separates the cells, and which line a row is on."""

import csv
import io
import re
import tempfile
import weakref
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path

from mpidooco.data.readers.base import Reading
from mpidooco.data.readers.cells import is_number
from mpidooco.data.readers.files import BLOCK_CHARACTERS, MAX_LINE, scratch_errors, text_blocks
from mpidooco.data.readers.headers import (
    find_header,
    has_row_names,
    has_units,
    is_footer,
    recurs,
    two_level_header,
    used,
)
from mpidooco.data.readers.queries import Block
from mpidooco.data.readers.tables import TableReader
from mpidooco.errors import InputError
from mpidooco.text import fold

#: Every query costs time for each column, so a wide table comes in larger blocks.
COLUMN_CHARACTERS = 2000
_MOST_FOOTER_LINES = 20
#: A tab-separated cell that opens with a quote, but is not a quoted cell.
_BARE_QUOTE = re.compile(r'"(?<![^\t\n]")(?!(?:[^"\t\n]|"")*+" *(?![^\t\n]))[^\t\n]*')

Record = tuple[int, int, list[str]]  # the lines before it, the lines up to its end, and its cells
Texts = Iterator[tuple[int, str]]  # blocks of lines, each with its first line's number


class TextTable(TableReader):
    """A table whose rows are, or can be rewritten as, lines of separated cells."""

    separator = ","

    @abstractmethod
    def texts(self, reading: Reading, size: int) -> Texts:
        """The rows, in blocks of about ``size`` characters."""

    def cut(self, reading: Reading) -> Iterator[Block]:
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
        ragged = f"(c{max(used(self.columns) - 1, 0)} IS NULL OR coalesce(trim(c{width}), '') <> '')"
        for line, text in self.texts(reading, max(BLOCK_CHARACTERS, COLUMN_CHARACTERS * width)):
            with scratch_errors():
                scratch = tempfile.TemporaryFile()  # noqa: SIM115
                room = scratch.write(_squeeze(text, self.separator).encode(errors="backslashreplace")) + 1024
                scratch.seek(0)
            parameters = [f"/dev/fd/{scratch.fileno()}", self.separator, room, room + 1]
            locate, diagnose = partial(self._locate, line, text), partial(self._diagnose, line, text)
            lines = text.count("\n") + (text[-1] != "\n") if '"' in text else 0
            block = Block(source, parameters, locate, empty, ragged, diagnose, lines, "_" in text)
            weakref.finalize(block, scratch.close)
            yield block

    def _locate(self, line: int, text: str, row: int) -> str:
        starts = (before for before, _, cells in _records(text, self.separator) if cells)
        return f"line {line + next(islice(starts, row, None), 0)}"

    def _diagnose(self, line: int, text: str) -> str | None:
        width, needed = len(self.columns), used(self.columns)
        before = 0
        try:
            for start, before, cells in _records(text, self.separator, strict=True):  # noqa: B007
                if len(cells) > width + 1 or used(cells) > width or (used(cells) and len(cells) < needed):
                    return f"line {line + start}: {len(cells)} cell(s), but the table has {width} columns"
        except csv.Error:
            return f"line {line + before}: a quote is not closed where its cell ends"
        return None


class DelimitedReader(TextTable):
    """``head`` is the start of the file. ``known`` names columns that the header should have."""

    def __init__(
        self, path: Path, head: str, known: Sequence[str], legacy: bool, separator: str = ""
    ) -> None:
        super().__init__(path)
        self.legacy, self.separator = legacy, separator or _separator(head, legacy)
        head = _mended(head, self.separator, legacy)
        records = [record for record in islice(_records(head, self.separator), 200) if used(record[2])]
        if not records:
            raise InputError(f"{path} is empty")
        rows = [cells for *_, cells in records]
        self.check_width(max(map(len, rows)))
        at, has_header = find_header(rows, set(map(fold, known)))
        top = find_header(rows, set())[0]
        self.above, self.skip, cells = records[at]
        self._header, self._units = "", 0
        if not legacy and (names := two_level_header(rows[top:])):
            self.above, self.skip, self.columns, at = records[top][0], records[top + 2][1], names, top + 2
        elif has_header and (legacy or not recurs(cells, rows[at + 1 :])):
            names = [cell.strip() for cell in (cells[0].removeprefix("# "), *cells[1:])]
            unnamed = self.separator != "," and has_row_names(names, rows[at + 1 :])  # commas may be decimal
            self.columns = [""] * unnamed + names
            if not legacy and len(names) > 1 and not any(map(is_number, names)):
                self._header = "\n" + "\n".join(head.split("\n", self.skip)[self.above : self.skip]) + "\n"
                if has_units(rows[at + 1 :]):
                    self._units, self.skip, at = 1, records[at + 1][1], at + 1
        else:
            self.skip, self.columns = self.above, [f"column{k + 1}" for k in range(len(cells))]
        self._example = rows[min(at + 1, len(rows) - 1)]

    def header_hint(self) -> str:
        unsure = self.skip > self.above and not any(map(is_number, self._example))
        return ". If that row is data, the columns are column1, column2...: give --target one" * unsure

    def lines(self, size: int) -> Texts:
        """All that is below the header."""
        return text_blocks(self.path, self.skip, size, self.legacy)

    def texts(self, reading: Reading, size: int) -> Texts:
        reading.skipped["lines above the header"] += self.above
        reading.skipped["rows of units"] += self._units
        for (line, text), (following, _) in pairwise(chain(self.lines(size), [(0, "")])):
            text = _mended(text, self.separator, self.legacy)
            if self._header and (again := ("\n" + text).count(self._header)):  # files were joined
                reading.skipped["repeats of the header"] += again
                text = ("\n" + text).replace(self._header, "\n\n")[1:]
            if text := text if following or self.legacy else self._without_footer(text, reading):
                yield line, text

    def _without_footer(self, text: str, reading: Reading) -> str:
        end = start = len(text)
        for _ in range(_MOST_FOOTER_LINES):
            stop, start = start, text.rfind("\n", 0, max(start - 1, 0)) + 1
            cells = next(_records(text[start:stop], self.separator), (0, 0, []))[2]
            if used(cells):
                if text.count('"', start, stop) % 2 or not is_footer(cells, self._example, text):
                    break
                reading.skipped["lines below the table"] += 1
                end = start
        return text[:end]


def as_texts(rows: Iterable[Sequence[str]], line: int, size: int) -> Texts:
    """Rows of cells as CSV, one a line. The first is on ``line`` of the file that they come from."""
    lines, length = list[str](), 0
    for cells in rows:
        text = ",".join(cells)
        if '"' in text or text.count(",") >= len(cells):
            text = ",".join('"' + cell.replace('"', '""') + '"' for cell in cells)
        lines.append(text.replace("\n", " ").replace("\r", " ") + "\n")
        if (length := length + len(text) + 1) >= size:
            yield line, "".join(lines)
            line, lines, length = line + len(lines), [], 0
    if lines:
        yield line, "".join(lines)


def _squeeze(text: str, separator: str) -> str:
    """Columns that are aligned with spaces, as ones that a single space separates."""
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text)) if separator == " " else text


def _mended(text: str, separator: str, legacy: bool) -> str:
    """Tab-separated text often has no quoting. A quote is text where its line is a whole row without it."""
    if separator != "\t" or legacy or not _BARE_QUOTE.search(text):
        return text
    lines = text.split("\n")
    usual = Counter(line.count("\t") for line in lines if line).most_common(1)[0][0]
    if not usual or any('"' in line and line.count("\t") != usual for line in lines):
        return text
    return _BARE_QUOTE.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', text)


def _records(text: str, separator: str, strict: bool = False) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    lines = io.StringIO(_squeeze(text, separator))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)
    before = 0
    for cells in reader:
        yield before, reader.line_num, cells
        before = reader.line_num


def _separator(head: str, legacy: bool) -> str:
    """The one that gives the most rows the same number of cells. Commas lose ties: they may be decimal."""

    def agreement(separator: str) -> int:
        records = islice(_records(_mended(head, separator, legacy), separator), 200)
        counts = Counter(len(cells) for *_, cells in records if used(cells))
        shared = max((rows for width, rows in counts.items() if width > 1), default=0)
        return shared if shared > counts[1] / (1 if separator == " " else 3) else 0

    best = max("\t;|,", key=agreement)
    return best if agreement(best) or not agreement(" ") else " "
