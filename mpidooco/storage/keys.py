"""The keys of a private run's noise. They come from a secret in the user's home, and never enter the folder.

The folder holds a random name for the run and a check of each learner's key. So a later job either draws
the very noise that the first drew, or is refused.
"""

import hmac
import os
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.storage.folder import read_json, write_json
from mpidooco.storage.trust import state_folder

NAME = "privacy.json"
_BYTES = 32


def noise_keys(folder: Path, world: World, hosted: range, bound: Sequence[bytes], begun: bool) -> list[bytes]:
    """A key for each hosted learner, which changes with what it is ``bound`` to. Collective."""
    earlier: dict[str, Any] = world.from_root(
        lambda: read_json(folder, NAME) if (folder / NAME).exists() and begun else {}
    )
    name = earlier.get("name") or world.from_root(secrets.token_hex)
    secret = _secret()
    keys = [
        hmac.digest(secret, f"{name} {i} ".encode() + b, "sha256") for i, b in zip(hosted, bound, strict=True)
    ]
    checks = list(chain(*world.share([hmac.digest(key, b"check", "sha256").hex()[:32] for key in keys])))
    if not begun:
        world.from_root(lambda: write_json(folder / NAME, {"name": name, "checks": checks}))
    elif checks != earlier.get("checks"):
        raise InputError(
            f"the private run in {folder} cannot be played again: new noise would release its rows a second "
            f"time. It needs its {NAME}, the same rows, the same version of mpidooco, and the secret "
            f"that each learner's host had in {state_folder()}"
        )
    return keys


def _secret() -> bytes:
    """Made on first use, whole or not at all, and for the user's eyes only."""
    try:
        if not (path := state_folder() / "privacy-secret").exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_bytes(_BYTES))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        secret = path.read_bytes()
    except (OSError, RuntimeError) as error:
        raise InputError(f"--privacy cannot keep its secret: {error}. Set XDG_STATE_HOME") from None
    if len(secret) != _BYTES:
        raise InputError(f"{path} is damaged: restore it, or delete it to start new private runs")
    return secret
