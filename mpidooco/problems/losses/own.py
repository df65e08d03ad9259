"""A user's own loss: how its targets are scaled, and what is checked before a run trusts it."""

import math
from typing import get_args

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.losses.base import Loss, TargetKind

_ROWS = 9


class InTargetUnits(Loss):
    """A loss that is learned on scaled targets, and still sees p and y in the user's units."""

    homogeneous = False
    degree: int

    def __init__(self, own: Loss, degree: int, centre: float = 0.0, scale: float = 1.0) -> None:
        self.own, self.degree, self.centre, self.scale = own, degree, centre, scale
        self.nonnegative, self.least_target = own.nonnegative, own.least_target
        self.default_domain, self.check = own.default_domain, own.check  # type: ignore[method-assign]
        self._decimals = 13 - math.ceil(math.log10(abs(centre) + scale))  # so that a 0 comes back as 0

    @property
    def name(self) -> str:
        return self.own.name

    def for_scaled(self, centre: float, scale: float) -> Loss:
        return self.own if (centre, scale) == (0, 1) else InTargetUnits(self.own, self.degree, centre, scale)

    def evaluate(self, predictions: Array, targets: Array) -> tuple[Array, Array]:
        y = (targets * self.scale + self.centre).round(self._decimals)
        values, slopes = self.own.evaluate(predictions * self.scale + self.centre, y)
        return values / self.scale**self.degree, slopes / self.scale ** (self.degree - 1)


def scalable(loss: Loss) -> Loss:
    """The loss, made to take scaled targets if its p is in the units of y: if p near y costs the least."""
    if loss.target not in get_args(TargetKind):
        raise InputError(
            f"{loss.name}.target is {loss.target!r}, not one of {', '.join(get_args(TargetKind))}"
        )
    if loss.target != "number" or loss.degree is not None or loss.linked:
        return loss
    y = np.array([3.0, 300.0, 3e4, 3e6])
    if (found := _tried(loss, y[:, None] * [1, 0.5, 1.25, 1.5], y)) is None:
        return loss
    with np.errstate(all="ignore"):
        rises = found[0][:, 1:] - found[0][:, :1]
        if not ((rises >= 0).all() and (rises[-1] > 0).all() and np.isfinite(rises).all()):
            return loss
    return InTargetUnits(loss, max(1, round(math.log2(rises[-1, 2] / rises[-1, 1]))))


def check_own_loss(loss: Loss) -> None:
    """Refuse the mistakes that would give wrong numbers and no error. ``testing.check_loss`` asks more."""
    rng = np.random.default_rng(0)
    labels = {"binary": [-1.0, 1.0], "classes": list(map(float, range(loss.outputs)))}.get(loss.target)
    y = rng.choice(labels or [1.0, 2.0, 3.0], _ROWS)
    p = rng.uniform(0.1, 3.9, (_ROWS, 2 * loss.outputs))
    points = np.split(p, 2, axis=1)
    alone = [_tried(loss, point[r : r + 1], y[r : r + 1]) for r in range(_ROWS) for point in points]
    if None in alone:  # it takes only some other numbers, or fails as it will in round 1
        return
    values, slopes = (np.reshape(part, (_ROWS, -1)) for part in zip(*alone, strict=True))
    together = _tried(loss, p, y)
    for name, k, expected in (("value", 0, values), ("slope", 1, slopes)):
        if together is None or not np.allclose(together[k], expected, equal_nan=True):
            raise InputError(
                f"{loss.name}.{name} must work entry by entry, on p[rows, points] and y[rows, 1]: "
                "it gives a row another result, or fails, when that row comes with others"
            )
    if loss.nonnegative and (values < -1e-9).any():
        raise InputError(f"{loss.name} says that it is nonnegative, but gives {np.nanmin(values):.3g}")
    nudge = 1e-3 * (np.arange(2 * loss.outputs) % loss.outputs == 0)
    if (above := _tried(loss, p + nudge, y)) and (below := _tried(loss, p - nudge, y)):
        rise, stated = (above[0] - below[0]) / 2e-3, slopes[:, :: loss.outputs]
        wrong = np.abs(rise - stated) > 0.05 * np.abs(rise) + 1e-6
        if wrong.mean() > 0.25:  # a few points may sit on a kink
            r, k = np.argwhere(wrong)[0]
            raise InputError(
                f"{loss.name}.slope is not the derivative of its value in p: it gives {stated[r, k]:.3g} at "
                f"p = {p[r, k * loss.outputs]:.3g} and y = {y[r]:g}, but should give {rise[r, k]:.3g}"
            )


def _tried(loss: Loss, p: Array, y: Array) -> tuple[Array, Array] | None:
    """The values and slopes at made-up numbers, which the loss is free to refuse."""
    try:
        with np.errstate(all="ignore"):
            return loss.evaluate(p, y)
    except NotImplementedError:
        raise InputError(f"{loss.name} must define both value(p, y) and slope(p, y)") from None
    except Exception:
        return None
