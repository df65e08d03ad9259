"""Tables as CSV, and the options of the commands that read a run folder."""

import os
import sys
from collections.abc import Iterable, Mapping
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
    "--learner",
    metavar="K",
    type=int,
    help="Take this learner's model, from 0. Default: the row's site's, or the shared.",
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
