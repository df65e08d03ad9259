"""Under --privacy, nothing of a row reaches the folder or another rank but through its noisy gradient."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco.parallel.world import World
from mpidooco.problems.private.problem import PrivateProblem
from mpidooco.settings import parse_settings

PRIVATE = {"privacy": "4,1e-6"}


def table(path, count, seed=0, first=None):
    rng = np.random.default_rng(seed)
    age, town = rng.integers(20, 80, count), rng.choice(["Aba", "Bree", "Cork"], count)
    ill = np.where(age - 50 + 20 * (town == "Aba") + 5 * rng.normal(size=count) > 0, "yes", "no")
    lines = [
        f"2020-01-{28 - k * 27 // count:02},{a},{b},{c}"
        for k, (a, b, c) in enumerate(zip(age, town, ill, strict=True))
    ]
    path.write_text("\n".join(["day,age,town,ill", first or lines[0], *lines[1:]]))
    return ill


def sparse_rows(path, first):
    path.write_text("\n".join([first, *["+1 1:1 3:1", "-1 2:1 3:0.5"] * 20]))


@pytest.mark.parametrize("kind", ["table", "libsvm"])
def test_with_gradients_held_fixed_one_row_changes_nothing_that_is_shared_or_saved(
    kind, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        PrivateProblem, "release", lambda self, clipped, rounds, hosted: np.ones_like(clipped)
    )
    share, paths, seen = World.share, [tmp_path / "a", tmp_path / "b"], []

    def overheard(self, value):
        if not (
            isinstance(value, list) and value and all(isinstance(v, str) and len(v) == 32 for v in value)
        ):
            seen[-1].append(pickle.dumps(value))  # all but the checks of the secret keys
        return share(self, value)

    monkeypatch.setattr(World, "share", overheard)
    monkeypatch.setattr("secrets.token_hex", lambda: "name")
    for odd in (False, True):
        if kind == "table":
            table(paths[0], 40, first="1999-06-01,987654,Zanzibar,no" if odd else "2020-01-28,30,Aba,yes")
            table(paths[1], 30, seed=1)
        else:
            sparse_rows(paths[0], "-1 0:1 98765:1e9" if odd else "+1 1:1")
            sparse_rows(paths[1], "+1 2:1")
        seen.append([])
        run = mpidooco.run(data=paths, site="file", target="ill" if kind == "table" else None, **PRIVATE)
        files = {path.name: path.read_bytes() for path in run.folder.iterdir() if path.is_file()}
        summary = json.loads(files.pop("summary.json")) | {"loop_seconds": 0}
        for name in (".lock", "privacy.json", "network.npz"):
            del files[name]
        seen[-1] = [message for message in seen[-1] if run.folder.name.encode() not in message]
        seen[-1] += [summary, files]
    assert seen[0] == seen[1] and len(seen[0]) > 5


@pytest.mark.parametrize("public", [(), ("AGE=0:100",)])
def test_a_table_is_learned_without_its_names_or_scales(tmp_path, public):
    ill = table(tmp_path / "rows.csv", 4000)
    run = mpidooco.run(
        data=tmp_path / "rows.csv", target="ill", drop="day", public=public, batch=2, privacy="50,1e-6"
    )
    assert np.mean(mpidooco.predict(run, tmp_path / "rows.csv")["prediction"] == ill) > 0.8
    assert not any(b"Bree" in path.read_bytes() for path in run.folder.iterdir() if path.is_file())


def test_arrays_stay_out_of_the_folder_and_coefficients_are_in_their_units():
    x = np.random.default_rng(0).uniform(0, 100, (8000, 1))
    public = ["x0=0:100", "y=0:400"]
    run = mpidooco.run(data=(x, 3 * x[:, 0] + 50), public=public, batch=2, privacy="100,1e-6")
    assert not list(run.folder.glob("data.np*"))
    slope, intercept = mpidooco.coefficients(run)["coefficient"]
    assert slope == pytest.approx(3, abs=0.5)
    assert_allclose(mpidooco.predict(run, x[:3])["prediction"], slope * x[:3, 0] + intercept)


def test_public_may_be_a_table():
    given = {"age": (0, np.float64(99.5)), "size": "1:2", "ill": ["a", "b"], "grade": [1, 2, 3]}
    assert parse_settings({"public": given}).public == ("age=0:99.5", "size=1:2", "ill=a,b", "grade=1,2,3")


def test_declared_labels_are_classes_whether_or_not_they_occur(tmp_path):
    table(tmp_path / "rows.csv", 50)
    run = mpidooco.run(
        data=tmp_path / "rows.csv", target="town", public="town=Aba,Bree,Cork,Derry", **PRIVATE
    )
    assert "probability Derry" in mpidooco.predict(run, tmp_path / "rows.csv")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"target": "town"}, "--public town=A,B,C"),
        ({"target": "town", "public": "town=Aba,Bree"}, "does not list"),
        ({"target": "age"}, "--public age=LO:HI"),
        ({"public": "age=9"}, "takes COL=LO:HI"),
        ({"public": "town=0:1"}, "does not hold numbers"),
        ({"time": "day"}, "other rounds"),
        ({"site": "town", "graph": "nearest:1"}, "--coordinates FILE"),
        ({"weight": "age"}, "their mean"),
        ({"data": lambda learner: iter([([1.0], 1.0)]), "target": None}, "generators"),
    ],
)
def test_what_cannot_be_private_is_refused(tmp_path, settings, cause):
    table(tmp_path / "rows.csv", 50)
    with pytest.raises(mpidooco.InputError, match=cause):
        mpidooco.run(**{"data": tmp_path / "rows.csv", "target": "ill"} | PRIVATE | settings)
