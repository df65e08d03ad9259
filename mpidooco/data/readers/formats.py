"""Recognising a file by its content, and choosing its columns."""

from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from mpidooco.data.readers import workbooks
from mpidooco.data.readers.arff import ArffReader, is_arff
from mpidooco.data.readers.base import Reader, Reading, listed
from mpidooco.data.readers.delimited import DelimitedReader
from mpidooco.data.readers.files import archive_members, magic, text_blocks
from mpidooco.data.readers.json_lines import JsonLinesReader, is_json
from mpidooco.data.readers.npz import open_archive
from mpidooco.data.readers.parquet import ParquetReader
from mpidooco.data.readers.sparse_text import LibsvmReader, VowpalWabbitReader, is_libsvm, is_vowpal_wabbit
from mpidooco.data.readers.tables import TableReader
from mpidooco.errors import InputError
from mpidooco.problems.losses import make_loss, takes_prices
from mpidooco.settings import ReadSettings
from mpidooco.text import fold

HASHING = "text", "cross", "hash"


def open_reader(path: Path, settings: ReadSettings, known: Sequence[str] = ()) -> Reader:
    """``known`` names columns that a table should have; they help to find its header."""
    known = known or ([settings.target] if settings.target else [])
    start = magic(path)
    names = archive_members(path) if start in (b"PK\3\4", b"PK\5\6") else []
    if any(name.endswith(".npy") for name in names):
        return open_archive(path, settings.legacy)
    if start == workbooks.XLS_MAGIC or workbooks.MEMBERS.intersection(names):
        return workbooks.WorkbookReader(path, settings.sheet, known)
    if start == b"PAR1":
        return ParquetReader(path, settings.legacy)
    with closing(text_blocks(path, size=2**16, only_utf8=settings.legacy)) as blocks:
        head = ""
        for _, block in blocks:
            head += block
            if head.count("\n") >= 20 or len(head) > 2**22:
                break
    if not settings.legacy:
        if is_json(head):
            return JsonLinesReader(path)
        if is_arff(head):
            return ArffReader(path)
        if is_vowpal_wabbit(head, known):
            return VowpalWabbitReader(path)
    return LibsvmReader(path) if is_libsvm(head) else DelimitedReader(path, head, known, settings.legacy)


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
    reading.in_order = not settings.legacy
    if targeted:
        reading.target = reader.target or spelled(settings.target)[0]
    if settings.site and settings.site != "file":
        reading.site = spelled(settings.site)[0]
    if settings.time:
        reading.time = spelled(settings.time)[0]
    chosen, dropped = spelled(*settings.feature), set(spelled(*settings.drop))
    if reading.target and reading.target in (*chosen, reading.site, reading.time):
        raise InputError(f"the target {reading.target!r} cannot also be a feature, the site or the time")
    if settings.weight:
        reading.weight = spelled(settings.weight)[0]
    taken = reading.target, reading.site, reading.weight
    others = [name for name in reader.columns if name and name not in taken]
    reading.features = [name for name in dict.fromkeys(chosen or others) if name not in dropped]
    if reader.columns and not (reading.features or settings.ahead):
        raise InputError(f"{reader.path} has no column left to learn from")
    reading.kinds = dict.fromkeys(spelled(*settings.category, reading.site), "category")
    reading.kinds |= {name: "category" for name in reader.categories if name != reading.time}
    reading.crosses = [_crossed(reader, pair) for pair in settings.cross]
    for name in (*spelled(*settings.text), *chain(*reading.crosses)):
        if name not in reading.features:
            raise InputError(f"--text and --cross take features, and {name!r} is left out or has another use")
    for name in spelled(*settings.text):
        if name in spelled(*settings.category):
            raise InputError(f"{name!r} cannot be both --text and --category")
        reading.kinds[name] = "text"
    return reading


def _crossed(reader: Reader, pair: str) -> tuple[str, str]:
    """The two columns of A:B, whose names may hold colons too."""
    known = {fold(name) for name in reader.columns}
    cuts = [[pair[:at], pair[at + 1 :]] for at, mark in enumerate(pair) if mark in ":,"]
    if not cuts:
        raise InputError(f"--cross takes two columns as A:B, not {pair!r}")
    first, second = reader.find(max(cuts, key=lambda names: sum(fold(name) in known for name in names)))
    return reader.columns[first], reader.columns[second]


def _check_settings(reader: Reader, settings: ReadSettings, targeted: bool) -> None:
    if not targeted:
        refuse(
            settings,
            ["target", "weight", "ahead", *HASHING],
            f"the {settings.loss} loss, which has no target",
        )
    elif not (settings.target or reader.target):
        names = listed([name for name in reader.columns if name], 40)
        hint = reader.header_hint()
        raise InputError(
            f"{reader.path}: say which column to predict with --target. The columns are {names}{hint}"
        )
    if not takes_prices(settings.loss):
        refuse(settings, ["prices"], "any loss but portfolio")
    if not isinstance(reader, workbooks.WorkbookReader):
        refuse(settings, ["sheet"], f"{reader.path}, which is no workbook")
    if settings.ahead:
        refuse(settings, HASHING, "forecasts")
        refuse(settings, ["shuffle"], "forecasts, which need the rows in order")
        refuse(settings, ["batch"] * (settings.batch > 1), "forecasts, which take a row a site in each round")
    if settings.time:
        refuse(settings, ["shuffle"], "rows that --time orders")
    if not isinstance(reader, TableReader):
        what = f"{reader.path}, which is {reader.layout}"
        refuse(settings, ["decimal", "dates", "time", "weight", "ahead", "text", "cross"], what)
        refuse(settings, [] if isinstance(reader, LibsvmReader) else ["hash"], what)
        refuse(settings, [] if reader.columns else ["feature", "drop", "category", "missing"], what)
        refuse(settings, [] if settings.site == "file" else ["site"], what)
        refuse(settings, [] if settings.target == reader.target else ["target"], what)
