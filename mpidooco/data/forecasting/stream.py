"""The stream of a run with ``--ahead``. Round t has what was known by then, and targets a horizon on."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import AsIs
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.targets import Target
from mpidooco.data.forecasting.clock import Clock
from mpidooco.data.forecasting.features import LAGS, UNITS, Forecast, Memory
from mpidooco.data.forecasting.kept import keep
from mpidooco.data.forecasting.sequel import continuing, first_memory
from mpidooco.data.forecasting.timeline import Timeline, distinct_times, first_clock
from mpidooco.data.readers.base import BLOCK_NUMBERS, listed
from mpidooco.data.streams.dealing import deal
from mpidooco.data.streams.opening import Opening
from mpidooco.data.streams.parsing import Parsed
from mpidooco.data.streams.spool import SpooledStream
from mpidooco.errors import InputError
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream, Units
from mpidooco.settings import Settings


class ForecastStream(Stream):
    """The spooled rows end with their units, where the true target has taken the place of that to learn."""

    relative = True

    def __init__(self, spooled: SpooledStream) -> None:
        self.learners, self.rounds, self.width = spooled.learners, spooled.rounds, spooled.width - UNITS
        self._spooled = spooled

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        found = self._spooled.read(start, stop, hosted)
        units = Units(*np.moveaxis(found.features[..., -UNITS:], -1, 0).copy())
        units.truth[np.isnan(found.targets)] = np.nan
        features = np.ascontiguousarray(found.features[..., :-UNITS])
        return Samples(features, found.targets, found.rows, weights=found.weights, units=units)


def open_forecast(parsed: Parsed, opening: Opening, folder: Path) -> tuple[Stream, Saved]:
    settings, world, reading = opening.settings, opening.world, parsed.reading
    target = opening.earlier.target if opening.earlier else _target(parsed)
    why = "each site is a learner" if settings.site else "without --site, --ahead forecasts one series"
    learners = opening.learners(len(parsed.sites()) or 1, why)
    hosted, times, clock = world.hosted(learners), np.zeros(0), Clock()
    if reading.time:
        times = distinct_times(parsed)
        clock = first_clock(parsed, times)
    plan = (opening.earlier and opening.earlier.forecast) or _plan(parsed, settings, clock, target)
    if opening.inherited and opening.inherited.forecast:
        plan = continuing(opening.inherited.forecast, plan)
    if before := plan.before:
        clock, times = before.clock, before.times_after(times)
    timeline = Timeline(parsed, clock, times, plan.start)
    raw = spool(plan, learners, hosted, bool(settings.weight))
    ends = [0]
    deal(parsed, _rows(timeline, plan, target, ends), raw)
    parsed.spill.close()
    plan.rounds = plan.rounds or min(
        max(world.share(max(ends))), (settings.rounds or 2**62) + plan.first_target
    )
    if before and plan.rounds <= plan.start:
        ended = clock.spell(np.array([before.last_time]))[0]
        raise InputError(f"--start-from ended at {plan.time} = {ended}, and no target here is later")
    plan.last_time = float(plan.rounds)
    if reading.time:
        last = np.searchsorted(timeline.rounds, plan.rounds - 1, "right") - 1
        opened = np.searchsorted(timeline.rounds, timeline.rounds[last])
        plan.clock = clock.after(times[: last + 1])
        plan.last_time = float(plan.clock.later(times[opened], plan.rounds - 1 - timeline.rounds[last]))

    sites, width = list(parsed.sites().values()), len(plan.terms)
    memory = first_memory(plan, opening, folder, sites, hosted)
    blank = np.array([[0.0] * width + [0, 1, 1, 0, 0]])
    waits = plan.ahead - 1 if before else 0  # for the last labels, which no later run would learn
    spooled = SpooledStream(
        (plan.rounds - plan.first_target + waits, learners, 1), hosted, blank, width + UNITS
    )
    spooled.weighted = raw.weighted
    counts = world.share(
        sum(_fill(spooled, plan, *block) for block in featured(raw, memory, plan.start, plan.rounds))
    )
    _fill_waits(spooled, plan, memory.arrays["coming"][:, :waits])
    if not sum(counts):
        raise InputError(f"no site has a target {plan.ahead:,} round(s) after its first: lower --ahead")
    if opening.earlier:
        return ForecastStream(spooled), opening.earlier
    keep(folder, memory, hosted, raw.read(0, min(plan.rounds, 32), hosted).targets[..., 0])
    seasons = Counter(chain(*world.share(memory.seasons())))
    notes = [target.describe(), *parsed.describe(), *_describe(parsed, plan, sum(counts), seasons)]
    spelling: dict[str, Any] = {"kinds": reading.kinds, "date_formats": reading.date_formats}
    return ForecastStream(spooled), Saved(AsIs(width), target, notes, sites=sites, forecast=plan, **spelling)


def spool(plan: Forecast, learners: int, hosted: range, weighted: bool = False) -> SpooledStream:
    """A place for rows whose cells are as they were read."""
    width = len(plan.columns)
    raw = SpooledStream((0, learners, 1), hosted, np.full((1, width), np.nan), width)
    raw.weighted = weighted
    return raw


def featured(
    raw: SpooledStream, memory: Memory, start: int, stop: int
) -> Iterator[tuple[int, Samples, Array]]:
    """For each block of these rounds: its first, its rows, and what :meth:`Memory.advance` made for them."""
    length = max(memory.plan.ahead, BLOCK_NUMBERS // (len(raw.hosted) * 4 * len(memory.plan.terms)))
    for first in range(start, stop, length):
        rows = raw.read(first, min(first + length, stop), raw.hosted)
        yield first, rows, memory.advance(first, rows.targets[..., 0], rows.features[:, :, 0])


def _rows(timeline: Timeline, plan: Forecast, target: Target, ends: list[int]) -> Iterator[list[Any]]:
    """What a spool takes. It adds to ``ends`` how many rounds have passed at each block's last target."""
    least = target.make_loss().least_target
    for rows, slots in timeline.placed(plan.columns):
        for row in np.flatnonzero(rows.targets < least)[:1]:
            raise InputError(
                f"the {target.loss} loss needs targets of at least {least:g}, "
                f"but row {rows.numbers[row] + 1:,} has {rows.targets[row]:g}"
            )
        ends.append(int(slots[~np.isnan(rows.targets), 0].max(initial=-1)) + 1)
        weights = [] if rows.weights is None else [rows.weights]
        yield [slots, rows.features, rows.targets, rows.numbers, rows.targets, *weights]


def _fill(spooled: SpooledStream, plan: Forecast, first: int, rows: Samples, made: Array) -> int:
    """File the rows that have a target and a last value before it, and count them."""
    assert rows.rows is not None
    t, site = kept = np.nonzero(~np.isnan(rows.targets[..., 0] + made[..., -UNITS]))
    cells, targets = made[kept], made[kept][:, -1]
    cells[:, -1] = rows.targets[kept][:, 0]
    slots = np.column_stack([first + t - plan.first_target, spooled.hosted.start + site, 0 * t])
    weights = [] if rows.weights is None else [rows.weights[t, site, 0]]
    if len(t):
        spooled.add(slots, cells, targets, rows.rows[t, site, 0], targets, *weights)
    return len(t)


def _fill_waits(spooled: SpooledStream, plan: Forecast, coming: Array) -> None:
    """File the rows ``coming[m, rounds]`` without targets. A later run takes over their forecasts."""
    site, t = kept = np.nonzero(~np.isnan(coming[..., -UNITS]))
    slots = np.column_stack([plan.rounds + t - plan.first_target, spooled.hosted.start + site, 0 * t])
    none, weights = np.full(len(t), np.nan), [np.zeros(len(t))] * spooled.weighted
    if len(t):
        spooled.add(slots, coming[kept], none, np.full(len(t), -1), none, *weights)


def _target(parsed: Parsed) -> Target:
    reading, name = parsed.reading, parsed.reading.settings.loss or "squared"
    loss = make_loss(name)
    if loss.target != "number" or not loss.degree or (loss.linked and name != "poisson"):
        raise InputError(
            f"--ahead needs squared, absolute, huber, quantile:Q, poisson or a loss with a degree, not {name}"
        )
    if not parsed.stats.samples:
        raise InputError(f"{parsed.paths[0]} has no rows with a value of {reading.target!r}")
    if reading.kinds.get(reading.target or "", "number") != "number":
        raise InputError(f"--ahead forecasts numbers, and the target {reading.target!r} holds none")
    if reading.kinds.get(reading.time or "") == "category":
        raise InputError(f"--time {reading.time} must hold numbers or dates. --dates gives their format")
    return Target(reading.target, name, linked=loss.linked)


def _plan(parsed: Parsed, settings: Settings, clock: Clock, target: Target) -> Forecast:
    reading = parsed.reading
    kinds = {name: reading.kinds.get(name, "number") for name in reading.features if name != reading.time}
    return Forecast(
        ahead=settings.late + 1,
        lags=sorted(set(settings.lags) - {0}) if settings.lags else LAGS,
        automatic=not settings.lags,
        usual=clock.seasons(),
        numbers=[name for name, kind in kinds.items() if kind == "number"],
        categories=[name for name, kind in kinds.items() if kind in ("category", "identifier")],
        logarithmic=target.linked,
        site=reading.site,
        time=reading.time,
    )


def _describe(parsed: Parsed, plan: Forecast, scored: int, seasons: Counter[int]) -> Iterator[str]:
    step = f"a round is {plan.clock.describe()}" if plan.time else "a site's rows are its rounds"
    yield f"forecasting {plan.ahead:,} round(s) ahead, where {step}"
    if plan.before:
        yield f"going on from the earlier run's {plan.start:,} rounds: rows up to its end are skipped"
    yield f"{scored:,} rows are forecast: those whose site had a target by then"
    own = "lags, means and seasons" if plan.automatic else f"lags {listed([str(k) for k in (0, *plan.lags)])}"
    others = f", and from {listed(plan.columns)} as they were known" if plan.columns else ""
    yield f"{len(plan.terms):,} features, from the target's {own}{others}"
    if dates := [name for name in parsed.reading.features if name not in (*plan.columns, plan.time)]:
        yield f"dropped as dates that are not --time: {listed(dates)}"
    if seasons:
        found = [f"{length} rounds ({count:,} site(s))" for length, count in seasons.most_common()]
        yield f"seasons by the end: {listed(found, 4)}"
