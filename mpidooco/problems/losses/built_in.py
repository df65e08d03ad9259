"""The built-in losses. Each is a compiled formula (p, y) -> (value, slope), and the class below it."""

import math

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, lean_kernel
from mpidooco.errors import InputError
from mpidooco.problems.domains import Domain, Simplex
from mpidooco.problems.losses.base import Loss
from mpidooco.problems.losses.smoothing import Rounded, barrier

_SQUARED, _ABSOLUTE, _HUBER, _QUANTILE, _POISSON, _LOGISTIC, _HINGE, _LINEAR, _PORTFOLIO, _SOFTMAX = range(10)
_LARGEST_EXPONENT = 40.0  # past it exp goes on as its tangent, so that one wild row cannot overflow


class Compiled(Loss):
    code: int
    nonnegative, kinked, takes_parameter = True, False, False

    def __init__(self, name: str, classes: int) -> None:
        self._name, self.outputs = name, classes if self.target == "classes" else 1

    @property
    def name(self) -> str:
        return self._name

    def evaluate(self, predictions: Array, targets: Array) -> tuple[Array, Array]:
        values = np.empty((len(predictions), predictions.shape[1] // self.outputs))
        slopes = np.empty(predictions.shape)
        p, y = np.ascontiguousarray(predictions), np.ascontiguousarray(targets)
        lose(self.code, self.parameter, p, y, values, slopes)
        return values, slopes

    def slope_bound(self, reach: Array, y: Array) -> Array:
        return np.ones_like(reach)


@lean_kernel
def _squared(p: float, y: float) -> tuple[float, float]:
    return 0.5 * (p - y) * (p - y), p - y


class Squared(Compiled):
    code, degree, form = _SQUARED, 2, "squared"

    def slope_bound(self, reach: Array, y: Array) -> Array:
        return reach + np.abs(y)

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        return 1.0 * ~np.isnan(y)


@lean_kernel
def _absolute(p: float, y: float) -> tuple[float, float]:
    return abs(p - y), float(np.sign(p - y))


class Absolute(Compiled):
    code, degree, kinked = _ABSOLUTE, 1, True

    def rounded(self, p: Array, y: Array, width: Array) -> Rounded:
        return barrier(p - y, width)


@lean_kernel
def _huber(p: float, y: float) -> tuple[float, float]:
    return _squared(p, y) if abs(p - y) <= 1 else (abs(p - y) - 0.5, float(np.sign(p - y)))


class Huber(Compiled):
    code, degree, homogeneous = _HUBER, 2, False  # its threshold is in the scaled units

    def slope_bound(self, reach: Array, y: Array) -> Array:
        return np.minimum(reach + np.abs(y), 1.0)

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        """Where it is straight, a little curvature keeps a step finite."""
        return np.where(np.abs(slopes[:, 0]) < 1, ~np.isnan(y), 1e-6 / np.abs(p[:, 0] - y))


@lean_kernel
def _quantile(p: float, y: float, level: float) -> tuple[float, float]:
    slope = 1 - level if p > y else -level if p < y else 0.0
    return slope * (p - y), slope


class Quantile(Compiled):
    code, degree, kinked, takes_parameter = _QUANTILE, 1, True, True

    def __init__(self, name: str, classes: int) -> None:
        super().__init__(name, classes)
        try:
            self.parameter = float(name.partition(":")[2])
        except ValueError:
            self.parameter = math.nan
        if not 0 < self.parameter < 1:
            raise InputError(f"bad --loss {name!r}: use quantile:Q with 0 < Q < 1, such as quantile:0.9")

    def rounded(self, p: Array, y: Array, width: Array) -> Rounded:
        slack, slope, bend = barrier(p - y, width)  # the loss is |z| / 2 + (1 / 2 - Q) z, at z = p - y
        return slack / 2, slope / 2 + 0.5 - self.parameter, bend / 2


@lean_kernel
def _poisson(p: float, y: float) -> tuple[float, float]:
    rate = math.exp(min(p, _LARGEST_EXPONENT))
    mean = rate * (1 + max(p - _LARGEST_EXPONENT, 0.0))
    return max(mean - y + (y * (math.log(y) - p) if y > 0 else 0.0), 0.0), rate - y


class Poisson(Compiled):
    """Half the deviance of the mean exp(p). It scales with y and the mean, but does not shift."""

    code, degree, homogeneous, least_target = _POISSON, 1, False, 0.0

    def link(self, p: Array) -> Array:
        return np.exp(np.minimum(p, _LARGEST_EXPONENT))

    def scaling(self, centre: float, scale: float) -> tuple[float, float]:
        return 0.0, centre if centre > 0 else scale

    def slope_bound(self, reach: Array, y: Array) -> Array:
        return np.maximum(self.link(reach), y)

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        return np.where(np.isnan(y), 0.0, self.link(p[:, 0]))


@lean_kernel
def _logistic(p: float, y: float) -> tuple[float, float]:
    margin = p * y
    odds = math.exp(-abs(margin))
    return max(-margin, 0.0) + math.log1p(odds), -y * (odds if margin > 0 else 1.0) / (1 + odds)


class Logistic(Compiled):
    code, target = _LOGISTIC, "binary"

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        return np.abs(slopes) * (1 - np.abs(slopes)) + 1e-12 * np.abs(slopes)


@lean_kernel
def _hinge(p: float, y: float) -> tuple[float, float]:
    return (0.0, 0.0) if p * y >= 1 else (1 - p * y, -y)


class Hinge(Compiled):
    code, target, kinked = _HINGE, "binary", True

    def rounded(self, p: Array, y: Array, width: Array) -> Rounded:
        slack, slope, bend = barrier(1 - p * y, width)  # max(z, 0) = (|z| + z) / 2
        # Without the last term, the barrier would push a margin that costs nothing to infinity.
        return slack / 2, -y * (slope + 1) / 2, bend / 2 + 1e-4 * width


@lean_kernel
def _softmax(p: Array, y: int, slopes: Array) -> float:
    top, total = -math.inf, 0.0
    for c in range(len(p)):
        top = max(top, p[c])
    for c in range(len(p)):
        slopes[c] = math.exp(p[c] - top)
        total += slopes[c]
    for c in range(len(p)):
        slopes[c] /= total
    slopes[y] -= 1.0
    return max(math.log(total) + (top - p[y]), 0.0)


class Softmax(Compiled):
    code, target = _SOFTMAX, "classes"

    def slope_bound(self, reach: Array, y: Array) -> Array:
        return np.full_like(reach, math.sqrt(2))

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        chances = slopes + (y[:, None] == np.arange(self.outputs))
        return chances[:, :, None] * (np.eye(self.outputs) - chances[:, None, :])


@lean_kernel
def _linear(p: float) -> tuple[float, float]:
    return p, 1.0


class Linear(Compiled):
    code, target, nonnegative, form = _LINEAR, "none", False, "linear"

    def check(self, domain: Domain, l2: float) -> None:
        if not domain.bounded and not l2:
            raise InputError("a linear loss has no minimum without a bounded --domain or an --l2 penalty")

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        return np.zeros(len(y))


@lean_kernel
def _portfolio(p: float) -> tuple[float, float]:
    return -math.log(p), -1 / p


class Portfolio(Compiled):
    code, target, nonnegative, prices, default_domain = _PORTFOLIO, "none", False, True, "simplex"

    def check(self, domain: Domain, l2: float) -> None:
        if not isinstance(domain, Simplex):
            raise InputError("the portfolio loss needs --domain simplex")

    def row_slope_bound(self, rows: Array | sparse.csr_array, reach: Array, y: Array) -> Array:
        worst = rows.min(axis=1)  # on the simplex, <a, x> is at least the worst price ratio
        with np.errstate(divide="ignore"):
            return 1 / (worst.toarray() if sparse.issparse(worst) else worst)

    def curvature(self, p: Array, y: Array, slopes: Array) -> Array:
        return slopes**2


LOSSES: dict[str, type[Compiled]] = {
    kind.__name__.lower(): kind
    for kind in (Squared, Absolute, Huber, Quantile, Poisson, Logistic, Hinge, Softmax, Linear, Portfolio)
}


@lean_kernel
def _scalar(code: int, parameter: float, p: float, y: float) -> tuple[float, float]:
    if code == _SQUARED:
        return _squared(p, y)
    if code == _LOGISTIC:
        return _logistic(p, y)
    if code == _ABSOLUTE:
        return _absolute(p, y)
    if code == _HUBER:
        return _huber(p, y)
    if code == _QUANTILE:
        return _quantile(p, y, parameter)
    if code == _POISSON:
        return _poisson(p, y)
    if code == _HINGE:
        return _hinge(p, y)
    return _linear(p) if code == _LINEAR else _portfolio(p)


@lean_kernel
def lose(code: int, parameter: float, p: Array, targets: Array, values: Array, slopes: Array) -> None:
    """values[r, k] and slopes[r, k * classes + c] at the predictions p; both 0 where the target is NaN."""
    classes = p.shape[1] // values.shape[1]
    for r in range(len(targets)):
        y = targets[r]
        for k in range(values.shape[1]):
            if math.isnan(y):
                values[r, k] = 0.0
                for q in range(k * classes, (k + 1) * classes):
                    slopes[r, q] = 0.0
            elif code == _SOFTMAX:
                part = slice(k * classes, (k + 1) * classes)
                values[r, k] = _softmax(p[r, part], int(y), slopes[r, part])
            else:
                values[r, k], slopes[r, k] = _scalar(code, parameter, p[r, k], y)
