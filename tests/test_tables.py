import bz2
import gzip
import lzma
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reading import assert_same, read, write, zipped

from mpidooco import InputError
from mpidooco.data.readers import delimited, parquet, queries

CLEAN = """day,size,open,town,y
2024-01-13,1200.5,1,Oslo,3.5
2024-01-14,7.25,0,Köln,4
2024-02-15,,1,Oslo,-1
2024-02-16,30,0,New York,
2024-03-17,2,0,New York,8.25
2024-03-18,5,1,Köln,2
"""


def dated(spelling):
    return re.sub(r"\d{4}-\d\d-\d\d", lambda day: pd.Timestamp(day[0]).strftime(spelling), CLEAN)


SPELLINGS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas and a currency": CLEAN.replace("1200.5", '"$1,200.50"'),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace("New York", '"New York"')
    .replace(",,", ",NA,")
    .replace(",\n", ",NA\n")
    .replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": re.sub(r"[^,\n]+", lambda cell: f'"{cell[0]}"', CLEAN),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Sales report,,,,\nPredicted,y\n\n" + CLEAN,
    "empty rows": CLEAN.replace("4\n", "4\n\n  \n,,,,\n") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
    "row names as R writes them": "".join(
        f'"{k}"\t' * (k > 0) + line.replace(",", "\t") + "\n" for k, line in enumerate(CLEAN.splitlines())
    ),
    "a comment that names the target": "# by day, size, open, town, y\n" + CLEAN,
    "an accountant's minus": CLEAN.replace(",-1\n", ",($1)\n"),
    "capitals": CLEAN.upper(),
    "mixed case": CLEAN.replace("Oslo", " OSLO", 1).replace("ö", "o\u0308", 1),
    "missing marks": CLEAN.replace(",,", ",n/a,").replace(",\n", ",NaN\n"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "month names": dated("%d %b %Y"),
    "with the weekday": dated('"%A, %B %d, %Y"'),
    "with a time": dated("%d.%m.%Y %H:%M"),
    "with a zone": dated("%Y-%m-%dT02:00:00+02:00"),
    "latin-1": CLEAN.encode("latin-1"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped({"in/table.csv": CLEAN, "__MACOSX/in/._table.csv": "\0"}),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big end first": gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be")),
    "a ledger's minus": CLEAN.replace(",-1\n", ",1-\n"),
    "an end mark": CLEAN + "EOF\n\x1a",
    "notes below": CLEAN + '\n"Source: a survey, 2024",,,,\n(6 rows)\n',
    "a total": CLEAN + "Total,1244.75,3,,16.75\n",
    "newest first": "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]),
    "spreadsheet days": re.sub(
        r"\d{4}-\d\d-\d\d", lambda day: str((pd.Timestamp(day[0]) - pd.Timestamp("1899-12-30")).days), CLEAN
    ),
    "dates without marks": dated("%Y%m%d"),
    "unix time": re.sub(r"\d{4}-\d\d-\d\d", lambda day: str(pd.Timestamp(day[0]).timestamp()), CLEAN),
}


@pytest.fixture
def clean(tmp_path):
    return write(tmp_path / "clean.csv", CLEAN)


def test_a_table_is_encoded_as_documented(clean):
    found = read(clean, target="y", drop="day", learners=1)
    size = np.array([1200.5, 7.25, np.nan, 2, 5])
    expected = [
        np.nan_to_num((size - np.nanmean(size)) / np.nanstd(size)),
        [1, 0, 1, 0, 1],
        np.isnan(size),
        np.ones(5),
        *np.eye(3)[:, [2, 0, 2, 1, 0]],
    ]
    np.testing.assert_allclose(found.features[:, 0, 0].T, expected)
    np.testing.assert_allclose(found.targets.ravel(), [3.5, 4, -1, 8.25, 2])
    assert found.rows.ravel().tolist() == [0, 1, 2, 4, 5]
    for line in ("rows with no target (1)", "standardised: size", "as they are: open", "one-hot: town (3)"):
        assert line in found.notes


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_does_not_change_the_result(clean, tmp_path, name):
    assert_same(read(write(tmp_path / "other [1]", SPELLINGS[name]), target="Y"), read(clean, target="y"))


def test_parquet_equals_csv_in_blocks_of_any_size(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2024-01-01", periods=2500, freq="h"),
            "x": rng.normal(size=2500),
            "late": [None] * 2000 + list(rng.choice(["a", 'two\n"lines"'], 500)),
            "flag": rng.random(2500) < 0.5,
            "y": rng.normal(size=2500),
        }
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.assign(nested=[[1, 2]] * 2500).iloc[:, [5, 0, 1, 2, 3, 4]].to_parquet(tmp_path / "a[1].parquet")
    whole = read(tmp_path / "a.csv", target="y")
    assert "late (2)" in whole.notes and "when (trend, hour, weekday, month)" in whole.notes
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 15_000)
    monkeypatch.setattr(parquet, "BLOCK_NUMBERS", 1)
    assert_same(read(tmp_path / "a.csv", target="y"), whole)
    assert_same(read(tmp_path / "a[1].parquet", target="y"), whole)


def test_periods_are_matched_by_name_and_ordered_by_number(clean, tmp_path):
    frame = pd.read_csv(clean)
    frame[:3].to_csv(tmp_path / "part2.csv", index=False)
    frame[3:].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "part10.csv", index=False, sep=";")
    found, expected = read(tmp_path / "part*.csv", target="y"), read(clean, target="y")
    assert_same(found, expected)
    assert (found.rows == expected.rows).all()


def test_a_missing_mark_applies_by_value(clean, tmp_path):
    marked = write(tmp_path / "marked.csv", CLEAN.replace(",,", ",-200.0,").replace(",\n", ",gone\n"))
    assert_same(read(marked, target="y", missing=["-200", "GONE"]), read(clean, target="y"))


def test_names_stay_text_and_case_tells_twins_apart(tmp_path):
    path = write(tmp_path / "it's.csv", 'A,a,"x\'); DROP ""t"""\n1,5,0.5\n2,3,1.5\n4,4,0.25\n')
    assert read(path, target="a", learners=1, loss="squared").targets.ravel() == pytest.approx([5, 3, 4])
    assert "standardised: A, a" in read(path, target='x\'); drop "t"').notes


def test_a_table_without_a_header_keeps_its_first_row(tmp_path):
    path = write(tmp_path / "iris.data", "5.1,3.5,setosa\n4.9,3.0,virginica\n4.7,3.2,setosa\n")
    assert read(path, target="column3", learners=1).targets.ravel().tolist() == [-1, 1, -1]


def test_identifiers_and_constants_are_dropped_and_clocks_get_levels(tmp_path):
    rows = "".join(f"id{k},7,{k % 6},{k * 5 % 7},{k / 2}\n" for k in range(120))
    path = write(tmp_path / "a.csv", "id,same,shift,count,y\n" + rows)
    notes = read(path, target="y").notes
    assert (
        re.search("identifiers.*: id\n", notes)
        and "constant: same" in notes
        and "cycle: shift (6)\n" in notes
    )
    kept = read(path, target="y", category=["id", "count"])
    assert kept.sparse and "one-hot: id (120), count (7)" in kept.notes


@pytest.mark.parametrize(
    ("labels", "loss", "encoded"),
    [
        ("yes No YES", "logistic", [1, -1, 1]),
        ("10 9 10", "logistic", [1, -1, 1]),
        ("none mild severe", "softmax", [1, 0, 2]),
        ("3 1 2", "softmax", [2, 0, 1]),
        ("30 10 20", "squared", [30, 10, 20]),
    ],
)
def test_the_target_suggests_the_loss(tmp_path, labels, loss, encoded):
    rows = "".join(f"{k},{label}\n" for k, label in enumerate(labels.split()))
    found = read(write(tmp_path / "a.csv", "x,y\n" + rows), target="y", learners=1)
    assert found.settings.loss == loss
    assert found.targets.ravel() == pytest.approx(encoded)


def test_later_targets_do_not_shape_the_scaling(tmp_path):
    def scaling(last):
        rows = "".join(f"{k},{k + 0.5 if k < 99 else last}\n" for k in range(100))
        problem = read(write(tmp_path / "a.csv", "x,y\n" + rows), target="y").problem
        return problem.target_centre, problem.target_scale

    assert scaling(0) == scaling(1e9) == pytest.approx((16, np.arange(32).std()))


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ('x,t,y\n1,"a\nb",2\n\n3,c,4\noops,c,5\n', {}, r"bad.csv, line 6, column 'x': 'oops'"),
        ("x,y\n1,2\ninf,3\n", {}, r"line 3, column 'x': 'inf'"),
        ("x,y\n1,2\n1e200,3\n", {}, r"line 3, column 'x'.*limit"),
        ("x,z,y\n1,2,3\n4,5\n6,7,8\n", {}, r"line 3: 2 cell\(s\), but the table has 3"),
        ("x,y\n1,2\n4,5,6\n6,7\n", {}, r"line 3: 3 cell"),
        ("x,y\n1,2\n4,5,6,7,8\n6,7\n", {}, r"line 3: 5 cell"),
        ('x,y\n1,2\n"4,5\n6,7\n', {}, r"line 3: a quote"),
        ("x,y\n01/02/2024,1\n03/02/2024,2\n", {}, r"column 'x'.*--dates '%d/%m/%Y'"),
        ("x;y\n1,234;1\n5,678;2\n", {}, r"column 'x'.*--decimal"),
        ("x;y\n1.230;1\n955;2\n", {}, r"column 'x'.*--decimal"),
        ("x,why\n1,2\n", {}, r"unknown column 'y'.*Known: x, why"),
        ("x,y,x\n1,2,3\n", {}, r"2 columns are named 'x'"),
        ("x,y\n", {}, r"has no rows"),
        ("", {}, r"is empty"),
        ("x,y\n1,2\n".encode("utf-16-le"), {}, r"UTF-16 with its byte order mark"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], {}, r"cannot read .*bad.csv"),
        (lzma.compress(CLEAN.encode())[:30] + bytes(99), {}, r"cannot read .*bad.csv"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), {}, r"holds 2 files \(a.csv, b.csv\)"),
        ("x,y\n1,2\n2,3\n10_12,3\n", {}, r"line 4, column 'x': '10_12'"),
        ("x,z,y\n1,2,3\n4,5,6\n7,8\n", {}, r"line 4: 2 cell"),
        ("red,big\nblue,small\n", {}, r"If that row is data, the columns are column1"),
        ("a,y\nb,n\nb,y\na,n\n", {}, r"unknown column 'y'.*column1, column2"),
        (b"PAR1 cut short", {}, r"bad.csv"),
        ("x,y\n1,2\n", {"target": None}, r"--target. The columns are x, y"),
        ("x,y\n1,a\n2,b\n", {"loss": "squared"}, r"needs numbers.*a, b"),
        ("x,y\n1,1\n2,2\n3,3\n", {"loss": "hinge"}, r"needs two labels.*has 3"),
        ("x,y\n1,1\n2,2\n", {"feature": ["x", "y"]}, r"cannot also be a feature"),
        ("x,y\n1,Y\n2,N\n3,y\n", {}, r"differ only in letter case"),
        ("x,y\n1,1\n1,2\n", {}, r"no column is left.*constant: x"),
        ("y" + ",c" * 20_000 + "\n", {}, r"20,001 columns; the limit"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_named(tmp_path, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "bad.csv", text), **{"target": "y", **settings})


def test_flags_settle_what_a_file_leaves_open(tmp_path):
    path = write(tmp_path / "a.csv", "day;y\n01/02/2024;1,234\n01/03/2024;5,678\n01/04/2024;2,000\n")
    found = read(path, target="y", dates="%m/%d/%Y", decimal=",", learners=1)
    assert found.targets.ravel() == pytest.approx([1.234, 5.678, 2])
    assert "day (trend, weekday)" in found.notes


def test_duckdb_fetches_no_extension():
    names = "autoinstall_known_extensions", "autoload_known_extensions"
    for name in names:
        assert queries.connect().execute("SELECT current_setting(?)", [name]).fetchall() == [(False,)]
