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
from mpidooco.parallel.world import World
from mpidooco.storage.states import load_state, save_state

_KEPT = 2  # the older one stands in, should the disk damage the newer


class Checkpoints:
    """Each holds ``learners``, a :class:`State`, and ``totals``, a State of this rank's part of some sums."""

    def __init__(self, folder: Path, world: World, learners: int) -> None:
        self.root, self.world, self.hosted = folder / "checkpoints", world, world.hosted(learners)
        self.latest: int | None = None
        self.skipped: list[str] = []  # why newer ones than that were not used

    def save(self, t: int, learners: State, totals: State) -> None:
        """Call it on all ranks after the same round."""
        if t == self.latest:
            return
        draft = self.root / f"{t}.draft"
        draft.mkdir(parents=True, exist_ok=True)
        state = State(t=t, learners=learners, totals=totals)
        save_state(draft / f"{self.hosted.start}-{self.hosted.stop}.npz", state)
        self.world.barrier()
        if self.world.rank == 0:
            sync_folder(draft)
            draft.rename(self.root / str(t))
            sync_folder(self.root)
            self._keep(self._rounds()[:_KEPT])
        self.latest = t

    def restore(self) -> State | None:
        """This rank's share of the newest sound checkpoint, if any. For use inside ``world.together``."""
        rounds = self.world.from_root(self._rounds)
        for t in rounds:
            try:
                parts, damage = self._read(t), None
            except InputError as error:
                parts, damage = {}, str(error)
            if damage := next(filter(None, self.world.share(damage)), None):
                self.skipped.append(damage)
                continue
            self.latest = t
            learners = _deal({held: part.learners for held, part in parts.items()}, self.hosted)
            totals = [part.totals for held, part in parts.items() if held.start in self.hosted]
            return State(t=t, learners=learners, totals=totals)
        if rounds:
            raise InputError(f"{self.skipped[0]}. Delete {self.root} to resume from the start")
        return None

    def tidy(self) -> None:
        """Delete drafts, and whatever is newer than the checkpoint restored. For rank 0."""
        self._keep([t for t in self._rounds() if self.latest is not None and t <= self.latest])

    def clear(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def _rounds(self) -> list[int]:
        return sorted((int(path.name) for path in self.root.glob("*") if path.name.isdigit()), reverse=True)

    def _keep(self, rounds: list[int]) -> None:
        for path in self.root.glob("*"):
            if path.is_dir() and path.name not in map(str, rounds):
                shutil.rmtree(path)

    def _read(self, t: int) -> dict[range, State]:
        """The files that hold this rank's learners, in order."""
        names = (self.root / str(t)).glob("[0-9]*-*[0-9].npz")
        files = {range(*map(int, path.stem.split("-"))): path for path in names}
        parts, needed = {}, self.hosted.start
        for held in sorted(files, key=min):
            if needed in held and needed in self.hosted:
                parts[held], needed = load_state(files[held]), held.stop
                if getattr(parts[held], "t", None) != t:
                    raise InputError(f"{files[held]} does not belong to the checkpoint of round {t}")
        if needed in self.hosted:
            raise InputError(f"the checkpoint {self.root / str(t)} has no file for learner {needed}")
        return parts


def _deal(parts: dict[range, Any], hosted: range, name: str = "state") -> Any:
    """The value for the learners ``hosted``, from the values that other runs of learners saved."""
    first = next(iter(parts.values()))
    if list(parts) == [hosted]:
        return first
    if isinstance(first, State):
        fields = {key: {held: getattr(part, key) for held, part in parts.items()} for key in vars(first)}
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
