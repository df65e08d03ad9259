"""What a run says about itself: ``summary.json``, ``environment.json``, and the lines for a person."""

import math
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from mpidooco import __version__
from mpidooco.network.world import World, load_mpi
from mpidooco.problems.linear import LinearProblem
from mpidooco.runtime.experiment import Experiment
from mpidooco.runtime.folder import FORMAT


def environment(world: World) -> dict[str, Any]:
    versions = {name: version(name) for name in ("numpy", "scipy", "numba", "networkx", "mpi4py")}
    vendor, release = load_mpi().get_vendor() if world.comm else (None, ())
    return {
        "versions": {"mpidooco": __version__, "python": platform.python_version(), **versions},
        "mpi_vendor": vendor and f"{vendor} {'.'.join(map(str, release))}",
        "platform": platform.platform(),
    }


def outline(experiment: Experiment) -> dict[str, Any]:
    """The summary of a run that has played no round."""
    problem = experiment.problem
    return {
        "format": FORMAT,
        "status": "failed",  # until it says otherwise: a job that is killed gets no last word
        "algorithm": experiment.settings.algorithm,
        "learners": problem.learners,
        "ranks": experiment.world.size,
        "rounds": 0,
        "samples": 0,
        "mean_loss": None,
        "exchanges": 0,
        "bytes_sent": 0,
        "loop_seconds": 0.0,
        "dimension": problem.dimension,
        "loss": problem.loss.name if isinstance(problem, LinearProblem) else None,
        "spectral_gap": experiment.network.gap,
        **experiment.algorithm.facts,
        "notes": dict(problem.notes),
    }


def plain_numbers(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """numpy's scalars for JSON, which has no NaN."""
    return {name: value.item() if math.isfinite(value) else None for name, value in metrics.items()}


def opening_lines(experiment: Experiment, asked: str) -> list[str]:
    settings, problem, ranks = experiment.settings, experiment.problem, experiment.world.size
    rounds = f"{problem.rounds:,} rounds" if problem.rounds else "until the data ends"
    chosen = "auto took " if asked == "auto" else ""
    return [
        *problem.notes.get("data", ()),
        f"{chosen}{settings.algorithm}: {problem.learners:,} learner(s) on {ranks} rank(s), "
        f"graph {settings.graph or settings.mixing}, dimension {problem.dimension:,}, {rounds}",
    ]


def closing_lines(summary: Mapping[str, Any]) -> list[str]:
    lines = [
        f"{summary['status']}: {summary['rounds']:,} rounds and {summary['samples']:,} samples "
        f"in {summary['loop_seconds']:.3g} s, {summary['exchanges']:,} exchanges per learner"
    ]
    if summary["mean_loss"] is not None:
        lines.append(f"mean loss {summary['mean_loss']:.5g}; {_verdict(summary)}")
    return lines


def _verdict(summary: Mapping[str, Any]) -> str:
    if summary.get("rmse") is not None:
        ours, theirs = summary["rmse"], summary["rmse_running_mean"]
        figures, better = f"RMSE {ours:.5g}, against {theirs:.5g} for the running mean", ours < 0.99 * theirs
    elif summary.get("accuracy") is not None:
        ours, theirs = summary["accuracy"], summary["accuracy_majority"]
        figures = f"accuracy {ours:.4f}, against {theirs:.4f} for the majority class"
        better = 1 - ours < 0.97 * (1 - theirs)
    else:
        return "these losses have no trivial baseline, so `mpidooco evaluate` says whether it learned"
    return f"{figures}: it {'learned' if better else 'did not learn more than that'}"
