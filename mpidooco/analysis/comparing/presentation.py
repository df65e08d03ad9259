"""A comparison for other programs: every curve as CSV, and the ranking as LaTeX."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mpidooco.analysis.reporting.digest import BY_BYTES, Curve, Digest, adaptive_curve, averaged
from mpidooco.analysis.reporting.ranking import grouped, shown
from mpidooco.storage.csv_text import csv_lines

CURVES_MARK = b"label,curve,across,x,mean,standard_error,runs,"
LATEX_MARK = b"% Ranked by mpidooco."

_LATEX_COLUMNS = "dynamic_regret", "static_regret", "violation", "mean_loss", "accuracy"
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)


def curves_csv(digests: Sequence[Digest]) -> bytes:
    """A row for each point of each experiment's curves, with the mean and its standard error over seeds."""
    rows: list[list[Any]] = [[*CURVES_MARK.decode().split(",")[:-1], *digests[0].swept]]
    for label, group in grouped(digests).items():
        repeats: dict[tuple[str, str], list[Curve]] = {}
        for digest in group:
            for key, curve in _curves(digest):
                repeats.setdefault(key, []).append(curve)
        for key, curves in repeats.items():
            for point in zip(*(values.tolist() for values in averaged(curves)), strict=True):
                x, *rest = (None if value != value else value for value in point)
                place = int(x) if x is not None and x.is_integer() else x
                rows.append([label, *key, place, *rest, len(curves), *group[0].swept.values()])
    return csv_lines(rows)


def latex_table(rows: Sequence[Mapping[str, Any]], by: str) -> bytes:
    """A ``tabular`` for the booktabs package. The figure that ranks first on each problem is bold."""
    headings, cells = shown(rows, [by, *_LATEX_COLUMNS])
    lines = [
        f"{LATEX_MARK.decode()} Cells: mean and standard deviation over seeds. It needs booktabs.",
        rf"\begin{{tabular}}{{rl{'r' * (len(headings) - 2)}}}",
        r"\toprule",
        " & ".join(heading[0].upper() + heading[1:] for heading in headings) + r" \\",
    ]
    for k, (place, label, runs, *figures) in enumerate(cells):
        figures = list(map(_number, figures))
        if place == "1":
            figures[0] = rf"{{\boldmath{figures[0]}}}"
        lines += [r"\midrule"] * (place == "1" or not k)
        lines.append(" & ".join([place, label.translate(_ESCAPES), runs, *figures]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode(errors="replace")


def _curves(digest: Digest) -> Iterator[tuple[tuple[str, str], Curve]]:
    """Each with its name, and what its x is."""
    for name, curve in {**dict(sorted(digest.metrics.items())), **digest.curves}.items():
        by_bytes = name.endswith(BY_BYTES)
        yield (f"{name.removesuffix(BY_BYTES)}_a_round", "bytes") if by_bytes else (name, "round"), curve
    if adaptive := adaptive_curve(digest):
        yield ("adaptive_regret", "length"), adaptive


def _number(cell: str) -> str:
    """A cell of the plain table, in math mode."""
    if cell == "-":
        return "--"
    parts = []
    for part in cell.replace(",", "{,}").split():
        mantissa, _, exponent = part.partition("e")
        number = rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else part
        parts.append({">=": r"\geq", "±": r"\pm"}.get(part, number))
    return f"${' '.join(parts)}$"
