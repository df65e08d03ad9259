"""Named fields, and calls that are prepared once for a state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mpidooco.arrays import State, per_state
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.message import Message, mass, model, statistic
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World
from mpidooco.settings import NetworkSettings

N = 5
SHAPES = {"x": (N, 3), "experts": (N, 2, 9), "nothing": (N, 0), "weight": (N,)}


@pytest.fixture
def mix():
    return Exchange(make_network(NetworkSettings(), N), World())


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(size=shape) for name, shape in SHAPES.items()}


def mean(mix, values):
    return np.tensordot(mix.network.matrix.toarray(), values, 1)


def test_a_result_is_the_callers_to_keep(mix):
    sent = [*arrays(0).values(), *arrays(1).values()]
    for values, kept in zip(sent, [mix(values) for values in sent], strict=True):
        assert_allclose(kept, mean(mix, values))


def test_named_fields_share_one_exchange(mix):
    sent = arrays()
    mixed = mix.fields(**sent | {"weight": mass(sent["weight"])})
    for name, values in sent.items():
        assert_allclose(getattr(mixed, name), mean(mix, values))
    assert mix.count == 1 and list(mix.traffic) == [2 * N, 2 * N * 8 * 22, 0]


def test_a_message_is_averaged_in_place_or_into_a_second_array(mix):
    sent, own, out = arrays(), arrays(), np.zeros(SHAPES["x"])
    mix.average(Message(**own | {"x": model(own["x"], out), "weight": statistic(own["weight"])}))
    assert_array_equal(own["x"], sent["x"])
    for name, values in (own | {"x": out}).items():
        assert_allclose(values, mean(mix, sent[name]))
    assert mix.count == 1 and list(mix.traffic) == [2 * N, 2 * N * 8 * 22, 0]


def test_gossip_on_named_fields_follows_the_recursion(mix):
    z, previous, rows = arrays(0), arrays(1), np.random.default_rng(2).normal(size=(4, 3))
    mix.gossip(Message(**z), Message(**previous), rows)
    for name in SHAPES:
        now, before = arrays(0)[name], arrays(1)[name]
        for a, b, c in rows:
            now, before = a * mean(mix, now) + b * now + c * before, now
        assert_allclose([z[name], previous[name]], [now, before])
    assert mix.count == 4


def test_arrays_that_a_kernel_would_misread_are_refused(mix):
    x = np.zeros((N, 4))
    for cause, call in [
        ("C-contiguous", lambda: Message(x=x[:, :2])),
        ("float64", lambda: Message(x=x.astype(np.float32))),
        ("one shape", lambda: Message(x=model(x, np.zeros((N, 3))))),
        ("overlap", lambda: Message(x=x, y=model(x.copy(), x))),
        ("one row for each", lambda: mix.average(Message(x=x[1:]))),
        ("one row for each", lambda: mix(x[1:])),
        ("`previous`", lambda: mix.gossip(Message(x=x), Message(x=np.zeros((N, 3))), np.ones((1, 3)))),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_what_is_made_for_a_state_follows_its_arrays():
    made = per_state(lambda state: [state.x, state.n], "x", n=np.int32)
    state = State(x=np.zeros((2, 2)), n=np.zeros(2), t=0)
    first = made(state)
    state.t, state.x[:] = 1, 5
    assert made(state) is first and first[0] is state.x and first[1].dtype == np.int32

    state.x = theirs = np.arange(4).reshape(2, 2).T
    x, _ = made(state)
    assert x is state.x and x.flags.c_contiguous and x.dtype == float and (x == theirs).all()

    other = State(x=np.ones((2, 2)), n=np.ones(2))
    assert made(other)[0] is other.x
