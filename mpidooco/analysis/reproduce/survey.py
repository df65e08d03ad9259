"""Figures 5 to 11 of Li, Xie and Li (2023), with the printed constants and, beside them, with our defaults.

The survey states no horizon and no weights. These take 2,500 rounds and lazy Metropolis weights on a random
graph.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mpidooco.analysis.evaluation import Evaluation, evaluate
from mpidooco.analysis.reporting.text_table import text_table
from mpidooco.arrays import Array
from mpidooco.outputs import image, write_outputs
from mpidooco.runtime.api import run
from mpidooco.storage.csv_text import csv_lines

ROUNDS = 2500
NETWORK: dict[str, Any] = {"learners": 50, "graph": "random:0.1", "mixing": "metropolis"}
PAPER, DEFAULT = "printed constants", "default settings"
STRONGLY = ", strongly convex"

#: Cumulative curves ``[T]``, by panel and then by label.
Panels = dict[str, dict[str, Array]]


def figure_5(out: Path, seed: int = 0) -> str:
    """The worst learner's regret on regression: dynamic for Algorithms 2 and 3, and static for the others."""
    panels: Panels = {PAPER: {}, DEFAULT: {}}
    for suffix, l2 in (("", 0.0), (STRONGLY, 0.2)):
        common: dict[str, Any] = {"problem": "regression", "l2": l2, "seed": seed}
        path = _measure(DEFAULT, "local", {}, "minimisers", **common)["path_length"]
        cases: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
            "1 dogd, static": ("dogd", {}, {}),
            "2 domd, dynamic": ("domd", {}, {"path_length": path}),
            "3 domd-madgc, dynamic": ("domd-madgc", {}, {}),
            "4 d-bocg, static": ("d-bocg", {}, {"G": 1}),
        }
        if not l2:
            cases["6 doco-ltc, one-point, static"] = "doco-ltc", {"feedback": "one-point"}, {"G": 1}
        for label, (algorithm, always, printed) in cases.items():
            which = label.rpartition(" ")[2]
            for panel, options in ((PAPER, always | printed), (DEFAULT, always)):
                found = _measure(
                    panel, algorithm, options, "minimisers" if which == "dynamic" else None, **common
                )
                panels[panel][label + suffix] = found.curves[f"{which}_regret"].max(axis=1)
    return _draw(out, 5, "Regression", "worst learner's regret / t", panels)


def figure_6(out: Path, seed: int = 0) -> str:
    panels = {
        panel: {label: found.curves["static_regret"].max(axis=1) for label, found in runs.items()}
        for panel, runs in _local_constraints(seed).items()
    }
    return _draw(out, 6, "Regression with x <= 0.1", "worst learner's static regret / t", panels)


def figure_7(out: Path, seed: int = 0) -> str:
    panels = _curve(_local_constraints(seed), "violation")
    return _draw(out, 7, "Regression with x <= 0.1", "violation (41) / t", panels)


def figure_8(out: Path, seed: int = 0) -> str:
    panels = {
        panel: {
            f"{label}, {which}": found.curves[f"{which}_regret"][:, 0]
            for label, found in runs.items()
            for which in ("static", "dynamic")
        }
        for panel, runs in _charging(seed).items()
    }
    return _draw(out, 8, "Vehicle charging", "regret / t", panels)


def figure_9(out: Path, seed: int = 0) -> str:
    return _draw(out, 9, "Vehicle charging", "violation (42) / t", _curve(_charging(seed), "net_violation"))


def figure_10(out: Path, seed: int = 0) -> str:
    panels = {
        panel: {label: found.curves["dynamic_regret"][:, 0] for label, found in runs.items()}
        for panel, runs in _game(seed).items()
    }
    return _draw(out, 10, "Nash-Cournot game", "first firm's regret (51) / t", panels)


def figure_11(out: Path, seed: int = 0) -> str:
    return _draw(out, 11, "Nash-Cournot game", "violation (42) / t", _curve(_game(seed), "net_violation"))


def _local_constraints(seed: int) -> dict[str, dict[str, Evaluation]]:
    common: dict[str, Any] = {"problem": "constrained-regression", "seed": seed}
    return {
        panel: {
            "6 doco-ltc, one-point": _measure(
                panel, "doco-ltc", {"feedback": "one-point", **bound}, **common
            ),
            "7 doa": _measure(panel, "doa", {}, **common),
        }
        for panel, bound in ((PAPER, {"G": 1}), (DEFAULT, {}))
    }


def _charging(seed: int) -> dict[str, dict[str, Evaluation]]:
    common: dict[str, Any] = {"problem": "vehicle-charging", "seed": seed}
    return {
        panel: {
            "8 dispdol": _measure(panel, "dispdol", {}, **common),
            "9 disopdm": _measure(panel, "disopdm", {}, **common),
            "10 dbod-osge": _measure(panel, "dbod-osge", bound, **common),
        }
        for panel, bound in ((PAPER, {"F": 1.5}), (DEFAULT, {}))
    }


def _game(seed: int) -> dict[str, dict[str, Evaluation]]:
    """The survey does not say how many firms there are."""
    common: dict[str, Any] = {"problem": "nash-cournot", "learners": 20, "graph": "random:0.2", "seed": seed}
    return {
        panel: {
            f"11 disopdm-og, {feedback}": _measure(panel, "disopdm-og", {"feedback": feedback}, **common)
            for feedback in ("full", "one-point")
        }
        for panel in (PAPER, DEFAULT)
    }


def _measure(
    panel: str, algorithm: str, options: Mapping[str, Any], comparator: str | None = None, **settings: Any
) -> Evaluation:
    constants = {"constants": "paper"} if panel == PAPER else {}
    settings = NETWORK | settings | {"rounds": ROUNDS, "record": "decisions"}
    played = run(algorithm=algorithm, set={**options, **constants}, **settings)
    return evaluate(played, intervals=(), comparator=comparator)


def _curve(runs: dict[str, dict[str, Evaluation]], name: str) -> Panels:
    return {
        panel: {label: found.curves[name] for label, found in each.items()} for panel, each in runs.items()
    }


def _draw(out: Path, number: int, title: str, quantity: str, panels: Panels) -> str:
    """Write the curves over t as PNG, PDF and CSV, and return a table of their ends."""
    t = np.arange(1, ROUNDS + 1)
    means = {panel: {label: curve / t for label, curve in curves.items()} for panel, curves in panels.items()}
    figure = Figure(figsize=(11, 5), layout="constrained")
    figure.suptitle(f"Figure {number} of the survey. {title}")
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, (panel, curves) in zip((left, right), means.items(), strict=True):
        colours: dict[str, str] = {}
        for label, curve in curves.items():  # a second curve of the same algorithm is dashed
            algorithm = label.split()[0] if number < 10 else label
            style = "--" if algorithm in colours else "-"
            axes.plot(t, curve, style, color=colours.setdefault(algorithm, f"C{len(colours)}"), label=label)
        axes.set(title=panel.capitalize(), xlabel="round t")
        axes.grid(alpha=0.3)
    ends = np.array([curve[-1] for curves in means.values() for curve in curves.values()])
    left.set_ylabel(quantity)
    left.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(ends.min())) if ends.min() > 0 else 1.0)
    figure.legend(handles=left.lines, loc="outside lower center", ncols=3, frameon=False)
    columns = {
        f"{label} ({panel})": curve for panel, curves in means.items() for label, curve in curves.items()
    }
    table = csv_lines(
        [["round", *columns], *zip(t.tolist(), *(c.tolist() for c in columns.values()), strict=True)]
    )
    drawn = {out / f"survey-{number}.{kind}": image(figure, kind, dpi=130) for kind in ("png", "pdf")}
    write_outputs(drawn | {out / f"survey-{number}.csv": table})

    rows = [
        [label, f"{curve[-1]:.3g}", f"{means[DEFAULT][label][-1]:.3g}"]
        for label, curve in means[PAPER].items()
    ]
    heading = f"{title}: {quantity}, at t = {ROUNDS:,}"
    return "\n".join(
        [
            heading,
            text_table(["", PAPER, DEFAULT], rows),
            f"Wrote survey-{number}.png, .pdf and .csv in {out}",
        ]
    )
