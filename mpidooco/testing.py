"""The conformance checks that every built-in part passes, for use on your own.

Each raises ``AssertionError`` with the promise that was broken. None needs MPI or pytest::

    def test_mine():
        mpidooco.testing.check_algorithm(MyAlgorithm)
"""

import dataclasses
import math
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less

from mpidooco.algorithms.base import Algorithm
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError
from mpidooco.messaging.tape import Playback, Tape
from mpidooco.parallel.world import World
from mpidooco.plugins import convert_options, name_of
from mpidooco.problems import PROBLEMS
from mpidooco.problems.domains import make_domain
from mpidooco.problems.feedback import Feedback
from mpidooco.problems.losses import make_loss
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import Experiment, prepare
from mpidooco.runtime.objects import adopt_objects
from mpidooco.settings import parse_settings
from mpidooco.storage.states import encode, load_state, save_state

_SAVES = (1, 2, 7, 17, 42)  # some of these fall inside a block
_Pause = Callable[[Engine, Feedback], None]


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
    """Feasibility, message count, state, resuming and placement, for a name or a class and any settings."""
    experiment = small_experiment(algorithm, **settings)
    whole, domain, network = experiment.algorithm, experiment.problem.domain, experiment.network
    tape = Tape(network)
    decisions = _play(whole, tape, _owns_its_arrays)

    assert np.isfinite(decisions).all(), "feasibility: a decision is not finite"
    points = decisions.reshape(-1, domain.dimension)
    assert_allclose(
        domain.project(points.copy()), points, atol=1e-9, err_msg="feasibility: a decision is outside"
    )

    def rebuilt(hosted: range) -> Algorithm:
        options = {key: value for key, value in experiment.settings.set.items() if "." not in key}
        return type(whole)(
            dataclasses.replace(whole.setup, hosted=hosted), **convert_options(type(whole), options)
        )

    def restart(engine: Engine, feedback: Feedback) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save_state(Path(folder, "state"), engine.snapshot())
            engine.algorithm = rebuilt(engine.hosted)
            engine.restore(load_state(Path(folder, "state")))

    for player, pause, message in (
        (rebuilt(experiment.hosted), restart, "resume: something that changes is not in the State"),
        (whole, None, "init: a second run differs, so a round changed the algorithm or an array of it"),
        (whole, _rebind, "rebinding: an array of the state was replaced, and the old one is still used"),
    ):
        again = _play(player, Tape(network), pause, None if pause is restart else _SAVES[-1])
        assert_array_equal(again, decisions[: len(again)], err_msg=message)

    for first, end in pairwise(sorted({0, 1, (len(experiment.hosted) + 1) // 2, len(experiment.hosted)})):
        playback = Playback(tape, range(first, end))
        alone = _play(rebuilt(range(first, end)), playback)
        message = "placement: learners must meet only through `mix`, and draw by seed, learner and round"
        assert_allclose(alone, decisions[:, first:end], rtol=1e-9, atol=1e-9, err_msg=message)
        assert playback.count == tape.count, "placement: the exchanges depend on who is hosted"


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
    if found.degree and found.homogeneous:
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


def _play(algorithm: Algorithm, mix: Tape, pause: _Pause | None = None, last: int | None = None) -> Array:
    """The decisions ``[T, m, d]`` up to the last round, pausing after some of the rounds."""
    engine, limit, allowed = Engine(algorithm, mix), algorithm.exchanges_per_round, 0.0
    played: list[Array] = []

    def count() -> None:
        assert mix.count <= allowed, f"message count: more than {limit:g} exchange(s) in round {len(played)}"

    def keep(t: int, rounds: int, x: Array, state: State) -> None:
        nonlocal allowed
        count()
        played.extend([np.array(x)] * rounds)
        allowed = mix.count + rounds * limit

    horizon = min(engine.problem.rounds or 0, last or sys.maxsize)
    for start, stop in pairwise([0, *(t for t in _SAVES if t < horizon), horizon]):
        feedback = engine.problem.feedback(start, stop, engine.hosted)
        feedback.joint = mix.joint
        with patch.object(engine.algorithm, "exchanges_per_round", math.inf):  # leave the count to us
            engine.play(feedback, stop - start, keep)
        count()
        if pause:
            pause(engine, feedback)
    return np.array(played)


def _owns_its_arrays(engine: Engine, feedback: Feedback) -> None:
    arrays: dict[str, Array] = {}
    encode(engine.state, arrays)
    gradient = vars(feedback).get("gradient")
    for array in arrays.values():
        assert not (isinstance(gradient, np.ndarray) and np.shares_memory(array, gradient)), (
            "borrowing: the state keeps a borrowed gradient, which the next round overwrites"
        )


def _rebind(engine: Engine, feedback: Feedback) -> None:
    """What a subclass does with ``state.x = ...``."""
    for name, value in vars(engine.state).items():
        if isinstance(value, np.ndarray):
            setattr(engine.state, name, value.copy())
