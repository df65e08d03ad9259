"""Whether a target of a few whole numbers holds classes or quantities."""

from collections.abc import Mapping

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.outliers import FEWEST, ordinary_ranges
from mpidooco.data.readers.base import MAX_CLASSES, listed
from mpidooco.errors import InputError
from mpidooco.text import name_words

_CLASS_WORDS = {"class", "category", "type", "kind", "code", "status", "digit", "species", "cluster", "id"}
_QUANTITY_WORDS = {
    "count",
    "cnt",
    "n",
    "num",
    "rating",
    "score",
    "stars",
    "quantity",
    "qty",
    "amount",
    "total",
}
_FEW = 10


def stray_labels(counts: Mapping[float, int]) -> list[float]:
    """Rare values far from a few others, as a -9999 among labels of 0 and 1."""
    values, rows = np.array(sorted(counts)), sum(counts.values())
    if len(values) > _FEW + 3 or rows < FEWEST:
        return []
    for low, high in ordinary_ranges(values):
        far = [value for value in values.tolist() if not low <= value <= high]
        if sum(counts[value] for value in far) <= max(1, rows / 1000):
            return far
    return []


def are_classes(name: str, counts: Mapping[float, int], format: str) -> bool:
    """For three or more distinct numbers, each with its count of rows, or 1 if those are not known."""
    values = sorted(counts)
    if len(values) > MAX_CLASSES or any(value % 1 for value in values):
        return False
    if format == "LIBSVM":
        return values[0] >= -1 and values[-1] <= 26
    words = set(name_words(name))
    words |= {word.removesuffix("s") for word in words}
    if words & (_CLASS_WORDS | _QUANTITY_WORDS):
        return not words & _QUANTITY_WORDS
    if len(values) > _FEW:
        return False
    rows = np.array([counts[value] for value in values])
    if values[0] >= -1 and values[-1] <= _FEW:
        return len(values) < 5 or "label" in words or not _one_hump(rows)
    scattered = np.ptp(np.diff(values)) > 0 and values[-1] - values[0] > 4 * len(values)
    if scattered and rows.min() >= 3 and rows.sum() >= 10 * len(values):
        raise InputError(
            f"the target {name!r} holds only {listed([f'{value:.0f}' for value in values])}. "
            "Give --loss softmax if those are codes, or --loss squared if they are quantities"
        )
    return False


def _one_hump(rows: Array) -> bool:
    """Whether frequencies rise to one peak and fall well away from it, as those of counts and ratings do."""
    roots, peak = np.sqrt(rows), rows.argmax()  # the root of a count varies by about 0.5
    steps = np.diff(roots)
    return bool(
        (steps[:peak] > -1.5).all() and (steps[peak:] < 1.5).all() and np.ptp(roots) > max(3, roots[peak] / 3)
    )
