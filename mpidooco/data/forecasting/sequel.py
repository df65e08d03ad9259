"""``--start-from`` with ``--ahead``: each site's series goes on from where an earlier run left it."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from mpidooco.data.forecasting.features import Forecast, Memory
from mpidooco.data.forecasting.kept import START, keep, recall
from mpidooco.data.readers.base import listed
from mpidooco.data.site_names import site_places
from mpidooco.data.streams.opening import Opening
from mpidooco.errors import InputError


def continuing(old: Forecast, new: Forecast) -> Forecast:
    """The plan that goes on from the ``old`` one, if the ``new`` one asks for the same forecasts."""
    if not (old.time and new.time):
        raise InputError("--start-from with --ahead needs --time in both runs, to tell which rows are new")
    for name in "ahead", "lags", "automatic", "logarithmic":
        if getattr(old, name) != getattr(new, name):
            raise InputError("--start-from needs the earlier run's --ahead, --delay, --lags and --loss")
    if changed := sorted({*old.numbers} ^ {*new.numbers} | {*old.categories} ^ {*new.categories}):
        raise InputError(
            f"--start-from with --ahead needs the earlier run's columns, and differs in {listed(changed)}. "
            "--drop leaves out a new one"
        )
    return replace(old, site=new.site, time=new.time, rounds=0, before=replace(old, before=None))


def first_memory(plan: Forecast, opening: Opening, folder: Path, sites: list[str], hosted: range) -> Memory:
    """What the hosted sites know at first. The folder keeps a copy, so it needs the earlier one no more."""
    memory = Memory(plan, len(hosted))
    if plan.before and opening.earlier:
        memory.adopt(recall(folder, plan, len(sites) or 1, START)[0], np.array(hosted))
    elif old := opening.inherited:
        places = np.array(site_places(old.sites or [""], sites or [""]))
        if places.max() < 0:
            raise InputError(
                f"--start-from knows none of these sites. Its own are {listed(old.sites or ['unnamed'], 6)}"
            )
        source = Path(str(opening.settings.start_from))
        memory.adopt(recall(source, plan, len(old.sites) or 1)[0], places[hosted])
        keep(folder, memory, hosted, np.zeros((0, len(hosted))), START)
    return memory
