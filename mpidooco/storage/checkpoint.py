"""Checkpoints: one file from each rank, in a folder that gets its name only when all of them are on the disk.

``checkpoints/ROUND/FIRST-END.npz`` is the saved state of the learners FIRST to END - 1 after that round.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import State
from mpidooco.errors import InputError
from mpidooco.files import sync_folder
from mpidooco.storage.states import load_state, save_state

_KEPT = 2  # the older one stands in, should the disk damage the newer


class Checkpoints:
    """The files. When to write and which to trust is for the ranks to agree on."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "checkpoints"

    def rounds(self) -> list[int]:
        """Of the committed checkpoints, the newest first."""
        return sorted((int(path.name) for path in self.root.glob("*") if path.name.isdigit()), reverse=True)

    def write(self, t: int, hosted: range, learners: State, totals: State) -> None:
        """One rank's part: the state of its learners, and its share of some sums."""
        draft = self.root / f"{t}.draft"
        draft.mkdir(parents=True, exist_ok=True)
        save_state(draft / f"{hosted.start}-{hosted.stop}.npz", State(t=t, learners=learners, totals=totals))

    def commit(self, t: int) -> None:
        """For one rank, once all parts are written."""
        sync_folder(draft := self.root / f"{t}.draft")
        draft.rename(self.root / str(t))
        sync_folder(self.root)
        self._keep(self.rounds()[:_KEPT])

    def read(self, t: int, hosted: range) -> dict[range, State]:
        """The parts that hold these learners, in order. A damaged or missing one is an InputError."""
        names = (self.root / str(t)).glob("[0-9]*-*[0-9].npz")
        files = {range(*map(int, path.stem.split("-"))): path for path in names}
        parts, needed = {}, hosted.start
        for held in sorted(files, key=min):
            if needed in held and needed in hosted:
                parts[held], needed = load_state(files[held]), held.stop
                if getattr(parts[held], "t", None) != t:
                    raise InputError(f"{files[held]} does not belong to the checkpoint of round {t}")
        if needed in hosted:
            raise InputError(f"the checkpoint {self.root / str(t)} has no file for learner {needed}")
        return parts

    def discard_after(self, latest: int | None) -> None:
        """Delete drafts, and whatever is newer than this round."""
        self._keep([t for t in self.rounds() if latest is not None and t <= latest])

    def clear(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def _keep(self, rounds: list[int]) -> None:
        for path in self.root.glob("*"):
            if path.is_dir() and path.name not in map(str, rounds):
                shutil.rmtree(path)


def share_of(parts: dict[range, State], hosted: range) -> State:
    """The state of these learners, and the list of totals of the parts whose first learner is among them."""
    return State(
        t=next(iter(parts.values())).t,
        learners=_deal({held: part.learners for held, part in parts.items()}, hosted),
        totals=[part.totals for held, part in parts.items() if held.start in hosted],
    )


def _padded(parts: dict[range, Any]) -> dict[range, Any]:
    """Arrays, with zeros that make their second axes equally long."""
    if not all(isinstance(part, np.ndarray) for part in parts.values()):
        return parts
    longest = max(part.shape[1] for part in parts.values())
    return {
        held: np.pad(part, [(0, 0), (0, longest - part.shape[1]), *[(0, 0)] * (part.ndim - 2)])
        for held, part in parts.items()
    }


def _deal(parts: dict[range, Any], hosted: range, name: str = "state") -> Any:
    """The value for the learners ``hosted``, from the values that other runs of learners saved."""
    first = next(iter(parts.values()))
    if list(parts) == [hosted]:
        return first
    if isinstance(first, State):
        fields = {key: {held: getattr(part, key) for held, part in parts.items()} for key in vars(first)}
        if getattr(first, "padded", False):
            fields = {key: _padded(field) for key, field in fields.items()}
        return State(**{key: _deal(field, hosted, f"{name}.{key}") for key, field in fields.items()})
    if isinstance(first, list):
        if all(len(part) == len(first) for part in parts.values()):
            items = zip(*parts.values(), strict=True)
            return [_deal(dict(zip(parts, item, strict=True)), hosted, name) for item in items]
    elif isinstance(first, np.ndarray):
        if all(part.shape == (len(held), *first.shape[1:]) for held, part in parts.items()):
            skipped = hosted.start - next(iter(parts)).start
            return np.concatenate(list(parts.values()))[skipped : skipped + len(hosted)].copy()
    elif all(repr(part) == repr(first) for part in parts.values()):  # NaN must equal NaN here
        return first
    raise InputError(
        f"{name} is neither one row for each learner nor the same for all, "
        "so this run can resume only on as many ranks as it had"
    )
