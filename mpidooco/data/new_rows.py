"""New rows, read as a finished run read its own."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import Numbered, Tabular
from mpidooco.data.encoding.private import Private
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.wide import Hashed, Wide
from mpidooco.data.objects import spill
from mpidooco.data.readers.base import Reader, Reading, listed
from mpidooco.data.readers.cells import label
from mpidooco.data.readers.files import expand
from mpidooco.data.readers.formats import open_reader
from mpidooco.data.site_names import site_places
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.settings import ReadSettings, Settings
from mpidooco.text import fold


def encoded_rows(
    data: Any, saved: Saved, settings: Settings, site: str | None = None
) -> Iterator[tuple[Array, Any, Array]]:
    """Blocks of row numbers, encoded features and learners, from paths, arrays or a frame, with no target.

    The learner is that of the row's ``site``, a column or "file"; -1 where there is none.
    At the end it says, on standard error, how many rows held something that the model could not use.
    """
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        if isinstance(data, list) and all(isinstance(row, list | tuple) for row in data):
            data = {"X": data}  # two rows are no (X, y)
        with tempfile.TemporaryDirectory() as folder:
            yield from encoded_rows(
                spill(data, Path(folder))["data"], saved, settings, None if site == "file" else site
            )
        return
    encoding, first, options = saved.encoding, 0, settings.reading(saved.legacy)
    surprises = Counter[str]()
    for path in expand([os.fspath(item) for item in given], World()):
        reader, end = open_reader(path, options, saved.columns), first
        _check_unnamed(reader, saved, settings)
        saved.check_naming(reader)
        reading = _reading(reader, saved, options)
        if site and site != "file" and fold(site) in map(fold, reader.columns):
            reading.site, reading.kinds[site] = site, "category"
        for rows in reader.blocks(reading):
            if not len(rows):
                continue
            features = rows.features
            if isinstance(encoding, Numbered | Wide) and reader.format != "LIBSVM":  # a matrix counts from 0
                if features.shape[1] != encoding.count:
                    raise InputError(
                        f"rows have {features.shape[1]} features, but the model {encoding.count}"
                    )
                features = sparse.hstack([sparse.csr_array((len(rows), encoding.first)), features], "csr")
            if isinstance(encoding, Private):
                features = encoding.aligned(features, reader.format)
            if isinstance(encoding, Tabular | Hashed):
                surprises += encoding.surprises(features)
            end = first + int(rows.numbers[-1]) + 1
            learners = np.full(len(rows), site_places(saved.sites, [path.name])[0] if site == "file" else -1)
            if rows.sites is not None:
                codes, places = np.unique(rows.sites, return_inverse=True)
                learners = np.array(site_places(saved.sites, [label(code, reading.texts) for code in codes]))[
                    places
                ]
            if site and (learners < 0).any():
                surprises["an unseen site, or none, and get the shared model"] += int((learners < 0).sum())
            yield first + rows.numbers, saved.encode(features, rows.words), learners
        if end == first:
            raise InputError(f"{path} has no rows")
        first = end
    for what, count in surprises.items():
        print(f"{count:,} of {first:,} row(s) have {what}", file=sys.stderr)


def _check_unnamed(reader: Reader, saved: Saved, settings: Settings) -> None:
    """Columns without names are known only by their places, so one more or fewer would shift them."""
    count = len(reader.columns)
    headerless = list(reader.columns) == [f"column{place + 1}" for place in range(count)]
    if not saved.columns or not count or not (headerless or reader.format == "a matrix"):
        return
    layout = saved.layout
    if not layout and settings.data and os.path.exists(settings.data[0]):  # 0.1.0 did not keep it
        layout = list(open_reader(Path(settings.data[0]), settings.reading(saved.legacy)).columns)
    if layout[:1] != list(reader.columns[:1]):
        return
    if count != len(layout) and not (count == len(layout) - 1 and layout[-1] == saved.target.name):
        raise InputError(
            f"rows have {count:,} columns without names, but those of the run had {len(layout):,}"
        )


def _reading(reader: Reader, saved: Saved, settings: ReadSettings) -> Reading:
    if not saved.columns:
        names = [name for name in reader.columns if name]
        numbers: dict[str, Any] = dict.fromkeys(names, "number")
        return Reading(settings, names, verbatim=True, kinds=numbers, vocabulary=list(saved.vocabulary))
    names = saved.columns
    if not reader.columns:
        raise InputError(f"{reader.path} is {reader.format}, but the model needs the columns {listed(names)}")
    kinds = {name: saved.kinds.get(name, "number") for name in names}
    return Reading(settings, names, kinds=kinds, date_formats=saved.date_formats)
