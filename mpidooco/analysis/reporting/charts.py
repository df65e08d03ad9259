"""What the report's charts show."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import networkx as nx
import numpy as np
from matplotlib.axes import Axes

from mpidooco.analysis.reporting.digest import BY_BYTES, Digest, adaptive_curve, averaged
from mpidooco.analysis.reporting.lines import COLOURS, Groups, draw_lines

GREY = "#6b7280"
_PORTRAITS = 4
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
    #: Whether its x and y axes are logarithmic, unless the user says; None leaves one to the values.
    logarithmic: tuple[bool | None, bool | None] | None = None


def curve_charts(groups: Groups) -> Iterator[Chart]:
    """Every chart of curves that these runs have something for."""
    digests = [digest for group in groups.values() for digest in group]
    metrics = [name for name in _BASELINES if any(name in digest.metrics for digest in digests)]
    for name in metrics[:1] if metrics[:1] == ["rmse"] else metrics:
        title, baselines = _BASELINES[name]
        caption = "Each sample is scored before it is learned from."
        caption += " The grey lines need no learning." if baselines else ""
        if any(digest.settings.get("privacy") for digest in digests):
            caption += " Private runs withhold this curve."
        positive = all(min(each.metrics[name][1], default=0) > 0 for each in digests if name in each.metrics)
        scales = False, None if positive and name != "accuracy" else False
        yield Chart(name, f"{title} over time", caption, partial(_learning, groups, name), scales)
    names = dict.fromkeys(name for digest in digests for name in digest.curves)
    regrets = [name for name in ("dynamic_regret", "static_regret") if name in names]
    for name in regrets:
        yield _curve_chart(groups, name)
    for name in regrets if len(groups) > 1 else ():
        if name + BY_BYTES in names:
            title = f"{name.replace('_', ' ').capitalize()} against bytes"
            caption = "The regret so far over the rounds so far, against all that the learners have sent."
            yield Chart(name + BY_BYTES, title, caption, partial(_by_bytes, groups, name), (True, False))
    if any(map(adaptive_curve, digests)):
        title = "Adaptive regret by interval length"
        caption = "The worst learner's regret on its worst interval. A hollow point is a lower bound."
        yield Chart("adaptive_regret", title, caption, partial(_adaptive, groups), (True, None))
    for name in names:
        shown = name in regrets or name.endswith(BY_BYTES) or (regrets and name.startswith("network_"))
        agreed = name == "disagreement" and not any(
            any(d.curves[name][1]) for d in digests if name in d.curves
        )
        if not (shown or agreed):
            yield _curve_chart(groups, name)


def _curve_chart(groups: Groups, name: str) -> Chart:
    title, caption = name.replace("_", " ").capitalize(), _CAPTIONS.get(name, "The total so far.")
    if any(name in each.figures.get("lower_bounds", ()) for group in groups.values() for each in group):
        caption += " Where the table has >=, the curve ends at a lower bound."
    scales = False, None if name == "disagreement" else False
    return Chart(name, title, caption, partial(_curves, groups, name), scales)


def portraits(digests: Sequence[Digest]) -> Iterator[Chart]:
    """The charts that show one run each, for the first few."""
    for k, digest in enumerate([digest for digest in digests if digest.experts][:_PORTRAITS], 1):
        caption = f"{digest.label}: whom the first learner trusts as the world changes."
        yield Chart(f"experts_{k}", "Weights on experts", caption, partial(_experts, digest))
    graphs = {(each.settings["graph"], each.summary["learners"]): each for each in digests if each.links}
    for k, ((name, learners), digest) in enumerate(list(graphs.items())[:_PORTRAITS], 1):
        gap = digest.summary["spectral_gap"]
        caption = f"{name or 'The matrix'}: {learners:,} learners, spectral gap {gap:.3g}."
        yield Chart(f"graph_{k}", "The graph", caption, partial(_graph, digest))


def _learning(groups: Groups, name: str, axes: Axes) -> None:
    title, baselines = _BASELINES[name]
    draw_lines(axes, groups, lambda digest: digest.metrics.get(name))
    first = next(group for group in groups.values() if any(name in digest.metrics for digest in group))
    for (key, label), dashes in zip(baselines.items(), ("--", ":"), strict=False):
        if repeats := [
            digest.metrics[f"{name}_{key}"] for digest in first if f"{name}_{key}" in digest.metrics
        ]:
            axes.plot(*averaged(repeats)[:2], dashes, color=GREY, linewidth=0.9, gid=label, zorder=1.5)
    axes.set(xlabel="round", ylabel=title.replace("Mean", "mean").replace("Acc", "acc"))


def _curves(groups: Groups, name: str, axes: Axes) -> None:
    draw_lines(axes, groups, lambda digest: digest.curves.get(name))
    axes.set(xlabel="round", ylabel=name.replace("_", " "))


def _by_bytes(groups: Groups, name: str, axes: Axes) -> None:
    draw_lines(axes, groups, lambda digest: digest.curves.get(name + BY_BYTES))
    axes.set(xlabel="bytes sent", ylabel=f"{name.replace('_', ' ')} a round")


def _adaptive(groups: Groups, axes: Axes) -> None:
    draw_lines(axes, groups, adaptive_curve)
    for line in list(axes.lines):
        (lengths, regrets), colour = np.array(line.get_data()), line.get_color()
        group = groups[str(line.get_gid())]
        names = {name for digest in group for name in digest.figures.get("lower_bounds", ())}
        rough = [f"adaptive_regret.{length:.0f}" in names for length in lengths]
        axes.scatter(
            lengths[rough], regrets[rough], 22, "white", marker=line.get_marker(), edgecolors=colour, zorder=3
        )
        if bounds := group[0].figures.get("bounds", {}).get("adaptive_regret"):
            bound = list(map(int, bounds)), list(bounds.values())
            axes.plot(
                *bound, "--", color=colour, linewidth=0.9, gid=f"the theorem's bound for {line.get_gid()}"
            )
    axes.set(xlabel="interval length", ylabel="adaptive regret")


def _experts(digest: Digest, axes: Axes) -> None:
    assert digest.experts
    rounds, weights = digest.experts[0], np.array(digest.experts[1], dtype=float).T
    edges, rows = [*rounds, digest.summary["rounds"] + 1], np.arange(len(weights) + 1) + 0.5
    mesh = axes.pcolormesh(edges, rows, weights, cmap="Blues", vmin=0, rasterized=True)
    axes.figure.colorbar(mesh, label="weight", pad=0.02).ax.spines[:].set_visible(False)
    axes.locator_params(axis="y", integer=True)
    names = digest.expert_names if len(digest.expert_names) == len(weights) else []
    if names:
        axes.set_yticks(rows[:-1] + 0.5, names, fontsize=min(9, max(5, 190 / len(names))))
    axes.grid(False)
    axes.invert_yaxis()
    axes.set(xlabel="round", ylabel="" if names else "expert")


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
