"""What a forecast is made of, and what each site remembers in order to make it."""

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.forecasting import columns, history, seasons
from mpidooco.data.forecasting.clock import Clock

#: The lags of the last value that are used unless ``--lags`` names others.
LAGS = [1, 2, 3]
_DEPTH = 2_048  # the rounds in which earlier cycles are looked up, beyond the horizon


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
            "ranges": np.zeros((sites, 6)),
            # The rows made for the rounds that are still to come, with their offsets, scales and last values.
            "coming": np.full((sites, plan.ahead, len(plan.terms) + 3), np.nan),
        }

    def advance(self, start: int, targets: Array, cells: Array) -> Array:
        """Take in the next rounds, and return their features followed by offset, scale and last value.

        ``targets`` is ``[rounds, m]`` and ``cells`` is ``[rounds, m, columns]``. What comes back for a round
        was made a horizon before it. Its offset is NaN if the site had no target by then.
        """
        plan, (of_seasons, of_history, of_columns), shape = self.plan, self._parts, targets.shape
        values = np.log1p(targets.clip(min=0)) if plan.logarithmic else np.array(targets, order="C")
        lengths, units = np.zeros((*shape, seasons.SEASONS)), np.zeros((*shape, 5))
        own = np.zeros((*shape, self._own))
        history.screen(self.arrays["ranges"], values)
        seasons.choose(self._table, *of_seasons.values(), start, values, lengths)
        lags = np.array(plan.lags, np.int64)
        history.advance(plan.ahead, lags, *of_history.values(), start, values, lengths, own, units)
        numbers, categories = (np.ascontiguousarray(part) for part in np.split(cells, [len(plan.numbers)], 2))
        first, second = (
            np.zeros((*shape, 2 * len(plan.numbers))),
            np.zeros((*shape, 2 * len(plan.categories))),
        )
        if plan.numbers:
            columns.of_numbers(plan.ahead, of_columns["numbers"], numbers, units, first)
        if plan.categories:
            columns.of_categories(
                of_columns["waiting"], of_columns["outcomes"], start, categories, units, second
            )
        features, offsets, scales = (
            np.dstack([own, first, second]),
            units[..., history.OFFSET],
            units[..., history.SCALE],
        )
        if plan.logarithmic:
            features, offsets, scales = features * scales[..., None], 0 * offsets, np.exp(offsets)
        made = np.dstack([features, offsets, scales, self._last(targets)])
        coming = self.arrays["coming"].swapaxes(0, 1)
        made = np.concatenate([coming, made])
        made, coming[:] = made[: len(targets)], made[len(targets) :]
        return made

    def _last(self, targets: Array) -> Array:
        """Each site's latest target, wild or not, after each round."""
        values = np.vstack([self.arrays["last"], targets])
        latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]))
        values = np.take_along_axis(values, latest, axis=0)
        self.arrays["last"][:] = values[-1]
        return values[1:]

    def seasons(self) -> list[int]:
        """The lengths in use now, once for each site that has them."""
        return [int(length) for length in self.arrays["chosen"].ravel() if length]
