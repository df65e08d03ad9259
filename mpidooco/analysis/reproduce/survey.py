"""Figures 5 to 11 of Li, Xie and Li (2023), with the printed constants and, beside them, with our defaults.

The survey states no horizon and no weights. These take 2,500 rounds and lazy Metropolis weights on a random
graph.
"""

import textwrap
from collections.abc import Mapping, Sequence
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
#: What the survey finds, each as pairs of labels of which the first curve should end lower.
Claims = Mapping[str, Sequence[tuple[str, str]]]

_TIE = 0.05
_FROZEN = "The printed step all but freezes 8."
_FULL, _ONE_POINT = "11 disopdm-og, full", "11 disopdm-og, one-point"
#: About r^2 / F, for a domain of radius 15 and costs up to 18,000. With 1, each step crosses the domain.
_BANDIT_STEP = 0.01
_GAME_CLAIMS = {"full information beats one point": [(_FULL, _ONE_POINT)]}
_GAME_NOTE = (
    "The survey prints no values for this game. Ours are a1 = 0.45 and a2 = 0.1, and for one point a3 = 0.11 "
    f"and step = {_BANDIT_STEP}."
)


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
    first, *others = convex = [label for label in panels[PAPER] if STRONGLY not in label]
    claims = {
        "strong convexity helps": [(label + STRONGLY, label) for label in convex[:-1]],
        "1 is best": [(first, label) for label in others],
        "6 beats 4": [(convex[-1], convex[-2])],
    }
    note = "2 and 3 are scored on dynamic regret, which the noise keeps from vanishing."
    return _draw(out, 5, "Regression", "worst learner's regret / t", panels, claims, note)


def figure_6(out: Path, seed: int = 0) -> str:
    panels = {
        panel: {label: found.curves["static_regret"].max(axis=1) for label, found in runs.items()}
        for panel, runs in _local_constraints(seed).items()
    }
    claims = {"7 has less regret than 6": [("7 doa", "6 doco-ltc, one-point")]}
    return _draw(out, 6, "Regression with x <= 0.1", "worst learner's static regret / t", panels, claims)


def figure_7(out: Path, seed: int = 0) -> str:
    panels = _curve(_local_constraints(seed), "violation")
    claims = {"7 violates less than 6": [("7 doa", "6 doco-ltc, one-point")]}
    return _draw(out, 7, "Regression with x <= 0.1", "violation (41) / t", panels, claims)


def figure_8(out: Path, seed: int = 0) -> str:
    panels = {
        panel: {
            f"{label}, {which}": found.curves[f"{which}_regret"][:, 0]
            for label, found in runs.items()
            for which in ("static", "dynamic")
        }
        for panel, runs in _charging(seed).items()
    }
    below = [(label, label.replace("static", "dynamic")) for label in panels[PAPER] if "static" in label]
    claims = {"static regret is below dynamic": below, **_charging_claims(", static")}
    return _draw(out, 8, "Vehicle charging", "regret / t", panels, claims, _FROZEN)


def figure_9(out: Path, seed: int = 0) -> str:
    panels = _curve(_charging(seed), "net_violation")
    return _draw(out, 9, "Vehicle charging", "violation (42) / t", panels, _charging_claims(""), _FROZEN)


def figure_10(out: Path, seed: int = 0) -> str:
    panels = {
        panel: {label: found.curves["dynamic_regret"][:, 0] for label, found in runs.items()}
        for panel, runs in _game(seed).items()
    }
    return _draw(
        out, 10, "Nash-Cournot game", "first firm's regret (51) / t", panels, _GAME_CLAIMS, _GAME_NOTE
    )


def figure_11(out: Path, seed: int = 0) -> str:
    panels = _curve(_game(seed), "net_violation")
    return _draw(out, 11, "Nash-Cournot game", "violation (42) / t", panels, _GAME_CLAIMS, _GAME_NOTE)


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


def _charging_claims(suffix: str) -> Claims:
    eight, nine, ten = (name + suffix for name in ("8 dispdol", "9 disopdm", "10 dbod-osge"))
    return {"10 is worst": [(eight, ten), (nine, ten)], "9 beats 8": [(nine, eight)]}


def _game(seed: int) -> dict[str, dict[str, Evaluation]]:
    """The survey does not say how many firms there are."""
    common: dict[str, Any] = {"problem": "nash-cournot", "learners": 20, "graph": "random:0.2", "seed": seed}
    return {
        panel: {
            _FULL: _measure(panel, "disopdm-og", {}, **common),
            _ONE_POINT: _measure(panel, "disopdm-og", {"feedback": "one-point", **step}, **common),
        }
        for panel, step in ((PAPER, {"step": _BANDIT_STEP}), (DEFAULT, {}))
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


def _verdict(curves: dict[str, Array], pairs: Sequence[tuple[str, str]]) -> str:
    lower, higher = np.array([[curves[label][-1] for label in pair] for pair in pairs]).T
    margin = _TIE * np.maximum(abs(lower), abs(higher))
    if (lower - higher > margin).any():
        return "DISAGREES"
    return "agrees" if (higher - lower > margin).any() else "DISAGREES: they end level"


def _caption(panels: Panels, claims: Claims, note: str) -> list[str]:
    """Each claim of the survey, and whether the curves' ends bear it out."""
    lines = [
        f"The survey finds that {claim}. "
        + " ".join(f"With the {panel}, this {_verdict(curves, pairs)}." for panel, curves in panels.items())
        for claim, pairs in claims.items()
    ]
    return lines + textwrap.wrap(note, 140)


def _draw(
    out: Path, number: int, title: str, quantity: str, panels: Panels, claims: Claims, note: str = ""
) -> str:
    """Write the curves over t as PNG, PDF and CSV, and return a table of their ends."""
    t = np.arange(1, ROUNDS + 1)
    means = {panel: {label: curve / t for label, curve in curves.items()} for panel, curves in panels.items()}
    caption = _caption(means, claims, note)
    heights = 5, 0.1 + 0.18 * len(caption)
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    figure.suptitle(f"Figure {number} of the survey. {title}")
    above, below = figure.subfigures(2, squeeze=False, height_ratios=heights)[:, 0]
    below.text(0.06, 0.95, "\n".join(caption), va="top", fontsize=9)
    left, right = above.subplots(1, 2, sharey=True)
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
    above.legend(handles=left.lines, loc="outside lower center", ncols=3, frameon=False)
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
            *caption,
            f"Wrote survey-{number}.png, .pdf and .csv in {out}",
        ]
    )
