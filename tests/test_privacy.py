import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, linalg, signal, stats

import mpidooco
from mpidooco import testing
from mpidooco.problems.private import noise
from mpidooco.problems.private.budget import Budget
from mpidooco.problems.private.noise import Filter, Noise
from mpidooco.problems.private.problem import PrivateProblem
from mpidooco.runtime.loop import Loop

PRIVATE = {"privacy": "1,1e-6"}
DRIFT = {"problem": "drifting-regression", "rounds": 40}


class Sum(mpidooco.Algorithm):
    """Plays the sum of the gradients that it was given, and tells nobody."""

    def step(self, state, feedback, mix):
        state.x = state.x + feedback.gradient


# The last column is from the privacy loss distribution accountant of Google's dp-accounting 0.7.0.
@pytest.mark.parametrize(
    ("epsilon", "delta", "theirs"),
    [(0.1, 1e-5, 30.749566), (1, 1e-6, 4.2246789), (4, 1e-6, 1.1935186), (16, 1e-9, 0.4336196)],
)
def test_the_calibration_matches_an_accountant_and_the_definition(epsilon, delta, theirs):
    sigma = Budget(epsilon, delta).multiplier
    assert sigma == pytest.approx(theirs, rel=1e-6)
    z = np.linspace(-12 * sigma, 12 * sigma + 1, 200_001)
    excess = stats.norm.pdf(z, 1, sigma) - np.exp(epsilon) * stats.norm.pdf(z, 0, sigma)
    assert integrate.trapezoid(excess.clip(0), z) == pytest.approx(delta, rel=1e-4)


@pytest.mark.parametrize("rounds", [1, 2, 300])
def test_no_round_moves_the_whitened_release_by_more_than_the_sensitivity(rounds):
    shaping = Filter(rounds)
    columns = np.linalg.norm(linalg.inv(signal.sosfilt(shaping.sections, np.eye(rounds), axis=0)), axis=0)
    assert columns.max() == pytest.approx(shaping.sensitivity)
    assert rounds < 300 or shaping.sensitivity * shaping.summed < rounds**0.5 / 5


def test_noise_is_filtered_white_noise_whatever_the_order_of_asking(monkeypatch):
    monkeypatch.setattr(noise, "SEGMENT", 512)
    shaping = Filter(1024)
    drawn = Noise([b"a", b"b"], 20, shaping)
    ordered = np.array([drawn(t) for t in range(1024)])
    for t in (700, 3, 300, 1023):
        assert_array_equal(Noise([b"b"], 20, shaping)(t)[0], ordered[t, 1])
        assert_array_equal(drawn(t), ordered[t])
    white = signal.sosfilt(np.roll(shaping.sections, 3, axis=1), ordered.reshape(2, 512, -1), axis=1)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3 and len(np.unique(white)) == white.size
    assert abs(np.mean(white[:, 1:] * white[:, :-1])) < 0.02


def audited_epsilon():
    """What the best test between two worlds that differ in one huge row shows of epsilon, at least.

    Each learner is a trial. The test undoes the noise's filter, so it uses all later rounds too.
    """
    trials, rounds = 400, 16
    features, targets = np.zeros((rounds, 2 * trials, 1)), np.ones((rounds, 2 * trials))
    features[0], targets[0] = 1e3, np.repeat([-1e6, 1e6], trials)
    fixed = {"algorithm": Sum, "loss": "squared", "record": "decisions", "domain": "none"}
    run = mpidooco.run(data=(features, targets.clip(-9, 9)), **fixed, **PRIVATE)
    released = np.diff([*run.decisions, run.model], axis=0)[..., 0]
    inverse = signal.sosfilt(np.roll(Filter(rounds).sections, 3, axis=1), np.eye(rounds), axis=0)
    guess = inverse[:, 0] @ inverse @ released > 0
    right = guess[:trials].sum() + (~guess[trials:]).sum()
    accuracy = stats.beta.ppf(1e-6, right, 2 * trials - right + 1)
    return np.log(accuracy / (1 - accuracy)), inverse @ released, np.linalg.norm(inverse[:, 0])


def test_an_audit_finds_no_more_than_epsilon_and_fails_without_the_noise(monkeypatch):
    epsilon, whitened, column = audited_epsilon()
    assert epsilon < 1
    assert whitened[1:].std() == pytest.approx(4.2247 * 2 * 2 * column, rel=0.04)
    monkeypatch.setattr(PrivateProblem, "release", lambda self, clipped, rounds, hosted: clipped)
    assert audited_epsilon()[0] > 3


def test_each_row_of_a_batch_is_clipped(monkeypatch):
    monkeypatch.setattr(PrivateProblem, "release", lambda self, clipped, rounds, hosted: clipped)
    rows, fixed = np.array([[[30.0, 40]], [[0.3, 0]], [[1e99, 0]]]), {"loss": "squared", "domain": "none"}
    run = mpidooco.run(data=(rows, -np.ones((3, 1))), batch=3, algorithm=Sum, clip=1, **fixed, **PRIVATE)
    assert_allclose(run.model, [[0.6 + 0.3 + 1, 0.8]])


def test_the_seed_does_not_give_the_noise_and_the_losses_are_withheld():
    first, second = (mpidooco.run(**DRIFT, privacy=(4, 1e-6), batch=2) for _ in range(2))
    assert np.abs(first.model - second.model).min() > 0
    summary = first.summary
    assert summary["algorithm"] == "dogd" and summary["privacy"]["epsilon"] == 4 and summary["samples"] == 640
    assert (
        summary["mean_loss"] is None and "rmse" not in summary and np.isnan(first.metrics["mean_loss"]).all()
    )
    assert mpidooco.evaluate(first, intervals=())["mean_loss"] > 0


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dogd", {"delay": 3, "l2": 0.1}),
        ("d-bocg", {"domain": "ball:3"}),
        ("dual-averaging", {"compress": "bits:4"}),
    ],
)
def test_it_passes_the_shared_checks(algorithm, settings):
    testing.check_algorithm(algorithm, problem="drifting-classification", rounds=45, **PRIVATE, **settings)


def test_the_saved_model_is_the_honest_mean_of_the_last_quarter():
    run = mpidooco.run(**DRIFT, **PRIVATE, record="decisions", graph="complete", liars=1, robust=1, batch=2)
    last = np.mean([*run.decisions[31:, :7], run.model[:7]], axis=(0, 1))
    assert_allclose(mpidooco.coefficients(run)["coefficient"], last)
    assert len(mpidooco.evaluate(run, intervals=())["static_regret"]) == 7


def test_a_comparison_ranks_budgets_by_the_loss_that_the_runs_withheld(cli, tmp_path):
    flags = "--problem", "drifting-regression", "--rounds", 60, "--ranks", 1, "--by", "mean_loss"
    result = cli("compare", *flags, "--privacy", "0.01,1e-6", "--privacy", "500,1e-6", "--out", tmp_path)
    assert result.exit_code == 0 and 0 < result.stdout.find("500,1e-6") < result.stdout.find("0.01,1e-6")


@pytest.fixture
def killed(tmp_path, monkeypatch):
    """The folder of a job that played all its rounds and died before it saved any, and what it played."""
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "rows.npz", X=rng.normal(size=(400, 3)), y=rng.normal(size=400))
    played = []

    def die(self, status):
        played.append(self.engine.decisions.copy())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_save", die)
        mpidooco.run(data=tmp_path / "rows.npz", out=tmp_path / "run", **PRIVATE)
    return tmp_path / "run", played[0]


def test_a_resume_draws_the_same_noise_even_in_a_copy(killed, tmp_path):
    folder, played = killed
    for each in (shutil.copytree(folder, tmp_path / "copy"), folder):
        assert_array_equal(mpidooco.resume(each).model, played)


@pytest.mark.parametrize("change", ["secret", "row", "checks"])
def test_a_resume_that_would_draw_other_noise_is_refused(killed, tmp_path, monkeypatch, change):
    if change == "secret":
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    elif change == "row":
        arrays = dict(np.load(tmp_path / "rows.npz"))
        arrays["X"][399, 0] += 1
        np.savez(tmp_path / "rows.npz", **arrays)
    else:
        (killed[0] / "privacy.json").unlink()
    with pytest.raises(mpidooco.InputError, match="release its rows a second time"):
        mpidooco.resume(killed[0])
    assert json.loads((killed[0] / "summary.json").read_text())["status"] == "failed"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"privacy": "1"}, "takes EPSILON,DELTA"),
        ({"privacy": "0,1e-6"}, "takes EPSILON,DELTA"),
        ({"privacy": "1,0"}, "takes EPSILON,DELTA"),
        ({"privacy": None, "clip": 1}, "go with --privacy"),
        ({"algorithm": "bank"}, "one noisy gradient.*These can: dogd"),
        ({"record": "predictions"}, "shows its row"),
        ({"coverage": 0.9}, "exact errors"),
    ],
)
def test_refusals_name_the_cause(settings, cause):
    with pytest.raises(mpidooco.InputError, match=cause):
        mpidooco.run(**DRIFT | PRIVATE | settings)


def test_an_algorithm_of_ones_own_gets_no_exact_value():
    class Prying(mpidooco.Algorithm):
        def step(self, state, feedback, mix):
            assert feedback.rows() is None
            feedback.suffered(state.x)

    with pytest.raises(mpidooco.InputError, match="one noisy gradient a round"):
        mpidooco.run(**DRIFT, **PRIVATE, algorithm=Prying)
