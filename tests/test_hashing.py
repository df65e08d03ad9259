"""Text, ids and crosses become hashed features, and wide sparse rows need no list of theirs."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mpidooco
from mpidooco import InputError
from mpidooco.data.encoding import hashing, sketches, statistics, wide_planning
from mpidooco.data.readers.words import word_keys, word_matrix

ROWS = 1200


def reviews():
    rng = np.random.default_rng(0)
    filler, good, negated = rng.integers(50, size=(ROWS, 4)), *rng.integers(2, size=(2, ROWS))
    texts = [
        f"w{a} w{b}, {'not' if no else 'so'} {'good' if yes else 'bad'} w{c} w{d}"
        for (a, b, c, d), yes, no in zip(filler, good, negated, strict=True)
    ]
    return pd.DataFrame({"review": texts, "liked": np.where(good != negated, "yes", "no")})


def notes(run):
    return "\n".join(run.summary["notes"]["data"])


def test_keys_never_change():
    """Saved models depend on them."""
    assert hashing.places(hashing.value_keys("a", np.array([1.0, np.nan])), 20).tolist() == [846048, 830914]
    assert hashing.places(word_keys("a", ["one two"])[0], 20).tolist() == [166599, 18854, 523142]


def test_words_and_pairs():
    keys, rows = word_keys("note", ["Ｃafé,  NO\tthanks", "", "café , no thanks", "東京"])  # noqa: RUF001
    assert np.bincount(rows).tolist() == [4 + 3, 0, 4 + 3, 2 + 1]
    assert_array_equal(keys[rows == 0], keys[rows == 2])
    assert len({*word_keys("a", ["x y"])[0], *word_keys("a", ["y x"])[0], *word_keys("b", ["x"])[0]}) == 5
    assert_allclose(np.sum(word_matrix({"a": ["to be or not to be"], "b": ["so"]}).data ** 2), 2)


def test_free_text_is_learned_by_default_and_predicted_alike(tmp_path):
    table = reviews()
    table.to_csv(path := tmp_path / "reviews.csv", index=False)
    run = mpidooco.run(data=path, target="liked", out=tmp_path / "run")
    assert run.summary["algorithm"] == "relay" and "review (words and word pairs)" in notes(run)
    assert run.summary["accuracy"] > 0.85  # only word pairs tell
    new = pd.DataFrame({"Review": ["NOT  bad", "not good", "", "so good"]})
    assert mpidooco.predict(run, new)["prediction"][[0, 1, 3]].tolist() == ["yes", "no", "yes"]

    exported = dict(zip(*mpidooco.coefficients(run).values(), strict=True))
    terms = [f"hash {place}" for place in hashing.places(word_keys("review", ["not bad"])[0], 20)]
    score = exported["(intercept)"] + sum(map(exported.get, terms)) / 3**0.5
    assert mpidooco.predict(run, new)["probability yes"][0] == pytest.approx(1 / (1 + np.exp(-score)))
    assert len(exported) < 10 * ROWS


def test_text_follows_its_row_when_rows_are_sorted():
    table = reviews().assign(when=np.arange(ROWS))
    settings = {"target": "liked", "text": "review", "time": "when", "hash": 12}
    ordered, mixed = (
        mpidooco.run(data=rows, **settings) for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert ordered.summary["dimension"] == 2**12 + 1
    assert ordered.summary["mean_loss"] == mixed.summary["mean_loss"] < 0.5


def test_a_cross_learns_what_neither_column_tells(tmp_path):
    a, b = np.random.default_rng(0).integers(4, size=(2, ROWS))
    table = pd.DataFrame({"a:1": a, "b": np.array(list("wxyz"))[b], "y": (a + b) % 2})
    run = mpidooco.run(data=table, target="y", cross="A:1:b", hash=12)
    assert run.summary["accuracy"] > 0.9
    assert_array_equal(mpidooco.predict(run, table)["prediction"], table["y"])
    liked = reviews().assign(critic=a % 2)
    liked["liked"] = (liked["liked"] == "yes") ^ (a % 2 == 1)
    run = mpidooco.run(data=liked, target="liked", cross=[("critic", "review")], hash=14)
    assert run.summary["accuracy"] > 0.75


def test_ids_are_hashed_if_they_recur_and_categories_if_they_are_too_many(monkeypatch):
    rng = np.random.default_rng(0)
    user = rng.integers(ROWS * 2 // 3, size=ROWS)
    table = pd.DataFrame({"user": [f"u{k}" for k in user], "y": user % 2, "shop": user % 70})
    table["order"] = [f"k{k}x" for k in rng.integers(20 * ROWS, size=ROWS)]
    for module in statistics, wide_planning:
        monkeypatch.setattr(module, "MAX_CATEGORIES", 50)
    said = notes(mpidooco.run(data=table, target="y", category="shop"))
    assert f"user (about {len(set(user))} values), shop (about 70 values)" in said
    assert "dropped as identifiers (--category keeps one): order" in said


def test_numbers_are_ids_where_the_name_says_so():
    rng = np.random.default_rng(0)
    users, other = rng.integers(1500, size=ROWS), rng.integers(9, size=ROWS)
    table = {"userId": users, "shop_id": other, "order ID": np.arange(ROWS), "paid": other, "y": users % 2}
    said = notes(mpidooco.run(data=pd.DataFrame(table), target="y"))
    for words in "features: userId (about", "one-hot: shop_id (9)", "one): order ID", "standardised: paid":
        assert words in said


def test_the_count_of_distinct_values():
    keys = hashing.value_keys("id", np.arange(300_000.0) % 100_000)
    least = sketches.least_keys(*map(sketches.least_keys, np.split(keys, 6)))
    assert sketches.distinct_count(least) == pytest.approx(100_000, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cross": "review"}, "two columns as A:B"),
        ({"cross": "review:liked"}, "take features"),
        ({"cross": "review:review"}, "at most one text"),
        ({"text": "reveiw"}, "review"),
        ({"text": "review", "category": "review"}, "cannot be both"),
        ({"hash": 40}, "bad --hash"),
    ],
)
def test_what_cannot_be_hashed_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        mpidooco.run(data=reviews()[:200], target="liked", **settings)


def test_sixteen_million_numbered_features(tmp_path):
    last = 2**24
    (path := tmp_path / "rows.svm").write_text(f"1 3:1 {last}:40\n-1 3:1 70000:0.5\n" * 50)
    run = mpidooco.run(data=path, learners=2, out=tmp_path / "run")
    assert run.summary["dimension"] == last + 1
    assert sum(file.stat().st_size for file in run.folder.iterdir()) < 10**5
    assert json.loads((run.folder / "data.json").read_text())["encoding"]["scale"] == [40]
    exported = dict(zip(*mpidooco.coefficients(run, learner=1).values(), strict=True))
    assert list(exported) == ["3", "70000", str(last), "(intercept)"]
    (new := tmp_path / "new.svm").write_text(f"{last}:20 {last + 1}:9\n")
    score = exported["(intercept)"] + 20 * exported[str(last)]
    assert mpidooco.predict(run, new, 1)["probability 1"] == pytest.approx(1 / (1 + np.exp(-score)))


def test_named_features_can_be_hashed_without_a_dictionary(tmp_path):
    (path := tmp_path / "rows.vw").write_text("1 |a cat sat\n-1 |a dog sat\n" * 50)
    run = mpidooco.run(data=path, hash=16, out=tmp_path / "run")
    assert json.loads((run.folder / "data.json").read_text())["vocabulary"] == []
    assert mpidooco.predict(run, path)["prediction"][:2].tolist() == [1, -1]
