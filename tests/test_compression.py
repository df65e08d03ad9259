import numpy as np
import pytest
from numpy.testing import assert_allclose

import mpidooco
from mpidooco import testing
from mpidooco.messaging.channel import make_stages
from mpidooco.messaging.compressors import HALVES, Quantiser, Top
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.message import per_neighbour, statistic
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World
from mpidooco.settings import parse_settings

N = 6


def exchange(**given):
    settings = parse_settings(given)
    mix = Exchange(make_network(settings.network, N), World())
    mix.use(make_stages(settings, mix.network.learners))
    return mix


@pytest.mark.parametrize("width", [1, 7, 64, 300])
@pytest.mark.parametrize("compressor", [HALVES, *map(Quantiser, (1, 2, 3, 8)), Top(0.1), Top(1.0)], ids=str)
def test_a_code_leaves_less_than_the_vector_in_any_units(compressor, width):
    vectors = (
        np.random.default_rng(0).standard_t(1, (3, 2, width)) * np.array([1e-20, 1, 1e20])[:, None, None]
    )
    left = vectors - compressor.decode(compressor.encode(vectors), width)
    assert (np.linalg.norm(left, axis=-1) < np.linalg.norm(vectors, axis=-1)).all()
    assert not compressor.decode(compressor.encode(0 * vectors), width).any()


def test_the_codes_are_what_they_say():
    x = np.array([[-7.02, 0.4, 2.6, 0.0, 6.0]])
    for compressor, decoded, size in [
        (Quantiser(4), [-7, 0, 3, 0, 6], 3 + 2),
        (Quantiser(1), 3.203125 * np.array([-1, 1, 1, -1, 1]), 1 + 2),
        (Top(0.4), [-7, 0, 0, 0, 6], 2 * (1 + 2)),
    ]:
        parts = compressor.encode(x)
        assert_allclose(compressor.decode(parts, 5)[0], decoded, rtol=2**-7)
        assert sum(part.nbytes for part in parts) == size


def test_gossip_follows_the_choco_step():
    mix, top = exchange(compress="top:0.2"), Top(0.2)
    P, z = mix.network.matrix.toarray(), np.random.default_rng(0).normal(size=(N, 10))
    ours, copies = z, np.zeros_like(z)
    for _ in range(20):
        copies = copies + top.decode(top.encode(z - copies), 10)
        z, ours = z + 0.4 * (P @ copies - copies), mix(ours)
        assert_allclose(ours, z, rtol=0, atol=1e-9)


@pytest.mark.parametrize("compress", ["bits:1", "bits:4", "top:0.1"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"graph": "star", "link_failure": 0.3},
        {"graph": "directed-ring", "mixing": "balanced"},
        {"latency": 3},
    ],
)
def test_learners_come_to_agree(compress, settings):
    mix, first = exchange(compress=compress, **settings), np.random.default_rng(0).standard_t(2, (N, 20))
    z = first
    for t in range(1, 151):
        if mix.network.changing:
            mix.reweigh(mix.network.weights(t))
        z = mix(z)
    assert z.std(axis=0).mean() < 0.3 * first.std(axis=0).mean()
    if not settings.keys() & {"latency", "mixing"}:
        assert_allclose(z.mean(axis=0), first.mean(axis=0), atol=1e-12)


def test_statistics_stay_accurate_and_positive_and_whole_numbers_exact():
    mix, rng = exchange(compress="bits:1"), np.random.default_rng(0)
    P = mix.network.matrix.toarray()
    for size in (1e9, 1e-9, 0.0, 1e12):
        sums = size * rng.uniform(1, 2, (N, 3))
        mean = mix.fields(sums=statistic(sums)).sums
        assert mean.min() >= 0
    assert_allclose(mean, P @ sums, rtol=2**-7)
    assert_allclose(mix.fields(kept=statistic(sums, exact=True)).kept, P @ sums, rtol=1e-14)
    letters, counts = rng.normal(size=(N, 2, 1)), 1000 * np.arange(N)
    inbox, exact = (m.each(z=per_neighbour(letters), n=counts) for m in (mix, exchange()))
    assert_allclose(inbox["z"], exact["z"], rtol=2**-7)
    assert (inbox["n"] == exact["n"]).all()


@pytest.mark.parametrize("latency", [0, 3])
def test_exact_and_wide_statistics_are_averaged_whole_and_together_ever_more_seldom(latency):
    mix, rng = exchange(compress="bits:8", latency=latency), np.random.default_rng(0)
    P, sent = mix.network.matrix.toarray(), rng.normal(size=(80, 2, N, 32))
    due = [0, 1, 2, 3, 5, 7, 10, 14, 19, 26, 35, 47, 59, 71]  # ever rarer, up to one in 12
    for t, (a, b) in enumerate(sent):
        mean = mix.fields(a=statistic(a[:, :5], exact=True), b=statistic(b))
        averaged = np.diag(P)[:, None] * sent[t] + (P - np.diag(np.diag(P))) @ sent[t - latency]
        wanted = averaged if t - latency in due else sent[t]
        assert_allclose(np.hstack([mean.a, mean.b]), np.hstack([wanted[0, :, :5], wanted[1]]), atol=1e-14)
    assert mix.traffic[1] == len(due) * 2 * N * 37 * 8


def test_four_bits_send_twelve_times_fewer_bytes_for_the_same_loss():
    settings = {
        "problem": "drifting-regression",
        "algorithm": "dogd",
        "rounds": 500,
        "set": {"dimension": 64},
    }
    exact, short = (mpidooco.run(**settings, compress=code).summary for code in (None, "bits:4"))
    assert short["bytes_sent"] == 500 * 16 * (64 // 2 + 2 + 4 * 2) < exact["bytes_sent"] / 12
    assert short["mean_loss"] == pytest.approx(exact["mean_loss"], rel=0.02)


@pytest.mark.parametrize(
    "settings",
    [{"compress": "bits:3", "link_failure": 0.3}, {"compress": "top:0.3", "latency": "random:2"}],
)
def test_it_resumes_and_does_not_depend_on_placement(settings):
    testing.check_algorithm("dogd", rounds=45, **settings)


def test_one_learner_and_an_algorithm_that_needs_exact_mixing():
    testing.check_algorithm("dogd", rounds=10, learners=1, compress="top:0.5")
    with pytest.raises(mpidooco.InputError, match="exact linear mixing, and --compress"):
        mpidooco.run(problem="drifting-regression", algorithm="reduction", compress="bits:8")


@pytest.mark.parametrize("text", ["4", "bits:0", "bits:9", "top:0", "top:10", "top:nan"])
def test_a_bad_code_is_named(text):
    with pytest.raises(mpidooco.InputError, match="--compress takes bits:B"):
        mpidooco.run(problem="drifting-regression", compress=text)


def test_the_default_loses_little_at_four_bits_and_stays_stable_at_one():
    settings = {"problem": "drifting-regression", "rounds": 320, "set": {"dimension": 64}}
    exact, four, one = (
        mpidooco.run(**settings, compress=code).summary for code in (None, "bits:4", "bits:1")
    )
    assert four["algorithm"] == "bank" and four["bytes_sent"] < exact["bytes_sent"] / 12
    assert four["mean_loss"] < 1.15 * exact["mean_loss"] and one["mean_loss"] < 2 * exact["mean_loss"]
