"""``saved_model.npz``: the model to use when no more labels come. docs/shipping.md names its arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpidooco.errors import InputError
from mpidooco.files import replacing

NAME = "saved_model.npz"


def write_saved_model(folder: Path, arrays: Mapping[str, Any], name: str = NAME) -> None:
    with replacing(folder / name) as file:
        np.savez(file, **arrays)


def read_saved_model(folder: Path, name: str = NAME) -> dict[str, NDArray[Any]]:
    """Empty where the run has none, so that its last decisions stand in."""
    try:
        with np.load(folder / name, allow_pickle=False) as arrays:
            return dict(arrays)
    except FileNotFoundError:
        return {}
    except Exception as error:  # zipfile and numpy have many ways to reject a file
        raise InputError(f"{folder / name} is damaged: {error}") from None
