"""The target: which loss it calls for, and how its values reach that loss."""

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers.base import MAX_CLASSES, listed
from mpidooco.data.readers.cells import label
from mpidooco.errors import InputError
from mpidooco.network.world import World
from mpidooco.ordering import natural_order
from mpidooco.problems.losses import Loss, make_loss
from mpidooco.problems.samples import Stream

#: Whole numbers up to this are classes unless ``--loss`` says otherwise. LIBSVM files number more classes.
LARGEST_CLASS = {"LIBSVM": 26}


class Target(msgspec.Struct):
    """Either ``labels`` in the order of their classes, with their ``codes`` in rows, or a scaling."""

    name: str | None = None
    loss: str = "squared"
    labels: list[str] = []
    codes: list[float] = []
    centre: float = 0.0
    scale: float = 1.0

    def make_loss(self) -> Loss:
        return make_loss(self.loss, len(self.labels))

    def encode(self, values: Array) -> Array:
        """What the loss sees. NaN stays NaN, as does a label that is not known."""
        if not self.codes:
            return (values - self.centre) / self.scale
        classes = positions(values, self.codes)
        return np.where(
            classes < 0, np.nan, 2.0 * classes - 1 if self.make_loss().target == "binary" else classes
        )

    def decode(self, values: Array) -> Array:
        """The inverse of :meth:`encode`: numbers in the target's units, or labels."""
        if not self.codes:
            return values * self.scale + self.centre
        labels = np.array(self.labels)
        if all(label.removeprefix("-").isdecimal() and len(label) < 16 for label in self.labels):
            labels = np.array(self.codes, int)
        return labels[values.clip(min=0).astype(int)]

    def describe(self) -> str:
        if self.name is None:
            return f"no target: {self.loss} loss"
        classes = f" on the labels {listed(self.labels)}" if self.labels else ""
        return f"target {self.name}: {self.loss} loss{classes}"


def positions(values: Array, known: list[float]) -> Array:
    """Each value's place in ``known``, or -1."""
    order = np.argsort(known)
    ordered = np.array(known)[order]
    places = np.searchsorted(ordered, values).clip(max=len(known) - 1)
    return np.where(ordered[places] == values, order[places], -1)


def in_order(codes: set[float], texts: dict[float, str]) -> list[float]:
    """Numbers by size, then texts by the alphabet."""
    words = sorted(codes & texts.keys(), key=lambda value: natural_order(texts[value]))
    return [*sorted(codes - texts.keys()), *words]


def add_distinct(seen: set[float], values: Array, most: int = MAX_CLASSES) -> None:
    """Collect distinct values, until there are more than ``most``."""
    if len(seen) <= most:
        seen.update(np.unique(values[~np.isnan(values)])[: most + 1].tolist())


def choose_target(
    name: str | None,
    loss: str | None,
    seen: set[float],
    texts: dict[float, str],
    format: str,
    categorical: bool = False,
) -> Target:
    """The target whose distinct values are ``seen``, under the given loss or the one that they suggest."""
    codes = in_order(seen, texts)
    labels = [label(value, texts) for value in codes]
    categorical = categorical or bool(seen & texts.keys())
    if loss is None:
        numbered = seen <= set(range(-1, LARGEST_CLASS.get(format, 10) + 1)) and len(seen) > 2
        loss = "logistic" if len(seen) == 2 else "softmax" if categorical or numbered else "squared"
    kind = make_loss(loss).target
    if kind == "none":
        return Target(None, loss)
    if kind == "number":
        if categorical:
            raise InputError(
                f"the {loss} loss needs numbers, but the target {name!r} holds {listed(labels, 5)}"
            )
        return Target(name, loss)
    if kind == "binary" and len(seen) == 1 and seen <= {-1, 0, 1}:
        return Target(name, loss, ["-1" if -1 in seen else "0", "1"], [-1.0 if -1 in seen else 0.0, 1.0])
    if len(seen) > MAX_CLASSES or len(seen) < 2 or (kind == "binary" and len(seen) > 2):
        found = f"over {MAX_CLASSES:,}" if len(seen) > MAX_CLASSES else len(seen)
        needed = "two labels" if kind == "binary" else f"2 to {MAX_CLASSES:,} labels"
        raise InputError(
            f"the {loss} loss needs {needed}, but the target {name!r} has {found}: {listed(labels, 6)}"
        )
    return Target(name, loss, labels, codes)


def scale_from_start(stream: Stream, world: World) -> tuple[float, float, int]:
    """The targets' mean and deviation over the first rounds, and how many rounds that took.

    Those are 8, doubled until they hold 32 samples that are not all equal. Later targets must not
    shape the predictions that they are scored against. Only sums leave a rank.
    """
    assert stream.rounds is not None
    hosted, seen, done = world.hosted(stream.learners), np.zeros(3), 0
    longest = max(8, 2**19 // (stream.learners * stream.batch * stream.row_size))
    while done < stream.rounds and (seen[0] < 32 or seen[2] <= 1e-24 * seen[0] * seen[1] ** 2):
        start, done = done, min(done + min(max(done, 8), longest), stream.rounds)
        targets = stream.read(start, done, hosted).targets
        own = [moments(targets[:, place].reshape(-1, 1))[:, 0] for place in range(len(hosted))]
        for of_rank in world.share(own):
            for of_learner in of_rank:
                seen = pooled(seen, of_learner)
    count, mean, squares = seen.tolist()
    deviation = (squares / max(count, 1)) ** 0.5
    return mean, deviation if deviation > 1e-12 * abs(mean) else abs(mean) or 1.0, done


def moments(values: Array) -> Array:
    """``[3, columns]``: the count, mean and sum of squared deviations of each column, leaving out NaN."""
    gaps = np.isnan(values)
    if complete := not gaps.any():
        count = np.full(values.shape[1], len(values))
    else:
        count, values = len(values) - gaps.sum(axis=0), np.where(gaps, 0.0, values)
    mean = values.sum(axis=0) / np.maximum(count, 1)
    deviations = values - mean if complete else np.where(gaps, 0.0, values - mean)
    return np.array([count, mean, np.einsum("rc,rc->c", deviations, deviations)])


def pooled(first: Array, second: Array) -> Array:
    """The :func:`moments` of two sets of rows together (Chan, Golub and LeVeque, 1979)."""
    count, step = first[0] + second[0], second[1] - first[1]
    share = second[0] / np.maximum(count, 1)
    return np.array([count, first[1] + share * step, first[2] + second[2] + first[0] * share * step**2])
