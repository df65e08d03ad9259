"""A :class:`State` as a file, with no pickle in it.

The file is an ``.npz``. Its member ``tree`` is JSON that gives the format and the state's structure, and
names the members that hold the arrays. Each carries a CRC-32, and all are checked before any is read.
"""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.files import replacing
from mpidooco.storage.folder import FORMAT


def save_state(path: str | os.PathLike[str], state: State) -> None:
    """Write the file whole or not at all."""
    arrays: dict[str, Any] = {}
    tree = json.dumps({"format": FORMAT, "state": encode(state, arrays)})
    with replacing(Path(path)) as file:
        np.savez(file, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)


def replaceable(path: Path) -> bool:
    """Whether the file is empty, or one that :func:`save_state` wrote."""
    try:
        if not path.is_file() or not path.stat().st_size:
            return path.is_file()
        with np.load(path, allow_pickle=False) as arrays:
            return bool(json.loads(arrays["tree"].tobytes()).keys() == {"format", "state"})
    except Exception:  # zipfile and numpy have many ways to reject a file
        return False


def load_state(path: str | os.PathLike[str]) -> State:
    """Each part of a checkpoint or saved Learner states its ``format``, and its owner converts an old one."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("a checksum does not match")
        with np.load(path, allow_pickle=False) as arrays:
            tree = json.loads(arrays["tree"].tobytes())
            if tree["format"] in range(1, FORMAT + 1):
                state = _decode(tree["state"], arrays)
                return _in_parts(state) if tree["format"] == 1 else state
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except Exception as error:  # zipfile and numpy have many ways to reject a file
        raise InputError(f"{path} is damaged, or is not a saved state: {error}") from None
    raise InputError(f"{path} has format {tree['format']}; this release reads formats 1 to {FORMAT}")


def _in_parts(old: State) -> State:
    """Format 1 kept the fields of the engine and the metrics side by side. Give each its own part."""
    own = getattr(old, "learners", old)  # a checkpoint, or else a saved Learner
    engine = State(
        format=1, t=old.t, algorithm=own.algorithm, exchanges=own.exchanges, joints=getattr(own, "joints", 0)
    )
    if own is old:
        return State(settings=old.settings, learner=old.learner, engine=engine)
    metrics = State(format=1, learners=own.tally, shift=own.shift)
    return State(t=old.t, learners=State(engine=engine, metrics=metrics), totals=old.totals)


def encode(value: Any, arrays: dict[str, Array], name: str = "state") -> Any:
    """The value as JSON, with its arrays moved to ``arrays``. What a state may not hold is a TypeError."""
    if isinstance(value, State):
        return {"fields": {key: encode(item, arrays, f"{name}.{key}") for key, item in vars(value).items()}}
    if isinstance(value, list):
        return [encode(item, arrays, f"{name}[{k}]") for k, item in enumerate(value)]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[member := str(len(arrays))] = value
        return {"array": member}
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, int | float | str | None):
        return value
    raise TypeError(
        f"{name} is a {type(value).__name__}, but a State holds only numeric arrays, numbers, strings, "
        "None, lists and States"
    )


def _decode(node: Any, arrays: Any) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    return State(**{key: _decode(item, arrays) for key, item in node["fields"].items()})
