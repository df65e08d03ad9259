"""Which code a run folder may name: only what this user has named to start a run, in the same directory.

The record is in the user's home, where no folder from elsewhere can add to it. It is an empty file for each
directory and name, called by their hash.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpidooco.settings import PLUGINS

#: Those of this process, which serve where the home cannot be written.
_remembered: set[str] = set()


def named_code(settings: Mapping[str, Any]) -> list[str]:
    """Whatever in these settings could be ``module:Name`` or ``file.py:Name``."""
    texts = _texts([settings.get(key) for key in (*PLUGINS, "set")])
    return [text for text in texts if re.search(r":\s*[^\d\s.+-]", text)]


def remember(settings: Mapping[str, Any]) -> None:
    """Note that the user has given these settings, here."""
    for name in "", *named_code(settings):
        _remembered.add(key := _key(os.getcwd(), name))
        with suppress(OSError, RuntimeError):
            _record().mkdir(0o700, parents=True, exist_ok=True)
            (_record() / key).touch()


def unfamiliar(directory: str, names: Iterable[str]) -> list[str]:
    """The names that the user has not given in that directory. The empty name stands for any run there."""

    def known(key: str) -> bool:
        with suppress(OSError, RuntimeError):
            return key in _remembered or (_record() / key).exists()
        return False

    return [name for name in names if not known(_key(directory, name))]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _key(directory: str, name: str) -> str:
    return hashlib.sha256(ascii((os.path.realpath(directory), name)).encode()).hexdigest()


def _record() -> Path:
    return state_folder() / "trusted"


def state_folder() -> Path:
    """Where this user's records are kept, outside any run."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local" / "state") / "mpidooco"
