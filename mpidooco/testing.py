"""The conformance checks that every built-in part passes, for use on your own.

Each raises ``AssertionError`` with the promise that was broken. None needs MPI or pytest::

    def test_mine():
        mpidooco.testing.check_algorithm(MyAlgorithm)
"""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less

from mpidooco.algorithms.base import Algorithm
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.message import Message
from mpidooco.parallel.world import World
from mpidooco.plugins import convert_options, name_of
from mpidooco.problems import PROBLEMS
from mpidooco.problems.domains import make_domain
from mpidooco.problems.losses import make_loss
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import Experiment, prepare
from mpidooco.runtime.objects import adopt_objects
from mpidooco.settings import parse_settings
from mpidooco.storage.states import load_state, save_state

_SAVES = (1, 2, 7, 17, 42)  # some of these fall inside a block


def small_experiment(algorithm: Any, **settings: Any) -> Experiment:
    """Six learners for 120 rounds, on the first built-in problem that the algorithm accepts."""
    refusals = []
    for problem in [settings.pop("problem", None)] if {"problem", "data"} & settings.keys() else PROBLEMS:
        given = {"algorithm": algorithm, "problem": problem, "learners": 6, "rounds": 120} | settings
        with adopt_objects(given, World()) as named, tempfile.TemporaryDirectory() as folder:
            try:
                return prepare(parse_settings(named), World(), Path(folder))
            except InputError as error:
                refusals.append(error)
    raise refusals[0]


def check_algorithm(algorithm: Any, **settings: Any) -> None:
    """Feasibility, message count, resuming and placement, for a name or a class and any settings of a run."""
    experiment = small_experiment(algorithm, **settings)
    whole, domain = experiment.algorithm, experiment.problem.domain
    tape = _Tape(experiment)
    decisions = _play(whole, tape)

    assert np.isfinite(decisions).all(), "feasibility: a decision is not finite"
    points = decisions.reshape(-1, domain.dimension)
    assert_allclose(
        domain.project(points.copy()), points, atol=1e-9, err_msg="feasibility: a decision is outside"
    )
    assert tape.count <= len(decisions) * whole.exchanges_per_round, "message count"

    def rebuilt(hosted: range) -> Algorithm:
        options = {key: value for key, value in experiment.settings.set.items() if "." not in key}
        return type(whole)(
            dataclasses.replace(whole.setup, hosted=hosted), **convert_options(type(whole), options)
        )

    def restart(engine: Engine) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save_state(Path(folder, "state"), engine.state)
            engine.algorithm, engine.state = rebuilt(engine.hosted), load_state(Path(folder, "state"))

    resumed = _play(rebuilt(experiment.hosted), _Tape(experiment), restart)
    assert_array_equal(resumed, decisions, err_msg="resume: something that changes is not in the State")

    for first, end in pairwise(sorted({0, 1, (len(experiment.hosted) + 1) // 2, len(experiment.hosted)})):
        alone = _play(rebuilt(range(first, end)), _Playback(experiment, tape, slice(first, end)))
        message = "placement: learners must meet only through `mix`, and draw by seed, learner and round"
        assert_allclose(alone, decisions[:, first:end], rtol=1e-9, atol=1e-9, err_msg=message)


def check_base(base: Any, **settings: Any) -> None:
    """The checks of :func:`check_algorithm`, on the reduction around a base learner."""
    check_algorithm("reduction", **settings | {"set": {"base": base} | settings.get("set", {})})


def check_loss(loss: Any) -> None:
    """The slope is a subgradient of a convex loss, and what the loss declares is true."""
    found = make_loss(loss if isinstance(loss, str) else name_of(loss), classes=3).for_scaled(0.0, 1.0)
    rng, rows = np.random.default_rng(0), 500
    choices = {"binary": [-1.0, 1.0], "classes": list(map(float, range(found.outputs)))}.get(found.target)
    y = 2 * rng.normal(size=rows) if choices is None else rng.choice(choices, rows)
    y = np.abs(y) if found.least_target == 0 else y
    p, q = 3 * rng.normal(size=(2, rows, found.outputs))
    if found.prices:
        p, q = np.abs(p), np.abs(q)
    values, slopes = found.evaluate(p, y)
    assert np.isfinite(values).all() and np.isfinite(slopes).all(), "the loss or its slope is not finite"
    for other in (q, p + 1e-3 * (q - p), p + 1e-3 * (q - p) * np.where(abs(q) < 500 * abs(p), -1, 1)):
        tangent = values[:, 0] + np.vecdot(slopes, other - p)
        message = "convexity: the loss must lie above the tangent given by `slope`"
        assert_array_less(tangent - 1e-9, found.evaluate(other, y)[0][:, 0], err_msg=message)
    assert not found.nonnegative or values.min() >= 0, "the loss says that it is nonnegative, but is not"
    if found.degree is not None and found.homogeneous:
        message = "`degree`: shifting p and y together must change nothing, and scaling them scales the loss"
        assert_allclose(
            found.evaluate(3 * p + 1, 3 * y + 1)[0], 3**found.degree * values, atol=1e-9, err_msg=message
        )


def check_domain(domain: Any, dimension: int = 4) -> None:
    """``project`` is the Euclidean projection onto a convex set, which ``diameter`` and the oracle fit."""
    found = make_domain(domain if isinstance(domain, str) else name_of(domain), dimension)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, dimension)) * np.logspace(-2, 3, 300)[:, None]
    inside = np.array(found.project(x.copy()))
    assert inside.shape == x.shape, "`project` must return one row for each row"
    assert_allclose(found.project(inside.copy()), inside, atol=1e-9, err_msg="projecting twice moves a point")
    angles = np.vecdot((x - inside)[:, None], inside[None] - inside[:, None])
    assert angles.max() <= 1e-7, "`project` does not give the nearest point of a convex set"
    spread = np.linalg.norm(inside[:, None] - inside[None], axis=-1).max()
    assert spread <= found.diameter * (1 + 1e-9), f"two points are {spread:g} apart, more than `diameter`"
    try:
        corners = np.array(found.minimise_linear(x.copy()), dtype=float)
    except InputError:  # it has no oracle
        return
    assert_allclose(
        found.project(corners.copy()), corners, atol=1e-9, err_msg="`minimise_linear` leaves the domain"
    )
    assert (np.vecdot(x, corners) <= (x @ inside.T).min(axis=1) + 1e-7).all(), (
        "`minimise_linear` is not minimal"
    )


def _play(algorithm: Algorithm, mix: "_Tape", pause: Callable[[Engine], None] | None = None) -> Array:
    """All decisions ``[T, m, D]``, pausing after some of the rounds."""
    engine, played = Engine(algorithm, mix), []

    def keep(t: int, rounds: int, x: Array, state: State) -> None:
        played.extend([np.array(x)] * rounds)

    horizon = engine.problem.rounds or 0
    for start, stop in pairwise([0, *(t for t in _SAVES if t < horizon), horizon]):
        feedback = engine.problem.feedback(start, stop, engine.hosted)
        feedback.joint = mix.joint
        engine.play(feedback, stop - start, keep)
        if pause:
            pause(engine)
    return np.array(played)


class _Tape(Exchange):
    """The exchange of one process that hosts all learners, keeping what was sent and what came back."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment.network, World())
        self.entries: list[tuple[Array, ...]] = []

    def __call__(self, values: Array) -> Array:
        sent, mixed = np.array(values), super().__call__(values)
        self.entries.append((sent, mixed.copy()))
        return mixed

    def average(self, message: Message) -> None:
        means = self.fields(**message.fields)
        for out, mean in zip(message.outs, vars(means).values(), strict=True):
            out[...] = mean

    def gossip(self, z: Any, previous: Any, rows: Array) -> None:
        z, previous = (each if isinstance(each, Message) else Message(z=each) for each in (z, previous))
        for a, b, c in rows:
            means = vars(self.fields(**z.fields)).values()
            for now, before, mean in zip(z.outs, previous.outs, means, strict=True):
                now[...], before[...] = a * mean + b * now + c * before, now.copy()

    def joint(self, rows: Array) -> Array:
        self.entries.append((np.array(rows),))
        return rows


class _Playback(_Tape):
    """For some of the learners on their own: they must send what the tape says, and hear what it says."""

    def __init__(self, experiment: Experiment, tape: _Tape, part: slice) -> None:
        super().__init__(experiment)
        self.part, self._learners = part, part.stop - part.start
        self.remaining: Iterator[tuple[Array, ...]] = iter(tape.entries)

    def _next(self, sent: Array) -> tuple[Array, ...]:
        entry = next(self.remaining, None)
        assert entry is not None, "placement: the number of exchanges depends on who is hosted"
        message = "placement: what a learner sends depends on who else is hosted with it"
        assert_allclose(sent, entry[0][self.part], rtol=1e-9, atol=1e-9, err_msg=message)
        return entry

    def __call__(self, values: Array) -> Array:
        return self._next(values)[1][self.part].copy()

    def joint(self, rows: Array) -> Array:
        return self._next(rows)[0]
