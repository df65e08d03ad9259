"""Losses of a linear model's prediction p = <a, x> against a target y."""

from mpidooco.plugins import build
from mpidooco.problems.losses.base import Loss
from mpidooco.problems.losses.built_in import LOSSES
from mpidooco.problems.losses.own import scalable

__all__ = ["LOSSES", "Loss", "make_loss", "takes_prices"]


def make_loss(name: str, classes: int = 2) -> Loss:
    """The loss for ``--loss``. Only softmax uses the number of classes."""
    family, colon, _ = name.partition(":")
    if family in LOSSES and (not colon or LOSSES[family].takes_parameter):
        return LOSSES[family](name, classes)
    return scalable(build("loss", name, LOSSES, Loss))


def takes_prices(name: str | None) -> bool:
    """Whether the rows for this ``--loss``, if one was named, are price ratios."""
    return name is not None and make_loss(name).prices
