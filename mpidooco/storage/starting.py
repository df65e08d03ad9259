"""For ``--start-from``: the settings that a run takes over from the earlier one."""

from collections.abc import Mapping
from typing import Any

from mpidooco.errors import InputError
from mpidooco.storage.folder import Run, load_run

#: They say what the columns mean. None of them names code.
_TAKEN_OVER = ("target", "category", "missing", "decimal", "dates", "prices", "site", "time", "weight")
_OF_FORECASTS = ("ahead", "delay", "lags")


def inherited_settings(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Layers to go under and over the ``given`` settings: the earlier run's, and its folder in full."""
    source = given.get("start_from") or given.get("start-from")
    if source is None:
        return {}, {}
    if not isinstance(source, Run | str) and not hasattr(source, "__fspath__"):
        raise InputError(f"--start-from takes a run or its folder, not {source!r}")
    run = load_run(source)
    if not run.summary["rounds"]:
        raise InputError(f"--start-from {run.folder}: that run has played no round")
    if given.get("ahead") and not run.settings.ahead:
        raise InputError(
            f"--start-from {run.folder}: that run has no --ahead, so its model forecasts nothing"
        )
    if run.settings.ahead and run.summary["status"] != "finished":
        raise InputError(
            f"--start-from goes on from the end of the data: `mpidooco resume {run.folder}` first"
        )
    names: tuple[str, ...] = _TAKEN_OVER + (
        () if given.get("feature") or given.get("drop") else ("feature", "drop")
    )
    names += _OF_FORECASTS if run.settings.ahead else ()
    if str(run.settings.graph).startswith("nearest") and not given.get("graph"):  # it fits any sites
        names += ("graph", "coordinates")
    under = {name: getattr(run.settings, name) or None for name in names if not given.get("problem")}
    if run.settings.coverage and not given.get("problem"):
        under["coverage"] = run.settings.coverage
    if (loss := run.settings.loss) and not given.get("problem"):
        under["loss"] = loss if ":" not in loss or loss.startswith("quantile:") else None
    return under, {"start_from": run.folder}
