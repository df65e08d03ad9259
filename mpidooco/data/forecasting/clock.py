"""From times to rounds. A round is one step of time, so an outage at every site leaves empty rounds."""

import msgspec
import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers.cells import label
from mpidooco.data.readers.dates import DAY

#: The step is measured on this many of the earliest intervals between a site's rows.
FIRST_INTERVALS = 32
_LONGEST_SEASON = 2_880
#: A longer gap is cut by multiples of this, the minutes in a week, which the usual seasons divide.
_LONGEST_GAP = 10_080
_MONTH = 365.25 / 12 * DAY


class Clock(msgspec.Struct):
    """Without ``--time``, the step is 1 and the times are the rounds."""

    step: float = 1.0
    dates: bool = False
    #: Times that are closer than this share a round, where the sites' clocks differ.
    together: float = 0.0
    #: Whether steps are working days, as days are until a row falls on a weekend.
    weekdays: bool = False

    @classmethod
    def of(cls, times: Array, intervals: Array, dates: bool) -> "Clock":
        """From the first distinct times of all sites, and the first intervals between one site's rows."""
        if not len(intervals):
            return cls(dates=dates)
        step = float(np.median(intervals[intervals < 1.5 * np.quantile(intervals, 0.25, method="lower")]))
        apart = np.diff(times).min() < 0.75 * step < intervals.min()
        return cls(step, dates, 0.75 * step * bool(apart), dates and step == DAY)

    @property
    def months(self) -> int:
        """The step in calendar months, or 0."""
        months = round(self.step / _MONTH)
        return months if self.dates and abs(self.step - months * _MONTH) < 2.5 * DAY else 0

    def seasons(self) -> list[int]:
        """The lengths, in rounds, of the seasons that such data usually has."""
        if not self.dates:
            return [7, 12, 24]
        lengths = [span / self.step for span in (DAY / 24, DAY, 7 * DAY, 12 * _MONTH)]
        lengths += [5] * self.weekdays
        return [round(length) for length in lengths if 1.5 < length <= _LONGEST_SEASON]

    def rounds(self, times: Array) -> Array:
        """The round of each of these distinct, ascending times, from 0. No time affects an earlier one's."""
        starts = np.ones(len(times), bool)
        if self.together:
            opened = -np.inf
            for place, time in enumerate(times):
                starts[place] = time - opened >= self.together
                opened = time if starts[place] else opened
        steps = np.diff(times[starts]) / (self.months * _MONTH or self.step)
        if self.weekdays:
            days = _days(times[starts])
            working = np.logical_and.accumulate(np.is_busday(days))[1:]
            steps = np.where(working, np.busday_count(days[:-1], days[1:]), steps)
        steps = steps.round().clip(min=1)
        steps = np.where(steps > _LONGEST_GAP, _LONGEST_GAP + steps % _LONGEST_GAP, steps)
        return np.r_[0, steps.cumsum()].astype(np.int64)[starts.cumsum() - 1]

    def after(self, times: Array) -> "Clock":
        """The clock for the times that follow these."""
        return msgspec.structs.replace(
            self, weekdays=self.weekdays and bool(np.is_busday(_days(times)).all())
        )

    def later(self, time: float, steps: Array) -> Array:
        """The times that are these numbers of rounds after one."""
        if not (self.months or self.weekdays):
            return time + steps * self.step
        day = _days(np.array(time))
        if self.weekdays:
            days = np.busday_offset(day, steps)
        else:
            month = day.astype("datetime64[M]")
            months = month + steps * self.months
            days = ends = (months + 1).astype("datetime64[D]") - 1
            if (day + 1).astype("datetime64[M]") == month:  # otherwise the times are the ends of months
                days = np.minimum(months + (day - month), ends)
        return time + (days - day).astype(float) * DAY

    def spell(self, times: Array) -> Array:
        """Dates as ISO 8601 text, and whole numbers as such."""
        if not self.dates:
            return times.astype(np.int64) if np.all(times % 1 == 0) and self.step % 1 == 0 else times.round(9)
        unit = "D" if self.step >= DAY and np.all(times % DAY == 0) else "s" if self.step >= 1 else "ms"
        return np.datetime_as_string((1000 * times).round().astype("datetime64[ms]"), unit)  # type: ignore[call-overload]

    def describe(self) -> str:
        if self.months or self.weekdays:
            return "a working day" if self.weekdays else f"{self.months} month(s)"
        for name, seconds in (("day", DAY), ("hour", 3600), ("minute", 60)) if self.dates else ():
            if self.step % seconds == 0:
                return f"{self.step / seconds:g} {name}(s)"
        return label(float(f"{self.step:.6g}"), {}) + " second(s)" * self.dates


def _days(times: Array) -> Array:
    return (times // DAY).astype(np.int64).astype("datetime64[D]")
