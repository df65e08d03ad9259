"""Charts as files: a panel for each part of a comparison, over one legend."""

import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from mpidooco.analysis.reporting.charts import GREY, Chart, curve_charts, portraits
from mpidooco.analysis.reporting.digest import Digest
from mpidooco.analysis.reporting.forecast_charts import forecast_charts
from mpidooco.analysis.reporting.lines import set_scales
from mpidooco.analysis.reporting.ranking import grouped
from mpidooco.outputs import image

MAX_LEGEND = 120
_STYLE: Any = {
    "axes.edgecolor": "#9aa1ad",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": "#374151",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.xmargin": 0.02,
    "font.size": 9,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    "legend.handlelength": 3.4,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,
    "text.color": "#1f2937",
    "text.parse_math": False,  # users' names are text
    "text.usetex": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
}


def panelled(digests: Sequence[Digest]) -> list[tuple[Chart, dict[str, Chart]]]:
    """Every chart, with its panels by their titles. A run that has no panel of its own is in each."""
    found: dict[str, dict[str, Chart]] = {}
    for title in dict.fromkeys(digest.panel for digest in digests if digest.panel) or [""]:
        groups: dict[str, list[Digest]] = {}
        for digest in digests:
            if digest.panel in (title, ""):
                groups.setdefault(digest.name, []).append(digest)
        for chart in curve_charts(groups):
            found.setdefault(chart.name, {})[title] = chart
    firsts = [group[0] for group in grouped(digests).values()]
    found = {chart.name: {"": chart} for chart in forecast_charts(firsts)} | found
    found |= {chart.name: {"": chart} for chart in portraits(firsts)}
    return [(next(iter(panels.values())), panels) for panels in found.values()]


def render(
    panels: Sequence[tuple[str, Chart]], kinds: Sequence[str], log: str | None, names: Mapping[str, str]
) -> dict[str, bytes]:
    """Titled panels as a file of each kind: png, pdf or svg.

    ``log`` holds the letters of the logarithmic axes, if the user chose; bytes and lengths span decades, and
    stay logarithmic unless it is "none". ``names`` replace axis labels.
    """
    count = len(panels)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows, width, height = -(-count // columns), *((5.6, 3.4) if count == 1 else (4.0, 2.9))
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
        legend: dict[str, Any] = {}
        alike: dict[str, tuple[Chart, list[Any]]] = {}
        for place, (title, chart) in enumerate(panels, 1):
            chart.draw(axes := figure.add_subplot(rows, columns, place))
            axes.set_title(_fitted(title, 42))
            across, up = (
                _fitted(names.get(text, text), 48) for text in (axes.get_xlabel(), axes.get_ylabel())
            )
            axes.set(xlabel=across, ylabel=up)
            alike.setdefault(chart.name, (chart, []))[1].append(axes)
            legend |= {str(line.get_gid()): line for line in axes.lines if line.get_gid()}
            for line in axes.lines:  # matplotlib's own labels would hide a name that starts with "_"
                line.set_gid(None)
        for chart, same in alike.values():
            for which, own in zip("xy", chart.logarithmic or (), strict=False):
                set_scales(same, which, own if log is None else which in log or (own and log != "none"))
        if 0 < len(legend) <= MAX_LEGEND:
            labels = [_fitted(label, 70) for label in legend]
            abreast = max(1, int(13.5 * width * columns) // (11 + min(max(map(len, labels)), 68)))
            figure.legend(list(legend.values()), labels, loc="outside lower center", ncols=abreast)
            figure.set_figheight(height * rows + 0.1 + 0.2 * -(-len(labels) // abreast))
        return {kind: image(figure, kind, dpi=150) for kind in kinds}


def _fitted(text: str, width: int) -> str:
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return textwrap.fill(printable, width, max_lines=2)
