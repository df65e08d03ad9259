"""What a loss is. Everything that other code knows about one, it asks here."""

from typing import Literal

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.problems.domains import Domain
from mpidooco.problems.losses.smoothing import Rounded, blurred

TargetKind = Literal["number", "binary", "classes", "none"]


class Loss:
    """A convex loss of the prediction. A subclass writes :meth:`value` and :meth:`slope` in numpy."""

    #: What y is: a number; -1 or +1; a class 0, 1, 2...; or unused.
    target: TargetKind = "number"
    #: Say so if the loss is never below 0: then `auto` can take `bank`.
    nonnegative: bool = False
    #: k, where loss(s p, s y) = s^k loss(p, y) and a shift of both changes nothing. It lets y be scaled.
    #: With None it is found by trial, and with 0 y is left as it is.
    degree: int | None = None
    #: False where that is not exactly so, and the degree only gives the unit of a loss on scaled targets.
    homogeneous: bool = True
    #: Predictions per row; the decision has ``outputs`` times as many entries as a row.
    outputs: int = 1
    #: The smallest target that it takes.
    least_target: float = -np.inf
    #: Whether a row holds price ratios, so that predictions are positive and exp(-loss) is wealth.
    prices: bool = False
    #: The ``--domain`` where the user names none.
    default_domain: str | None = None
    #: For the hindsight solver: whether the slope may jump, and whether it is p or (p - y)^2 / 2.
    kinked: bool = True
    form: Literal["linear", "squared"] | None = None
    #: The number of a compiled loss, and its parameter.
    code: int | None = None
    parameter: float = 0.0

    @property
    def name(self) -> str:
        return type(self).__name__

    def value(self, p: Array, y: Array) -> Array:
        """The loss, entry by entry."""
        raise NotImplementedError

    def slope(self, p: Array, y: Array) -> Array:
        """A subgradient of the loss in p, entry by entry."""
        raise NotImplementedError

    def link(self, p: Array) -> Array:
        """The number that p predicts, in the units of y, entry by entry."""
        return p

    @property
    def linked(self) -> bool:
        return type(self).link is not Loss.link

    def evaluate(self, predictions: Array, targets: Array) -> tuple[Array, Array]:
        """Values ``[rows, K]`` and slopes of ``predictions[rows, K * outputs]``; 0 where a target is NaN."""
        values, slopes = np.zeros(predictions.shape), np.zeros(predictions.shape)
        seen = ~np.isnan(targets)
        rows = slice(None) if seen.all() else seen  # a mask costs more than most losses
        p, y = predictions[rows], targets[rows, None]
        if len(y):  # copies, so that a formula may work in place
            values[rows], slopes[rows] = self.value(p.copy(), y.copy()), self.slope(p.copy(), y.copy())
        return values, slopes

    def check(self, domain: Domain, l2: float) -> None:
        """Refuse a domain and a penalty with which it makes no sense."""

    def scaling(self, centre: float, scale: float) -> tuple[float, float]:
        """What to subtract from targets that have this centre and scale, and what to divide them by."""
        return (centre, scale) if self.degree and not self.linked else (0.0, 1.0)

    def for_scaled(self, centre: float, scale: float) -> "Loss":
        """The loss to apply to targets that were scaled so."""
        return self

    def slope_bound(self, reach: Array, y: Array) -> Array:
        """The largest slope for |p| <= reach, which by convexity is at one end."""
        return np.abs(self.evaluate(np.column_stack([-reach, reach]), y)[1]).max(axis=1)

    def row_slope_bound(self, rows: Array | sparse.csr_array, reach: Array, y: Array) -> Array:
        """:meth:`slope_bound`, for a loss that knows more from the rows themselves."""
        return self.slope_bound(reach, y)

    def rounded(self, p: Array, y: Array, width: Array) -> Rounded:
        """A ``kinked`` loss at ``p[rows]``, with its kinks ``width`` wide."""
        return blurred(self.evaluate, p, y, width)

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        """The second derivatives ``[rows, outputs, outputs]`` of a loss that is not ``kinked``."""
        raise NotImplementedError
