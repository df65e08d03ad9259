"""What is checked before a run trusts a user's own domain."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError

if TYPE_CHECKING:
    from mpidooco.problems.domains import Domain


def check_own_domain(domain: "Domain", dimension: int, has_oracle: bool) -> None:
    """Refuse the mistakes that would give wrong numbers and no error. ``testing.check_domain`` asks more."""
    name = type(domain).__name__
    if "dimension" not in dir(domain) or domain.dimension != dimension:
        raise InputError(f"{name}.__init__ must call super().__init__ with the dimension, here {dimension}")
    x = np.random.default_rng(0).normal(size=(4, dimension)) * np.array([[1e3], [1e-2], [1], [30]])
    _require_rowwise(domain.project, x, f"{name}.project")
    if has_oracle:
        _require_rowwise(domain.minimise_linear, x, f"{name}.minimise_linear")
    inside = np.array(domain.project(x))
    spread = np.linalg.norm(inside - inside[0], axis=1).max()
    if not spread <= domain.diameter * (1 + 1e-3):
        raise InputError(f"{name} has points {spread:.3g} apart, but its diameter is {domain.diameter:.3g}")


def _require_rowwise(function: Callable[[Array], Array], x: Array, name: str) -> None:
    demand = f"{name} must take x[rows, d], and return for each row what it would for that row alone"
    try:
        together = np.array(function(x.copy()), float)
        alone = np.array([np.array(function(row[None].copy()), float) for row in x])
    except (ValueError, IndexError) as error:
        raise InputError(f"{demand}: {error}") from error
    if together.shape != x.shape or alone.size != x.size:
        raise InputError(f"{demand}: it gave the shape {together.shape} for {x.shape}")
    if not np.allclose(together, alone.reshape(x.shape), rtol=1e-3, atol=1e-3 * np.abs(alone).max()):
        raise InputError(f"{demand}. Give each norm, sum or sort axis=-1")
