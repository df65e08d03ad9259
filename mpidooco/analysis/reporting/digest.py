"""What a report needs of one run, small enough to keep as JSON."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from mpidooco.analysis.evaluation import Evaluation, evaluate, plain
from mpidooco.analysis.playback import Unplayable
from mpidooco.analysis.reporting.forecasts import Forecasts, forecasts
from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.network.mixing import load_network
from mpidooco.runtime.experiment import NETWORK_FILE
from mpidooco.storage.folder import Run

#: The places along the x axis, and the values there.
Curve = list[Any]

BY_BYTES = "_by_bytes"
_ROUNDING = 1e-12  # of the size of the decisions, or of the summed losses
_POINTS = 400
_BINS = 128
_DRAWN_LINKS = 5000


class Digest(msgspec.Struct):
    """Digests with one label are repeats of an experiment."""

    label: str
    summary: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    figures: dict[str, Any] = {}
    metrics: dict[str, Curve] = {}
    curves: dict[str, Curve] = {}
    experts: list[Any] | None = None
    expert_names: list[str] = []
    links: list[Any] | None = None
    directed: bool = False
    forecasts: Forecasts | None = None
    #: Why there is no run, or no regret.
    trouble: str | None = None
    #: In a comparison: the title of its panel, its label without that, and the problem that it is ranked on.
    panel: str = ""
    curve: str = ""
    problem: str = ""
    #: The settings that the comparison varies, as text.
    swept: dict[str, str] = {}
    #: The number of its line's colour, dashes and marker.
    style: int = 0

    @property
    def name(self) -> str:
        """In a legend."""
        return self.curve or self.label


def digest(run: Run, label: str, comm: Any = None, **options: Any) -> Digest:
    """Evaluate a run. One that cannot be replayed keeps what its folder holds, and says why."""
    made = Digest(label, run.summary, msgspec.to_builtins(run.settings))
    if (run.folder / "metrics.csv").exists():
        made.metrics = plain(_rebinned(run.metrics))
    if (run.folder / NETWORK_FILE).exists():
        network = load_network(run.folder / NETWORK_FILE)
        if network.matrix.nnz <= _DRAWN_LINKS:
            made.links, made.directed = plain(list(network.graph().edges)), network.directed
    with suppress(InputError):  # where the data cannot be read again, the evaluation says why
        made.forecasts = forecasts(run, options.get("trust", False))
    try:
        evaluation = _evaluated(run, comm=comm, **options)
    except Unplayable as error:
        made.trouble = str(error)
        return made
    made.figures = msgspec.json.decode(msgspec.json.encode(dict(evaluation)))
    for name, curve in evaluation.curves.items():
        worst = curve.reshape(len(curve), -1).max(axis=1)
        worst[abs(worst) < _ROUNDING * _size(name, run)] = 0
        made.curves[name] = plain(_thinned(name, worst))
        if name in ("static_regret", "dynamic_regret"):
            rounds, sent = evaluation.sent
            known = ~np.isnan(worst[rounds - 1])
            made.curves[name + BY_BYTES] = plain([sent[known], (worst[rounds - 1] / rounds)[known]])
    if evaluation.experts:
        made.experts = plain([evaluation.experts[0], evaluation.experts[1].round(4)])
        made.expert_names = list(evaluation.expert_names[: evaluation.experts[1].shape[1]])
    return made


def adaptive_curve(digest: Digest) -> Curve | None:
    """The worst learner's adaptive regret, by the interval's length."""
    regrets = digest.figures.get("adaptive_regret")
    if not regrets:
        return None
    worst = np.array(list(regrets.values()), dtype=float).max(axis=1)
    worst[abs(worst) < _ROUNDING * abs(digest.figures.get("best_fixed_loss") or 0)] = 0
    return [list(map(int, regrets)), worst]


def averaged(repeats: Sequence[Curve]) -> tuple[Array, Array, Array]:
    """The places of a curve, its mean over the repeats, and the standard error: NaN for one repeat."""
    found = [np.array(curve, dtype=float) for curve in repeats]
    if len({curve.shape for curve in found}) > 1:
        found = [np.array([found[0][0], np.interp(found[0][0], *curve)]) for curve in found]
    x, values = np.swapaxes(found, 0, 1)
    spread = values.std(axis=0, ddof=1) if len(found) > 1 else np.full(x.shape[1], np.nan)
    return x.mean(axis=0), values.mean(axis=0), spread / np.sqrt(len(found))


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


def _size(name: str, run: Run) -> float:
    """That of the numbers whose differences make up the curve, so that their rounding can be told."""
    if name == "disagreement":
        return float(np.linalg.norm(run.model[0])) if (run.folder / "model.npy").exists() else 1.0
    return abs((run.summary["mean_loss"] or 0) * run.summary["samples"]) if "regret" in name else 1.0


def _thinned(name: str, worst: Array) -> list[Array]:
    """A curve at a few rounds where it is known. Disagreement is no running total, so it is averaged."""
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
        if np.isnan(metrics[name]).all():  # as under --privacy, which withholds the loss
            continue
        power = 2 if name.startswith("rmse") else 1
        sums = np.add.reduceat(np.where(samples > 0, metrics[name] ** power * samples, 0), firsts)
        curves[name] = [ends[counts > 0], (sums[counts > 0] / counts[counts > 0]) ** (1 / power)]
    return curves
