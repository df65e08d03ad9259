"""The rows of the rounds after a run's last: those of new data, and those past the end of all data."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.forecasting.features import UNITS, Forecast
from mpidooco.data.forecasting.kept import recall
from mpidooco.data.forecasting.stream import featured, spool
from mpidooco.data.forecasting.timeline import Timeline, distinct_times
from mpidooco.data.objects import spill
from mpidooco.data.readers.base import Reading, listed
from mpidooco.data.readers.files import expand
from mpidooco.data.readers.formats import open_reader
from mpidooco.data.streams.parsing import Parsed
from mpidooco.data.streams.spool import SpooledStream
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.settings import ReadSettings
from mpidooco.text import category_key, fold


@dataclass
class Coming:
    """Rows to forecast. ``labels`` say which: ``row``, ``site`` and ``time``."""

    labels: dict[str, Array]
    learners: Array
    features: Array
    offsets: Array
    scales: Array
    staleness: Array


def coming_rows(folder: Path, saved: Saved, data: Any, settings: ReadSettings) -> Iterator[Coming]:
    """The data's rows that follow the run's and, unless its last have no targets, a horizon more."""
    given = data if isinstance(data, list | tuple) else [] if data is None else [data]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        with tempfile.TemporaryDirectory() as scratch:
            yield from coming_rows(folder, saved, spill(data, Path(scratch))["data"], settings)
        return
    plan, sites = saved.forecast, len(saved.sites) or 1
    assert plan is not None
    (memory, openings), raw = recall(folder, plan, sites), spool(plan, sites, range(sites))
    later = _Later(plan, raw, openings)
    if given:
        later.read(_parse(expand([os.fspath(item) for item in given], World()), saved, settings), saved)
    stop = later.end if later.end > later.known else later.end + plan.ahead
    for first, rows, made in featured(raw, memory, plan.rounds, stop):
        assert rows.rows is not None
        offsets = made[..., -UNITS]
        rounds, numbers = first + np.arange(len(offsets)), rows.rows[..., 0]
        t, site = wanted = np.nonzero(((numbers >= 0) | (rounds[:, None] >= later.end)) & ~np.isnan(offsets))
        labels = {"row": numbers[wanted]} | ({"site": np.array(saved.sites)[site]} if saved.sites else {})
        labels["time"] = (later.times_of(rounds) if plan.time else rounds)[t]
        yield Coming(labels, site, made[wanted][:, :-UNITS], *made[wanted].T[-UNITS:-2])


class _Later:
    """Files the rows that follow a run's. Their targets end at round ``known``, and they at ``end``."""

    def __init__(self, plan: Forecast, raw: SpooledStream, openings: dict[int, Array]) -> None:
        self.plan, self.raw, self.openings = plan, raw, openings
        self.known = self.end = plan.rounds
        self.clock, self.times, self.rounds = (
            plan.clock,
            np.array([plan.last_time]),
            np.array([plan.rounds - 1]),
        )

    def read(self, parsed: Parsed, saved: Saved) -> None:
        plan, learners, reading = self.plan, _learners(parsed, saved), parsed.reading
        if plan.time:
            self.times = plan.times_after(distinct_times(parsed))
        timeline = Timeline(parsed, plan.clock, self.times, plan.rounds)
        if plan.time:
            self.rounds, self.clock = timeline.rounds, plan.clock.after(self.times)
            shifts = np.zeros(len(learners), int)
        else:
            shifts = np.where(self._start_over(parsed, learners), 0, plan.rounds)
        places = [plan.columns.index(name) for name in reading.features if name in plan.columns]
        for rows, slots in timeline.placed([plan.columns[place] for place in places]):
            slots[:, 0], slots[:, 1] = slots[:, 0] + shifts[slots[:, 1]], learners[slots[:, 1]]
            rows, slots = rows.where(slots[:, 0] >= plan.rounds), slots[slots[:, 0] >= plan.rounds]
            if len(rows):
                cells = np.full((len(rows), len(plan.columns)), np.nan)
                cells[:, places], targets = rows.features, rows.targets + (0 if reading.target else np.nan)
                self.raw.add(slots, cells, targets, rows.numbers, targets)
                self.end = max(self.end, int(slots[:, 0].max()) + 1)
                self.known = max(self.known, int(slots[~np.isnan(targets), 0].max(initial=0)) + 1)

    def times_of(self, rounds: Array) -> Array:
        """A round's time is that of its first row, or so many steps after the last row."""
        places = np.searchsorted(self.rounds, rounds.clip(max=self.rounds[-1]))
        last = np.searchsorted(self.rounds, self.rounds[-1])
        later = self.clock.later(self.times[last], rounds - self.rounds[-1])
        return self.clock.spell(np.where(rounds > self.rounds[-1], later, self.times[places]))

    def _start_over(self, parsed: Parsed, learners: Array) -> Array:
        """Which sites' rows, having no times, open with the targets that the run's did."""
        theirs = np.array([self.openings[learner] for learner in learners])
        ours = np.full(theirs.shape, np.nan)
        for rows, slots in Timeline(parsed, self.clock, self.times).placed([]):
            early = slots[:, 0] < theirs.shape[1]
            ours[slots[early, 1], slots[early, 0]] = rows.targets[early]
        alike = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        return np.full(len(learners), bool(parsed.reading.target) and alike.all())


def _parse(paths: list[Path], saved: Saved, settings: ReadSettings) -> Parsed:
    """Rows that have no target need none of the other columns either."""
    plan = saved.forecast
    assert plan is not None
    named = list(filter(None, [plan.site, plan.time]))
    first = open_reader(paths[0], settings, named or [str(saved.target.name)])
    present = set(map(fold, first.columns))
    target = saved.target.name if fold(str(saved.target.name)) in present or not named else None
    columns = [name for name in plan.columns if target or fold(name) in present]
    kinds = {name: saved.kinds.get(name, "number") for name in filter(None, [*columns, *named, target])}
    reading = Reading(settings, columns or named[-1:], target, plan.site, plan.time, layout=first.layout)
    reading.kinds, reading.date_formats, reading.in_order = kinds, saved.date_formats, True
    return Parsed(paths, range(len(paths)), first, reading, World())


def _learners(parsed: Parsed, saved: Saved) -> Array:
    """The run's learner for each of the new data's sites."""
    known = {category_key(site): learner for learner, site in enumerate(saved.sites)}
    sites = list(parsed.sites().values())
    if strangers := [site for site in sites if category_key(site) not in known]:
        raise InputError(
            f"the run has no history of the site(s) {listed(strangers, 6)}. "
            f"Its own are {listed(saved.sites, 6)}"
        )
    return np.array([known[category_key(site)] for site in sites] or [0])
