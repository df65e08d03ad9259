"""From a Learner's arguments to an experiment, and to the facts that a saved state must share with it."""

import json
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mpidooco.arrays import State
from mpidooco.data.readers.base import MAX_CLASSES
from mpidooco.errors import InputError, unknown
from mpidooco.parallel.agreement import fingerprint, require_agreement
from mpidooco.parallel.world import World
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import make_domain
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.live import EmptyStream, LiveProblem
from mpidooco.problems.losses import make_loss
from mpidooco.runtime.experiment import Experiment, assemble
from mpidooco.runtime.objects import adopt_objects
from mpidooco.settings import MAX_DIMENSION, Settings, parse_settings

#: The settings that a Learner takes, and of those the ones that a saved state names.
_SAVED = (
    "loss",
    "l2",
    "domain",
    "delay",
    "link_failure",
    "latency",
    "compress",
    "liars",
    "attack",
    "robust",
    "algorithm",
    "set",
    "rounds",
    "seed",
)
SETTINGS = (*_SAVED, "graph", "mixing", "stall_timeout")


def prepare_learner(
    dimension: int, classes: int, nonnegative: bool, given: dict[str, Any], world: World
) -> Experiment:
    """Call it on every rank, inside ``world.together``."""
    for key in given.keys() - SETTINGS:
        raise unknown("setting of Learner", key, SETTINGS)
    for name, value, least, most in (
        ("the dimension", dimension, 1, MAX_DIMENSION),
        ("`classes`", classes, 2, MAX_CLASSES),
    ):
        if not (isinstance(value, int | np.integer) and least <= value <= most):
            raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    world.introduce()
    if world.size > 1:
        require_agreement(world, {key: fingerprint(given.get(key)) for key in ("graph", "mixing")})
    with adopt_objects(given, world) as named:
        settings = parse_settings(named)
        asked = {key: getattr(settings, key) for key in _SAVED}
        require_agreement(
            world, asked | {"the dimension": dimension, "classes": classes, "nonnegative": nonnegative}
        )
        problem: Problem
        if settings.loss:
            stream = EmptyStream(world.size, int(dimension), settings.rounds)
            problem = LinearProblem(
                stream, make_loss(settings.loss, int(classes)), settings.domain, settings.l2
            )
        else:
            domain = make_domain(settings.domain, int(dimension))
            problem = LiveProblem(world.size, settings.rounds, domain, settings.l2, nonnegative)
        return assemble(settings, problem, world)


def identity(experiment: Experiment) -> str:
    """As JSON."""
    problem, network, model = experiment.problem, experiment.network, experiment.problem.linear_model
    links = np.array(network.matrix.tocoo().coords, "<i8")
    facts = {key: getattr(experiment.settings, key) for key in _SAVED} | {
        "dimension": problem.dimension,
        "features": model and model.width,
        "nonnegative": bool(problem.nonnegative),
        "learners": problem.learners,
        "sigma2": round(network.sigma2, 9),
        "links": zlib.crc32(links.tobytes()),
    }
    return msgspec.json.encode(facts, order="sorted").decode()


def require_identity(path: Path, saved: State, own: str) -> None:
    """A state of format 1 names fewer facts and options, and had the later settings at their defaults."""
    if not {"settings", "learner", "engine"} <= vars(saved).keys():
        raise InputError(f"{path} was not saved by a Learner")
    ours, theirs = json.loads(own), json.loads(saved.settings)
    if saved.engine.format == 1:
        defaults = {key: getattr(Settings(), key) for key in _SAVED}
        theirs = ours | defaults | theirs | {"set": ours["set"] | theirs["set"]}
    for key, value in ours.items():
        if theirs.get(key) != value:
            raise InputError(
                f"{path} was not saved by a Learner with these settings: "
                f"its {key} was {theirs.get(key)!r}, not {value!r}"
            )
