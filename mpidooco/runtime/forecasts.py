"""``predict`` for a run with ``--ahead``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from mpidooco.arrays import Array
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.forecasting.future import coming_rows
from mpidooco.errors import InputError
from mpidooco.runtime.calibration import bounds, read_calibration, spread_of
from mpidooco.runtime.shrinkage import shrunk
from mpidooco.settings import Settings
from mpidooco.storage.folder import Run


def forecast_blocks(
    run: Run, saved: Saved, data: Any, spelling: Settings, weights: Array
) -> Iterator[dict[str, Array]]:
    """The forecasts of ``weights[1 or sites + 1, width, 1]``, with each site's own share and margins."""
    if run.summary["status"] != "finished":
        raise InputError(
            f"forecasts go on from the end of the data: `mpidooco resume {run.folder}` gets there"
        )
    own, calibration, loss = run.settings, read_calibration(run.folder), saved.target.loss
    settings = replace(spelling, site=own.site, time=own.time, ahead=own.ahead).reading()
    for rows in coming_rows(run.folder, saved, data, settings):
        scores = np.vecdot(rows.features, weights[rows.learners % len(weights), :, 0])
        scores = shrunk(loss, scores, calibration["shares"][rows.learners])
        changes = saved.target.predicted(scores)
        table = rows.labels | {"prediction": rows.offsets + rows.scales * changes}
        if own.coverage:
            spread = spread_of(loss, table["prediction"]) * rows.staleness
            table |= bounds(
                loss, table["prediction"], spread[:, None] * calibration["margins"][rows.learners]
            )
        yield table
