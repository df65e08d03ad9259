"""New rows, read as a finished run read its own."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import Numbered
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.objects import spill
from mpidooco.data.readers.base import Reader, Reading, listed
from mpidooco.data.readers.files import expand
from mpidooco.data.readers.formats import open_reader
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.settings import ReadSettings, Settings


def encoded_rows(data: Any, saved: Saved, settings: Settings) -> Iterator[tuple[Array, Any]]:
    """Blocks of row numbers and encoded features, from paths, arrays or a frame. No target is needed."""
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        with tempfile.TemporaryDirectory() as folder:
            yield from encoded_rows(spill(data, Path(folder))["data"], saved, settings)
        return
    encoding, first, options = saved.encoding, 0, settings.reading(saved.legacy)
    for path in expand([os.fspath(item) for item in given], World()):
        reader, end = open_reader(path, options, saved.columns), first
        for rows in reader.blocks(_reading(reader, saved, options)):
            if not len(rows):
                continue
            features = rows.features
            if isinstance(encoding, Numbered) and reader.format != "LIBSVM":  # a matrix counts from 0
                if features.shape[1] != len(encoding.scale):
                    raise InputError(
                        f"rows have {features.shape[1]} features, but the model {len(encoding.scale)}"
                    )
                features = sparse.hstack([sparse.csr_array((len(rows), encoding.first)), features], "csr")
            end = first + int(rows.numbers[-1]) + 1
            yield first + rows.numbers, saved.encode(features)
        if end == first:
            raise InputError(f"{path} has no rows")
        first = end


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
