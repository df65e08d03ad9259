"""The report's figures."""

import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mpidooco.analysis.reporting.digest import Digest
from mpidooco.outputs import image

Groups = Mapping[str, Sequence[Digest]]

COLOURS = "#2563c9", "#e07b18", "#17966b", "#c93a56", "#7c55c7", "#12a0b8", "#8c6d46", "#b5a100"
_GREY = "#6b7280"
_PANELS = 4
_STYLE: Any = {
    "axes.edgecolor": "#c9ced6",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": "#4b5563",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.xmargin": 0.02,
    "font.size": 9,
    "grid.color": "#eceef2",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "pdf.fonttype": 42,
    "text.color": "#1f2937",
    "text.parse_math": False,  # users' names are text
    "text.usetex": False,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
}
_BASELINES = {
    "rmse": ("RMSE", {"running_mean": "running mean", "previous_target": "previous target"}),
    "accuracy": ("Accuracy", {"majority": "majority class", "previous_target": "previous target"}),
    "mean_loss": ("Mean loss", {}),
}
_CAPTIONS = {
    "static_regret": "The worst learner's loss so far, less that of the whole run's best fixed decision.",
    "dynamic_regret": "The worst learner's loss so far, less the comparator's.",
    "disagreement": "The root mean square distance of the learners' decisions from their mean.",
}


class Chart(NamedTuple):
    name: str
    title: str
    caption: str
    draw: Callable[[Axes], None]


def charts(groups: Groups) -> Iterator[Chart]:
    """Every chart that these runs have something for. A band spans the repeats of an experiment."""
    digests = [digest for group in groups.values() for digest in group]
    metrics = [name for name in _BASELINES if any(name in digest.metrics for digest in digests)]
    for name in metrics[:1] if metrics[:1] == ["rmse"] else metrics:
        title, baselines = _BASELINES[name]
        caption = "Each sample is scored before it is learned from."
        caption += " The grey lines need no learning." if baselines else ""
        yield Chart(name, f"{title} over time", caption, partial(_learning, groups, name))
    names = dict.fromkeys(name for digest in digests for name in digest.curves)
    regrets = [name for name in ("dynamic_regret", "static_regret") if name in names]
    for name in regrets:
        yield _curve_chart(groups, name)
    if any(map(_adaptive_curve, digests)):
        caption = "The worst learner's regret on its worst interval. A hollow point is a lower bound."
        yield Chart(
            "adaptive_regret", "Adaptive regret by interval length", caption, partial(_adaptive, groups)
        )
    for name in names:
        if name not in regrets and not (regrets and name.startswith("network_")):
            yield _curve_chart(groups, name)
    yield from _portraits([group[0] for group in groups.values()])


def _curve_chart(groups: Groups, name: str) -> Chart:
    caption = _CAPTIONS.get(name, "The total so far.")
    return Chart(name, name.replace("_", " ").capitalize(), caption, partial(_curves, groups, name))


def _portraits(digests: Sequence[Digest]) -> Iterator[Chart]:
    """The charts that show one run each, for the first few."""
    for k, digest in enumerate([digest for digest in digests if digest.experts][:_PANELS], 1):
        caption = f"{digest.label}: whom the first learner trusts as the world changes."
        yield Chart(f"experts_{k}", "Weights on experts", caption, partial(_experts, digest))
    graphs = {(each.settings["graph"], each.summary["learners"]): each for each in digests if each.links}
    for k, ((name, learners), digest) in enumerate(list(graphs.items())[:_PANELS], 1):
        gap = digest.summary["spectral_gap"]
        caption = f"{name or 'The matrix'}: {learners:,} learners, spectral gap {gap:.3g}."
        yield Chart(f"graph_{k}", "The graph", caption, partial(_graph, digest))


def render(panels: Sequence[Chart], kinds: Sequence[str], titled: bool) -> dict[str, bytes]:
    """The charts side by side over one legend, as a file of each kind: png, pdf or svg."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(5.6 * len(panels), 3.7), layout="constrained")
        legend: dict[str, Any] = {}
        for chart, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            chart.draw(axes)
            axes.set_title(chart.title if titled else "")
            legend |= {str(line.get_gid()): line for line in axes.lines if line.get_gid()}
            for line in axes.lines:  # matplotlib's own labels would hide a name that starts with "_"
                line.set_gid(None)
        if legend:
            labels = [textwrap.fill(_printable(label), 70, max_lines=2) for label in legend]
            columns = max(1, len(panels) * 76 // (8 + min(max(map(len, labels)), 68)))
            figure.legend(list(legend.values()), labels, loc="outside lower center", ncols=columns)
        return {kind: image(figure, kind, dpi=150) for kind in kinds}


def _learning(groups: Groups, name: str, axes: Axes) -> None:
    title, baselines = _BASELINES[name]
    lowest = _lines(axes, groups, lambda digest: digest.metrics.get(name))
    first = next(group for group in groups.values() if any(name in digest.metrics for digest in group))
    for (key, label), dashes in zip(baselines.items(), ("--", ":"), strict=False):
        rounds, values = _stacked([digest.metrics.get(f"{name}_{key}") for digest in first])
        axes.plot(rounds, values.mean(axis=0), dashes, color=_GREY, linewidth=1.1, gid=label, zorder=1.5)
    _label(
        axes, "round", title.replace("Mean", "mean").replace("Acc", "acc"), name != "accuracy" and lowest > 0
    )


def _curves(groups: Groups, name: str, axes: Axes) -> None:
    _lines(axes, groups, lambda digest: digest.curves.get(name))
    values = np.concatenate([line.get_ydata() for line in axes.lines])
    _label(axes, "round", name.replace("_", " "), name == "disagreement" and (values > 1e-12).any())
    if axes.get_yscale() == "log":  # learners that agree exactly would stretch the axis down to rounding
        axes.set_ylim(values[values > 1e-12].min() / 1.5, np.nanmax(values) * 1.5)


def _adaptive_curve(digest: Digest) -> list[Any] | None:
    regrets = digest.figures.get("adaptive_regret", {})
    worst = np.array([max(learners) for learners in regrets.values()])
    return [list(map(int, regrets)), np.where(worst > 0, worst, np.nan)] if (worst > 0).any() else None


def _adaptive(groups: Groups, axes: Axes) -> None:
    _lines(axes, groups, _adaptive_curve)
    for line in list(axes.lines):
        (lengths, regrets), colour = np.array(line.get_data()), line.get_color()
        group = groups[str(line.get_gid())]
        rough = {name for digest in group for name in digest.figures.get("lower_bounds", ())}
        faces = ["white" if f"adaptive_regret.{length:.0f}" in rough else colour for length in lengths]
        axes.scatter(lengths, regrets, 16, faces, edgecolors=colour, zorder=3)
        if bounds := group[0].figures.get("bounds", {}).get("adaptive_regret"):
            axes.plot(
                list(map(int, bounds)), list(bounds.values()), "--", color=colour, gid="the theorem's bound"
            )
    axes.set_xscale("log", base=2)
    _label(axes, "interval length", "regret, where positive", True)


def _experts(digest: Digest, axes: Axes) -> None:
    assert digest.experts
    rounds, weights = digest.experts[0], np.array(digest.experts[1], dtype=float).T
    edges, rows = [*rounds, digest.summary["rounds"] + 1], np.arange(len(weights) + 1) + 0.5
    mesh = axes.pcolormesh(edges, rows, weights, cmap="Blues", vmin=0, rasterized=True)
    axes.figure.colorbar(mesh, label="weight", pad=0.02).ax.spines[:].set_visible(False)
    axes.locator_params(axis="y", integer=True)
    axes.grid(False)
    _label(axes, "round", "expert", False)


def _graph(digest: Digest, axes: Axes) -> None:
    graph = nx.empty_graph(digest.summary["learners"], nx.DiGraph if digest.directed else nx.Graph)
    graph.add_edges_from(digest.links)
    draw_graph(graph, axes)


def draw_graph(graph: nx.Graph, axes: Axes) -> None:
    n = len(graph)
    places = (nx.kamada_kawai_layout if n <= 250 else nx.spectral_layout)(graph.to_undirected())
    size = float(np.clip(6000 / n, 4, 260))
    nx.draw_networkx_edges(
        graph, places, ax=axes, edge_color="#aab2bf", node_size=size, arrows=graph.is_directed() and n <= 64
    )
    nx.draw_networkx_nodes(graph, places, ax=axes, node_color=COLOURS[0], node_size=size)
    if n <= 32:
        nx.draw_networkx_labels(graph, places, ax=axes, font_size=8, font_color="white")
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def _lines(axes: Axes, groups: Groups, curve: Callable[[Digest], list[Any] | None]) -> float:
    """Each experiment's mean and range. Returns the least value drawn."""
    lowest = np.inf
    for k, (colour, (label, group)) in enumerate(zip(COLOURS, groups.items(), strict=False)):
        if any(map(curve, group)):
            x, values = _stacked(list(map(curve, group)))
            axes.plot(
                x,
                values.mean(axis=0),
                color=colour,
                gid=label,
                marker="o" * (len(x) == 1),
                zorder=2.9 - k / 10,
            )
            if len(values) > 1:
                axes.fill_between(
                    x, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.13, linewidth=0
                )
            lowest = min(lowest, values.min())
    return lowest


def _stacked(curves: Sequence[list[Any] | None]) -> tuple[Any, Any]:
    """Repeats of a curve ``[repeats, points]``, at the points of the first."""
    found = [np.array(curve, dtype=float) for curve in curves if curve]
    return found[0][0], np.array([np.interp(found[0][0], *curve) for curve in found])


def _label(axes: Axes, across: str, up: str, logarithmic: Any) -> None:
    """``logarithmic`` allows a log scale, which is taken where the values span a wide range."""
    axes.set(xlabel=across, ylabel=up)
    if logarithmic and axes.dataLim.y1 > 8 * axes.dataLim.minposy:
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_minor_formatter(NullFormatter())
        if axes.dataLim.y1 < 100 * axes.dataLim.minposy:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.8g}"))


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
