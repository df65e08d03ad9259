"""The portfolio loss needs price ratios. Tables often hold prices or returns."""

from pathlib import Path

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.readers.assets import check_assets, check_dates
from mpidooco.data.readers.base import Reading, Rows, listed
from mpidooco.errors import InputError

_MEANINGS = {"levels": "price levels", "ratios": "price ratios", "returns": "returns, where 0.01 is 1%"}
#: A price that is this many times off both of its neighbours is a slip.
_FAR = 5


class PriceRatios:
    """Turns one series' consecutive blocks into ratios. An asset keeps its value while it has no price."""

    def __init__(self, reading: Reading, paths: list[Path], exact: bool) -> None:
        self.reading, self.files = reading, len(paths)
        self.where = str(paths[0]) + (f" and {len(paths) - 1} more file(s)" if len(paths) > 1 else "")
        self.held: str | None = reading.settings.prices or ("ratios" if exact else None)
        self.checks = not (exact or reading.settings.legacy)
        self.opened, self.time = False, np.nan
        self.last: Array | None = None

    def __call__(self, rows: Rows) -> Rows:
        reading = self.reading
        if sparse.issparse(rows.features):
            raise InputError(
                f"{self.where} is sparse, but a portfolio needs every asset's price in every row"
            )
        names = reading.features or [f"x{place}" for place in range(rows.features.shape[1])]
        unread = None if reading.kinds else "number"  # a table's empty columns have no kind, nor a matrix's
        assets = [place for place, name in enumerate(names) if reading.kinds.get(name, unread) == "number"]
        if not assets:
            return rows
        priced = ~np.isnan(rows.features[:, assets]).all(axis=1)
        reading.skipped["rows with no price"] += int((~priced).sum())
        if not len(rows := rows.where(priced)):
            return rows
        names, cells = [names[place] for place in assets], rows.features[:, assets]
        if self.checks and not self.opened:
            check_assets(names, cells, rows, reading, self.where, self.files)
        if self.checks and rows.times is not None and not reading.site:
            check_dates(np.append(self.time, rows.times), rows.numbers, reading, self.where)
            self.time = rows.times[-1]
        self.opened = True
        if self.held is None and (cells < 0).sum() >= 0.1 * np.isfinite(cells).sum():
            self._take_for(_recognise_returns(cells, self.where))
        prices = cells if self.held not in ("returns", "percent") else 1 + cells / _unit(self.held)
        for row, place in np.argwhere(prices <= 0)[:1]:
            raise InputError(
                f"{self.where}, row {rows.numbers[row] + 1}, column {names[place]!r}: prices and ratios must "
                f"be positive, and returns above -100%, not {cells[row, place]:g}. See --prices and --missing"
            )
        wild = _wild(np.log(prices)) if self.checks else np.zeros(prices.shape, bool)
        if self.held is None:
            self._take_for(_recognise(np.log(np.where(wild, np.nan, prices)), self.where, self.checks))
        wild &= (self.held == "levels") | (prices > _FAR**2)  # a ratio near 0 is a crash
        if wild.any():
            found = [
                f"{cells[row, at]:.10g} in row {rows.numbers[row] + 1:,}" for row, at in np.argwhere(wild)
            ]
            reading.remarks.append(f"outliers, taken for no price: {listed(found, 3)}")
            prices[wild] = np.nan
        remark = "an asset keeps its value where it has no price"
        if np.isnan(prices).any() and remark not in reading.remarks:
            reading.remarks.append(remark)
        opening = False
        if self.held == "levels":
            prices, opening = self._from_levels(prices, rows)
        rows.features[:, assets] = np.where(np.isnan(prices), 1.0, prices)
        return rows.where(np.arange(len(rows)) >= opening)

    def _take_for(self, held: str) -> None:
        self.held = held
        self.reading.remarks.append(f"the cells are taken for {_MEANINGS[held]} (--prices says otherwise)")

    def _from_levels(self, prices: Array, rows: Rows) -> tuple[Array, bool]:
        """Each price over the asset's last one, and whether the first row only opens."""
        if rows.sites is not None and len(np.unique(rows.sites)) > 1:
            raise InputError(
                "price levels cannot be split by a site column: use price ratios, or --site file"
            )
        from_one = self.last is None and _starts_from_one(np.log(prices))
        if from_one:
            self.reading.remarks.append("prices are taken to start from 1, one step before the first row")
        opening = self.last is None and not from_one
        self.reading.skipped["rows of opening prices"] += opening
        known = np.vstack(
            [np.where(np.isnan(prices[0]), np.nan, 1) if self.last is None else self.last, prices]
        )
        latest = np.maximum.accumulate(np.where(np.isnan(known), 0, np.arange(len(known))[:, None]))
        known = np.take_along_axis(known, latest, axis=0)
        self.last = known[-1]
        return prices / known[:-1], opening


def _wild(logs: Array) -> Array:
    """Prices that leap and come straight back, in a column that otherwise moves little."""
    if len(logs) < 10:
        return np.zeros(logs.shape, bool)
    steps = np.nan_to_num(np.diff(logs, axis=0))
    far = np.maximum(np.log(_FAR), 20 * np.quantile(np.abs(steps), 0.75, axis=0))
    leaps = np.sign(steps) * (np.abs(steps) > far)
    # The first and the last have one neighbour, so they must be further off, and that one in line.
    first, last = ((np.abs(steps[end]) > 2 * far) & (leaps[inner] == 0) for end, inner in ((0, 1), (-1, -2)))
    return np.vstack([first, leaps[:-1] * leaps[1:] < 0, last])


def _unit(held: str | None) -> int:
    return 100 if held == "percent" else 1


def _recognise_returns(cells: Array, where: str) -> str:
    """Cells that are often negative are returns. Small ones are fractions; larger ones may be percentages."""
    if np.nanmean(cells**2) < 0.1**2:
        return "returns"
    raise InputError(
        f"{where} seems to hold returns: pass --prices returns if 0.01 is 1%, or --prices percent"
    )


def _recognise(logs: Array, where: str, strict: bool) -> str:
    """Levels wander, so their steps are small beside their spread. For ratios the quotient is about 2."""
    logs = logs[:, ~np.isnan(logs).all(axis=0)]
    steps, spread = np.nansum(np.diff(logs, axis=0) ** 2), np.nansum((logs - np.nanmean(logs, axis=0)) ** 2)
    if steps < 0.2 * spread or np.nanmin(logs, axis=0).max() > np.log(3):
        return "levels"
    if steps >= spread and not (strict and np.nanmedian(logs) < -1):
        return "ratios"
    raise InputError(f"{where} could hold prices or price ratios: pass --prices levels, ratios or returns")


def _starts_from_one(logs: Array) -> bool:
    """Whether the first row is an ordinary step away from a row of ones, without being one."""
    return bool(
        0 < np.nanmax(np.abs(logs[0])) <= np.fmax.reduce(np.abs(np.diff(logs, axis=0)), None, initial=0)
    )
