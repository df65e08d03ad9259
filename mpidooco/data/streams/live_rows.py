"""Rows that a program hands over one round at a time, from a generator or to a Learner: the one check."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, lean_kernel
from mpidooco.data.readers.base import MAX_MAGNITUDE
from mpidooco.errors import InputError
from mpidooco.problems.losses import Loss

_FLOAT = np.dtype(float)
_BAD_FEATURE, _BAD_TARGET = 1, 2


class LiveRows:
    """One learner's rows. A masked target is no sample, and a masked feature is its column's mean so far.

    The messages of its errors go after "was given" or "gave".
    """

    def __init__(self, width: int | None, loss: Loss | None = None) -> None:
        """Without a width, the first row sets it. Without a loss any target will do, and NaN is no sample."""
        self.loss, self.width = loss, 0
        kind = loss.target if loss else "number"
        #: The least target, and how many classes there are: -2 stands for -1 and +1.
        self._rule = (
            max(loss.least_target if loss else -math.inf, -MAX_MAGNITUDE),
            -2 if kind == "binary" else loss.outputs if loss and kind == "classes" else 0,
        )
        self.seen = np.zeros(1)  # each column's sum over the dense rows, and then their number
        if width:
            self.width, self.seen = width, np.zeros(width + 1)

    def features(self, given: Any) -> Array | sparse.csr_array:
        """The rows ``[rows, width]``, which may share memory with those given."""
        if type(given) is not np.ndarray or given.dtype is not _FLOAT:
            given = _sparse(given) if sparse.issparse(given) else _numbers(given, "features")
            given = given if given.ndim else given.reshape(1)
        if not self.width and given.ndim in (1, 2) and given.shape[-1]:
            self.width, self.seen = given.shape[-1], np.zeros(given.shape[-1] + 1)
        shape = given.shape
        if len(shape) not in (1, 2) or shape[-1] != self.width or not self.width:
            width = self.width or "width"
            raise InputError(f"features of the shape {shape}, not [{width}] or [rows, {width}]")
        if type(given) is np.ma.MaskedArray:
            given = np.where(given.mask, self.seen[:-1] / max(self.seen[-1], 1), given.data)
        return given[None] if len(shape) == 1 else given

    def targets(self, given: Any, out: Array) -> bool:
        """Write one target for each row. Returns whether NaN among them means no sample."""
        if isinstance(given, float | int) and len(out) == 1:
            out[0] = given
            return self.loss is None
        targets = _numbers(given, "a target")
        if targets.size != len(out) or (given is None and self.loss):
            raise InputError(f"the target {_brief(given)}, not one number for each of {len(out)} row(s)")
        out[:] = np.ma.filled(targets, np.nan).reshape(-1)
        return self.loss is None or (np.ma.is_masked(targets) and not np.isnan(targets).any())

    def admit(self, values: Array, targets: Array, gaps: bool, dense: bool = True) -> None:
        """Check the numbers, turn the binary label 0 into -1, and count dense rows toward the means."""
        if fault := _admit(values, targets, *self._rule, gaps, self.seen if dense else self.seen[:0]):
            if fault == _BAD_FEATURE:
                raise InputError(f"a feature that is NaN, not finite, or beyond {MAX_MAGNITUDE:g}")
            if self.loss is None:
                raise InputError(f"an infinite target, or one beyond {MAX_MAGNITUDE:g}")
            raise InputError(f"the target {_brief(targets)}, which does not fit the {self.loss.name} loss")


def row_weights(given: Any, rows: int) -> Array:
    weights = np.ma.filled(_numbers(given, "a weight"), np.nan).reshape(-1)
    if len(weights) != rows or not ((weights >= 0) & (weights <= MAX_MAGNITUDE)).all():
        raise InputError(f"the weight {_brief(given)}, not a number of 0 or more for each of {rows} row(s)")
    return weights


def _brief(value: Any) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def _numbers(given: Any, what: str) -> Array:
    """An array of float64, masked only if some of it is."""
    array: Array
    parts = given if isinstance(given, list | tuple) else [given]
    try:
        if np.ma.MaskedArray in map(type, parts) or np.ma.isMaskedArray(given):
            array = np.ma.asarray(given)
        else:
            array = np.asarray(given)
        if array.dtype.kind == "c":
            raise TypeError("complex numbers")
        array = array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError):
        kind = type(given).__name__
        raise InputError(f"{what} other than numeric: the {kind} {_brief(given)}") from None
    return np.ma.MaskedArray(array) if np.ma.is_masked(array) else np.asarray(array)


def _sparse(given: Any) -> sparse.csr_array:
    rows = sound_csr(given)
    if rows.dtype.kind == "c":
        raise InputError("features other than numeric: complex numbers")
    return rows.astype(float, copy=False)


def sound_csr(matrix: Any) -> sparse.csr_array:
    """A copy as CSR. scipy's own routines trust the indices, and crash the process on a wrong one."""
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            matrix = matrix.copy()
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
        else:
            entries = matrix.tocoo()
            matrix = sparse.coo_array((entries.data, entries.coords), shape=entries.shape)
        return sparse.csr_array(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    except ValueError as error:
        raise InputError(f"a sparse matrix that is not valid: {error}") from None


@lean_kernel
def _admit(values: Array, targets: Array, least: float, classes: int, gaps: bool, seen: Array) -> int:
    wild = 0
    for r in range(values.shape[0]):
        for j in range(values.shape[1]):
            wild += not abs(values[r, j]) <= MAX_MAGNITUDE
    if wild:
        return _BAD_FEATURE
    for r in range(len(targets)):
        y = targets[r] = -1.0 if classes < 0 and targets[r] == 0 else targets[r]
        fits = abs(y) == 1 if classes < 0 else 0 <= y < classes and y % 1 == 0 if classes else True
        if not ((fits and least <= y <= MAX_MAGNITUDE) or (gaps and math.isnan(y))):
            return _BAD_TARGET
    for r in range(values.shape[0] if len(seen) else 0):
        if not math.isnan(targets[r]):
            for j in range(values.shape[1]):
                seen[j] += values[r, j]
            seen[-1] += 1
    return 0
