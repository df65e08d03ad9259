"""``data.json``: how a run read its data, so that resuming, replaying and predicting read it the same way."""

import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.encoding.decorrelation import Decorrelation
from mpidooco.data.encoding.features import AsIs, Numbered, Tabular
from mpidooco.data.encoding.private import Private
from mpidooco.data.encoding.targets import Target
from mpidooco.data.encoding.wide import Hashed, Wide
from mpidooco.data.forecasting.features import Forecast
from mpidooco.data.readers.base import Kind, Reader
from mpidooco.errors import InputError
from mpidooco.files import replacing

NAME = "data.json"
Encoding = AsIs | Numbered | Wide | Tabular | Hashed | Private


class Served(msgspec.Struct):
    """A service's models. It renews them with their encoding, so a reader must find both in one file."""

    dimension: int
    places: list[int]
    weights: list[list[float]]  # a row for each learner
    margins: list[list[float]]  # of the intervals, if it has any

    def models(self) -> sparse.csr_array:
        rows = sparse.csr_array(np.array(self.weights))
        return sparse.csr_array(
            (rows.data, np.array(self.places)[rows.indices], rows.indptr), (rows.shape[0], self.dimension)
        )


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
    decorrelation: Decorrelation | None = None
    #: The features' names, where a sparse format gave them.
    vocabulary: list[str] = []
    #: Whether the rows were Vowpal Wabbit's text. Under ``--hash`` that leaves no vocabulary.
    named: bool = False
    #: All columns of the first file, used or not.
    layout: list[str] = []
    #: How the features are made, under ``--ahead``.
    forecast: Forecast | None = None
    #: True where release 0.1.0, which did not write this field, read the files.
    legacy: bool = True
    served: Served | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that the model uses, where they have names."""
        return self.encoding.columns if isinstance(self.encoding, Tabular | Hashed | Private) else []

    def check_naming(self, reader: Reader) -> None:
        """One sparse format names its features and the other numbers them, so they have none in common."""
        if reader.format == "LIBSVM" and not self.columns and reader.named != self.named:
            own = "the names of Vowpal Wabbit's text" if self.named else "number"
            raise InputError(f"{reader.path} is {reader.layout}, but the model knows its features by {own}")

    def encode(self, cells: Any, words: Any = None) -> Any:
        if isinstance(self.encoding, Hashed):
            return self.encoding.encode(cells, words)
        rows = self.encoding.encode(cells)
        return self.decorrelation.apply(rows) if self.decorrelation else rows

    def terms(self, weights: Array) -> tuple[list[str], Array]:
        """The model's terms by name, and their coefficients ``[terms, outputs]`` in the input's units.

        Where the loss has a link, they add up to what goes into it: for poisson, the prediction's logarithm.
        """
        if self.forecast:
            return self.forecast.terms, weights
        target = self.target
        scale, centre = (1.0, math.log(target.scale)) if target.linked else (target.scale, target.centre)
        plain = self.decorrelation.apply(weights.T.copy()).T if self.decorrelation else weights
        names, values = self.encoding.terms(plain * scale)
        if self.vocabulary:
            names = [self.vocabulary[int(name) - 1] if name.isdigit() else name for name in names]
        if centre:  # a target is centred only where there is an intercept, which comes last
            values[-1] += centre
        return names, values

    def write(self, folder: Path) -> None:
        with replacing(folder / NAME) as file:
            file.write(msgspec.json.encode(self))


def read_saved(folder: Path) -> Saved | None:
    try:
        return msgspec.json.decode((folder / NAME).read_bytes(), type=Saved)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read {folder / NAME}: {error}") from None
