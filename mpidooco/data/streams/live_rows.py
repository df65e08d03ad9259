"""Rows that a program hands over one round at a time, from a generator or to a Learner: the one check."""

import logging
import math
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, lean_kernel
from mpidooco.data.encoding.target_scaling import ALIKE, STUCK
from mpidooco.data.readers.base import MAX_MAGNITUDE
from mpidooco.errors import InputError
from mpidooco.problems.losses import Loss

_FLOAT = np.dtype(float)
_BAD_FEATURE, _BAD_TARGET = 1, 2
#: A cell is wild if it lies this many ranges outside the range of its column's earlier values.
_FAR = 10.0
_FEWEST = 20
_MOST_NAMED = 3
#: What is kept of each feature, and in a last column of the target.
_SUM, _LOW, _HIGH, _WILD, _LAST, _REPEATS, _COUNT = range(7)


class LiveRows:
    """One learner's rows. A masked target is no sample, and a masked feature is its column's mean so far.

    So is a wild feature of a dense row, and a wild target is the nearest end of the range so far. A cell is
    real if one like it has come before, as in ``target_scaling``.

    The messages of its errors go after "was given" or "gave".
    """

    def __init__(self, width: int | None, loss: Loss | None = None) -> None:
        """Without a width, the first row sets it. Without a loss any target will do, and NaN is no sample."""
        self.loss = loss
        kind = loss.target if loss else "number"
        #: The least target, and how many classes there are: -2 stands for -1 and +1.
        self._rule = (
            max(loss.least_target if loss else -math.inf, -MAX_MAGNITUDE),
            -2 if kind == "binary" else loss.outputs if loss and kind == "classes" else 0,
        )
        self.width, self.seen = width or 0, np.zeros((7, (width or 0) + 1))
        self.screens_features, self.screens_target = kind != "none", loss is not None and kind == "number"
        self._named = 0

    def features(self, given: Any) -> Array | sparse.csr_array:
        """The rows ``[rows, width]``, which may share memory with those given."""
        if type(given) is not np.ndarray or given.dtype is not _FLOAT:
            given = _sparse(given) if sparse.issparse(given) else _numbers(given, "features")
            given = given if given.ndim else given.reshape(1)
        if not self.width and given.ndim in (1, 2) and given.shape[-1]:
            self.width, self.seen = given.shape[-1], np.zeros((7, given.shape[-1] + 1))
        shape = given.shape
        if len(shape) not in (1, 2) or shape[-1] != self.width or not self.width:
            width = self.width or "width"
            raise InputError(f"features of the shape {shape}, not [{width}] or [rows, {width}]")
        if type(given) is np.ma.MaskedArray:
            given = np.where(given.mask, self.seen[_SUM, :-1] / max(self.seen[_COUNT, -1], 1), given.data)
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
        """Check the numbers, turn the binary label 0 into -1, and replace the wild cells of dense rows."""
        seen = self.seen if dense else self.seen[:0]
        screened = self.width * self.screens_features + self.screens_target
        if (fault := _admit(values, targets, *self._rule, gaps, seen, screened)) < 0:
            self._name(-fault - 1)
        elif fault:
            if fault == _BAD_FEATURE:
                raise InputError(f"a feature that is NaN, not finite, or beyond {MAX_MAGNITUDE:g}")
            if self.loss is None:
                raise InputError(f"an infinite target, or one beyond {MAX_MAGNITUDE:g}")
            raise InputError(f"the target {_brief(targets)}, which does not fit the {self.loss.name} loss")

    def _name(self, column: int) -> None:
        self._named += 1
        if self._named <= _MOST_NAMED:
            value, row = self.seen[[_WILD, _LAST], column]
            what = f"feature {column}" if column < self.width else "the target"
            taken = "their mean" if column < self.width else "the nearest of them"
            logging.getLogger("mpidooco").warning(
                f"{what} is {value:.10g} in a learner's row {row:,.0f}, far from all earlier values, "
                f"so it is learned as {taken}"
            )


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
def _admit(
    values: Array, targets: Array, least: float, classes: int, gaps: bool, seen: Array, screened: int
) -> int:
    """0, a fault, or -1 less the column of a wild cell among the first ``screened``."""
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
        if math.isnan(targets[r]):
            continue
        count, width = seen[_COUNT, -1], values.shape[1]
        for j in range(width + 1):
            x, low, high = values[r, j] if j < width else targets[r], seen[_LOW, j], seen[_HIGH, j]
            if not count:
                seen[_LOW, j] = seen[_HIGH, j] = x
            elif not low <= x <= high:
                edge, before = min(max(x, low), high), seen[_WILD, j]
                if j < screened and count >= _FEWEST and abs(x - edge) > _FAR * (high - low) > 0:
                    running = x == before and seen[_LAST, j] == count
                    seen[_WILD, j], seen[_LAST, j] = x, count + 1
                    seen[_REPEATS, j] = seen[_REPEATS, j] + 1 if running else 0
                    alike = 1 / ALIKE < (before - edge) / (x - edge) < ALIKE
                    if x != 0 and (not alike or (x == before and seen[_REPEATS, j] < STUCK)):
                        wild = -1 - j
                        if j < width:
                            x = values[r, j] = seen[_SUM, j] / count
                        else:
                            x = targets[r] = edge
                seen[_LOW, j], seen[_HIGH, j] = min(low, x), max(high, x)
            seen[_SUM, j] += x
        seen[_COUNT, -1] += 1
    return wild
