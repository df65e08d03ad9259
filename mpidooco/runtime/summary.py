"""What a run says about itself: its summary, environment and results so far, and its opening lines."""

import math
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco import __version__
from mpidooco.algorithms import objection_to
from mpidooco.arrays import State
from mpidooco.parallel.library import load_mpi
from mpidooco.parallel.world import World
from mpidooco.runtime.coordinator import Coordinator
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import Experiment
from mpidooco.runtime.metrics import Metrics
from mpidooco.storage.folder import UNPLAYED, read_json, write_json, write_model, write_table


def environment(world: World) -> dict[str, Any]:
    versions = {name: version(name) for name in ("numpy", "scipy", "numba", "networkx", "mpi4py")}
    vendor, release = load_mpi().get_vendor() if world.comm else (None, ())
    return {
        "versions": {"mpidooco": __version__, "python": platform.python_version(), **versions},
        "mpi_vendor": vendor and f"{vendor} {'.'.join(map(str, release))}",
        "platform": platform.platform(),
        "hosts": sorted(set(world.hosts)),
    }


def outline(experiment: Experiment) -> dict[str, Any]:
    """The summary of a run that has played no round."""
    problem, model = experiment.problem, experiment.problem.unprotected.linear_model
    return UNPLAYED | {
        "algorithm": experiment.settings.algorithm,
        "learners": problem.learners,
        "liars": list(range(problem.learners - problem.liars, problem.learners)),
        "ranks": experiment.world.size,
        "dimension": problem.dimension,
        "loss": model.loss.name if model else None,
        **({"privacy": problem.privacy} if problem.privacy else {}),
        **({"ahead": experiment.settings.ahead} if experiment.settings.ahead else {}),
        "spectral_gap": experiment.network.gap,
        **experiment.algorithm.facts,
        "notes": dict(problem.notes),
    }


def reopen(folder: Path, experiment: Experiment, t: int) -> None:
    """Mark the run as under way from round t. The results written so far stand until the next."""
    earlier = read_json(folder, "summary.json") if t and (folder / "summary.json").exists() else {}
    earlier.pop("error", None)
    write_json(folder / "summary.json", outline(experiment) | earlier | {"status": "failed"})


def publish(
    folder: Path,
    experiment: Experiment,
    coordinator: Coordinator,
    engine: Engine,
    metrics: Metrics,
    totals: State,
    ending: Mapping[str, Any],
) -> None:
    """Gather the results so far from all ranks, and write them. The summary goes last."""
    own = engine.algorithm.sums(engine.state)
    parts = coordinator.gather((engine.model, metrics.learners.sums, metrics.learners.seen, own, totals))
    if not parts:
        return
    models, sums, seen, named, all_totals = zip(*parts, strict=True)
    if liars := experiment.problem.liars:  # their rows take the honest mean, so that any average is of those
        honest = np.vstack(models)[:-liars]
        models = honest, np.tile(honest.mean(axis=0), (liars, 1))
    write_model(folder, models)
    write_table(
        folder / "metrics.csv", metrics.table(np.sum([part.curve for part in all_totals], axis=0), engine.t)
    )
    messages, sent, between_ranks = np.sum([part.traffic for part in all_totals], axis=0).tolist()
    counts = {
        "rounds": engine.t,
        "exchanges": engine.mix.count,
        "messages": messages,
        "bytes_sent": sent,
        "bytes_between_ranks": between_ranks,
        "world_collectives": engine.joints,
        "loop_seconds": max(part.seconds for part in all_totals),
    }
    means = plain_numbers(metrics.totals(np.vstack(sums), np.vstack(seen)))
    if own:
        means["sums"] = plain_numbers({name: np.hstack([part[name] for part in named]).sum() for name in own})
    write_json(folder / "summary.json", outline(experiment) | counts | means | dict(ending))


def plain_numbers(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """numpy's scalars for JSON, which has no NaN."""
    return {
        name: plain_numbers(value)
        if isinstance(value, Mapping)
        else value.item()
        if math.isfinite(value)
        else None
        for name, value in metrics.items()
    }


def opening_lines(experiment: Experiment, asked: str, coordinator: Coordinator) -> list[str]:
    settings, problem, ranks = experiment.settings, experiment.problem, experiment.world.size
    rounds = f"{problem.rounds:,} rounds" if problem.rounds else "until the data ends"
    chosen = "auto took " if asked == "auto" else ""
    wide = chosen and problem.linear_model and problem.linear_model.wide_and_sparse
    slow = wide and objection_to("relay", problem, experiment.network, experiment.algorithm.setup.stages)
    return [
        *problem.notes.get("data", ()),
        f"{chosen}{settings.algorithm}: {problem.learners:,} learner(s) on {ranks} rank(s), "
        f"graph {settings.graph or settings.mixing}, dimension {problem.dimension:,}, {rounds}",
        *([f"relay is far faster on such wide sparse rows, but {slow}"] if slow else []),
        *problem.notes.get("liars", ()),
        *filter(None, [experiment.algorithm.facts.get("caveat")]),
        *(f"{damage}; using an older checkpoint" for damage in coordinator.skipped),
        *([] if coordinator.latest is None else [f"resuming after round {coordinator.latest:,}"]),
    ]
