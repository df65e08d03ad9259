import json

import numpy as np
import pandas as pd
import pytest
from reading import assert_same, read, write
from scipy import sparse

import mpidooco
from mpidooco import InputError, text
from mpidooco.data.readers import parquet

FRAME = pd.DataFrame(
    {
        "size": [1.125, 0, 2.5, np.nan, 7],
        "town": ["Köln", "St. John's", "Köln", "Oslo, Norway", "Köln"],
        "y": [3.5, 4, -1.25, 8, 0],
    }
)
ARFF = """% made up
@RELATION 'a test'
@attribute 'size' NUMERIC
@attribute town{Köln, 'St. John\\'s', "Oslo, Norway"}
@attribute\ty real
@data
"""
DENSE = (
    "1.125,Köln,3.5\n0, 'St. John\\'s', 4 % a note\n\n% more\n2.5,Köln,-1.25,\n?,'Oslo, Norway',8\n7,Köln,0"
)
SPARSE = "{0 1.125, 2 3.5}\n{1 'St. John\\'s',2 4}\n{0 2.5,2 -1.25}\n{0 ?, 1 'Oslo, Norway', 2 8}\n{0 7}\n"


def workbook(path, **sheets):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
    return path


WRITERS = {
    "dense arff": lambda path: write(path, ARFF + DENSE),
    "sparse arff": lambda path: write(path, ARFF + SPARSE),
    "json lines": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "json lines with keys left out": lambda path: write(
        path, "\n\n".join(json.dumps(row.dropna().to_dict()) for _, row in FRAME.iterrows())
    ),
    "workbook": lambda path: workbook(path, notes=pd.DataFrame({"about": ["sales"]}), sales=FRAME),
}


@pytest.fixture
def plain(tmp_path):
    FRAME.to_csv(tmp_path / "plain.csv", index=False)
    return read(tmp_path / "plain.csv", target="y")


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_result_of_its_csv(tmp_path, plain, name):
    WRITERS[name](tmp_path / "table.xlsx")  # the content decides
    assert_same(read(tmp_path / "table.xlsx", target="y"), plain)


def test_two_sheets_that_fit_need_a_choice(tmp_path, plain):
    path = workbook(tmp_path / "a.xlsx", North=FRAME[::-1], South=FRAME)
    with pytest.raises(InputError, match=r"North, South: choose with --sheet"):
        read(path, target="y")
    assert_same(read(path, target="y", sheet="south"), plain)


@pytest.mark.parametrize("save", ["to_parquet", "to_excel", "to_json"])
def test_decimal_marks_apply_to_text_only(tmp_path, save):
    frame = pd.DataFrame({"x": ["0,5", "1,25", "3,5"], "y": [1.125, 2.375, 10.625]})
    options = {"orient": "records", "lines": True} if save == "to_json" else {"index": False}
    getattr(frame, save)(tmp_path / "a.xlsx", **options)
    for decimal in (None, ","):
        found = read(tmp_path / "a.xlsx", target="y", learners=1, decimal=decimal)
        assert found.targets.ravel() == pytest.approx(frame.y)


def test_a_long_row_group_reads_as_short_ones_do(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9000, 2)), columns=["x", "y"])
    frame.assign(town=["a", "b", "c"] * 3000).to_parquet(tmp_path / "a")
    whole = read(tmp_path / "a", target="y")
    monkeypatch.setattr(parquet, "BLOCK_NUMBERS", 1)
    assert_same(read(tmp_path / "a", target="y"), whole)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["é", "Temp °C", "€5", "Zürich \N{EN DASH} Köln", "µg/m³"])
@pytest.mark.parametrize("before", [0, 63, 200])
def test_an_encoding_is_found_wherever_it_first_shows(tmp_path, monkeypatch, encoding, word, before):
    monkeypatch.setattr(text, "_CHUNK", 64)
    content = "1" * before + word + ",2\n" + "é" * 700 * (before == 63)
    with text.open_text(write(tmp_path / "a", content.encode(encoding))) as file:
        assert file.read(10**6) == content


def test_categories_match_across_encodings(tmp_path):
    rows = "city,y\n" + "Köln,20.5\nZürich,-20.5\nBonn,0\n" * 100
    run = mpidooco.run(
        data=write(tmp_path / "a", rows.encode("cp1252")), target="y", algorithm="dogd", learners=1
    )
    new = mpidooco.predict(run, write(tmp_path / "b", "city\nKöln\nZürich\n"))
    assert new["prediction"] == pytest.approx([20.5, -20.5], abs=2)


def test_quotes_in_tab_separated_text_are_text(tmp_path):
    rows = 'spam\t"Free" tickets\nham\t"win\nham\tat 5"\nspam\t"quoted ""so"""\n' * 3
    found = read(write(tmp_path / "a", rows), target="column1", learners=1)
    assert found.targets.ravel().tolist() == [1, -1, -1, 1] * 3
    assert "column2 (4)" in found.notes


def test_arff_declares_its_categories(tmp_path):
    head = "@relation r\n@attribute day {1,2,3}\n@attribute on {0,1}\n@attribute y numeric\n@data\n"
    notes = read(write(tmp_path / "a", head + "1,0,0.5\n2,1,1.5\n3,1,2.5\n"), target="y").notes
    assert "one-hot: day (3)" in notes and "as they are: on" in notes


VW = "1 |user age:0.5 köln |item:2 price:3\n-1 1.0 'tag|item price:1 price:1 | new\n|user age:9\n1 id7|\n"
LIBSVM = "1 1:0.5 2:1 3:6\n-1 3:2 4:1\nnan 1:9\n1\n"


def test_vowpal_wabbit_equals_libsvm_and_keeps_its_names(tmp_path):
    path = write(tmp_path / "a", VW * 20)
    assert_same(read(path), read(write(tmp_path / "b", LIBSVM * 20)))
    run = mpidooco.run(data=path, algorithm="dogd", learners=1)
    assert mpidooco.coefficients(run)["term"].tolist()[:4] == ["user^age", "user^köln", "item^price", "new"]
    new = write(tmp_path / "c", "| unseen new |item price:2\n")
    chance = mpidooco.predict(run, new)["probability 1"]
    assert chance == pytest.approx(mpidooco.predict(run, path)["probability 1"][1])


@pytest.mark.parametrize("more", [{}, {"hash": 4}])
def test_names_are_not_taken_for_indices(more, tmp_path):
    paths = write(tmp_path / "a", VW * 20), write(tmp_path / "b", LIBSVM * 20)
    for own, other in paths, paths[::-1]:
        run = mpidooco.run(data=own, algorithm="dogd", learners=1, **more)
        with pytest.raises(InputError, match="the model knows its features by"):
            mpidooco.predict(run, other)


def test_sites_number_their_named_features_alike(tmp_path):
    write(tmp_path / "1.vw", "1 | a\n-1 | b\n")
    write(tmp_path / "2.vw", "-1 | b\n1 | a c\n")
    found = read(tmp_path / "*.vw", site="file")
    assert found.features[:, 1, 0, :3].tolist() == [[0, 1, 0], [1, 0, 1]]


def test_a_table_with_bars_is_no_vowpal_wabbit(tmp_path):
    path = write(tmp_path / "a", "1 | New York | 2.5\n2 | Oslo | 4\n3 | Oslo | 7\n")
    assert read(path, target="column3", learners=1).targets.ravel() == pytest.approx([2.5, 4, 7])


def test_a_square_csc_matrix_is_not_transposed(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.csc_array(np.triu(np.ones((3, 3)))))
    with pytest.raises(InputError, match="as csc, not csr"):
        read(tmp_path / "a.npz", loss="linear")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1,Köln,2\n{7 1}\n", "line 8: index 7"),
        (ARFF + "1,Köln,2\n2,'Köln',3,{5}\n", "line 8: rows cannot have weights"),
        (ARFF + "1,Köln,2\n2,Köln,3\n% note\nx,Köln,3\n", "line 10, column 'size'"),
        (ARFF.replace("@data", ""), "no @data"),
        ('{"x": 1, "y": 2}\n\n{"x": 1, "y"\n', "line 3: Expecting"),
        ('[{"x": 1, "y": 2}]', "no array"),
        ("1 | a:1\n1 -2.5 | a:2\n", "line 2, '-2.5': expected a weight of 0 or more"),
        ("1 | a:1\n1 2 0.5 | a:2\n", "line 2, '0.5': .* no base"),
        ("1 | a:1\n1 | a:b\n", "line 2, feature a: 'b'"),
        ("1 | a:1\n1 1\n", r"line 2, '1': expected a \|"),
        (b"\xd0\xcf\x11\xe0 cut short", "cannot read the workbook"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_input_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "bad", content), target=None if content[:1] == "1" else "y")
