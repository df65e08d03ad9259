"""Any input gives a result or an InputError, and what is written in an accepted spelling reads back."""

import csv
import io
import json
import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading import read, write

from mpidooco import InputError
from mpidooco.data.readers.cells import number, without_mark
from mpidooco.data.readers.formats import choose_columns, open_reader
from mpidooco.network.graph_files import read_graph
from mpidooco.settings import ReadSettings

#: EXAMPLES=250 searches for longer.
seeded = settings(
    max_examples=int(os.environ.get("EXAMPLES", 12)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
FLOATS = st.floats(-1e100, 1e100)
PIECES = st.sampled_from(
    [
        *"\n\n\n,,;\t  |:\"'{}[]%#?-.\\é\r012y",
        *("", "1e999", "nan", "2024-01-13", "1,5", "qid:", "@data", "null", "Total", "date", "\0", "9" * 30),
    ]
)
SAMPLES = {
    "csv": ("date,x,t,y\n2024-01-15,1.5,a,2\n2024-01-14,2,b,3\n2024-01-13,3,a,4.5\n", {"target": "y"}),
    "tsv": ('x\tt\ty\n1\t"a\t2\n2\tb"\t3\n3\tc\t5\n', {"target": "y", "time": "x"}),
    "prices": (
        "P,C,C\nT,A,B\nDate,,\n2024-01-13,10,\n2024-01-14,11,21\n2024-01-15,12,20\n",
        {"loss": "portfolio"},
    ),
    "arff": (
        "@relation r\n@attribute x real\n@attribute y {a,'b c'}\n@data\n1,a\n{0 2,1 'b c'}\n",
        {"target": "y"},
    ),
    "json": ('{"x":1.5,"y":2}\n{"x":{"a":[1e3]},"y":"3"}\n{"x":2,"y":null}\n', {"target": "y"}),
    "libsvm": ("1 1:0.5 3:2e1 # c\n-1 qid:1 2:1\n", {}),
    "vw": ("1 1 't|a:2 x:0.5 y |b z\n-1 | x:3\n", {}),
}
GRAPHS = [
    "source,target,weight\na,b,1\nb,c,0\n",
    "3 2\n0 1 {'weight': 2}\n1 2\n",
    "%%MatrixMarket matrix coordinate real\n3 3 2\n2 1 1\n3 2 1\n",
    'graph [ node [ id 0 label "a" ] node [ id 1 ] edge [ source 0 target 1 ] ]',
    '<graphml><graph><node id="a"/><node id="b"/><edge source="a" target="b"/></graph></graphml>',
]


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(PIECES) + text[at + draw(st.sampled_from([0, 0, 1, 3, 99])) :]
    return text


def cells(path, **options):
    reader = open_reader(path, ReadSettings(**options))
    (rows,) = reader.blocks(reading := choose_columns(reader, ReadSettings(**options)))
    return rows, reading


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(data=st.data())
def test_a_damaged_file_gives_finite_rows_or_a_refusal(tmp_path, name, data):
    text, options = SAMPLES[name]
    with suppress(InputError):
        assert np.isfinite(read(write(tmp_path / "a", data.draw(damaged(text))), **options).features).all()


@seeded
@given(st.binary(max_size=40), st.sampled_from([b"", b"PK\3\4", b"PAR1", b"BZh", b"\x1f\x8b", b"\xff\xfe"]))
def test_any_bytes_give_a_result_or_a_refusal(tmp_path, content, magic):
    path = write(tmp_path / "a", magic + content)
    with suppress(InputError):
        assert read(path, target="column1").problem.rounds > 0
    with suppress(InputError):
        assert len(read_graph(path)) > 0


@settings(seeded, max_examples=8 * seeded.max_examples)
@given(st.sampled_from(GRAPHS).flatmap(damaged))
def test_a_damaged_graph_gives_a_graph_or_a_refusal(tmp_path, text):
    with suppress(InputError):
        assert len(read_graph(write(tmp_path / "a", text))) > 0


@settings(seeded, max_examples=2 * seeded.max_examples)
@given(
    rows=st.lists(st.tuples(FLOATS, st.text("ab ,;|'\"é€", max_size=5), FLOATS), min_size=2, max_size=6),
    form=st.sampled_from([*",;\t|", "json", "arff"]),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_reads_back(tmp_path, rows, form, mark, ending, encoding, quoting):
    rows, out = [(x, f"t{label}t", y) for x, label, y in rows], io.StringIO()
    if form == "json":
        out.writelines(
            json.dumps(dict(zip("xty", row, strict=True)), ensure_ascii=False) + "\n" for row in rows
        )
    elif form == "arff":
        out.write("@relation r\n@attribute x real\n@attribute t string\n@attribute y real\n@data\n")
        out.writelines(f"{x!r},{label!r},{y!r}\n" for x, label, y in rows)
    else:
        spelled = [(repr(x).replace(".", mark), label, repr(y).replace(".", mark)) for x, label, y in rows]
        csv.writer(out, delimiter=form, quoting=quoting, lineterminator="\n").writerows(["xty", *spelled])
    path = write(tmp_path / "a", out.getvalue().replace("\n", ending).encode(encoding))
    found, reading = cells(path, target="y", decimal=mark)
    labels = [reading.texts[code].split() for code in found.features[:, 1]]
    assert list(zip(found.features[:, 0], labels, found.targets, strict=True)) == [
        (x, label.split(), y) for x, label, y in rows
    ]


@settings(seeded, max_examples=4 * seeded.max_examples)
@given(
    st.lists(FLOATS, min_size=1, max_size=9),
    st.sampled_from(["", ".3f", "+.7e", ".17g", ".25E"]),
    st.booleans(),
)
def test_the_compiled_parser_rounds_as_python_does(tmp_path, values, style, named):
    texts = [format(value / 2, style) for value in values]
    line = f"{texts[0]} {'| ' * named}" + " ".join(f"{k}:{each}" for k, each in enumerate(texts, 1))
    rows, _ = cells(write(tmp_path / "a", line))
    assert [*rows.targets, *rows.features.toarray()[0, 1:]] == [float(each) for each in [texts[0], *texts]]


@settings(seeded, max_examples=4 * seeded.max_examples)
@given(FLOATS, st.sampled_from(".,"))
def test_a_stored_number_reads_alike_with_either_mark(value, mark):
    assert number(without_mark(repr(value)), mark) == value


@settings(seeded, max_examples=2 * seeded.max_examples)
@given(
    st.lists(st.permutations(range(6)), min_size=1, max_size=8),
    st.sampled_from(" \t,;"),
    st.sampled_from(["", "n", "town_"]),
    st.permutations(range(3)),
)
def test_an_edge_list_reads_back(tmp_path, pairs, separator, prefix, order):
    rows = [("source", "target", "weight"), *((f"{prefix}{u}", f"{prefix}{v}", "0.5") for u, v, *_ in pairs)]
    graph = read_graph(
        write(tmp_path / "a", "\n".join(separator.join(row[at] for at in order) for row in rows))
    )
    assert {frozenset(map(str, edge)) for edge in graph.edges} == {frozenset(row[:2]) for row in rows[1:]}
