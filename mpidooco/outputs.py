"""Files that commands write where the user says. One replaces only a file that mpidooco wrote."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mpidooco.errors import InputError
from mpidooco.files import replacing

_FIGURE = b"Drawn by mpidooco"
#: What only our own file of each kind holds. A table is known by its header.
_MARKS = {".png": _FIGURE, ".pdf": _FIGURE, ".svg": _FIGURE, ".html": b'<p class="kicker">mpidooco '}
_MARKS[".htm"] = _MARKS[".html"]
_LARGEST = 2**28


def image(figure: Any, kind: str, dpi: int = 100) -> bytes:
    """A matplotlib figure as PNG, PDF or SVG, which all keep their creator's name as plain text."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=dpi, metadata={"Creator": _FIGURE.decode()})
    return file.getvalue()


def require_ours(path: Path, mark: bytes | None = None, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse a path that is one of the ``inputs``, or that holds anything but an earlier output."""
    if not os.path.lexists(path):
        return
    try:
        if any(os.path.exists(given) and path.samefile(given) for given in inputs):
            raise InputError(f"{path} is an input, and the results would replace it: choose another place")
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= _LARGEST:
            content = path.read_bytes()
            if not content or (content.startswith(mark) if mark else _MARKS[path.suffix.lower()] in content):
                return
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    raise InputError(
        f"{path} exists, and is no earlier output of this kind: move it, or choose another place"
    )


def write_outputs(files: Mapping[Path, bytes], ours: Path | None = None) -> None:
    """Write pages, figures and CSV tables: all of them, or none if one would replace a user's file.

    ``ours`` is a folder in which these names are known to be earlier outputs.
    """
    for path, content in files.items():
        if path.parent != ours:
            require_ours(path, content.partition(b"\n")[0].rstrip() if path.suffix == ".csv" else None)
    for path, content in files.items():
        save(path, content)


def save(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
