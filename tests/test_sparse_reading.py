"""LIBSVM and Vowpal Wabbit files of many blocks, which threads read ahead of their use."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import read, write

from mpidooco import InputError
from mpidooco.data.readers import sparse_text
from mpidooco.data.readers.base import Reading
from mpidooco.data.sources import open_data
from mpidooco.data.streams import dealing, spool
from mpidooco.data.streams.undealt import UndealtStream
from mpidooco.parallel.world import World
from mpidooco.settings import parse_settings


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sparse_text, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(spool, "BLOCK_NUMBERS", 150)


def parsed(reader, path):
    reading = Reading(parse_settings({"data": path}).reading(), target="label")
    rows = [row for block in reader(path).blocks(reading) for row in block.features]
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in rows], reading


def test_indices_and_values_of_any_length(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {int(2 ** (24 * a)): round(50 * b, int(18 * c)) + 1 for a, b, c in rng.random((5, 3)).tolist()}
        for _ in range(60)
    ]
    text = "".join(f"1 {' '.join(f'{k:0{k % 11}}:{value}' for k, value in row.items())}\n" for row in rows)
    assert parsed(sparse_text.LibsvmReader, write(tmp_path / "rows.svm", text))[0] == rows
    with pytest.raises(InputError, match="line 61, feature 7: it is given twice"):
        parsed(sparse_text.LibsvmReader, write(tmp_path / "twice.svm", f"{text}1 7:1 8199:1 7:2\n{text}"))


def test_repeated_names_add_up(tmp_path):
    lines = [[f"é{k}" for k in row] for row in np.random.default_rng(0).zipf(1.3, (60, 9))]
    text = "".join(f"1 |a {' '.join(words)} | {words[0]}:2.5\n" for words in lines)
    rows, reading = parsed(sparse_text.VowpalWabbitReader, write(tmp_path / "rows.vw", text))
    for row, words in zip(rows, lines, strict=True):
        expected = {**Counter(f"a^{word}" for word in words), words[0]: 2.5}
        assert {reading.vocabulary[k - 1]: value for k, value in row.items()} == expected


@pytest.mark.parametrize("more", [{}, {"batch": 2, "rounds": 19}])
def test_rows_that_are_not_dealt_come_as_if_they_were(more, tmp_path, monkeypatch):
    labels = ["nan" if 40 < k < 60 or k % 7 == 0 else k for k in range(200)]
    text = "".join(f"{y} {k % 5 + 1}:{k} {70_000 + k}:1\n" for k, y in enumerate(labels))
    settings = parse_settings({"data": write(tmp_path / "rows.svm", text), **more})
    undealt = open_data(settings, World(), tmp_path, 3, 3)[0].stream
    monkeypatch.setattr(dealing, "Wide", type(None))
    dealt = open_data(settings, World(), tmp_path, 3, 3)[0].stream
    assert isinstance(undealt, UndealtStream) and not isinstance(dealt, UndealtStream)
    whole, none = (0, dealt.rounds, range(3)), (dealt.rounds, dealt.rounds, range(3))
    for where in whole, (11, 13, range(1, 3)), (2, 17, range(3)), (18, 19, range(1)), none:
        found, expected = (dataclasses.asdict(stream.read(*where)) for stream in (undealt, dealt))
        assert (found.pop("features") != expected.pop("features")).nnz == 0
        for name, column in expected.items():
            assert_array_equal(found[name], column)


def test_a_large_feature_is_divided_by_its_usual_size_and_not_its_largest(tmp_path):
    sizes = [0.5] * 30 + [3.0] * 99 + [-50.0]
    text = "".join(f"{k % 2} 2:{size} 70000:0.25\n" for k, size in enumerate(sizes))
    rows = read(write(tmp_path / "rows.svm", text), learners=1).features[:, 0, 0]
    assert rows[:, 1] == pytest.approx(np.divide(sizes, np.sqrt((99 * 9 + 2500) / 100)), rel=0.005)
    assert_array_equal(rows[:, 69_999], 0.25)


@pytest.mark.parametrize("more", [{}, {"hash": 20}])
def test_importance_weights_are_those_of_the_loss(more, tmp_path):
    """Most blocks have none."""
    heads = ["1 "] * 30 + ["-1 4 'tag", "1 0 ", "-1 0.5 0 tag", "1 7"] + ["-1 "] * 30
    path = write(tmp_path / "rows.vw", "".join(f"{head}| a{k}\n" for k, head in enumerate(heads)))
    stream = open_data(parse_settings({"data": path, **more}), World(), tmp_path, 1, 1)[0].stream
    samples, weights = stream.read(0, stream.rounds, range(1)), np.array([1] * 30 + [4, 0.5] + [1] * 31)
    assert samples.weights.ravel() == pytest.approx(weights / weights.mean())
    assert samples.rows.ravel().tolist() == [k for k in range(64) if k != 31]
