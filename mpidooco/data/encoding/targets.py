"""The target: which loss it calls for, and how its values reach that loss."""

from collections import Counter
from functools import cached_property

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.whole_numbers import are_classes, stray_labels
from mpidooco.data.readers.base import MAX_CLASSES, fold, listed
from mpidooco.data.readers.cells import in_order, label, positions
from mpidooco.errors import InputError
from mpidooco.problems.losses import Loss, make_loss

_MAYBE_CLASSES = 100


class Target(msgspec.Struct, dict=True):
    """Either ``labels`` in the order of their classes, with their ``codes`` in rows, or a scaling."""

    name: str | None = None
    loss: str = "squared"
    labels: list[str] = []
    codes: list[float] = []
    centre: float = 0.0
    scale: float = 1.0
    #: The range of the first targets, from which outliers are judged. Without it, none is.
    ordinary: list[float] = []
    #: Whether the loss has a link. Only then does a prediction need the loss, which may be a user's code.
    linked: bool = False
    #: What else the run's first line says of it.
    remark: str = ""

    def make_loss(self) -> Loss:
        return self._loss

    @cached_property
    def _loss(self) -> Loss:
        """Made once, while the run is set up: a user's class is found from the directory of that time."""
        return make_loss(self.loss, len(self.labels))

    def encode(self, values: Array) -> Array:
        """What the loss sees. NaN stays NaN, as does a label that is not known."""
        if not self.codes:
            return (values - self.centre) / self.scale
        classes = positions(values, self.codes)
        return np.where(classes < 0, np.nan, 2.0 * classes - 1 if self._loss.target == "binary" else classes)

    def decode(self, values: Array) -> Array:
        """The inverse of :meth:`encode`: numbers in the target's units, or labels."""
        if not self.codes:
            return values * self.scale + self.centre
        labels = np.array(self.labels)
        if all(label.removeprefix("-").isdecimal() and len(label) < 16 for label in self.labels):
            labels = np.array(self.codes, int)
        return labels[values.clip(min=0).astype(int)]

    def predicted(self, scores: Array) -> Array:
        """The numbers that a model's scores predict, in the target's units."""
        return self.decode(self._loss.link(scores.copy()) if self.linked else scores)

    def restore(self, values: Array) -> Array:
        """:meth:`decode` for the data's own targets: at 14 digits, a scaled 16 is not 15.999999999999998."""
        decoded = self.decode(values)
        if (self.centre, self.scale) == (0, 1):
            return decoded
        steps = 10 ** (14 - np.ceil(np.log10(np.abs(decoded) + abs(self.centre) + self.scale)))
        return np.round(decoded * steps) / steps

    def describe(self) -> str:
        if self.name is None:
            return f"no target: {self.loss} loss"
        classes = f" on the labels {listed(self.labels)}" if self.labels else ""
        return f"target {self.name}: {self.loss} loss{classes}{self.remark}"


def choose_target(
    name: str | None,
    loss: str | None,
    seen: set[float] | Counter[float],
    texts: dict[float, str],
    format: str,
    categorical: bool = False,
) -> Target:
    """The target whose distinct values are ``seen``, under the given loss or the one that they suggest."""
    counts, categorical = Counter(seen), categorical or not texts.keys().isdisjoint(seen)
    stray = [] if categorical else stray_labels(counts)
    usual = {value: count for value, count in counts.items() if value not in stray}
    seen, remark = set(usual), ""
    codes = in_order(seen, texts)
    labels = [label(value, texts) for value in codes]
    if loss is None and len(labels) > 2 == len(set(map(fold, labels))):
        raise InputError(
            f"the target {name!r} holds {listed(labels)}, of which some differ only in letter case. "
            "Spell them alike, or keep them apart with --loss softmax"
        )
    if loss is None and (categorical or len(seen) < 3):
        loss = "logistic" if len(seen) == 2 else "softmax" if categorical else "squared"
    elif loss is None and are_classes(name or "", usual, format):
        loss, remark = "softmax", " (--loss squared takes them for quantities)"
    elif loss is None:
        few = len(seen) <= _MAYBE_CLASSES and not any(value % 1 for value in seen)
        loss, remark = "squared", f" (--loss softmax takes its {len(seen)} values for classes)" * few
    kind = make_loss(loss).target
    if kind == "none":
        return Target(None, loss)
    if kind == "number":
        if categorical:
            raise InputError(
                f"the {loss} loss needs numbers, but the target {name!r} holds {listed(labels, 5)}"
            )
        return Target(name, loss, linked=make_loss(loss).linked, remark=remark)
    if kind == "binary" and len(seen) == 1 and seen <= {-1, 0, 1}:
        return Target(name, loss, ["-1" if -1 in seen else "0", "1"], [-1.0 if -1 in seen else 0.0, 1.0])
    if len(seen) > MAX_CLASSES or len(seen) < 2 or (kind == "binary" and len(seen) > 2):
        found = f"over {MAX_CLASSES:,}" if len(seen) > MAX_CLASSES else len(seen)
        needed = "two labels" if kind == "binary" else f"2 to {MAX_CLASSES:,} labels"
        raise InputError(
            f"the {loss} loss needs {needed}, but the target {name!r} has {found}: {listed(labels, 6)}"
        )
    if stray:
        rows, values = sum(counts[value] for value in stray), listed([label(value, {}) for value in stray])
        remark += f"; {rows:,} row(s) with the outlier {values} are skipped"
    return Target(name, loss, labels, codes, remark=remark)
