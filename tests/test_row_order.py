"""The order of rows in time, and the layouts of portfolios."""

import json

import numpy as np
import pandas as pd
import pytest
from reading import assert_same, read, write

from mpidooco import InputError
from mpidooco.data.objects import spill
from mpidooco.data.readers import delimited
from mpidooco.data.streams import order

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2023-01-02", periods=60)
PRICES = pd.DataFrame(100 * np.exp(RNG.normal(0, 0.02, (60, 3)).cumsum(axis=0)), columns=["AAA", "LOW", "C"])
TABLE = PRICES.assign(Date=DAYS)[["Date", *PRICES]]
RATIOS = (PRICES / PRICES.shift())[1:].to_numpy()
VOLUME = RNG.integers(10**6, 5 * 10**6, 60)


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="a.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(delimited, "COLUMN_CHARACTERS", 1)


def ratios(data, **settings):
    return read(data, loss="portfolio", learners=1, **settings).features[:, 0, 0]


@pytest.mark.parametrize("settings", [{}, {"drop": "Date"}, {"feature": "AAA"}, {"shuffle": True}], ids=str)
def test_descending_dates_run_forward(saved, small_blocks, settings):
    found = read(saved(TABLE[::-1]), target="C", **settings)
    expected = read(saved(TABLE), target="C", **settings)
    assert_same(found, expected)
    assert (found.rows == 59 - expected.rows).all() and "Date descends" in found.notes


@pytest.mark.parametrize("spelling", ["%b %Y", "%m/%Y", "%Y/%m"])
def test_descending_months_run_forward(saved, spelling):
    months = pd.date_range("2020-01", periods=60, freq="MS").strftime(spelling)
    np.testing.assert_allclose(ratios(saved(TABLE.assign(Date=months)[::-1])), RATIOS)


def test_each_site_runs_forward(saved):
    table = TABLE.assign(site=["a", "b"] * 30)
    backward = table.sort_values(["site", "Date"], ascending=[True, False])
    assert_same(read(saved(backward), target="C", site="site"), read(saved(table), target="C", site="site"))


def test_files_go_by_their_dates(saved, tmp_path):
    saved(TABLE[:30][::-1], "part-jan.csv"), saved(TABLE[30:], "part-feb.csv")
    np.testing.assert_allclose(ratios(tmp_path / "part-*"), RATIOS)


def test_the_index_of_a_frame_tells_the_order(tmp_path):
    np.testing.assert_allclose(ratios(spill(PRICES.set_index(DAYS)[::-1], tmp_path)["data"]), RATIOS)


def test_time_sorts_rows_without_a_site(saved, monkeypatch):
    monkeypatch.setattr(order, "BLOCK_NUMBERS", 1)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 30_000)
    table = pd.DataFrame({"t": RNG.integers(900, size=2500), "x": RNG.normal(size=2500), "y": 0.5})
    found = read(saved(table), target="y", time="t", loss="squared")
    assert found.rows.ravel().tolist() == np.argsort(table.t, kind="stable").tolist()
    np.testing.assert_allclose(ratios(saved(TABLE.sample(frac=1, random_state=0)), time="Date"), RATIOS)


def test_dates_that_run_both_ways_need_a_choice(saved):
    with pytest.raises(InputError, match=r"'due' descend, but those in 'Date' ascend.*--time"):
        read(saved(TABLE.assign(due=DAYS[::-1])), target="C")


def test_a_run_of_the_first_release_is_read_as_it_was(saved, tmp_path):
    path = saved(TABLE[::-1])
    read(path, tmp_path, target="C")
    stored = json.loads((tmp_path / "data.json").read_text())
    del stored["legacy"]
    write(tmp_path / "data.json", json.dumps(stored))
    assert read(path, tmp_path, target="C").rows.ravel().tolist() == list(range(60))


def test_returns_and_dates_as_numbers_give_the_ratios(saved):
    returns = PRICES.pct_change().assign(Date=DAYS)
    np.testing.assert_allclose(ratios(saved(returns)), RATIOS)
    np.testing.assert_allclose(ratios(saved(100 * returns[[*PRICES]]), prices="percent"), RATIOS)
    np.testing.assert_allclose(ratios(saved(TABLE.assign(Date=DAYS.strftime("%Y%m%d"))[::-1])), RATIOS)


def test_an_asset_without_a_price_keeps_its_value(saved, small_blocks):
    table, expected = TABLE.assign(empty=np.nan), RATIOS.copy()
    table.loc[:39, "C"] = table.loc[50, "AAA"] = np.nan
    expected[:40, 2], expected[49:51, 0] = 1, [1, RATIOS[49:51, 0].prod()]
    np.testing.assert_allclose(ratios(saved(table)), expected)


def test_downloaded_prices_have_two_levels_of_names(saved, tmp_path):
    def download(fields):
        frame = pd.concat(fields, axis=1, names=["Price", "Ticker"]).set_index(DAYS.rename("Date"))
        frame.to_csv(tmp_path / "download.csv")
        return tmp_path / "download.csv"

    np.testing.assert_allclose(ratios(download({"Close": PRICES})), RATIOS)
    one = download({name: PRICES[[name]].set_axis(["XYZ"], axis=1) for name in PRICES})
    assert_same(read(one, target="C"), read(saved(TABLE), target="C"))
    both = download({"Close": PRICES, "Open": 2 * PRICES})
    np.testing.assert_allclose(ratios(both, feature=["Close AAA", "Close C"]), RATIOS[:, ::2])


LONG = TABLE.melt("Date", var_name="ticker")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.set_axis(["Date", "Open", "High", "Close"], axis=1), r"\(Open, High, Close\).*--feature"),
        (TABLE.assign(Umsatz=VOLUME), r"\(Umsatz\).*--feature"),
        (PRICES.assign(t=range(44928, 44988)), r"\(t\).*--feature"),
        (TABLE.assign(Date=DAYS.strftime("day %j")), "'Date' cannot be read.*--dates"),
        (LONG, "'Date' go back"),
        (LONG.sort_values("Date"), "'Date' repeat"),
        (LONG.drop(columns="Date"), "values of 'ticker' would be one asset"),
        (pd.DataFrame({"Hoch": 1.01 * PRICES.C, "Tief": PRICES.C.round(), "C": PRICES.C}), r"Hoch, Tief, C"),
        (TABLE.set_axis(["Date", "Price", "High", "Low"], axis=1), r"\(High, Low\)"),
        (PRICES.T.set_axis(DAYS.strftime("%F"), axis=1), "a column for each date"),
        (100 * PRICES.pct_change(), "--prices percent"),
        (PRICES.pct_change().abs(), "--prices levels, ratios or returns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_of_assets_is_refused(saved, table, message):
    with pytest.raises(InputError, match=message):
        ratios(saved(table))


@pytest.mark.parametrize("kept", [["Date"], []])
def test_a_file_for_each_asset_is_not_chained(saved, tmp_path, kept):
    for name in PRICES:
        saved(TABLE[[*kept, name]].rename(columns={name: "Close"}), f"{name}.csv")
    with pytest.raises(InputError, match="a column for each asset"):
        ratios(tmp_path / "*.csv")


@pytest.mark.parametrize(("row", "price"), [(0, 9999), (30, 9999), (30, 1.01), (59, 9999)])
def test_a_wild_price_is_no_price(saved, row, price):
    wild, gap = (TABLE.assign(AAA=TABLE.AAA.mask(TABLE.index == row, cell)) for cell in (price, np.nan))
    found = read(saved(wild), loss="portfolio", learners=1)
    assert_same(found, read(saved(gap), loss="portfolio", learners=1))
    assert f"{price} in row {row + 1}" in found.notes


def test_an_index_of_periods_gives_the_order(tmp_path):
    frame = PRICES.set_index(DAYS.to_period("D"))[::-1]
    found = read(spill(frame, tmp_path)["data"], target="C")
    assert found.targets.ravel() == pytest.approx(PRICES.C)
