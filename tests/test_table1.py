"""The reproduction of Table 1, on short horizons."""

import numpy as np
import pandas as pd
import pytest

from mpidooco.analysis.reproduce import table1


def test_an_exponent_is_fitted_to_the_positive_regrets():
    values = [1, 4, 16, 64]
    sweep = table1.Sweep("dynamic", "T", "0.5", values, {"root": [-1, 6, 12, 24], "few": [0, 0, 1, 2]})
    assert sweep.exponent("root") == pytest.approx(0.5) and np.isnan(sweep.exponent("few"))


def test_the_table_holds_regrets_under_their_bounds(cli, tmp_path, monkeypatch):
    def sweeps():
        horizons, lengths = [512, 1024, 2048], [16, 64, 256]
        yield table1.Sweep("dynamic", "T", "0.5", horizons, table1._dynamic([(4, T, 2) for T in horizons]))
        yield table1.Sweep("adaptive", "interval", "0.5", lengths, table1._adaptive(lengths, "cbce", 0.0))

    monkeypatch.setattr(table1, "_ROUNDS", 512)
    monkeypatch.setattr(table1, "_LEARNERS", 4)
    monkeypatch.setattr(table1, "_sweeps", sweeps)
    result = cli("reproduce", "reductions-table-1", "--out", tmp_path)
    assert result.exit_code == 0, result.stderr
    table = pd.read_csv(tmp_path / "reductions-table-1.csv")
    regrets = table.pivot_table("regret_per_learner", ["regret", "variable", "value"], "series")
    assert len(regrets) == 6
    for name in "paper, steady", "paper, random":
        assert (regrets[name] < regrets["upper bound"]).all()
    powers = table.groupby(["variable", "series"]).fitted_exponent.first()
    assert powers["T", "upper bound"] == pytest.approx(0.5, abs=0.1)
    assert f"{powers['T', 'paper, steady']:.2f}" in result.stdout
    assert (tmp_path / "reductions-table-1.png").read_bytes().startswith(b"\x89PNG")
