import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco import testing
from mpidooco.problems import draws

T, N, D = 50, 5, 3
RING = np.eye(N) / 2 + (np.roll(np.eye(N), 1, 0) + np.roll(np.eye(N), -1, 0)) / 4
RNG = np.random.default_rng(0)
FEATURES, TARGETS = RNG.normal(size=(T, N, D)), RNG.normal(size=(T, N))
DRIFT = {"problem": "drifting-regression", "algorithm": "dogd"}


@pytest.mark.parametrize("latency", [1, "3", "random:4"])
def test_dogd_averages_with_the_newest_message_that_has_arrived(latency):
    delays = np.full((T, N, 2), int(str(latency)[-1]))
    if latency == "random:4":
        delays = (5 * draws.uniform(0, "latency", range(1, T + 1), range(N), 2)).astype(int)
    played = [np.zeros((N, D))]
    for t in range(T - 1):
        x = played[t]
        new = x / 2 - 0.1 * (np.vecdot(FEATURES[t], x) - TARGETS[t])[:, None] * FEATURES[t]
        for i in range(N):
            for k, j in enumerate(sorted([(i - 1) % N, (i + 1) % N])):
                arrived = [s for s in range(t + 1) if s + delays[s, i, k] <= t]
                new[i] += (played[max(arrived)][j] if arrived else x[i]) / 4
        played.append(new)
    fixed = {"algorithm": "dogd", "mixing": RING, "domain": "none", "record": "decisions"}
    run = mpidooco.run(data=(FEATURES, TARGETS), set={"step": 0.1}, latency=latency, **fixed)
    assert_allclose(run.decisions, played, rtol=0, atol=1e-12)
    assert run.summary["bytes_sent"] == T * 2 * N * D * 8


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dogd", {"latency": 3}),
        ("dogd", {"latency": "random:5", "graph": "star", "link_failure": 0.3}),
        ("dogd", {"latency": 2, "learners": 1}),
        ("bank", {"latency": "random:2", "compress": "bits:4"}),
        ("disopdm", {"latency": "random:2"}),
    ],
)
def test_it_resumes_and_does_not_depend_on_placement(algorithm, settings):
    testing.check_algorithm(algorithm, rounds=60, **settings)


@pytest.mark.parametrize("algorithm", ["dogd", "bank"])
def test_it_degrades_gradually_and_the_run_can_be_evaluated(algorithm):
    runs = [mpidooco.run(**DRIFT | {"algorithm": algorithm}, rounds=600, latency=late) for late in (0, 2, 20)]
    losses = [run.summary["mean_loss"] for run in runs]
    frozen = mpidooco.run(**DRIFT, rounds=600, set={"step": 1e-12}).summary["mean_loss"]
    assert losses == sorted(set(losses)) and losses[-1] < frozen
    mpidooco.evaluate(runs[1].folder)  # it raises unless its replay has the run's loss


@pytest.mark.parametrize("algorithm", ["tracking", "push-sum", "centralised", "domd-madgc"])
def test_an_algorithm_that_needs_exact_mixing_is_refused(algorithm):
    with pytest.raises(mpidooco.InputError, match=r"exact linear mixing, and --latency.*These can: dogd"):
        mpidooco.run(**DRIFT | {"algorithm": algorithm}, latency=1)


@pytest.mark.parametrize("text", ["-1", "1.5", "random", "soon", "1001"])
def test_a_bad_latency_is_named(cli, tmp_path, text):
    result = cli("run", "--problem", "drifting-regression", "--latency", text, "--out", tmp_path / "run")
    assert result.exit_code == 2 and "--latency takes K or random:K" in result.stderr
