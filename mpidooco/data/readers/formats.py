"""Recognising a file by its content, and choosing its columns."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from mpidooco.data.readers.base import Reader, Reading, listed
from mpidooco.data.readers.delimited import DelimitedReader
from mpidooco.data.readers.files import magic, text_blocks
from mpidooco.data.readers.libsvm import LibsvmReader, is_libsvm
from mpidooco.data.readers.npz import open_archive
from mpidooco.data.readers.parquet import ParquetReader
from mpidooco.data.readers.tables import TableReader
from mpidooco.errors import InputError
from mpidooco.problems.losses import make_loss
from mpidooco.settings import ReadSettings


def open_reader(path: Path, settings: ReadSettings, known: Sequence[str] = ()) -> Reader:
    """``known`` names columns that a table should have; they help to find its header."""
    known = known or ([settings.target] if settings.target else [])
    start = magic(path)
    if start.startswith(b"PK") and start[2:] in (b"\3\4", b"\5\6"):
        return open_archive(path)
    if start == b"PAR1":
        return ParquetReader(path)
    with closing(text_blocks(path, size=2**16)) as blocks:
        head = ""
        for _, block in blocks:
            head += block
            if head.count("\n") >= 20 or len(head) > 2**22:
                break
    return LibsvmReader(path) if is_libsvm(head) else DelimitedReader(path, head, list(known))


def refuse(settings: object, names: Sequence[str], what: str) -> None:
    """ReadSettings that would have no effect are an error."""
    for name in names:
        if getattr(settings, name):
            raise InputError(f"--{name} does not apply to {what}")


def choose_columns(reader: Reader, settings: ReadSettings) -> Reading:
    """What to read of every file, by the names in the first one."""

    def spelled(*names: str | None) -> list[str]:
        return [reader.columns[place] for place in reader.find([name for name in names if name])]

    targeted = settings.loss is None or make_loss(settings.loss).target != "none"
    _check_settings(reader, settings, targeted)
    reading = Reading(settings, verbatim=reader.exact or not targeted, layout=reader.layout)
    if targeted:
        reading.target = reader.target or spelled(settings.target)[0]
    if settings.site and settings.site != "file":
        reading.site = spelled(settings.site)[0]
    if settings.time:
        reading.time = spelled(settings.time)[0]
    chosen, dropped = spelled(*settings.feature), set(spelled(*settings.drop))
    if reading.target and reading.target in (*chosen, reading.site, reading.time):
        raise InputError(f"the target {reading.target!r} cannot also be a feature, the site or the time")
    others = [name for name in reader.columns if name and name not in (reading.target, reading.site)]
    reading.features = [name for name in dict.fromkeys(chosen or others) if name not in dropped]
    if reader.columns and not reading.features:
        raise InputError(f"{reader.path} has no column left to learn from")
    reading.kinds = dict.fromkeys(spelled(*settings.category, reading.site), "category")
    return reading


def _check_settings(reader: Reader, settings: ReadSettings, targeted: bool) -> None:
    if not targeted:
        refuse(settings, ["target"], f"the {settings.loss} loss, which has no target")
    elif not (settings.target or reader.target):
        names = listed([name for name in reader.columns if name], 40)
        raise InputError(f"{reader.path}: say which column to predict with --target. The columns are {names}")
    if settings.loss != "portfolio":
        refuse(settings, ["prices"], "any loss but portfolio")
    if settings.time and not settings.site:
        raise InputError("--time aligns sites with one another, so it needs --site")
    if settings.time:
        refuse(settings, ["shuffle"], "rows that --time orders")
    if not isinstance(reader, TableReader):
        what = f"{reader.path}, which is {reader.layout}"
        refuse(settings, ["decimal", "dates", "time"], what)
        refuse(settings, [] if reader.columns else ["feature", "drop", "category", "missing"], what)
        refuse(settings, [] if settings.site == "file" else ["site"], what)
        refuse(settings, [] if settings.target == reader.target else ["target"], what)
