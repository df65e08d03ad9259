"""Excel and OpenDocument workbooks. A sheet is read as the CSV that it would be saved as."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from mpidooco.data.readers.base import listed
from mpidooco.data.readers.cells import without_mark
from mpidooco.data.readers.delimited import DelimitedReader, Texts, as_texts
from mpidooco.errors import InputError, unknown
from mpidooco.text import fold

#: A zip archive that has one of these is an .xlsx, an .xlsb or an .ods.
MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
XLS_MAGIC = b"\xd0\xcf\x11\xe0"


class WorkbookReader(DelimitedReader):
    def __init__(self, path: Path, name: str | None, known: Sequence[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                names = [each for each in book.sheet_names if name and fold(each) == fold(name)]
                if name and not names and len(book.sheet_names) > 1:
                    raise InputError(f"{path}: {unknown('sheet', name, book.sheet_names)}")
                sheets = [
                    book.get_sheet_by_name(each, load_merged_cells=False)
                    for each in names or book.sheet_names
                ]
        except CalamineError as error:
            raise InputError(f"cannot read the workbook {path}: {error}") from None
        self._sheet = _choose(path, [sheet for sheet in sheets if sheet.height], set(map(fold, known)))
        head = "".join(text for _, text in as_texts(islice(_rows(self._sheet), 200), 1, 2**16))
        super().__init__(path, head, known, legacy=False, separator=",")

    def lines(self, size: int) -> Texts:
        return as_texts(islice(_rows(self._sheet), self.skip, None), self.skip + 1, size)


def _choose(path: Path, sheets: list[Any], known: set[str]) -> Any:
    """The only sheet, or the only one with a header that has the ``known`` columns."""
    if not sheets:
        raise InputError(f"{path} is empty")

    def fits(sheet: Any) -> bool:
        return any(known <= set(map(fold, row)) for row in islice(_rows(sheet), 200))

    fitting = list(filter(fits, sheets)) or sheets
    if len(fitting) > 1:
        raise InputError(f"{path} has the sheets {listed([s.name for s in fitting])}: choose with --sheet")
    return fitting[0]


def _rows(sheet: Any) -> Iterator[list[str]]:
    for row in sheet.iter_rows():
        yield [without_mark(repr(cell)) if isinstance(cell, float) else str(cell) for cell in row]
