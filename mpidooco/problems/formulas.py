"""Problems written as numpy formulas: what all their kinds share, and their feedback."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.base import Problem, Request
from mpidooco.problems.feedback import Feedback
from mpidooco.problems.separate_domains import make_domains

_NUDGE = 1e-5


class RoundData(SimpleNamespace):
    """What a formula may depend on besides x: the round ``t`` (from 1), the learner ``i`` (from 0), and the
    problem's ``conditions``. Each is an array ``[..., width]`` whose other axes broadcast with those of x.
    """


def each(now: RoundData, change: Callable[[Array], Array]) -> RoundData:
    return RoundData(**{name: change(values) for name, values in vars(now).items()})


def differences(function: Callable[[Array], Array], x: Array) -> Array:
    """The derivative of a formula along the last axis of x, as a new last axis, by central differences."""
    size = _NUDGE * max(1.0, float(np.abs(x).max()))
    slopes = [
        (function(x + nudge) - function(x - nudge)) / (2 * size) for nudge in size * np.eye(x.shape[-1])
    ]
    return np.stack(slopes, axis=-1)


class Formulas(Problem):
    """The base of the classes in :mod:`mpidooco.problems.kinds`.

    A formula gets decisions ``x[..., d]`` of many learners and rounds at once, so it sums over ``axis=-1``
    only.
    """

    rounds: int
    shared = False

    def __init__(
        self, request: Request, dimension: int, domain: str | Sequence[str], rounds: int = 2500
    ) -> None:
        """``domain`` is as for ``--domain``, or a list with one for each learner."""
        if request.loss or request.l2 or request.batch > 1:
            raise InputError("this problem has its own costs: it takes no --loss, --l2 or --batch")
        self.learners, self.rounds, self.seed = request.learners, request.rounds or rounds, request.seed
        self.domain = make_domains(request.domain or domain, dimension, self.learners, self.shared)
        if not self.domain.bounded:
            raise InputError("this problem needs a bounded --domain")

    def conditions(self, rounds: range, learners: range) -> Mapping[str, Array]:
        """Arrays ``[rounds, learners, width]``, or that broadcast to it, for ``now``.

        Rounds count from 0 here. The arrays must depend on the seed, the round and the learner alone, as
        :mod:`mpidooco.problems.draws` do.
        """
        return {}

    def constraint(self, x: Array, now: RoundData) -> Array:
        """g(x) ``[..., p]``, convex in x."""
        return x[..., :0]

    def jacobian(self, x: Array, now: RoundData) -> Array:
        """The gradients ``[..., p, d]`` of :meth:`constraint`."""
        return differences(lambda point: self.constraint(point, now), x)

    def equality(self, x: Array, now: RoundData) -> Array:
        """h(x) ``[..., l]``, affine in x, which should be 0 where g should be at most 0: (7)."""
        return x[..., :0]

    def inequalities(self, x: Array, now: RoundData) -> Array:
        """What algorithms and regrets see: g, h and -h, none of which should be positive."""
        g = self.constraint(x, now)
        if not self._has_equality:
            return g
        return _joined(g, self.equality(x, now), -1)

    def inequality_jacobian(self, x: Array, now: RoundData) -> Array:
        """The gradients of :meth:`inequalities`."""
        jacobian = self.jacobian(x, now)
        if not self._has_equality:
            return jacobian
        return _joined(jacobian, differences(lambda point: self.equality(point, now), x), -2)

    @cached_property
    def _has_equality(self) -> bool:
        return type(self).equality is not Formulas.equality

    def proximal(self, x: Array, step: Array) -> Array:
        """The minimiser over the domain of |y - x|^2 / 2 + step * regulariser(y), for each row of x."""
        return self.domain.project(x)

    @abstractmethod
    def charge(self, x: Array, joint: Callable[[], Array], now: RoundData) -> Array:
        """The losses ``[..., m]`` of ``x[..., m, d]``. ``joint()`` is everyone's, ``[..., n, d]``."""

    @abstractmethod
    def field(self, joint: Array, now: RoundData) -> Array:
        """The direction ``[..., n, d]`` that no learner can move against at a solution."""

    def over(self, start: int, stop: int, hosted: range) -> RoundData:
        """The ``now`` of these rounds and learners, as arrays ``[rounds, learners, width]``."""
        t, i = np.arange(start + 1, stop + 1)[:, None, None], np.array(hosted)[None, :, None]
        found = {"t": t, "i": i, **self.conditions(range(start, stop), hosted)}
        for name, values in found.items():
            shape = np.shape(values)
            if len(shape) != 3 or shape[0] not in (1, stop - start) or shape[1] not in (1, len(hosted)):
                raise InputError(
                    f"the condition {name!r} has the shape {shape}, not [rounds, learners, width]"
                )
            found[name] = np.broadcast_to(values, (stop - start, len(hosted), shape[2]))
        return RoundData(**found)

    @cached_property
    def constraint_count(self) -> int:
        """p. Finding it checks the shapes of the formulas, on as many rounds as no other axis has entries."""
        n, d = self.learners, self.dimension
        rounds = min({2, 3, 4} - {n, d})
        now = each(self.over(0, 1, range(n)), lambda values: values.repeat(rounds, axis=0))
        x = np.full((rounds, n, d), self.domain.start)
        constraints = np.shape(self.constraint(x, now))
        p = constraints[-1] if len(constraints) == 3 else 1
        equalities = np.shape(self.equality(x, now))
        q = equalities[-1] if len(equalities) == 3 else 1
        if (p or q) and self.kind in ("consensus", "aggregative"):
            raise InputError("constraints go with a ConstrainedProblem, a CoupledProblem or a Game")
        _expect("constraint", constraints, (rounds, n, p), "[..., p]")
        _expect("equality", equalities, (rounds, n, q), "[..., l]")
        _expect("jacobian", np.shape(self.jacobian(x, now))[-2:], (p, d), "[..., p, d]")
        _expect("cost", np.shape(self.charge(x, lambda: x, now)), (rounds, n), "[...]")
        _expect("gradient", np.shape(self.field(x, now))[-1:], (d,), "[..., d]")
        self._require_pure(now, rounds)
        return p + 2 * q

    def _require_pure(self, now: RoundData, rounds: int) -> None:
        """The formulas change no argument, and treat each of the rounds that come together on its own."""
        shape = rounds, self.learners, self.dimension
        points = self.domain.centre + np.random.default_rng(0).normal(size=shape)
        x = np.array(self.domain.project(points.reshape(-1, self.dimension))).reshape(shape)
        formulas: dict[str, Callable[[Array, RoundData], Array]] = {
            "cost": lambda x, now: self.charge(x, lambda: x, now),
            "gradient": lambda x, now: np.broadcast_to(self.field(x, now), x.shape),
            "constraint": self.constraint,
            "equality": self.equality,
        }
        for name, formula in formulas.items():
            with np.errstate(all="ignore"):
                together = formula(given := x.copy(), now)
                alone = formula(x[-1:].copy(), each(now, lambda values: values[-1:]))
            if not np.array_equal(given, x):
                raise InputError(f"`{name}` changes x in place: write x = x - ..., not x -= ...")
            if not np.allclose(
                together[-1:], alone, rtol=1e-3, atol=1e-3 * np.abs(alone).max(initial=0), equal_nan=True
            ):
                raise InputError(f"`{name}` mixes the rounds in x[..., d]: sum over axis=-1 only")
        if self._has_equality:
            ends = self.equality(x, now), self.equality(x[::-1].copy(), now)
            middle = self.equality((x + x[::-1]) / 2, now)
            if not np.allclose(2 * middle, sum(ends), atol=1e-6 * np.abs(ends).max(initial=0)):
                raise InputError("`equality` must be affine in x, or the problem is not convex")


def _joined(g: Array, h: Array, axis: int) -> Array:
    """g, h and -h along the axis of the constraints. Either may lack some axes before it."""
    leading = np.broadcast_shapes(g.shape[:axis], h.shape[:axis])
    return np.concatenate([np.broadcast_to(part, leading + part.shape[axis:]) for part in (g, h, -h)], axis)


def _expect(name: str, found: tuple[int, ...], wanted: tuple[int, ...], pattern: str) -> None:
    if found != wanted:
        raise InputError(f"`{name}` must return {pattern} for x[..., d]: {wanted} here, not {found}")


class FormulaFeedback(Feedback):
    """It keeps the decisions, and evaluates a formula only when asked. A chunk is scored in one call."""

    def __init__(self, problem: Formulas, start: int, stop: int, hosted: range) -> None:
        self.problem: Any = problem
        self.start = self.t = start
        self.rounds, self._all = stop - start, problem.over(start, stop, hosted)
        start_here = problem.domain.of(hosted).start
        self._played = np.full((self.rounds, len(hosted), problem.dimension), start_here)
        self._jacobian = np.empty((len(hosted), problem.constraint_count, problem.dimension))
        self._columns = list(vars(self._all).items())
        self._now = RoundData()

    def reveal(self, x: Array, rounds: int = 1) -> None:
        k = self.t - self.start
        self._played[k : k + rounds] = x
        self._x, self._span, now, last = self._played[k], rounds, vars(self._now), k + rounds - 1
        for name, column in self._columns:
            now[name] = column[last]
        self.t += rounds

    @property
    def losses(self) -> Array:  # type: ignore[override]
        played = self._played
        return self.problem.charge(
            played, lambda: self.joint(played.swapaxes(0, 1)).swapaxes(0, 1), self._all
        )

    @property
    def value(self) -> Array:
        return self.problem.charge(self._x, lambda: self.joint(self._x), self._now)

    @property
    def constraints(self) -> Array:
        return np.ascontiguousarray(self.problem.inequalities(self._x, self._now), float)

    @property
    def jacobian(self) -> Array:
        if self._jacobian.size:
            self._jacobian[:] = self.problem.inequality_jacobian(self._x, self._now)
        return self._jacobian

    def constraint_values(self, points: Array) -> Array:
        return np.array(self.problem.inequalities(points.swapaxes(0, 1), self._now), float).swapaxes(0, 1)

    def probe(self, points: Array, gradients: int | None = None) -> tuple[Array, Array]:
        raise AttributeError("these losses depend on the other learners' decisions, so they cannot be probed")
