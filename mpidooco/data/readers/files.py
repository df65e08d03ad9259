"""Finding, recognising and opening the files behind ``--data``."""

import glob
import hashlib
import os
import tempfile
import zipfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mpidooco.errors import InputError
from mpidooco.ordering import natural_order
from mpidooco.parallel.world import World
from mpidooco.text import open_text, reading_errors

BLOCK_CHARACTERS = 2**22
MAX_LINE = 2**26
#: What a folder of data files often holds beside them.
_NO_DATA = {"README", "LICENSE", "_SUCCESS"}


def expand(patterns: Sequence[str], world: World) -> list[Path]:
    """The absolute paths that files, folders and globs stand for, on any rank's node."""
    found = world.share([_matches(pattern) for pattern in patterns])
    paths: list[Path] = []
    for place, pattern in enumerate(patterns):
        matches = {match for of_rank in found for match in of_rank[place]}
        if not matches:
            raise InputError(f"no such data file: {pattern}")
        paths += map(Path, sorted(matches, key=natural_order))
    return paths


def _matches(pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        found = _matches(os.path.join(glob.escape(pattern), "*"))
        return [path for path in found if Path(path).stem.upper() not in _NO_DATA]
    if os.path.exists(pattern):
        if not os.path.isfile(pattern):
            raise InputError(
                f"{pattern} is a pipe or a device, but data is read more than once: save it to a file"
            )
        return [os.path.abspath(pattern)]
    return [os.path.abspath(match) for match in glob.glob(pattern, recursive=True) if os.path.isfile(match)]


@contextmanager
def scratch_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write temporary data to {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a local disk with room"
        ) from None


def fingerprint(path: Path) -> str:
    with reading_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def magic(path: Path) -> bytes:
    with reading_errors(path), path.open("rb") as file:
        return file.read(4)


def archive_members(path: Path) -> list[str]:
    with reading_errors(path), zipfile.ZipFile(path) as archive:
        return archive.namelist()


def text_blocks(
    path: Path, skip: int = 0, size: int = BLOCK_CHARACTERS, only_utf8: bool = False
) -> Generator[tuple[int, str], None, None]:
    """The lines after ``skip``, in blocks that end outside quotes, each with its first line's number."""
    with open_text(path, only_utf8) as file:
        for _ in range(skip):
            file.readline(MAX_LINE)
        line = skip + 1
        while block := file.read(size):
            tail = [file.readline(MAX_LINE)]
            if len(tail[0]) == MAX_LINE:
                raise InputError(f"{path} has a line of more than {MAX_LINE:,} characters")
            quotes = (block.count('"') if '"' in block else 0) + tail[0].count('"')
            while quotes % 2 and tail[-1] and len(tail) < 1000:  # a lone inch mark never closes
                tail.append(file.readline(BLOCK_CHARACTERS))
                quotes += tail[-1].count('"')
            block += "".join(tail)
            if "\0" in block:
                line += block.count("\n", 0, block.index("\0"))
                raise InputError(
                    f"{path} has a NUL on line {line}, so it is not text "
                    "(UTF-8, Windows-1252, or UTF-16 with its byte order mark), "
                    "Parquet, a workbook or an .npz. Only text may be compressed"
                )
            yield line, block
            line += block.count("\n")


def text_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line's number and text."""
    for first, block in text_blocks(path, size=2**16):
        yield from enumerate(block.removesuffix("\n").split("\n"), first)
