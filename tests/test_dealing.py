import json
import shutil

import numpy as np
import pandas as pd
import pytest
from reading import assert_same, read, write

import mpidooco
from mpidooco import InputError
from mpidooco.data.readers import delimited
from mpidooco.data.streams import spool
from mpidooco.data.streams.assignment import shuffled


def counting(path, rows):
    return write(path, "x,y\n" + "".join(f"{k * k % 11},{k + 0.5}\n" for k in range(rows)))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 300)
    monkeypatch.setattr(delimited, "COLUMN_CHARACTERS", 0)
    monkeypatch.setattr(spool, "BLOCK_NUMBERS", 100)


def test_every_row_is_dealt_in_turn(tmp_path):
    path = counting(tmp_path / "a.csv", 7)
    assert read(path, learners=3, target="y").rows[..., 0].tolist() == [[0, 1, 2], [3, 4, 5], [6, -1, -1]]
    batched = read(path, target="y", batch=2)
    assert batched.rows.tolist() == [[[0, 2], [1, 3]], [[4, 6], [5, -1]]]
    assert np.isnan(batched.targets[1, 1, 1])
    assert read(path, target="y", rounds=2).rows.size == 4


def test_any_range_reads_the_same(tmp_path, small_blocks):
    found = read(counting(tmp_path / "a.csv", 200), learners=3, target="y", shuffle=True)
    for start, stop, hosted in [(60, 67, range(3)), (0, 1, range(1, 2)), (5, 40, range(1, 3))]:
        part = found.problem.stream.read(start, stop, hosted)
        assert (part.features == found.features[start:stop, hosted]).all()


def test_shuffling_is_a_seeded_permutation(tmp_path, small_blocks):
    path = counting(tmp_path / "a.csv", 200)
    first, again, other = (read(path, target="y", shuffle=True, seed=seed) for seed in (1, 1, 2))
    assert sorted(first.rows.ravel()) == list(range(200))
    np.testing.assert_allclose(first.targets, first.rows + 0.5)
    assert (first.rows == again.rows).all() and (first.rows != other.rows).mean() > 0.9


@pytest.mark.parametrize("length", [1, 2, 17, 4097])
def test_the_permutation_covers_its_range_and_mixes(length):
    places = np.arange(length)
    out = shuffled(places, np.full(length, length), np.zeros(length, int), 0)
    assert (np.sort(out) == places).all()
    if length > 1000:
        assert abs(np.corrcoef(out, places)[0, 1]) < 0.05 and abs(np.corrcoef(out[1:], out[:-1])[0, 1]) < 0.05


SITES = "site,t,x,y\nsouth,3,1,0.5\nNA,1,2,1.5\nsouth,1,4,\nNA,3,3,3.5\nsouth,7,5,4.5\n"


def test_sites_keep_their_rows_and_their_gaps(tmp_path):
    found = read(write(tmp_path / "a.csv", SITES), target="y", site="SITE")
    assert found.rows[..., 0].tolist() == [[1, 0], [3, -1], [-1, 4]]
    assert "2 sites (NA, south)" in found.notes


def test_sites_align_on_time(tmp_path):
    path = write(tmp_path / "a.csv", SITES)
    assert read(path, target="y", site="site", time="t").rows[..., 0].tolist() == [[1, -1], [3, 0], [-1, 4]]
    write(path, SITES + "NA,3,9,5.5\n")
    with pytest.raises(InputError, match=r"site NA has more rows at t = 3 than --batch 1"):
        read(path, target="y", site="site", time="t")
    assert read(path, target="y", site="site", time="t", batch=2).rows[1].tolist() == [[3, 5], [0, -1]]


def test_a_file_per_site_equals_a_site_column(tmp_path):
    table = write(tmp_path / "all.csv", SITES)
    for name, part in pd.read_csv(table, keep_default_na=False).groupby("site"):
        part.drop(columns="site").to_csv(tmp_path / f"site-{name}.csv", index=False)
    for time in (None, "t"):
        by_file = read(tmp_path / "site-*.csv", target="y", site="file", time=time)
        assert_same(by_file, read(table, target="y", site="site", time=time))
    with pytest.raises(InputError, match=r"makes 2, but --learners or the graph says 3"):
        read(tmp_path / "site-*.csv", target="y", site="file", learners=3)


def test_a_replay_writes_nothing_and_refuses_changed_data(tmp_path):
    path, folder = counting(tmp_path / "a.csv", 50), tmp_path / "run"
    folder.mkdir()
    first = read(path, folder, target="y")
    saved = json.loads((folder / "data.json").read_text())
    saved["encoding"]["scale"][0] *= 2  # to see that the saved encoding is the one in use
    before = write(folder / "data.json", json.dumps(saved)).read_bytes()
    counting(path, 50)
    again = read(path, folder, target="y")
    assert (again.features == first.features * [0.5, 1]).all() and (again.targets == first.targets).all()
    assert [file.read_bytes() for file in folder.iterdir()] == [before]
    write(path, path.read_text().replace("49.5", "49.6"))
    with pytest.raises(InputError, match=r"a.csv has changed"):
        read(path, folder, target="y")


def test_a_folder_with_spilled_data_can_move(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2))
    mpidooco.run(data=(x, x[:, 0]), algorithm="dogd", record="predictions", out=tmp_path / "run")
    shutil.move(tmp_path / "run", tmp_path / "moved")
    np.testing.assert_allclose(mpidooco.saved_predictions(tmp_path / "moved")["target"], x[:, 0])


PRICES = np.exp(np.random.default_rng(0).normal(0, 0.02, (300, 3)).cumsum(axis=0))
RATIOS = PRICES / np.vstack([np.ones(3), PRICES[:-1]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (RATIOS, RATIOS),
        (PRICES, RATIOS),
        (np.vstack([np.ones(3), PRICES]), RATIOS),
        (40 * PRICES, RATIOS[1:]),
    ],
    ids=["ratios", "from one", "with the ones", "in dollars"],
)
def test_a_portfolio_gets_price_ratios(tmp_path, cells, expected, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 12_000)
    pd.DataFrame(cells, pd.date_range("2020", periods=len(cells), name="day"), list("ABa")).to_csv(
        tmp_path / "a"
    )
    np.testing.assert_allclose(read(tmp_path / "a", loss="portfolio", learners=1).features[:, 0, 0], expected)


def test_prices_can_be_declared_and_must_be_positive(tmp_path):
    path = write(tmp_path / "a.csv", "a,b\n1,1\n2,1\n1,1\n2,1\n")
    found = read(path, loss="portfolio", prices="levels", learners=1)
    assert found.features[:, 0, 0, 0].tolist() == [2, 0.5, 2]
    with pytest.raises(InputError, match=r"row 2, column 'b'.*positive"):
        read(write(path, "a,b\n1.01,1.02\n1.01,0\n"), loss="portfolio")


ON_RANKS = """
import sys
import numpy as np
import mpidooco
from mpi4py import MPI

folder, rank, opened = sys.argv[1], MPI.COMM_WORLD.rank, set()
sys.addaudithook(lambda event, given: event == "open" and opened.add(str(given[0])))
for name, settings, own in [
    ("sites", {"site": "file", "time": "t"}, ["0", "12"]),
    ("turns", {"shuffle": True, "learners": 5}, ["012", ""]),
]:
    opened.clear()
    mpidooco.run(data=f"{folder}/*.csv", target="y", algorithm="dogd", out=f"{folder}/{name}", **settings)
    assert "".join(site for site in "012" if f"{folder}/{site}.csv" in opened) == own[rank], opened
with open(f"{folder}/2.csv", "a") as file:
    file.write("999,oops,a,1\\n" * rank)
MPI.COMM_WORLD.barrier()
try:
    mpidooco.run(data=f"{folder}/*.csv", target="y", site="file")
except mpidooco.InputError as error:
    print(error)
"""


@pytest.mark.ranks
def test_ranks_open_only_their_own_files_and_learn_the_same(python, tmp_path):
    rng = np.random.default_rng(0)
    for site, rows in enumerate([60, 45, 80]):
        columns = {"t": rng.permutation(100)[:rows], "x": rng.normal(site, 1, rows)}
        columns |= {"kind": rng.choice(["a", f"only{site}"], rows), "y": rng.normal(size=rows)}
        pd.DataFrame(columns).to_csv(tmp_path / f"{site}.csv", index=False)
    common = {"data": tmp_path / "*.csv", "target": "y", "algorithm": "dogd"}
    alone = {
        "sites": mpidooco.run(**common, site="file", time="t"),
        "turns": mpidooco.run(**common, shuffle=True, learners=5),
    }
    result = python(write(tmp_path / "program.py", ON_RANKS), tmp_path, ranks=2)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("2.csv, line 82, column 'x'") == 2
    for name, run in alone.items():
        np.testing.assert_allclose(mpidooco.load_run(tmp_path / name).model, run.model, atol=1e-10)
