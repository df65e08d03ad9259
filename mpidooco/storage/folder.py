"""The run folder, and the :class:`Run` that reads it."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mpidooco.errors import InputError
from mpidooco.files import replacing
from mpidooco.settings import Settings, parse_settings
from mpidooco.storage.csv_text import csv_lines
from mpidooco.storage.records import read_records

#: Raise it when the layout of the folder or of any saved state changes. Every earlier format stays readable.
FORMAT = 2
#: A sparse model that is wider than this is stored sparse.
_WIDEST_DENSE = 2**17
#: The summary of a run before its set-up is complete.
UNPLAYED = {
    "format": FORMAT,
    "status": "failed",  # until it says otherwise: a job that is killed gets no last word
    "algorithm": None,
    "learners": None,
    "ranks": None,
    "rounds": 0,
    "samples": 0,
    "mean_loss": None,
    "exchanges": 0,
    "messages": 0,
    "bytes_sent": 0,
    "loop_seconds": 0.0,
    "checkpoint": None,
}


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write((json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def read_json(folder: Path, name: str) -> Any:
    try:
        return json.loads((folder / name).read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{folder} is not the folder of a run: it has no {name}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / name}: {error}") from None


def check_format(folder: Path, content: Any) -> dict[str, Any]:
    found = content.get("format") if isinstance(content, dict) else None
    if found not in range(1, FORMAT + 1):
        raise InputError(f"{folder} has format {found}; this release reads formats 1 to {FORMAT}")
    return content


def load_settings(folder: Path) -> Settings:
    if not isinstance(saved := read_json(folder, "settings.json"), dict):
        raise InputError(f"{folder / 'settings.json'} does not hold the settings of a run")
    return parse_settings(saved)


def write_table(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    with replacing(path) as file:
        file.write(csv_lines([columns, *rows]))


def write_model(folder: Path, parts: Sequence[Any]) -> None:
    """From each rank's rows, dense or sparse."""
    if sparse.issparse(parts[0]) and parts[0].shape[1] > _WIDEST_DENSE:
        with replacing(folder / "model.npz") as file:
            sparse.save_npz(file, sparse.vstack(parts) if len(parts) > 1 else parts[0], compressed=False)
        return
    with replacing(folder / "model.npy") as file:
        np.save(file, np.vstack([part.toarray() if sparse.issparse(part) else part for part in parts]))


class Run:
    """A run's results, read from its folder. Large arrays load on first use."""

    folder: Path
    summary: dict[str, Any]  # summary.json: docs/runs.md lists its keys
    settings: Settings  # with every default filled in

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary = check_format(folder, read_json(folder, "summary.json"))
        self.settings = load_settings(folder)

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={self.summary.get(key)!r}" for key in ("status", "algorithm", "mean_loss"))
        return f"Run({str(self.folder)!r}, {shown})"

    @cached_property
    def metrics(self) -> dict[str, NDArray[Any]]:
        """The columns of ``metrics.csv``: ``pandas.DataFrame(run.metrics)`` is the learning curve."""
        table = np.genfromtxt(self._result("metrics.csv"), delimiter=",", names=True, dtype=None, ndmin=1)
        return {name: np.ascontiguousarray(table[name]) for name in table.dtype.names or ()}

    @cached_property
    def model(self) -> NDArray[Any]:
        """Every learner's decision ``[n, d]`` after the last round."""
        model = self.stored_model
        return model if isinstance(model, np.ndarray) else model.toarray()

    @cached_property
    def stored_model(self) -> Any:
        """:attr:`model`, as a ``scipy.sparse.csr_array`` where it is wide and sparse."""
        if not (path := self.folder / "model.npz").exists():
            return np.load(self._result("model.npy"))
        model = sparse.load_npz(path)
        model.check_format()
        return model

    @cached_property
    def decisions(self) -> NDArray[Any] | None:
        """The decisions played, ``[T, n, d]``, if the run recorded them."""
        if "decisions" not in self.settings.record:
            return None
        rounds, learners = range(self.summary["rounds"]), range(self.summary["learners"])
        return read_records(self.folder, "decisions", rounds, learners, self.summary["dimension"])

    def _result(self, name: str) -> Path:
        if not (self.folder / name).exists():
            raise InputError(
                f"the run in {self.folder} has no {name}: its status is {self.summary['status']}"
            )
        return self.folder / name


RunLike = Run | str | os.PathLike[str]


def load_run(folder: RunLike) -> Run:
    """Open a run folder. A run that is already open is returned as it is."""
    return folder if isinstance(folder, Run) else Run(Path(folder).absolute())
