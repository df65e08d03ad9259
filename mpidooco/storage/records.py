"""What ``--record`` keeps of every round: decisions, or predictions.

Each rank appends to a file of its own, which is safe on a network file system. A file named
``START-FIRST-END.f8`` holds little-endian float64 ``[round, learner, width]`` from the round START
(counting from 0) for the learners FIRST to END - 1. Where files overlap, the later start wins.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpidooco.errors import InputError


class Recorder:
    def __init__(self, folder: Path, what: str, start: int, hosted: range) -> None:
        (folder / what).mkdir(exist_ok=True)
        self.file = (folder / what / f"{start}-{hosted.start}-{hosted.stop}.f8").open("wb")

    def write(self, rows: NDArray[Any]) -> None:
        self.file.write(np.ascontiguousarray(rows, dtype="<f8").data)

    def sync(self) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())

    def close(self) -> None:
        with suppress(OSError):  # only rounds past the last sync can be lost, and the job has failed already
            self.file.close()


def discard_records(folder: Path, kinds: Iterable[str], start: int) -> None:
    """Delete the files that a job which starts after this round will replace."""
    for what in kinds:
        for begins, _, _, path in _files(folder / what):
            if begins >= start:
                path.unlink()


def read_records(folder: Path, what: str, rounds: range, learners: range, width: int) -> NDArray[Any]:
    """``[rounds, learners, width]`` of what a run recorded."""
    out = np.empty((len(rounds), len(learners), width))
    found = np.zeros(out.shape[:2], bool)
    for start, first, end, path in _files(folder / what):
        size = (end - first) * width
        t0, t1 = max(rounds.start, start), min(rounds.stop, start + path.stat().st_size // (8 * size))
        i0, i1 = max(learners.start, first), min(learners.stop, end)
        if t0 < t1 and i0 < i1:
            rows = np.fromfile(path, "<f8", (t1 - t0) * size, offset=8 * (t0 - start) * size)
            part = np.s_[t0 - rounds.start : t1 - rounds.start, i0 - learners.start : i1 - learners.start]
            out[part], found[part] = rows.reshape(t1 - t0, -1, width)[:, i0 - first : i1 - first], True
    if not found.all():
        raise InputError(f"the recorded {what} in {folder / what} are incomplete")
    return out


def _files(folder: Path) -> list[tuple[Any, ...]]:
    return sorted((*map(int, path.stem.split("-")), path) for path in folder.glob("[0-9]*-*-*[0-9].f8"))
