"""How a run began: what a later job needs to carry on as the first would have."""

import os
from contextlib import AbstractContextManager, chdir
from pathlib import Path
from typing import Any

import msgspec

from mpidooco.errors import InputError
from mpidooco.settings import Settings, parse_settings
from mpidooco.storage.folder import FORMAT, Run, check_format, load_settings, read_json, write_json
from mpidooco.storage.trust import named_code, remember, unfamiliar

ORIGIN_FILE = "origin.json"
#: The settings that a resumed job may change, because no result depends on them.
OPERATIONAL = ("ranks", "checkpoint_every", "stall_timeout")


def record_start(folder: Path, settings: Settings, learners: int) -> None:
    """From here on the run can be resumed. ``learners`` is their number if nothing else states it."""
    remember(msgspec.to_builtins(settings))
    write_json(folder / ORIGIN_FILE, {"format": FORMAT, "directory": os.getcwd(), "learners": learners})
    write_json(folder / "settings.json", msgspec.to_builtins(settings))


def record_set_up(folder: Path, resolved: Settings) -> None:
    """Save the resolved settings, and then a copy that marks the set-up as complete."""
    if not unfamiliar(".", named_code(msgspec.to_builtins(load_settings(folder)))):
        remember(msgspec.to_builtins(resolved))  # the defaults of the user's classes may name others
    write_json(folder / "settings.json", msgspec.to_builtins(resolved))
    complete = {"format": FORMAT, "settings": msgspec.to_builtins(resolved)}
    write_json(folder / ORIGIN_FILE, read_origin(folder) | complete)


def read_origin(folder: Path) -> dict[str, Any]:
    """Its ``format`` is that of the files written in set-up, and stays when a later release resumes."""
    if not (folder / ORIGIN_FILE).exists():
        return {"format": FORMAT}
    return check_format(folder, read_json(folder, ORIGIN_FILE))


def superseded(run: Run) -> bool:
    """Whether release 0.1.0 began the run with an algorithm that has changed since: no replay repeats it."""
    name, printed = run.settings.algorithm, run.settings.set.get("constants") == "paper"
    changed = name == "bank" or (name == "reduction" and not printed)
    return changed and 1 in (run.summary["format"], read_origin(run.folder)["format"])


def at_origin(folder: Path, trust: bool = False) -> AbstractContextManager[None]:
    """Work where the run started, if that is still there: its settings name files and modules from there.

    Whatever builds a run from its folder does so in this context, which refuses code that is not the user's.
    Nor does it enter a stranger's directory, from which Python and its libraries would load files.
    """
    directory = read_origin(folder).get("directory")
    directory = directory if isinstance(directory, str) and os.path.isdir(directory) else "."
    names = named_code(msgspec.to_builtins(load_settings(folder)))
    if (folder / "data.json").exists() and isinstance(data := read_json(folder, "data.json"), dict):
        names += named_code(data["target"]) if isinstance(data.get("target"), dict) else []
    if not trust and (strange := unfamiliar(directory, names)):
        raise InputError(
            f"the run in {folder} would import {strange[0]!r} in {os.path.abspath(directory)!r}, "
            "which you have not run there yourself. If you trust that code, add --trust (trust=True)"
        )
    return chdir(directory if trust or not unfamiliar(directory, [""]) else ".")


def refuse_links(folder: Path) -> None:
    """A run makes no symbolic links, and one that resumed would write or delete through them."""
    for path in filter(Path.is_symlink, folder.rglob("*")):
        raise InputError(
            f"{path} is a symbolic link, which a run may write through. If it is yours, add --trust"
        )


def unchanged_settings(folder: Path) -> Settings:
    """The folder's settings, unless they were edited after the run had been set up."""
    settings, origin = load_settings(folder), read_origin(folder)
    original = parse_settings(origin["settings"]) if "settings" in origin else settings
    for name in Settings.__struct_fields__:
        if name not in OPERATIONAL and getattr(settings, name) != getattr(original, name):
            raise InputError(
                f"the setting {name!r} in {folder / 'settings.json'} has changed from "
                f"{getattr(original, name)!r} to {getattr(settings, name)!r}. Restore it, or start a new run"
            )
    return settings
