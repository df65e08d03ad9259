"""Curves on a pair of axes: their styles, their bands and the scales."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter, SymmetricalLogLocator

from mpidooco.analysis.reporting.digest import Curve, Digest, averaged

#: The repeats of each experiment, by the name of its curve.
Groups = Mapping[str, Sequence[Digest]]

COLOURS = "#2563c9", "#e07b18", "#17966b", "#c93a56", "#7c55c7", "#12a0b8", "#8c6d46", "#b5a100"
# Their numbers share no factor, so that 60 curves differ without their colours.
_DASHES = "-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (3, 1.2, 1, 1.2, 1, 1.2))
_MARKERS = "os^DvPX*<>ph"
_MARKER_SPACING = 0.16  # of the axes' diagonal
_DECADES = 4  # of a logarithmic axis that also holds 0 or negative values
_SQUEEZE = 4  # the most by which one range for all panels may shrink a panel's curves


def colour(style: int) -> str:
    return COLOURS[style % len(COLOURS)]


def draw_lines(axes: Axes, groups: Groups, curve: Callable[[Digest], Curve | None]) -> None:
    """Each experiment's mean, in a band of one standard error. A line's ``gid`` is its name in the legend."""
    for label, group in groups.items():
        if not (repeats := list(filter(None, map(curve, group)))):
            continue
        (x, mean, error), k = averaged(repeats), group[0].style
        marks: dict[str, Any] = {
            "marker": _MARKERS[k % len(_MARKERS)],
            "markersize": 4.5,
            "markeredgewidth": 0,
        }
        stagger = _MARKER_SPACING * (0.618 * k % 1)
        spacing = (stagger, _MARKER_SPACING) if len(x) > 24 and np.ptp(x) else None if len(x) <= 24 else 0.25
        look: dict[str, Any] = {"color": colour(k), "linestyle": _DASHES[k % len(_DASHES)], "gid": label}
        axes.plot(x, mean, markevery=spacing, **marks, **look)
        if len(repeats) > 1:
            axes.fill_between(x, mean - error, mean + error, color=colour(k), alpha=0.18, linewidth=0)


def set_scales(panels: Sequence[Axes], which: str, asked: bool | None) -> None:
    """One kind of scale for the "x" or "y" axes of a chart's panels, and one range if theirs are alike.

    Unless a logarithmic one is ``asked`` for or against, it is taken where positive values span a wide range.
    It is linear around 0 if a curve would otherwise be lost.
    """
    values = [[np.asarray(line.get_data()[which == "y"], float) for line in axes.lines] for axes in panels]
    curves = [curve[np.isfinite(curve)] for panel in values for curve in panel]
    sizes = np.abs(np.concatenate([[], *curves]))
    sizes = sizes[sizes > 0]
    logarithmic = len(sizes) and (sizes.max() > 8 * sizes.min() if asked is None else asked)
    positive = all(curve.min() >= 0 and curve.max() > 0 for curve in curves if len(curve))
    each = [axes.xaxis if which == "x" else axes.yaxis for axes in panels]
    for axes, axis in zip(panels, each, strict=True):
        rescale = axes.set_xscale if which == "x" else axes.set_yscale
        if logarithmic and positive:
            rescale("log", nonpositive="mask")
            axis.set_minor_formatter(NullFormatter())
            if sizes.max() < 100 * sizes.min():
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        elif logarithmic:
            linear = 10 ** np.floor(np.log10(max(sizes.min(), sizes.max() / 10**_DECADES)))
            rescale("symlog", linthresh=linear, linscale=0.7)
            axis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=linear))
        axes.autoscale(axis=which)  # type: ignore[arg-type]
    views = np.array([axis.get_view_interval() for axis in each])
    drawn = each[0].get_transform().transform(views.ravel()).reshape(views.shape)
    if np.ptp(drawn) <= _SQUEEZE * np.ptp(drawn, axis=1).min():
        views[:] = views.min(), views.max()
    for axes, axis, (low, high) in zip(panels, each, views, strict=True):
        axes.set(**{f"{which}lim": (low, high)})
        short = max(-low, high) >= 1e5
        axis.set_major_formatter(EngFormatter(sep="") if short else FuncFormatter(lambda v, _: f"{v:,.8g}"))
