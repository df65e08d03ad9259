"""Table 1 of Wan's reductions paper: regret against T, interval length, path length and spectral gap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpidooco.analysis.evaluation import evaluate
from mpidooco.analysis.reporting.text_table import text_table
from mpidooco.outputs import image, write_outputs
from mpidooco.problems.lower_bound import theorem_8
from mpidooco.runtime.api import run
from mpidooco.storage.csv_text import csv_lines

_LEARNERS, _ROUNDS = 8, 2**15
#: The lower bound's own losses; and signs that hold to the end of a segment, which can be learned.
_LOSSES = {"random": {"dimension": 24}, "steady": {"dimension": 2, "trend": 1}}
_STYLES = {
    "upper bound": {"color": "#6b7280", "linestyle": "--"},
    "paper, steady": {"color": "#2563c9", "marker": "o"},
    "adaptive, steady": {"color": "#17966b", "marker": "o"},
    "paper, random": {"color": "#2563c9", "marker": "x", "linestyle": ":"},
    "adaptive, random": {"color": "#17966b", "marker": "x", "linestyle": ":"},
    "lower bound": {"color": "#c93a56", "linestyle": "--"},
}


@dataclass(frozen=True)
class Sweep:
    """Learner 0's regret per learner, against one quantity; and the power that Table 1 gives it."""

    title: str
    variable: str
    claim: str
    values: list[float]
    series: dict[str, list[float]]

    def exponent(self, name: str) -> float:
        """The slope of a straight line through the logarithms."""
        values, regrets = np.array(self.values), np.array(self.series[name])
        kept = regrets > 0
        return np.polyfit(np.log(values[kept]), np.log(regrets[kept]), 1)[0] if kept.sum() > 2 else math.nan


def reproduce(out: Path) -> str:
    sweeps = list(_sweeps())
    table: list[list[Any]] = [
        ["regret", "variable", "value", "series", "regret_per_learner", "fitted_exponent"]
    ]
    for sweep in sweeps:
        for name, regrets in sweep.series.items():
            for value, regret in zip(sweep.values, regrets, strict=True):
                table.append([sweep.title, sweep.variable, value, name, regret, float(sweep.exponent(name))])
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    *panels, corner = figure.subplots(2, 3).flat
    for axes, sweep in zip(panels, sweeps, strict=False):
        _draw(axes, sweep)
    corner.set_axis_off()
    corner.legend(
        *panels[0].get_legend_handles_labels(), loc="center", title="constants, losses", frameon=False
    )
    drawn = {out / f"reductions-table-1.{kind}": image(figure, kind) for kind in ("png", "pdf")}
    write_outputs(drawn | {out / "reductions-table-1.csv": csv_lines(table)})
    return _text(sweeps)


def _sweeps() -> Iterator[Sweep]:
    horizons = [2**k for k in range(12, 17)]
    yield Sweep("dynamic", "T", "0.5", [*horizons], _dynamic([(_LEARNERS, T, 2) for T in horizons]))
    paths = [1, 2, 4, 8, 16]
    yield Sweep("dynamic", "path budget", "0.5", [*paths], _dynamic([(_LEARNERS, _ROUNDS, C) for C in paths]))
    sizes = [4, 8, 16, 32]
    gaps = [math.sin(math.pi / n) ** 2 for n in sizes]
    yield Sweep("dynamic", "spectral gap", "-0.25", gaps, _dynamic([(n, _ROUNDS, 1) for n in sizes]))
    lengths = [4**k for k in range(3, 8)]
    yield Sweep("adaptive, convex", "interval", "0.5", [*lengths], _adaptive(lengths, "cbce", 0.0))
    yield Sweep(
        "adaptive, strongly convex", "interval", "0 (log)", [*lengths], _adaptive(lengths, "eflh", 4.0)
    )


def _evaluations(options: dict[str, Any], intervals: list[int], **settings: Any) -> Iterator[tuple[str, Any]]:
    for constants in ("paper", "adaptive"):
        for losses, shape in _LOSSES.items():
            chosen = options | shape | {"constants": constants}
            done = run(problem="lower-bound", algorithm="reduction", set=chosen, **settings)
            yield f"{constants}, {losses}", evaluate(done, intervals=intervals)


def _dynamic(points: list[tuple[int, int, int]]) -> dict[str, list[float]]:
    series: dict[str, list[float]] = {name: [] for name in _STYLES}
    for learners, rounds, path in points:
        found = dict(_evaluations({"path_length": path}, [], learners=learners, rounds=rounds))
        regrets = {name: figures["dynamic_regret"][0] for name, figures in found.items()}
        regrets["upper bound"] = found["paper, steady"]["bounds"]["dynamic_regret"]
        regrets["lower bound"] = theorem_8(learners, rounds, path, 1, 1)
        for name, regret in regrets.items():
            series[name].append(regret / learners)
    return series


def _adaptive(lengths: list[int], base: str, alpha: float) -> dict[str, list[float]]:
    """The worst interval of each length, in a run whose second half reverses the steady losses."""
    options = {"base": base, "path_length": 2}
    found = dict(_evaluations(options, lengths, learners=_LEARNERS, rounds=_ROUNDS, l2=alpha))
    upper = found["paper, steady"]["bounds"]["adaptive_regret"]
    series = {"upper bound": [upper[tau] / _LEARNERS for tau in lengths]}
    for name, figures in found.items():
        series[name] = [figures["adaptive_regret"][tau][0] / _LEARNERS for tau in lengths]
    if not alpha:  # the strongly convex lower bound is quoted without its constant
        series["lower bound"] = [(theorem_8(_LEARNERS, tau, 0, 1, 1) or 0) / _LEARNERS for tau in lengths]
    return series


def _draw(axes: Axes, sweep: Sweep) -> None:
    for name, regrets in sweep.series.items():
        style: dict[str, Any] = dict(_STYLES[name])
        axes.loglog(sweep.values, regrets, label=name, **style)
    axes.set(title=f"{sweep.title.capitalize()}: Table 1 says {sweep.claim}", xlabel=sweep.variable)
    axes.set_ylabel("regret of learner 0, over n")
    axes.minorticks_off()
    axes.grid(color="#eceef2")


def _text(sweeps: list[Sweep]) -> str:
    rows = []
    for sweep in sweeps:
        fits = [f"{sweep.exponent(name):.2f}" if name in sweep.series else "-" for name in _STYLES]
        rows.append([sweep.title, sweep.variable, sweep.claim, *fits])

    def ratios(name: str, bound: str) -> str:
        found = np.concatenate(
            [np.divide(s.series[name], s.series[bound]) for s in sweeps if bound in s.series]
        )
        return f"{name}: {found.min():.2g} to {found.max():.2g} times the {bound}"

    return "\n".join(
        [
            "Fitted exponents of learner 0's regret on the problem lower-bound (columns: constants, losses).",
            text_table(["Regret", "Against", "Table 1", *_STYLES], rows, left=3),
            *(ratios(f"paper, {losses}", "upper bound") for losses in _LOSSES),
            *(ratios(f"{constants}, random", "lower bound") for constants in ("paper", "adaptive")),
        ]
    )
