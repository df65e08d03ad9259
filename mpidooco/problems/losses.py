"""Losses of a linear model's prediction p = <a, x> against a target y."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from mpidooco.arrays import Array
from mpidooco.plugins import build
from mpidooco.problems import kernels

TargetKind = Literal["number", "binary", "classes", "none"]


class Loss:
    """A convex loss of the prediction. A subclass writes :meth:`value` and :meth:`slope` in numpy."""

    #: What y is: a number; -1 or +1; a class 0, 1, 2...; or unused.
    target: TargetKind = "number"
    #: Say so if the loss is never below 0: then `auto` can take `bank`.
    nonnegative: bool = False
    #: k, where loss(s p, s y) = s^k loss(p, y) and a shift of both changes nothing. It lets y be scaled.
    degree: int | None = None
    #: Predictions per row; the decision has ``outputs`` times as many entries as a row.
    outputs: int = 1
    #: Whether a row holds price ratios, so that predictions are positive and exp(-loss) is wealth.
    prices: bool = False
    #: The number of a compiled loss.
    code: int | None = None

    @property
    def name(self) -> str:
        return type(self).__name__

    def value(self, p: Array, y: Array) -> Array:
        """The loss, entry by entry."""
        raise NotImplementedError

    def slope(self, p: Array, y: Array) -> Array:
        """A subgradient of the loss in p, entry by entry."""
        raise NotImplementedError

    def slope_bound(self, reach: Array, y: Array) -> Array:
        """The largest slope for |p| <= reach, which by convexity is at one end."""
        return np.maximum(np.abs(self.slope(-reach, y)), np.abs(self.slope(reach, y)))

    def evaluate(self, predictions: Array, targets: Array) -> tuple[Array, Array]:
        """Values ``[rows, K]`` and slopes of ``predictions[rows, K * outputs]``; 0 where a target is NaN."""
        values, slopes = np.zeros(predictions.shape), np.zeros(predictions.shape)
        seen = ~np.isnan(targets)
        rows = slice(None) if seen.all() else seen  # a mask costs more than most losses
        p, y = predictions[rows], targets[rows, None]
        if len(y):
            values[rows], slopes[rows] = self.value(p, y), self.slope(p, y)
        return values, slopes


class BuiltInLoss(Loss):
    """One of the losses in :func:`mpidooco.problems.kernels.lose`."""

    code: int

    def __init__(self, name: str, classes: int) -> None:
        self._name = name
        self.code, self.target, self.degree, self._bound = LOSSES[name]
        self.prices = self.code == kernels.PORTFOLIO
        self.nonnegative = self.target != "none"
        self.outputs = classes if self.target == "classes" else 1

    @property
    def name(self) -> str:
        return self._name

    def slope_bound(self, reach: Array, y: Array) -> Array:
        return self._bound(reach, y) * np.ones_like(reach)

    def evaluate(self, predictions: Array, targets: Array) -> tuple[Array, Array]:
        values = np.empty((len(predictions), predictions.shape[1] // self.outputs))
        slopes = np.empty(predictions.shape)
        kernels.lose(
            self.code, np.ascontiguousarray(predictions), np.ascontiguousarray(targets), values, slopes
        )
        return values, slopes


#: name: the kernel's number, the kind of target, the degree, and a bound on the slope for |p| <= reach.
LOSSES: dict[str, tuple[int, TargetKind, int | None, Callable[[Array, Array], Array | float]]] = {
    "squared": (kernels.SQUARED, "number", 2, lambda reach, y: reach + np.abs(y)),
    "absolute": (kernels.ABSOLUTE, "number", 1, lambda reach, y: 1.0),
    "huber": (kernels.HUBER, "number", 2, lambda reach, y: np.minimum(reach + np.abs(y), 1.0)),
    "logistic": (kernels.LOGISTIC, "binary", None, lambda reach, y: 1.0),
    "hinge": (kernels.HINGE, "binary", None, lambda reach, y: 1.0),
    "softmax": (kernels.SOFTMAX, "classes", None, lambda reach, y: math.sqrt(2)),
    "linear": (kernels.LINEAR, "none", None, lambda reach, y: 1.0),
    "portfolio": (kernels.PORTFOLIO, "none", None, lambda reach, y: math.inf),
}


def make_loss(name: str, classes: int = 2) -> Loss:
    """The loss for ``--loss``. Only softmax uses the number of classes."""
    if name in LOSSES:
        return BuiltInLoss(name, classes)
    return build("loss", name, LOSSES, Loss)
