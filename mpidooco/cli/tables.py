"""Tables on the terminal, and as CSV."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from mpidooco.errors import InputError
from mpidooco.storage.csv_text import csv_lines

out_option = click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new CSV file. Default: standard output.",
)
learner_option = click.option(
    "--learner", metavar="K", type=int, help="Take this learner's model, from 0. Default: their average."
)
trust_option = click.option(
    "--trust",
    is_flag=True,
    help="Import the code that the folder names, though you have not run it yourself.",
)


def write_csv(blocks: Iterable[Mapping[str, Any]], out: Path | None) -> None:
    """Write blocks of numpy columns. The file appears only once it is whole."""
    from mpidooco.files import replacing

    if out and os.path.lexists(out):
        raise InputError(f"{out} already exists: choose another --out, or delete it")
    try:
        with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
            for place, block in enumerate(blocks):
                rows = zip(*(column.tolist() for column in block.values()), strict=True)
                file.write(csv_lines([block, *rows] if place == 0 else rows))
    except OSError as error:
        if not out:
            raise
        raise InputError(f"cannot write {out}: {error.strerror}") from None


def echo_table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """The first ``left`` columns are flush left."""
    columns = zip(headings, *rows, strict=True)
    padded = [
        [(str.ljust if k < left else str.rjust)(cell, max(map(len, column))) for cell in column]
        for k, column in enumerate(columns)
    ]
    click.echo("\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True)))
