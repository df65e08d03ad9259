"""The sites' memories after the last round, kept in the run folder so that ``predict`` can go on from there.

Each rank writes ``memory/FIRST-END.npz`` for its sites. A run that continues another also keeps what it began
with, in ``memory/start/``.
"""

from pathlib import Path

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.forecasting.features import Forecast, Memory
from mpidooco.errors import InputError
from mpidooco.files import replacing

NAME, START = "memory", "memory/start"


def keep(folder: Path, memory: Memory, hosted: range, opening: Array, name: str = NAME) -> None:
    """``opening[rounds, m]`` holds the first targets, by which a file that starts over is recognised."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    with replacing(folder / name / f"{hosted.start}-{hosted.stop}.npz") as file:
        np.savez_compressed(file, opening=opening.T, **memory.arrays)  # type: ignore[arg-type]


def recall(folder: Path, plan: Forecast, sites: int, where: str = NAME) -> tuple[Memory, dict[int, Array]]:
    """The memory of all sites, and each one's first targets."""
    memory, openings = Memory(plan, sites), dict[int, Array]()
    for path in (folder / where).glob("[0-9]*-*[0-9].npz"):
        try:
            first, end = map(int, path.stem.split("-"))
            with np.load(path) as saved:
                openings |= dict(zip(range(first, end), saved["opening"], strict=True))
                for name, array in memory.arrays.items():
                    array[first:end] = saved[name]
        except Exception as error:  # zipfile and numpy have many ways to reject a file
            raise InputError(f"{path} is damaged: {error}") from None
    if openings.keys() != set(range(sites)):
        raise InputError(f"{folder / where} is incomplete, so the run's series cannot be continued")
    return memory, openings
