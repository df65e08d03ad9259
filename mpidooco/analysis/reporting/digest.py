"""What a report needs of one run, small enough to keep as JSON."""

import os
from typing import Any

import msgspec
import numpy as np

from mpidooco.analysis.evaluation import Evaluation, evaluate, plain
from mpidooco.analysis.playback import Unplayable
from mpidooco.arrays import Array
from mpidooco.network.mixing import load_network
from mpidooco.runtime.experiment import NETWORK_FILE
from mpidooco.storage.folder import Run

_POINTS = 400
_BINS = 128
_DRAWN_LINKS = 5000


class Digest(msgspec.Struct):
    """Digests with one label are repeats of an experiment. A curve is a list of rounds and one of values."""

    label: str
    summary: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    figures: dict[str, Any] = {}
    metrics: dict[str, list[Any]] = {}
    curves: dict[str, list[Any]] = {}
    experts: list[Any] | None = None
    links: list[Any] | None = None
    directed: bool = False
    #: Why there is no run, or no regret.
    trouble: str | None = None


def digest(run: Run, label: str, comm: Any = None, **options: Any) -> Digest:
    """Evaluate a run. One that cannot be replayed keeps what its folder holds, and says why."""
    made = Digest(label, run.summary, msgspec.to_builtins(run.settings))
    if (run.folder / "metrics.csv").exists():
        made.metrics = plain(_rebinned(run.metrics))
    if (run.folder / NETWORK_FILE).exists():
        network = load_network(run.folder / NETWORK_FILE)
        if network.matrix.nnz <= _DRAWN_LINKS:
            made.links, made.directed = plain(list(network.graph().edges)), network.directed
    try:
        evaluation = _evaluated(run, comm=comm, **options)
    except Unplayable as error:
        made.trouble = str(error)
        return made
    made.figures = msgspec.json.decode(msgspec.json.encode(dict(evaluation)))
    made.curves = {name: plain(_thinned(name, curve)) for name, curve in evaluation.curves.items()}
    if evaluation.experts:
        made.experts = plain([evaluation.experts[0], evaluation.experts[1].round(4)])
    return made


def short_names(runs: list[Run]) -> list[str]:
    """Each run's folder, without the part that all share, and its algorithm."""
    shared = os.path.commonpath([run.folder.parent for run in runs])
    names = [os.path.relpath(run.folder, shared) for run in runs]
    algorithms = [run.settings.algorithm for run in runs]
    return [
        name if used in name else f"{name} ({used})" for name, used in zip(names, algorithms, strict=True)
    ]


def _evaluated(run: Run, **options: Any) -> Evaluation:
    """A replay also gives the weights on experts. Failing that, recorded decisions give the rest."""
    try:
        return evaluate(run, replay=True, **options)
    except Unplayable:
        if "decisions" not in run.settings.record:
            raise
    return evaluate(run, **options)


def _thinned(name: str, curve: Array) -> list[Array]:
    """The worst learner's curve at a few rounds. Disagreement is no running total, so it is averaged."""
    worst = curve.reshape(len(curve), -1).max(axis=1)
    ends = np.unique(np.linspace(1, len(worst), _BINS if name == "disagreement" else _POINTS).astype(int))
    if name == "disagreement":
        return [ends, np.add.reduceat(worst, [0, *ends[:-1]]) / np.diff(ends, prepend=0)]
    known = np.flatnonzero(~np.isnan(worst)) + 1
    ends = np.unique(known[np.searchsorted(known, ends).clip(max=len(known) - 1)]) if len(known) else known
    return [ends, worst[ends - 1]]


def _rebinned(metrics: dict[str, Array]) -> dict[str, list[Array]]:
    """The learning curves in fewer bins, with enough samples in each to show a trend."""
    rounds, samples = metrics["round"], metrics["samples"]
    bins = int(np.clip(samples.sum() // 200, 16, _BINS))
    firsts = np.arange(0, len(rounds), -(-len(rounds) // bins))
    ends, counts = np.maximum.reduceat(rounds, firsts), np.add.reduceat(samples, firsts)
    curves = {}
    for name in metrics.keys() - {"round", "samples"}:
        power = 2 if name.startswith("rmse") else 1
        sums = np.add.reduceat(np.where(samples > 0, metrics[name] ** power * samples, 0), firsts)
        curves[name] = [ends[counts > 0], (sums[counts > 0] / counts[counts > 0]) ** (1 / power)]
    return curves
