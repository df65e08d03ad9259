import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import assert_same, read, write
from scipy import sparse

import mpidooco
from mpidooco import InputError

RNG = np.random.default_rng(0)
FEATURES, TARGETS = RNG.normal(size=(30, 3, 4)), RNG.normal(size=(30, 3))
X, Y = FEATURES.reshape(-1, 4), TARGETS.ravel()


def model(data, **settings):
    return mpidooco.run(data=data, algorithm="dogd", **settings).model


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), (">f4", "F"), ("i2", "C")])
def test_an_npz_is_used_as_it_is(tmp_path, save, dtype, order):
    features = (9 * FEATURES).astype(dtype, order=order)
    save(tmp_path / "a.npz", features=features, targets=TARGETS, comparator=FEATURES[:, 0])
    found = read(tmp_path / "a.npz")
    assert (found.features[:, :, 0] == features).all() and (found.targets[..., 0] == TARGETS).all()
    assert (found.problem.comparator(3, 9) == FEATURES[3:9, 0]).all()
    assert found.settings.loss == "squared"


def test_an_npz_can_be_batched_shuffled_and_joined(tmp_path):
    for name, part in {"a1": np.s_[:10], "a2": np.s_[10:], "b": np.s_[:]}.items():
        np.savez(tmp_path / name, features=FEATURES[part], targets=3 * (TARGETS[part] > 0))
    whole = read(tmp_path / "b.npz")
    assert whole.settings.loss == "logistic" and (whole.targets[..., 0] == np.sign(TARGETS)).all()
    assert_same(read(tmp_path / "a*.npz"), whole)
    assert (read(tmp_path / "b.npz", batch=2).features[:, :, 1] == FEATURES[1::2]).all()
    mixed = read(tmp_path / "b.npz", shuffle=True)
    assert (mixed.features == X[mixed.rows]).all() and (mixed.rows[..., 0] % 3 == [0, 1, 2]).all()


def test_files_must_have_one_layout(tmp_path):
    np.savez(tmp_path / "a1", features=FEATURES, targets=TARGETS)
    np.savez(tmp_path / "a2", features=FEATURES[..., :2], targets=TARGETS)
    with pytest.raises(InputError, match=r"a2.npz is .*\[T, 3, 2\], but .*a1.npz is .*\[T, 3, 4\]"):
        read(tmp_path)


def spoiled(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({"features": spoiled(FEATURES, (7, 2, 1), np.nan)}, {}, r"features\[7, 2, 1\] is NaN"),
        ({"targets": spoiled(TARGETS, (29, 0), np.inf)}, {"rounds": 5}, r"targets\[29, 0\] is inf"),
        ({"targets": TARGETS.T}, {}, r"targets has the shape \(3, 30\)"),
        ({"comparator": FEATURES[:5, 0]}, {}, r"comparator has the shape \(5, 4\)"),
        ({"features": FEATURES.astype(object)}, {}, r"features holds object"),
        ({"features": FEATURES[:0], "targets": TARGETS[:0]}, {}, r"none 0"),
        ({}, {"loss": "logistic"}, r"needs two labels"),
        ({}, {"learners": 8}, r"makes 3, but"),
        ({}, {"drop": "x"}, r"--drop does not apply"),
    ],
)
def test_a_bad_npz_is_named(tmp_path, arrays, settings, message):
    np.savez(tmp_path / "a.npz", **{"features": FEATURES, "targets": TARGETS, **arrays})
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npz", **settings)


def test_libsvm_stays_sparse_and_binary(tmp_path):
    text = "# made up\n+1 1:1 9:50 \n\n-1 qid:3 2:1 # second\n-1\n+1 9:-100 1:1\n"
    found = read(write(tmp_path / "train", gzip.compress(text.encode())), learners=1)
    assert found.sparse and found.targets.ravel().tolist() == [1, -1, -1, 1]
    assert found.features[:, 0, 0, [0, 1, 8]].tolist() == [[1, 0, 0.5], [0, 1, 0], [0, 0, 0], [1, 0, -1]]


def test_dense_libsvm_equals_the_table(tmp_path):
    lines = (
        f"{y} " + " ".join(f"{k}:{x}" for k, x in enumerate(row, 1)) for row, y in zip(X, Y, strict=True)
    )
    pd.DataFrame(X).assign(y=Y).to_csv(tmp_path / "a.csv", index=False)
    assert_same(read(write(tmp_path / "a", "\n".join(lines))), read(tmp_path / "a.csv", target="y"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3:x", "feature 3: 'x'"),
        ("1 3:nan", "feature 3: 'nan'"),
        ("1 3:1 3:2", "feature 3: it is given twice"),
        ("1 3:1 4", "'4': expected INDEX:VALUE"),
        ("1,2 3:1", "label: '1,2'"),
        ("1 99999999999:1", "feature 99999999999: the limit"),
    ],
)
def test_a_bad_libsvm_line_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=f"bad, line 3, {message}"):
        read(write(tmp_path / "bad", f"1 1:1\n\n{line}\n-1 2:1\n"))


def test_arrays_and_frames_learn_what_the_file_does(tmp_path):
    frame = pd.DataFrame(spoiled(X, (5, 1), np.nan), columns=list("abcd")).assign(y=Y)
    frame.to_csv(tmp_path / "a.csv", index=False)
    expected = model(tmp_path / "a.csv", target="y")
    for data in (frame, pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        np.testing.assert_allclose(model(data, target="y"), expected, atol=1e-12)
    features = frame.drop(columns="y")
    for data in ((features, frame.y), (features.to_numpy(), Y), (features.to_numpy().tolist(), Y.tolist())):
        np.testing.assert_allclose(model(data), expected, atol=1e-12)
    np.testing.assert_allclose(model((sparse.coo_matrix(X), Y)), model((X, Y)), atol=1e-12)


def test_a_frame_keeps_its_names():
    frame = pd.DataFrame(X, columns=["A", "a", 'say "x"', "target"])
    run = mpidooco.run(data=(frame, Y), algorithm="dogd")
    assert mpidooco.coefficients(run)["term"].tolist() == [*frame, "(intercept)"]


def test_a_wide_sparse_matrix_with_text_labels_learns():
    labels = RNG.integers(2, size=400)
    matrix = sparse.csr_array((np.ones(400), (np.arange(400), 30_000 * labels)), (400, 50_000))
    run = mpidooco.run(data=(matrix, np.array(["ham", "spam"], object)[labels]), algorithm="dogd", learners=2)
    assert (mpidooco.predict(run, matrix)["prediction"] == np.array(["ham", "spam"])[labels]).all()


def test_a_masked_cell_is_missing():
    masked = np.ma.masked_equal(spoiled(X, (4, 2), -999), -999)
    np.testing.assert_array_equal(model((masked, Y)), model((spoiled(X, (4, 2), np.nan), Y)))


def test_a_comparator_of_one_output_rules_out_classes():
    counts = np.arange(TARGETS.size).reshape(TARGETS.shape) % 4
    data = {"features": FEATURES, "targets": counts, "comparator": FEATURES[:, 0]}
    assert mpidooco.run(data=data, algorithm="dogd").settings.loss == "squared"


def test_generators_cannot_record_predictions():
    with pytest.raises(InputError, match="read again"):
        model([zip(X, Y, strict=True)], record="predictions")


def test_generators_equal_arrays():
    def rows(learner):
        yield from zip(FEATURES[:, learner], TARGETS[:, learner], strict=True)

    step = {"set": {"step": 0.1}}
    expected = model((FEATURES, TARGETS), **step)
    np.testing.assert_array_equal(model({"features": FEATURES, "targets": TARGETS}, **step), expected)
    np.testing.assert_allclose(model([rows(0), rows(1), rows(2)], **step), expected, atol=1e-12)
    np.testing.assert_allclose(model(rows, learners=3, **step), expected, atol=1e-12)


def test_generators_may_have_gaps_batches_and_any_length():
    long = ((X[k % 90], k % 2) for k in range(1500))
    summary = mpidooco.run(data=[iter([None, (X[:2], [0, 1])]), long], batch=2, algorithm="dogd").summary
    assert (summary["rounds"], summary["samples"]) == (1500, 1502) and "accuracy" in summary


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, Y[1:]), r"y has the shape \(89,\)"),
        ((spoiled(X, (4, 2), np.inf), Y), r"X\[4, 2\] is inf"),
        ((pd.DataFrame(X), Y[1:]), r"the frame has 90 rows"),
        (X, r"no array named y"),
        (7, r"data cannot be a int"),
        (
            [iter([(X[0], 1.0), (X[0] * np.nan, 2.0)])],
            r"round 2, learner 0's generator gave a feature that is NaN",
        ),
        ([iter([(X[0], 1.0)]), iter([(X[0, :2], 1.0)])], r"rows of 2 and 4 features"),
    ],
)
def test_bad_objects_are_named(data, message):
    with pytest.raises(InputError, match=message):
        model(data)
