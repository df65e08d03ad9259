"""The run folder, and the :class:`Run` that reads it."""

import csv
import json
import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.runtime.records import read_records
from mpidooco.settings import Settings, parse_settings

FORMAT = 1


def claim(folder: Path) -> bool:
    """Make the folder for a new run. Returns whether it had to be created."""
    try:
        created = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FileExistsError
        (folder / "settings.json").touch(exist_ok=False)  # of two jobs that race, one gets here
    except FileExistsError:
        raise InputError(
            f"{folder} already exists and is not an empty folder. Choose another --out, delete it, "
            f"or continue a run in it with `mpidooco resume {folder}`"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write the run folder {folder}: {error.strerror}") from None
    return created


def release(folder: Path, created: bool) -> None:
    """Undo :func:`claim` for a run that never started, so that the corrected command can use the folder."""
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if created:
        folder.rmdir()


def write_json(path: Path, value: Any) -> None:
    """Replace a file at once: a reader sees the old content or the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    draft.replace(path)


def read_json(folder: Path, name: str) -> Any:
    try:
        return json.loads((folder / name).read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{folder} is not the folder of a run: it has no {name}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / name}: {error}") from None


def load_settings(folder: Path) -> Settings:
    return parse_settings(read_json(folder, "settings.json"))


def write_table(path: Path, columns: Mapping[str, Array]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        csv.writer(file, lineterminator="\n").writerows([list(columns), *rows])


class Run:
    """A run's results, read from its folder. Large arrays load on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary: dict[str, Any] = read_json(folder, "summary.json")
        if self.summary.get("format") != FORMAT:
            raise InputError(
                f"{folder} has format {self.summary.get('format')}; this release reads format {FORMAT}"
            )
        self.settings = load_settings(folder)

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={self.summary.get(key)!r}" for key in ("status", "algorithm", "mean_loss"))
        return f"Run({str(self.folder)!r}, {shown})"

    @cached_property
    def metrics(self) -> dict[str, Array]:
        """The columns of ``metrics.csv``: ``pandas.DataFrame(run.metrics)`` is the learning curve."""
        table = np.genfromtxt(self._result("metrics.csv"), delimiter=",", names=True, dtype=None, ndmin=1)
        return {name: np.ascontiguousarray(table[name]) for name in table.dtype.names or ()}

    @cached_property
    def model(self) -> Array:
        """Every learner's decision ``[n, d]`` after the last round."""
        return np.load(self._result("model.npy"))

    @cached_property
    def decisions(self) -> Array | None:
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


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a run folder."""
    return Run(Path(folder).absolute())
