"""What the report shows of a run's recorded predictions, gathered in one pass and constant memory."""

import msgspec
import numpy as np

from mpidooco.data.encoding.saved import read_saved
from mpidooco.runtime.model import saved_blocks
from mpidooco.storage.folder import Run

_ROUNDS = 200  # the last ones, which are drawn


class Trace(msgspec.Struct):
    """A site's last rounds. Without intervals, ``lower`` and ``upper`` are empty."""

    site: str
    rounds: list[int]
    target: list[float]
    prediction: list[float]
    lower: list[float]
    upper: list[float]


class Forecasts(msgspec.Struct):
    target: str
    #: The sites that have any prediction, with its RMSE and, under ``--ahead``, that of the last value.
    sites: list[str]
    rmse: list[float]
    last_value: list[float]
    #: Of the site with the median error, and of the worst.
    traces: list[Trace]


def forecasts(run: Run, trust: bool = False) -> Forecasts | None:
    """None unless the run predicts numbers, at sites, ahead or with intervals, and has recorded them."""
    settings, saved, n = run.settings, read_saved(run.folder), run.summary["learners"]
    wanted = settings.ahead or settings.coverage or settings.site
    if not (wanted and "predictions" in settings.record and run.summary.get("rmse") is not None):
        return None
    names = (saved.sites if saved else []) or (
        [f"learner {k}" for k in range(n)] if n > 1 else ["the series"]
    )
    sums, tail = np.zeros((3, n)), dict[str, np.ndarray]()
    for block in saved_blocks(run, trust):
        guesses = block["prediction"], block.get("last value", block["prediction"])
        for total, weights in zip(
            sums, [None, *((guess - block["target"]) ** 2 for guess in guesses)], strict=True
        ):
            total += np.bincount(block["learner"], weights, n)
        tail = {name: np.concatenate([tail.get(name, column[:0]), column]) for name, column in block.items()}
        ends = np.zeros(n, int)
        np.maximum.at(ends, tail["learner"], tail["round"])
        kept = tail["round"] > ends[tail["learner"]] - max(_ROUNDS // settings.batch, 2)
        tail = {name: column[kept] for name, column in tail.items()}
    sites = np.flatnonzero(sums[0])
    rmse, last = np.sqrt(sums[1:, sites] / sums[0, sites])
    order, traces = sites[np.argsort(rmse)], []
    for site in dict.fromkeys(order[[(len(order) - 1) // 2, -1]]):
        own = {name: column[tail["learner"] == site].tolist() for name, column in tail.items()}
        columns = (own.get(name, []) for name in ("round", "target", "prediction", "lower", "upper"))
        traces.append(Trace(names[site], *columns))
    rivals = last.tolist() if "last value" in tail else []
    return Forecasts(settings.target or "target", [names[k] for k in sites], rmse.tolist(), rivals, traces)
