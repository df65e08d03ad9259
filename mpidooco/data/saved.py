"""``data.json``: how a run read its data, so that resuming, replaying and predicting read it the same way."""

import os
from pathlib import Path

import msgspec

from mpidooco.data.encoding import Encoding
from mpidooco.data.rows import Kind
from mpidooco.data.targets import Target
from mpidooco.errors import InputError

NAME = "data.json"


class Saved(msgspec.Struct):
    encoding: Encoding
    target: Target
    notes: list[str]
    #: The SHA-256 of each file.
    fingerprints: list[str] = []
    #: The file in the run folder that holds data given as Python objects, so that the folder can move.
    spilled: str | None = None
    #: Each learner's site.
    sites: list[str] = []
    kinds: dict[str, Kind] = {}
    date_formats: dict[str, str] = {}

    def write(self, folder: Path) -> None:
        draft = folder / f".{NAME}"
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(self))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / NAME)


def read_saved(folder: Path) -> Saved | None:
    try:
        return msgspec.json.decode((folder / NAME).read_bytes(), type=Saved)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read {folder / NAME}: {error}") from None
