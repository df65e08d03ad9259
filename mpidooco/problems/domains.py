"""The convex sets that decisions lie in."""

import math
from functools import cached_property

import numpy as np

from mpidooco.arrays import Array, kernel, lean_kernel
from mpidooco.errors import InputError
from mpidooco.plugins import build
from mpidooco.problems.own_domains import check_own_domain


class Domain:
    """All of R^d. A subclass overrides :meth:`project`, and sets ``diameter`` if it is bounded."""

    diameter: float = math.inf
    #: The radius of a ball around ``centre`` that lies inside; bandit algorithms explore within it.
    inradius: float = 0.0

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension

    def project(self, x: Array) -> Array:
        """The nearest point to each row of ``x[rows, d]``. May overwrite ``x``."""
        return x

    def minimise_linear(self, g: Array) -> Array:
        """The linear oracle: a point that minimises <g, x>, for each row of ``g[rows, d]``."""
        raise InputError(f"the domain {type(self).__name__} has no linear oracle (`minimise_linear`)")

    def of(self, learners: range) -> "Domain":
        """For the rows of these learners alone. It matters only where each has a domain of its own."""
        return self

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.diameter)

    @cached_property
    def start(self) -> Array:
        """The first decision: the origin, or the nearest point to it."""
        return np.array(self.project(np.zeros((1, self.dimension)))[0], dtype=float)

    @cached_property
    def centre(self) -> Array:
        return self.start

    @cached_property
    def radius(self) -> float:
        """A bound on the norm of every point."""
        return float(np.linalg.norm(self.start)) + self.diameter


class Ball(Domain):
    """|x|_2 <= radius."""

    def __init__(self, dimension: int, radius: float) -> None:
        super().__init__(dimension)
        self.radius = self.inradius = radius
        self.diameter = 2 * radius

    def project(self, x: Array) -> Array:
        _onto_ball(x, self.radius)
        return x

    def minimise_linear(self, g: Array) -> Array:
        norms = np.linalg.norm(g, axis=-1, keepdims=True)
        return -self.radius * g / np.where(norms > 0, norms, 1.0)


class Box(Domain):
    """low <= x_j <= high."""

    def __init__(self, dimension: int, low: float, high: float) -> None:
        super().__init__(dimension)
        self.low, self.high = low, high
        self.diameter = (high - low) * math.sqrt(dimension)
        self.radius = max(abs(low), abs(high)) * math.sqrt(dimension)
        self.centre = np.full(dimension, (low + high) / 2)
        self.inradius = (high - low) / 2

    def project(self, x: Array) -> Array:
        _onto_box(x, self.low, self.high)
        return x

    def minimise_linear(self, g: Array) -> Array:
        return np.where(g > 0, self.low, self.high)


class L1Ball(Domain):
    """|x|_1 <= radius."""

    def __init__(self, dimension: int, radius: float) -> None:
        super().__init__(dimension)
        self.radius, self.diameter = radius, 2 * radius
        self.inradius = radius / math.sqrt(dimension)

    def project(self, x: Array) -> Array:
        _onto_l1_ball(x, self.radius)
        return x

    def minimise_linear(self, g: Array) -> Array:
        steepest = np.arange(self.dimension) == np.abs(g).argmax(axis=-1)[..., None]
        return -self.radius * np.sign(g) * steepest


class Simplex(Domain):
    """x_j >= 0 and sum x_j = 1."""

    def __init__(self, dimension: int) -> None:
        super().__init__(dimension)
        self.radius, self.diameter = 1.0, math.sqrt(2)

    def project(self, x: Array) -> Array:
        _onto_simplex(x, 1.0)
        return x

    def minimise_linear(self, g: Array) -> Array:
        return (np.arange(self.dimension) == g.argmin(axis=-1)[..., None]).astype(float)


def make_domain(spec: str | None, dimension: int) -> Domain:
    """The domain for ``--domain``; all of R^d for ``None``."""
    name, _, text = (spec or "none").partition(":")
    try:
        numbers = [float(number) for number in text.split(",")] if text else []
    except ValueError:
        numbers = [math.nan]
    match name.lower(), numbers:
        case "none", []:
            return Domain(dimension)
        case "simplex", []:
            return Simplex(dimension)
        case "ball", [radius] if 0 < radius < math.inf:
            return Ball(dimension, radius)
        case "l1", [radius] if 0 < radius < math.inf:
            return L1Ball(dimension, radius)
        case "box", [low, high] if -math.inf < low < high < math.inf:
            return Box(dimension, low, high)
        case known, _ if known in ("none", "simplex", "ball", "l1", "box") or not text:
            raise InputError(
                f"bad --domain {spec!r}: use ball:R or l1:R with R > 0, box:LO,HI with LO < HI, "
                "simplex, none or module:Name"
                + ". Only a coupled or aggregative problem, or a game, takes one for each learner"
                * (";" in text)
            )
    own = build("domain", str(spec), (), Domain, dimension)
    check_own_domain(own, dimension, has_oracle=type(own).minimise_linear is not Domain.minimise_linear)
    return own


@lean_kernel
def _onto_ball(x: Array, radius: float) -> None:
    for i in range(x.shape[0]):
        square = 0.0
        for j in range(x.shape[1]):
            square += x[i, j] * x[i, j]
        if square > radius * radius:
            shrink = radius / math.sqrt(square)
            for j in range(x.shape[1]):
                x[i, j] *= shrink


@lean_kernel
def _onto_box(x: Array, low: float, high: float) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            x[i, j] = low if x[i, j] < low else high if x[i, j] > high else x[i, j]


@lean_kernel
def _lower_to_sum(v: Array, total: float) -> None:
    """v <- max(v - tau, 0) with sum v = total, by Michelot's method: tau rises until no entry drops out."""
    top = -math.inf
    for j in range(len(v)):
        top = max(top, v[j])
    for j in range(len(v)):  # measured from the top, huge entries cannot swallow `total`
        v[j] -= top
    tau, active = -2 * total, len(v) + 1
    while True:
        count, mass = 0, 0.0
        for j in range(len(v)):
            if v[j] > tau:
                count += 1
                mass += v[j]
        if count >= active or count == 0:
            break
        tau, active = (mass - total) / count, count
    for j in range(len(v)):
        v[j] = 0.0 if v[j] <= tau else v[j] - tau


@lean_kernel
def _onto_simplex(x: Array, total: float) -> None:
    for i in range(x.shape[0]):
        _lower_to_sum(x[i], total)


@kernel
def _onto_l1_ball(x: Array, radius: float) -> None:
    sizes = np.empty(x.shape[1])
    for i in range(x.shape[0]):
        norm = 0.0
        for j in range(x.shape[1]):
            sizes[j] = abs(x[i, j])
            norm += sizes[j]
        if norm > radius:
            _lower_to_sum(sizes, radius)
            for j in range(x.shape[1]):
                x[i, j] = math.copysign(sizes[j], x[i, j])
