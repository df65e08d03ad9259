"""What a run chooses to predict, and what it says of how that went."""

import numpy as np
import pandas as pd
import pytest
from reading import read

import mpidooco
from mpidooco.analysis.reporting.digest import Digest
from mpidooco.analysis.reporting.ranking import rank
from mpidooco.runtime.verdict import verdict


def said(features, targets, **settings):
    return verdict(mpidooco.run(data=(features, targets), **settings).summary)


@pytest.mark.parametrize("labels", [False, True])
def test_noise_is_not_learned_and_a_signal_is(labels):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        features, noise = rng.normal(size=(200, 3)), rng.normal(size=200)
        assert "it learned" not in said(features, noise > 0 if labels else noise)
    signal = features[:, 0] + 0.2 * noise
    assert said(features, signal > 0 if labels else signal).endswith("it learned")


def test_a_random_walk_is_best_left_to_the_previous_row():
    rng = np.random.default_rng(0)
    walk = rng.normal(size=2001).cumsum()
    summary = mpidooco.run(data=(walk[:-1, None], walk[1:])).summary
    assert summary["rmse_previous_row"] == pytest.approx(np.diff(walk).std(), rel=0.01)
    assert summary["rmse_constant"] == pytest.approx(walk[1:].std())
    assert "previous row's target" in verdict(summary) and "it learned" not in verdict(summary)


def test_sorted_labels_call_for_shuffling():
    labels = np.repeat([0, 1, 2], 300)
    features = np.random.default_rng(0).normal(size=(900, 3)) + np.eye(3)[labels]
    assert "that does better" in said(features, labels) and "--shuffle" in said(features, labels)
    assert said(features, labels, shuffle=True).endswith("it learned")


def test_a_wild_target_decides_neither_the_verdict_nor_a_replay():
    rng = np.random.default_rng(0)
    features, noise = rng.normal(size=(400, 2)), rng.normal(size=400)
    wild = 1e9 * (np.arange(400) == 100)
    assert "it learned" not in said(features, noise + wild)
    run = mpidooco.run(data=(features, features[:, 0] + 0.1 * noise + wild))
    assert verdict(run.summary).startswith("RMSE 5e+07") and verdict(run.summary).endswith("it learned")
    assert max(mpidooco.evaluate(run, intervals=())["static_regret"]) < 100


def first_line(tmp_path, name, values, **settings):
    frame = pd.DataFrame({"a": np.sin(np.arange(len(values))), name: values})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return read(tmp_path / "rows.csv", target=name, **settings).notes.splitlines()[0]


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "loss"),
    [
        ("visits", RNG.poisson(2, 300).clip(max=10), "squared"),
        ("y", RNG.integers(0, 11, 300), "squared"),
        ("y", RNG.choice([1, 2, 3, 4, 5], 500, p=[0.05, 0.1, 0.25, 0.4, 0.2]), "squared"),
        ("userRating", RNG.integers(1, 6, 300), "squared"),
        ("y", RNG.integers(0, 10, 300), "softmax"),
        ("y", RNG.integers(0, 3, 300), "softmax"),
        ("class", RNG.integers(0, 40, 300), "softmax"),
        ("http_status", RNG.choice([200, 404, 500], 300), "softmax"),
        ("y", RNG.choice([10, 20, 30], 300), "squared"),
    ],
)
def test_the_first_line_states_the_likely_loss_and_the_other(tmp_path, name, values, loss):
    line = first_line(tmp_path, name, values)
    assert line.startswith(f"target {name}: {loss} loss") and "--loss" in line


def test_codes_get_a_question(tmp_path):
    codes = np.resize([200, 200, 404, 500], 200)
    with pytest.raises(mpidooco.InputError, match=r"200, 404, 500.*--loss softmax.*--loss squared"):
        first_line(tmp_path, "y", codes)
    assert "squared loss" in first_line(tmp_path, "y", codes, loss="squared")


@pytest.mark.parametrize("loss", [None, "logistic"])
def test_a_wild_label_is_no_class(tmp_path, loss):
    labels = np.where(np.arange(200) == 7, -9999, np.arange(200) % 2)
    line = first_line(tmp_path, "y", labels, loss=loss)
    assert "logistic loss on the labels 0, 1; 1 row(s) with the outlier -9999 are skipped" in line


def test_a_wild_target_does_not_decide_a_ranking():
    summaries = {"lucky": (1e9, 2.0), "good": (1e9 + 5, 1.0)}
    digests = [
        Digest(name, {"mean_loss": true, "as_learned": {"mean_loss": learned}})
        for name, (true, learned) in summaries.items()
    ]
    assert [row["label"] for row in rank(digests, "mean_loss")] == ["good", "lucky"]


def test_under_a_delay_the_baselines_wait_too():
    targets = np.random.default_rng(0).normal(size=(60, 2))
    summary = mpidooco.run(data=(np.ones((60, 2, 1)), targets), algorithm="dogd", delay=3).summary
    known = np.vstack([np.zeros((4, 2)), targets[:-4]])
    means = known.cumsum(axis=0) / np.maximum(np.arange(60) - 3, 1)[:, None]
    assert summary["rmse_previous_target"] == pytest.approx(np.sqrt(np.mean((targets - known) ** 2)))
    assert summary["rmse_running_mean"] == pytest.approx(np.sqrt(np.mean((targets - means) ** 2)))
