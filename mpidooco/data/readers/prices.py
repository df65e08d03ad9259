"""The portfolio loss needs price ratios. Tables often hold prices."""

from pathlib import Path

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array
from mpidooco.data.readers.base import Reading, Rows
from mpidooco.errors import InputError


class PriceRatios:
    """Turns one series' consecutive blocks into ratios."""

    def __init__(self, reading: Reading, exact: bool) -> None:
        self.reading = reading
        self.held: str | None = reading.settings.prices or ("ratios" if exact else None)
        self.last: Array | None = None

    def __call__(self, rows: Rows, path: Path) -> Rows:
        reading = self.reading
        if sparse.issparse(rows.features):
            raise InputError(f"{path} is sparse, but a portfolio needs every asset's price in every row")
        names = reading.features or [f"x{place}" for place in range(rows.features.shape[1])]
        assets = [place for place, name in enumerate(names) if reading.kinds.get(name, "number") == "number"]
        prices = rows.features[:, assets]
        for row, place in np.argwhere(prices <= 0)[:1]:
            raise InputError(
                f"{path}, row {rows.numbers[row] + 1}, column {names[assets[place]]!r}: "
                f"prices and ratios must be positive, not {prices[row, place]:g}. A return r is 1 + r"
            )
        if not assets:
            return rows
        if self.held is None:
            self.held = _recognise(np.log(prices), path)
            reading.remarks.append(f"the cells are taken for price {self.held} (--prices says otherwise)")
        if self.held == "ratios":
            return rows
        if rows.sites is not None and len(np.unique(rows.sites)) > 1:
            raise InputError(
                "price levels cannot be split by a site column: use price ratios, or --site file"
            )
        from_one = self.last is None and _starts_from_one(np.log(prices))
        if from_one:
            reading.remarks.append("prices are taken to start from 1, one step before the first row")
        before = np.ones(len(assets)) if self.last is None else self.last
        rows.features[:, assets] = prices / np.vstack([before, prices[:-1]])
        opening, self.last = self.last is None and not from_one, prices[-1]
        if opening:
            reading.skipped["rows of opening prices"] += 1
        return rows.where(np.arange(len(rows)) >= opening)


def _recognise(logs: Array, path: Path) -> str:
    """Levels wander, so their steps are small beside their spread. For ratios the quotient is about 2."""
    steps, spread = (np.diff(logs, axis=0) ** 2).sum(), ((logs - logs.mean(axis=0)) ** 2).sum()
    if steps < 0.2 * spread or logs.min(axis=0).max() > np.log(3):
        return "levels"
    if steps >= spread:
        return "ratios"
    raise InputError(f"{path} could hold prices or price ratios: pass --prices levels or --prices ratios")


def _starts_from_one(logs: Array) -> bool:
    """Whether the first row is an ordinary step away from a row of ones, without being one."""
    return bool(0 < np.abs(logs[0]).max() <= np.abs(np.diff(logs, axis=0)).max(initial=0))
