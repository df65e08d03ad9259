"""From ``--data`` to a problem."""

from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.network.world import World
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream
from mpidooco.settings import Settings


class ArrayStream(Stream):
    def __init__(self, arrays: Any, rounds: int | None) -> None:
        self.arrays = dict(arrays)
        self.rounds, self.learners, self.width = self.arrays["features"][:rounds].shape

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        part = np.s_[start:stop, hosted.start : hosted.stop, None]
        return Samples(self.arrays["features"][part], self.arrays["targets"][part])

    def comparator(self, start: int, stop: int) -> Any:
        return self.arrays["comparator"][start:stop] if "comparator" in self.arrays else None


def adopt_data(data: Any, settings: dict[str, Any], folder: Path, world: World) -> tuple[dict[str, Any], Any]:
    """Take in the Python objects given as ``data=``: the settings that name them, and a live source if any."""
    np.savez(folder / "data.npz", features=data[0], targets=data[1])
    return {"data": [str(folder / "data.npz")]}, None


def open_data(
    settings: Settings,
    world: World,
    folder: Path,
    learners: int | None,
    fallback: int,
    live: Any = None,
) -> tuple[LinearProblem, Settings]:
    """The problem, and the settings with everything that the data decided filled in."""
    stream = ArrayStream(np.load(settings.data[0]), settings.rounds)
    return LinearProblem(stream, make_loss(settings.loss or "squared"), settings.domain, settings.l2), settings
