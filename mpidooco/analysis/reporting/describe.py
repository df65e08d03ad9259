"""An evaluation for a person: the rows and notes that the terminal and the report both show."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

_HEADINGS = "figure", "value (worst learner)", "mean over learners", "theorem's bound"

_LABELS = {
    "network_regret": "network regret (static)",
    "network_dynamic_regret": "network regret (dynamic)",
    "best_constant_wealth": "wealth of the best constant portfolio",
    "best_fixed_loss": "loss of the best fixed decision",
    "wealth": "wealth of the learners",
}
_NOT_FIGURES = {
    "bounds",
    "comparator",
    "learners",
    "lower_bounds",
    "notes",
    "replayed",
    "rounds",
    "tolerance",
    "trivial_bounds",
}


class Row(NamedTuple):
    label: str
    value: str
    mean: str
    bound: str


def number(value: Any) -> str:
    """Five significant digits, and a count in full."""
    if value is None or np.isnan(value):
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or 1e4 <= abs(value) < 1e12 else f"{value:,.5g}"


def figure_rows(evaluation: Mapping[str, Any]) -> Iterator[Row]:
    bounds = evaluation.get("bounds") or {}
    for name, value in evaluation.items():
        label = _LABELS.get(name, name.replace("_", " "))
        if isinstance(value, Mapping) and name not in _NOT_FIGURES:
            for length, item in value.items():
                bound = (bounds.get(name) or {}).get(length)
                yield _row(evaluation, f"{name}.{length}", f"{label}, length {int(length):,}", item, bound)
        elif name not in _NOT_FIGURES and value is not None and not isinstance(value, str):
            yield _row(evaluation, name, label, value, bounds.get(name))
    for name, over in bounds.get("loss_over", {}).items():
        yield Row(f"summed loss over that of the {name}", number(over["value"]), "", number(over["bound"]))


def figure_table(evaluation: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Headings and cells, without the columns that would be empty."""
    rows = list(figure_rows(evaluation))
    filled = [k for k in range(len(_HEADINGS)) if any(row[k] for row in rows)]
    return [_HEADINGS[k] for k in filled], [[row[k] for k in filled] for row in rows]


def figure_notes(evaluation: Mapping[str, Any]) -> Iterator[str]:
    if evaluation.get("comparator"):
        yield f"Dynamic regret, path length and tracking error are against {evaluation['comparator']}."
    if evaluation["lower_bounds"]:
        yield (
            "A figure with >= is a lower bound: not every interval was searched, or a minimum was not "
            "reached to the tolerance. --effort allows more work."
        )
    yield from evaluation["notes"]
    bounds = evaluation.get("bounds") or {}
    if bounds.get("theorem") and not bounds.get("unmet"):
        yield f"The bounds on regret are those of {bounds['theorem']}."
        if evaluation.get("trivial_bounds"):
            yield "A trivial bound is no less than n G D a round, which any decisions in the domain keep."
    elif bounds.get("unmet"):
        causes = "; ".join(cause.rstrip(".") for cause in bounds["unmet"])
        yield f"No theorem's bound applies to the regrets: {causes}."


def _row(evaluation: Mapping[str, Any], key: str, label: str, value: Any, bound: float | None) -> Row:
    sign = ">= " if key in evaluation["lower_bounds"] else ""
    if key == "best_fixed_loss" and {"static_regret", "network_regret"} & {*evaluation["lower_bounds"]}:
        sign = "<= "
    shown = (
        "" if bound is None else number(bound) + " (trivial)" * (key in evaluation.get("trivial_bounds", ()))
    )
    if not isinstance(value, list):
        return Row(label, sign + number(value), "", shown)
    values = np.array(value, dtype=float)
    return Row(label, sign + number(values.max()), sign + number(values.mean()), shown)
