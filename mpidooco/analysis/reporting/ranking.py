"""Runs side by side: the mean and the spread of each figure over the repeats of an experiment."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from mpidooco.analysis.reporting.describe import number
from mpidooco.analysis.reporting.digest import Digest
from mpidooco.storage.csv_text import csv_lines

#: Of a figure that each learner has, the worst learner's counts.
COLUMNS = (
    "dynamic_regret",
    "static_regret",
    "weakly_adaptive_regret",
    "violation",
    "mean_loss",
    "rmse",
    "accuracy",
    "disagreement",
    "bytes_a_round",
    "bytes_sent",
    "loop_seconds",
)


def grouped(digests: Sequence[Digest]) -> dict[str, list[Digest]]:
    groups: dict[str, list[Digest]] = {}
    for digest in digests:
        groups.setdefault(digest.label, []).append(digest)
    return groups


def default_column(digests: Sequence[Digest]) -> str:
    """Dynamic regret for a built-in problem or a file with a comparator; otherwise the mean loss."""
    measured = [digest for digest in digests if _value(digest, "mean_loss") is not None]
    telling = all(
        digest.figures.get("dynamic_regret")
        and (digest.settings["problem"] or "own" in (digest.figures.get("comparator") or ""))
        for digest in measured
    )
    return "dynamic_regret" if measured and telling else "mean_loss"


def rank(digests: Sequence[Digest], by: str) -> list[dict[str, Any]]:
    """A row for each label, problem by problem, best first. One with a failed repeat has no rank."""
    problems: dict[str, list[Digest]] = {}
    for digest in digests:
        problems.setdefault(digest.problem, []).append(digest)
    return [row for rivals in problems.values() for row in _ranked(grouped(rivals), by)]


def _ranked(groups: dict[str, list[Digest]], by: str) -> list[dict[str, Any]]:
    rows = [_row(label, group) for label, group in groups.items()]
    order = {row["label"]: row[by] for row in rows}
    for label, group in groups.items():  # else the order would be that of the errors on one wild target
        if all(by in digest.summary.get("as_learned", ()) for digest in group):
            order[label] = statistics.fmean(digest.summary["as_learned"][by] for digest in group)
    sign = -1 if by == "accuracy" else 1
    rows.sort(
        key=lambda row: (row["failed"] > 0, math.inf if row[by] is None else sign * order[row["label"]])
    )
    for place, row in enumerate(rows, 1):
        row["rank"] = None if row["failed"] or row[by] is None else place
    return rows


def shown(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Headings and cells for a person: the mean +- the standard deviation, of the columns that apply.

    The first column is the one ranked by, and what it cost in bytes comes next.
    """
    columns = [columns[0], "bytes_a_round", *columns[1:]]
    columns = [name for name in dict.fromkeys(columns) if any(row[name] is not None for row in rows)]
    cells = [
        [str(row["rank"] or "-"), row["label"], str(row["runs"]), *(_cell(row, name) for name in columns)]
        for row in rows
    ]
    return ["rank", "experiment", "runs", *(name.replace("_", " ") for name in columns)], cells


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    return csv_lines([rows[0], *(row.values() for row in rows)])


def run_rows(digests: Sequence[Digest]) -> list[dict[str, Any]]:
    """A row for each run."""
    return [
        {"label": digest.label}
        | {key: digest.settings.get(key) for key in ("algorithm", "graph", "seed")}
        | {name: _value(digest, name) for name in COLUMNS}
        | {"lower_bounds": _rough([digest]), "error": digest.trouble}
        | {key: value for key, value in digest.swept.items() if key not in ("algorithm", "graph")}
        for digest in digests
    ]


def _row(label: str, group: Sequence[Digest]) -> dict[str, Any]:
    failed = sum(_value(digest, "mean_loss") is None for digest in group)
    row: dict[str, Any] = {"rank": None, "label": label, "runs": len(group) - failed, "failed": failed}
    for name in COLUMNS:
        values = [value for digest in group if (value := _value(digest, name)) is not None]
        row[name] = statistics.fmean(values) if values else None
        row[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else None
    trouble = next((digest.trouble for digest in group if digest.trouble), None)
    return row | {"lower_bounds": _rough(group), "error": trouble} | group[0].swept


def _value(digest: Digest, name: str) -> float | None:
    if name == "bytes_a_round":
        rounds = digest.summary.get("rounds")
        return digest.summary["bytes_sent"] / rounds if rounds else None
    value = digest.figures.get(name, digest.summary.get(name))
    if isinstance(value, list):
        return None if None in value else max(value)
    return value


def _rough(group: Sequence[Digest]) -> str:
    names = {name for digest in group for name in digest.figures.get("lower_bounds", ())}
    return " ".join(name for name in COLUMNS if name in names)


def _cell(row: Mapping[str, Any], name: str) -> str:
    spread = f" ± {number(float(format(row[f'{name}_sd'], '.2g')))}" if row[f"{name}_sd"] else ""
    return (">= " if name in row["lower_bounds"].split() else "") + number(row[name]) + spread
