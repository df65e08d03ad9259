"""What a forecast is made of, and what each site remembers in order to make it."""

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.forecasting import columns, history, screening, seasons
from mpidooco.data.forecasting.clock import Clock

#: The lags of the last value that are used unless ``--lags`` names others.
LAGS = [1, 2, 3]
#: After its features, a row has this many numbers: its offset, scale, staleness, last value, and the
#: target to learn from.
UNITS = 5
_DEPTH = 2_048  # the rounds in which earlier cycles are looked up, beyond the horizon
#: A feature that has died away, as in a dry spell, would gather a huge weight before it wakes.
_NEGLIGIBLE = 0.002
#: A change is scored in full, but learned as at most the site's range: between these multiples of the usual.
_LIMITS = 6.0, 50.0


class Forecast(msgspec.Struct):
    """A run's plan. It follows from the settings, the names of the columns and the step of time alone."""

    ahead: int
    lags: list[int]
    automatic: bool
    #: The lengths of the seasons that get a head start.
    usual: list[int]
    numbers: list[str]
    categories: list[str]
    #: Whether the features are of log(1 + target), for a loss that predicts a logarithm.
    logarithmic: bool
    site: str | None
    time: str | None
    #: The clock after the last round, that round's time, and the number of rounds.
    clock: Clock = msgspec.field(default_factory=Clock)
    last_time: float = 0.0
    rounds: int = 0
    #: Under --start-from, the plan of the run that this one continues. The rounds count on from its.
    before: "Forecast | None" = None

    @property
    def start(self) -> int:
        return self.before.rounds if self.before else 0

    @property
    def first_target(self) -> int:
        """The round whose targets the run's first forecasts are for."""
        return self.start or self.ahead

    def times_after(self, times: Array) -> Array:
        """The time of the last round, and those of these ascending times that are later."""
        return np.r_[self.last_time, times[times > self.last_time]]

    @property
    def columns(self) -> list[str]:
        return self.numbers + self.categories

    @property
    def terms(self) -> list[str]:
        return history.names(self.lags, self.automatic) + columns.names(self.numbers, self.categories)


class Memory:
    """All that some sites keep of their rows so far. Each of the ``arrays`` leads with the sites."""

    def __init__(self, plan: Forecast, sites: int) -> None:
        self.plan, self._table = plan, seasons.candidates(plan.usual)
        self._own = len(history.names(plan.lags, plan.automatic))
        depth = plan.ahead + max([_DEPTH, *(4 * length for length in plan.usual)])
        self._parts = (
            seasons.fresh(sites, self._table),
            history.fresh(sites, plan.lags, plan.ahead, depth, self._own),
            columns.fresh(sites, len(plan.numbers), len(plan.categories), plan.ahead),
        )
        self.arrays = {name: array for part in self._parts for name, array in part.items()}
        self.arrays |= {
            "last": np.full(sites, np.nan),
            "extremes": np.full((sites, 2), np.nan),  # the greatest target, and minus the least
            "screening": np.zeros((sites, screening.COLUMNS)),
            # The rows made for the rounds that are still to come.
            "coming": np.full((sites, plan.ahead, len(plan.terms) + UNITS), np.nan),
        }

    def advance(self, start: int, targets: Array, cells: Array) -> Array:
        """Take in the next rounds, and return their features, followed by the ``UNITS``.

        ``targets`` is ``[rounds, m]`` and ``cells`` is ``[rounds, m, columns]``. What comes back for a round
        was made a horizon before it. Its offset is NaN if the site had no target by then.
        """
        own, units, ranges = self._of_targets(start, targets)
        features = np.dstack([own, *self._of_columns(start, cells, units)])
        features[np.abs(features) < _NEGLIGIBLE] = 0.0
        offsets, scales, staleness = np.moveaxis(units[..., : history.UNIT], 2, 0)
        if self.plan.logarithmic:
            # A score of 0 is (last + 1) * mean / (mean + 1): a large count itself, or a rare one's mean.
            features = features * scales[..., None]
            offsets, scales = 0 * offsets, np.exp(offsets) * -np.expm1(-units[..., history.TYPICAL])
        coming = self.arrays["coming"].swapaxes(0, 1)
        made = np.concatenate(
            [coming, np.dstack([features, offsets, scales, staleness, self._last(targets), ranges])]
        )
        coming[:], made = made[len(targets) :], made[: len(targets)]
        made[..., -1] = self._learned(targets, made, units)
        return made

    def _learned(self, targets: Array, made: Array, units: Array) -> Array:
        """The changes to learn, in the rows' scales. Wild targets and jumps could not be foreseen."""
        offsets, scales, *_, ranges = np.moveaxis(made[..., -UNITS:], 2, 0)
        unchanged, limits = 1.0 * self.plan.logarithmic, (ranges / scales).clip(*_LIMITS)
        jumps = 0.0 if self.plan.logarithmic else units[..., history.JUMP]
        changes = ((targets - offsets - jumps) / scales).clip(-limits, limits)
        teaches = made[..., :-UNITS].any(axis=2) & ~np.isnan(units[..., history.CHANGE])
        return np.where(teaches, changes, unchanged)

    def _of_targets(self, start: int, targets: Array) -> tuple[Array, Array, Array]:
        plan, shape, (of_seasons, of_history, _) = self.plan, targets.shape, self._parts
        values, breaks = np.array(targets, order="C"), np.zeros(shape)
        screening.screen(self.arrays["screening"], values, breaks)
        extremes = np.fmax.accumulate(
            np.vstack([self.arrays["extremes"][None], np.dstack([values, -values])])
        )
        self.arrays["extremes"][:] = extremes[-1]
        values = np.log1p(values.clip(min=0)) if plan.logarithmic else values
        lengths, features, units = (np.zeros((*shape, k)) for k in (seasons.SEASONS, self._own, 8))
        seasons.choose(self._table, **of_seasons, start=start, values=values, lengths=lengths)
        lags = np.array(plan.lags, np.int64)
        known, filled, past, sizes = of_history.values()
        history.advance(
            plan.ahead, lags, known, filled, past, sizes, start, values, breaks, lengths, features, units
        )
        return features, units, extremes[1:].sum(axis=2)

    def _of_columns(self, start: int, cells: Array, units: Array) -> list[Array]:
        numbers, categories = (
            np.array(part, order="C") for part in np.split(cells, [len(self.plan.numbers)], 2)
        )
        found, own = (
            [np.zeros((*cells.shape[:2], 2 * part.shape[2])) for part in (numbers, categories)],
            self.arrays,
        )
        if numbers.size:
            columns.of_numbers(self.plan.ahead, own["numbers"], numbers, units, found[0])
        if categories.size:
            columns.of_categories(own["waiting"], own["outcomes"], start, categories, units, found[1])
        return found

    def _last(self, targets: Array) -> Array:
        """Each site's latest target, wild or not, after each round."""
        values = np.vstack([self.arrays["last"], targets])
        latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]))
        values = np.take_along_axis(values, latest, axis=0)
        self.arrays["last"][:] = values[-1]
        return values[1:]

    def adopt(self, other: "Memory", places: Array) -> None:
        """Take over the sites at these places of another memory. A place of -1 is a site with no past."""
        for name, array in self.arrays.items():
            array[places >= 0] = other.arrays[name][places[places >= 0]]

    def seasons(self) -> list[int]:
        """The lengths in use now, once for each site that has them."""
        return [int(length) for length in self.arrays["chosen"].ravel() if length]
