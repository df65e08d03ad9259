"""Tables as CSV, to a file or to standard output."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from mpidooco.errors import InputError

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9.]+([eE][+-]?[0-9]+)?")

out_option = click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new CSV file. Default: standard output.",
)
learner_option = click.option(
    "--learner", metavar="K", type=int, help="Take this learner's model, from 0. Default: their average."
)


def write_csv(blocks: Iterable[Mapping[str, Any]], out: Path | None) -> None:
    """Write blocks of numpy columns. The file appears only once it is whole."""
    from mpidooco.runtime.files import replacing

    if out and out.exists():
        raise InputError(f"{out} already exists: choose another --out, or delete it")
    try:
        with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
            for place, block in enumerate(blocks):
                text = io.StringIO()
                writer = csv.writer(text, lineterminator="\n")
                if place == 0:
                    writer.writerow(map(_as_text, block))
                writer.writerows(zip(*map(_cells, block.values()), strict=True))
                file.write(text.getvalue().encode())
    except OSError as error:
        if not out:
            raise
        raise InputError(f"cannot write {out}: {error.strerror}") from None


def _cells(column: Any) -> Iterable[Any]:
    return map(_as_text, column.tolist()) if column.dtype.kind == "U" else column.tolist()


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
