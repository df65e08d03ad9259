"""What a service was asked to do, and its folder."""

import json
import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from mpidooco.errors import InputError
from mpidooco.settings import Settings

CHECKPOINT_SECONDS = 10.0
_MARK = "learners"
#: A restart may change these, and the paths.
_FREE = (
    "ranks",
    "learners",
    "graph",
    "seed",
    "checkpoint_every",
    "stall_timeout",
    "decimal",
    "dates",
    "missing",
)


class Plan(msgspec.Struct, frozen=True):
    settings: Settings
    input: str
    output: str
    out: str
    id: str
    follow: bool

    @property
    def folder(self) -> Path:
        return Path(self.out)

    def learner_folder(self, learner: int) -> Path:
        return self.folder / _MARK / str(learner)

    def path(self, pattern: str, learner: int) -> str:
        return pattern.replace("{learner}", str(learner))

    def identity(self) -> str:
        """As JSON, the settings that differ from the defaults and that a restart must keep."""
        own, defaults = msgspec.to_builtins(self.settings), msgspec.to_builtins(Settings())
        facts = {key: value for key, value in own.items() if key not in _FREE and value != defaults[key]}
        return json.dumps(facts | {"id": self.id}, sort_keys=True)

    def require_identity(self, saved: str) -> None:
        before, now = json.loads(saved), json.loads(self.identity())
        for key in sorted(before.keys() | now.keys()):
            if before.get(key) != now.get(key):
                raise InputError(
                    f"the service in {self.out} had {_flag(key, before)}, and this command has "
                    f"{_flag(key, now)}. Restore that, or choose another --out"
                )

    def checked(self, ranks: int, stated: int | None) -> "Plan":
        """With the number of learners settled: as stated, or else as before, and at least one a rank."""
        used = any(self.folder.iterdir()) if self.folder.is_dir() else self.folder.exists()
        if used and not (self.folder / _MARK).is_dir():
            raise InputError(f"{self.out} exists, and is not the folder of a service: choose another --out")
        before = 0
        while "{learner}" in self.input and (self.learner_folder(before) / "state.npz").exists():
            if not os.path.exists(self.path(self.input, before)):
                break
            before += 1
        learners = stated or max(before, ranks)
        if learners < ranks:
            raise InputError(f"{ranks} ranks for {learners} learners: every rank needs at least one")
        if learners > 1 and "{learner}" not in self.input:
            raise InputError(f"each of {learners} learners needs its own input: put {{learner}} in --input")
        source, sink = self.path(self.input, 0), self.path(self.output, 0)
        if "-" not in (source, sink) and os.path.realpath(source) == os.path.realpath(sink):
            raise InputError("--input and --output are the same file")
        return replace(self, settings=replace(self.settings, learners=learners))


def _flag(key: str, facts: dict[str, object]) -> str:
    name = f"--{key.replace('_', '-')}"
    return f"{name} {facts[key]}" if key in facts else f"no {name}"
