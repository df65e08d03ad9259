"""``--start-from``: an earlier run's saved model, laid out for this run's features, classes and sites.

It is kept in the run folder, so that resuming and evaluating do not need the earlier one.
"""

from pathlib import Path

import numpy as np

from mpidooco.algorithms.base import Start
from mpidooco.arrays import Array
from mpidooco.data.encoding.inheritance import feature_places
from mpidooco.data.encoding.saved import Saved, read_saved
from mpidooco.data.site_names import site_places
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.problems.base import Problem
from mpidooco.runtime.calibration import read_calibration
from mpidooco.settings import Settings
from mpidooco.storage.folder import load_run
from mpidooco.storage.saved_model import read_saved_model, write_saved_model

NAME = "start.npz"
_NEW_SITE_ROWS = 8  # what the shared model counts for at a new site


def inherit(source: str, folder: Path, problem: Problem, coverage: float | None) -> dict[str, Array]:
    """For one rank. The arrays are named as in the saved model, but ``shared`` is one decision."""
    if found := read_saved_model(folder, NAME):
        return found
    run = load_run(source)
    model = read_saved_model(run.folder) or {"shared": run.model, "rounds": np.array(run.summary["rounds"])}
    old, new = read_saved(run.folder), read_saved(folder)
    if old and new:
        model = _laid_out(model, old, new, problem.dimension)
    if bool(old) != bool(new) or model["shared"].shape[1] != problem.dimension or not problem.shared:
        raise InputError(f"--start-from {source}: its model is not one for this problem")
    found = {
        "shared": problem.domain.project(model["shared"].mean(axis=0, keepdims=True))[0],
        "rounds": model["rounds"] * run.summary["learners"] / problem.learners,
    }
    if "curvature" in model:
        found["curvature"] = model["curvature"]
    if "personal" in model and old and new:
        found |= _by_site(model, found, old.sites, new.sites, run.summary["samples"])
        found["personal"] = np.array(problem.domain.project(found["personal"]))
    if old and new and (run.settings.ahead or run.settings.coverage):
        kept = {"records", "trackers"} if coverage == run.settings.coverage else {"records"}
        if old.forecast and old.forecast.before and old.forecast.ahead > 1:  # it ended on these forecasts
            kept.add("latest")
        places = site_places(old.sites, new.sites) or np.arange(problem.learners) % run.summary["learners"]
        for name, values in read_calibration(run.folder).items():
            if name in kept:
                found[name] = np.concatenate([values, np.full_like(values[:1], np.nan)])[places]
        if "latest" in found and "trackers" not in found:
            found["latest"][..., 1:] = np.nan
    if problem.linear_model and run.summary.get("mean_loss"):
        found["loss"] = np.array(run.summary["mean_loss"] / problem.loss_unit)
    write_saved_model(folder, found, NAME)
    return found


def starts(found: dict[str, Array], hosted: range, learners: int) -> tuple[Start, Start | None]:
    """Of the hosted learners' shared model, and of their own parts if the earlier run had any."""
    m, rounds, curvature = len(hosted), float(found["rounds"]), found.get("curvature")
    each = None if curvature is None else np.tile(curvature / learners, (m, 1))
    loss = float(found.get("loss", 0.0))
    shared = Start(np.tile(found["shared"], (m, 1)), rounds, each, loss)
    if "personal" not in found:
        return shared, None
    own = found["site_curvatures"][hosted] if "site_curvatures" in found else None
    return shared, Start(found["personal"][hosted], rounds, own, loss)


def _laid_out(model: dict[str, Array], old: Saved, new: Saved, dimension: int) -> dict[str, Array]:
    was, now = old.target, new.target
    if (was.loss, was.centre, was.scale) != (now.loss, now.centre, now.scale) or set(was.codes) - set(
        now.codes
    ):
        raise InputError(
            f"--start-from needs the same target and loss: the earlier run had the {was.describe()}"
        )
    places, width = np.array(feature_places(old.encoding, new.encoding)), new.encoding.width
    outputs = np.array([now.codes.index(code) for code in was.codes] if dimension > width else [0])
    model = dict(model)
    for name in model.keys() & {"shared", "personal"}:
        model[name] = _spread(model[name], (outputs[:, None] * width + places).ravel(), dimension)
    for name in model.keys() & {"curvature", "site_curvatures"}:
        low, high = np.sort(places[np.array(np.tril_indices(len(places)))], axis=0)
        model[name] = _spread(model[name], high * (high + 1) // 2 + low, width * (width + 1) // 2)
    return model


def _spread(values: Array, places: Array, size: int) -> Array:
    wider = np.zeros((*values.shape[:-1], size))
    wider[..., places] = values
    return wider


def _by_site(
    model: dict[str, Array], found: dict[str, Array], old: list[str], new: list[str], rows: int
) -> dict[str, Array]:
    """A site is known by its name. A new one begins with the shared model, which it soon outweighs."""
    if not new:
        return {}
    places = site_places(old, new)
    own = {"personal": np.vstack([model["personal"], found["shared"]])[places]}
    if "site_curvatures" in model and "curvature" in model:
        share = min(_NEW_SITE_ROWS / max(rows, 1), 1 / len(old))
        own["site_curvatures"] = np.vstack([model["site_curvatures"], share * model["curvature"]])[places]
    return own


def begin(settings: Settings, problem: Problem, world: World, folder: Path) -> tuple[Start | None, ...]:
    """The :func:`starts`, after which the model is the domain's first point, where any algorithm begins."""
    if not (source := settings.start_from):
        return None, None
    model = problem.linear_model
    if settings.algorithm == "relay" or (settings.algorithm == "auto" and model and model.wide_and_sparse):
        raise InputError("--start-from needs a dense --algorithm such as bank, and these rows call for relay")
    found, domain = (
        world.from_root(lambda: inherit(source, folder, problem, settings.coverage)),
        problem.domain,
    )
    domain.centre, domain.radius, domain.start = domain.centre, domain.radius, found["shared"]
    return starts(found, world.hosted(problem.learners), problem.learners)
