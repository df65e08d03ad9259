"""Arrays and data frames, saved as files so that they can seek and reach other ranks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.readers.queries import connect
from mpidooco.data.streams.live_rows import sound_csr
from mpidooco.errors import InputError
from mpidooco.text import fold

SPILLED = ("data.npz", "data.parquet")
_TARGET = "target"


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) or sparse.issparse(value)


def is_live(data: Any) -> bool:
    """A function from learner to generator, or a list of one iterable per learner. ``(X, y)`` is neither."""
    if not isinstance(data, list | tuple):
        return callable(data) and not is_frame(data)
    if not all(isinstance(item, Iterable) and not (is_frame(item) or is_matrix(item)) for item in data):
        return False
    pair = (
        len(data) == 2 and hasattr(data[1], "__len__") and len(data[1]) and np.isscalar(next(iter(data[1])))
    )
    return not pair


def spill(data: Any, folder: Path) -> dict[str, Any]:
    """Write the data into the folder, and return the settings that read it back."""
    archive, table = (folder / name for name in SPILLED)
    features, targets = data if isinstance(data, list | tuple) and len(data) == 2 else (data, None)
    if is_frame(features):
        return {"data": [str(table)], **_write_frame(features, targets, table)}
    if isinstance(data, Mapping):
        arrays = {str(name): _plain(name, array) for name, array in data.items()}
    elif sparse.issparse(features):
        try:
            matrix = sound_csr(features)
        except InputError as error:
            raise InputError(f"X is {error}") from None
        arrays = {name: np.asarray(getattr(matrix, name)) for name in ("data", "indices", "indptr", "shape")}
    elif isinstance(features, np.ndarray | list | tuple):
        features = _plain("X", features)
        arrays = {"features" if features.ndim == 3 else "X": features}
    else:
        raise InputError(
            f"data cannot be a {type(data).__name__}. Give paths, (X, y), (features, targets), a data frame, "
            "or a list with one generator per learner"
        )
    if targets is not None:
        name = "targets" if "features" in arrays else "y"
        arrays[name] = _plain(name, targets)
    np.savez(archive, **arrays)  # type: ignore[arg-type]
    return {"data": [str(archive)]}


def _plain(name: str, value: Any) -> Array:
    """An array that saves without pickle."""
    try:
        array = np.where(value.mask, np.nan, value.data) if np.ma.is_masked(value) else np.asarray(value)
        if name == "y" and array.shape[1:] == (1,):
            array = array[:, 0]
        if array.dtype == object and name == "y":
            return np.array(["" if item is None else str(item) for item in array])
        return array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None


def _write_frame(frame: Any, targets: Any, path: Path) -> dict[str, str]:
    import duckdb

    names = [str(name) for name in getattr(frame, "column_names", frame.columns)]
    source, settings = "frame", {}
    try:
        with connect() as connection:
            connection.register("frame", frame)
            if targets is not None:
                column = _plain("y", targets)
                if column.shape != (frame.shape[0],):
                    raise InputError(
                        f"y has the shape {column.shape}, but the frame has {frame.shape[0]} rows"
                    )
                connection.register("targets", {"y": column})
                source, settings = "frame POSITIONAL JOIN targets", {"target": _TARGET}
                while settings["target"] in map(fold, names):
                    settings["target"] += "_"
            names += settings.values()
            index = getattr(frame, "index", None)
            index = index.to_timestamp() if index is not None and hasattr(index, "asfreq") else index
            if getattr(getattr(index, "dtype", None), "kind", "") == "M":  # no feature, but the rows' order
                connection.register("dates", {"date": np.asarray(index, "datetime64[us]")})
                source, names = f"{source} POSITIONAL JOIN dates", [*names, "__index_level_0__"]
            aliases = ", ".join(_aliases(names))
            connection.sql(f"FROM (FROM {source}) AS cells({aliases})").write_parquet(str(path))
    except duckdb.Error as error:
        raise InputError(f"cannot read the data frame: {str(error).splitlines()[0]}") from None
    return settings


def _aliases(names: list[str]) -> Iterator[str]:
    """Quoted names. DuckDB would rename one of A and a, so it gets a trailing space, which reading strips."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name.lower()] += 1
        yield '"' + name.replace('"', '""') + " " * (seen[name.lower()] - bool(name)) + '"'
