"""Charts of predictions against the truth, and of each site's error."""

from collections.abc import Iterator, Sequence
from functools import partial
from os.path import commonprefix

import numpy as np
from matplotlib.axes import Axes

from mpidooco.analysis.reporting.charts import GREY, Chart
from mpidooco.analysis.reporting.digest import Digest
from mpidooco.analysis.reporting.forecasts import Forecasts, Trace
from mpidooco.analysis.reporting.lines import colour

_RUNS = 2
_NAMED = 24  # more sites than this are drawn as a curve


def forecast_charts(digests: Sequence[Digest]) -> Iterator[Chart]:
    """For the first few runs that have them."""
    shown = [(digest, digest.forecasts) for digest in digests if digest.forecasts][:_RUNS]
    for k, (digest, found) in enumerate(shown, 1):
        ahead, whose = digest.settings.get("ahead"), f"{digest.label}: " * (len(digests) > 1)
        what = f"Forecasts {ahead:,} round(s) ahead" if ahead else "Predictions"
        band = digest.settings.get("coverage")
        note = f" The band is the {100 * band:g}% interval." if band else ""
        several = len(found.sites) > 1
        for trace, kind in zip(found.traces, ("median", "largest"), strict=False):
            where = f" at {trace.site}, which has the {kind} error" * several
            draw = partial(_trace, trace, found.target, digest.style)
            caption = f"{whose}The last rounds{where}.{note}"
            yield Chart(f"forecasts_{k}_{kind}", f"{what} against the truth", caption, draw)
        if several:
            caption = f"{whose}Over all rounds, from the largest to the smallest."
            yield Chart(
                f"site_errors_{k}", "Each site's error", caption, partial(_errors, found, digest.style)
            )


def _trace(trace: Trace, target: str, style: int, axes: Axes) -> None:
    gaps = np.flatnonzero(np.diff(trace.rounds) > 1) + 1

    def broken(values: Sequence[float]) -> np.ndarray:
        return np.insert(np.array(values, float), gaps, np.nan)

    rounds = broken(trace.rounds)
    if trace.lower:
        axes.fill_between(
            rounds, broken(trace.lower), broken(trace.upper), color=colour(style), alpha=0.2, lw=0
        )
    axes.plot(rounds, broken(trace.target), ".-", color="#1f2937", linewidth=0.6, markersize=2.5, gid="truth")
    axes.plot(rounds, broken(trace.prediction), color=colour(style), linewidth=1.3, gid="prediction")
    axes.set(xlabel="round", ylabel=target)


def _errors(found: Forecasts, style: int, axes: Axes) -> None:
    order = np.argsort(found.rmse)[::-1]
    places, named = np.arange(len(order)) + 1, len(order) <= _NAMED
    size = 6 if named else 2.5
    for values, marker, shade, label in (
        (found.last_value, "x", GREY, "last value"),
        (found.rmse, "o", colour(style), "prediction"),
    ):
        if values:
            axes.plot(np.array(values)[order], places, marker, color=shade, markersize=size, gid=label)
    if named:
        axes.set_yticks(places, _distinct([found.sites[k] for k in order]), fontsize=min(9, 170 / len(order)))
    axes.set(xlabel="RMSE", ylabel="" if named else "sites, by their error")
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    axes.invert_yaxis()


def _distinct(names: list[str]) -> list[str]:
    """Short labels. Long names, such as those of files, lose what they all start and end with."""
    if max(map(len, names)) > 24:
        start, end = (len(commonprefix([name[::way] for name in names])) for way in (1, -1))  # noqa: RUF071
        names = [name[start : len(name) - end] or name for name in names]
    return ["".join(c if c.isprintable() else "?" for c in name[:24]) for name in names]
