"""Columns as their owners spell them are read for what they are, or refused with the cause."""

import numpy as np
import pandas as pd
import pytest
from reading import assert_same, read

from mpidooco.errors import InputError

ROWS = 40
STEPS = {"h": "2023-01-31", "D": "2023-01-20", "W-MON": "2019-11-04", "MS": "1995-01-01", "QS": "1995-01-01"}


def table(**columns):
    return pd.DataFrame({**columns, "x": np.sin(np.arange(ROWS)).round(3), "y": np.arange(ROWS) + 0.5})


def fed(tmp_path, frame, **settings):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return read(tmp_path / "rows.csv", target="y", **settings)


@pytest.mark.parametrize(
    ("name", "step", "spelling"),
    [
        ("period", "QS", "%YQ%q"),
        ("period", "QS", "Q%q %Y"),
        ("TIME", "MS", "%YM%m"),
        ("month", "MS", "%Y%m"),
        ("month", "MS", "%b-%y"),
        ("month", "MS", "%Y %b"),
        ("week", "W-MON", "%G-W%V"),
        ("when", "D", "%d%b%Y"),
        ("MESS_DATUM", "h", "%Y%m%d%H"),
        ("TIMESTAMP", "h", "%Y%m%d%H%M"),
        ("when", "h", "%Y%m%dT%H%M%S"),
        ("when", "h", "%Y-%m-%d %I:%M %p"),
        ("when", "h", "%m/%d/%Y, %I:%M:%S %p"),
        ("when", "h", "%a %b %d %H:%M:%S %Y"),
        ("when", "h", "%a, %d %b %Y %H:%M:%S GMT"),
        ("ts", "h", 1),
        ("open_time", "h", 10**3),
        ("timestamp", "h", 10**9),
    ],
)
def test_newest_first_in_any_spelling(tmp_path, name, step, spelling):
    dates = pd.date_range(STEPS[step], periods=ROWS, freq=step)
    if isinstance(spelling, int):
        spelled = dates.as_unit("s").astype("int64") * spelling
    else:
        spelled = (dates.to_period("Q") if step == "QS" else dates).strftime(spelling)
    assert_same(fed(tmp_path, table(**{name: spelled})[::-1]), fed(tmp_path, table(when=dates)))


def test_newest_first_by_year_month_and_day(tmp_path):
    dates = pd.date_range("2023-01-20", periods=ROWS)
    frame = table(Year=dates.year, Month=dates.month, Day=dates.day)
    assert fed(tmp_path, frame[::-1]).targets.ravel() == pytest.approx(frame.y)


def test_durations_are_no_dates(tmp_path):
    frame = table(elapsed_time=np.random.default_rng(0).integers(4e8, 2e9, ROWS))
    assert "standardised: elapsed_time" in fed(tmp_path, frame).notes


@pytest.mark.parametrize(
    ("name", "spelling", "cause"),
    [("Date", "{} janv. 2024", "--dates"), ("mass", "{} kg", "unit"), ("volume", "{}.5K", "unit")],
)
def test_dates_and_quantities_do_not_pass_for_categories(tmp_path, name, spelling, cause):
    frame = table(**{name: [spelling.format(k) for k in range(ROWS)]})
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        fed(tmp_path, frame)
    assert f"one-hot: {name}" in fed(tmp_path, frame, category=[name]).notes


@pytest.mark.parametrize("mark", ["..", ":", "#DIV/0!", "#VALUE!"])
def test_marks_of_statistics_offices_and_spreadsheets(tmp_path, mark):
    marked, empty = (table(z=[gap if k == 7 else f"{k * k}" for k in range(ROWS)]) for gap in (mark, ""))
    assert_same(fed(tmp_path, marked), fed(tmp_path, empty))


def test_a_closing_period_makes_no_other_label(tmp_path):
    frame = table().assign(y=[">50K", "<=50K"] * 10 + [">50K.", "<=50K."] * 10)
    assert "logistic loss on the labels <=50K, >50K\n" in fed(tmp_path, frame).notes


@pytest.mark.parametrize(
    ("place", "line"), [(1, "-,m/s,kW"), (20, "shop,x,y"), (41, "Source: the office,2023"), (41, "All,3,800")]
)
def test_lines_that_are_no_rows(tmp_path, place, line):
    plain, path = fed(tmp_path, table(shop=["north", "south"] * 20)), tmp_path / "rows.csv"
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:place], line, *lines[place:]]))
    (tmp_path / "README.md").write_text("# Sales")
    found = read(tmp_path, target="y")
    assert_same(found, plain)
    assert "skipped: " in found.notes
