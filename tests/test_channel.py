"""Separate messages, the inbox, and what is counted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from talkers import Talker

from mpidooco import InputError, testing
from mpidooco.messaging import wire
from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.latency import Latency
from mpidooco.messaging.message import Message, mass, per_neighbour
from mpidooco.messaging.neighbours import Neighbours
from mpidooco.messaging.ragged import Ragged
from mpidooco.messaging.stage import Stage
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World
from mpidooco.settings import NetworkSettings

N = 6
IDS = np.arange(N)


def exchange(graph="ring", *stages, **settings):
    mix = Exchange(make_network(NetworkSettings(graph=graph, **settings), N), World())
    mix.use(stages)
    return mix


@pytest.mark.parametrize("graph", ["ring", "star", "directed-random:0.4"])
def test_each_neighbour_gets_its_own_message_in_one_exchange(graph):
    mix = exchange(graph)
    P, places = mix.network.matrix.toarray(), Neighbours(mix.network, range(N))
    inbox = mix.each(
        who=IDS.astype(np.int8),
        letter=per_neighbour(10 * IDS[:, None] + places.listeners),
        tally=Ragged.of([np.full(i, i, np.uint16) for i in IDS]),
    )
    tallies, size = np.array([*inbox["tally"].rows(), None], object)[:-1].reshape(places.shape), 0
    for i in IDS:
        speakers, live = [j for j in IDS if j != i and P[i, j]], inbox.live[i]
        assert list(inbox["who"][i, live]) == speakers == list(places.speakers[i, live])
        assert list(inbox["letter"][i, live]) == [10 * j + i for j in speakers]
        assert [list(row) for row in tallies[i, live]] == [[j] * j for j in speakers]
        assert_allclose([*inbox.weight[i, live], inbox.own_weight[i]], P[i, [*speakers, i]])
        assert not inbox["letter"][i, ~live].any() and not inbox["tally"].lengths[i, ~live].any()
        size += sum(1 + 8 + 4 + 2 * j for j in speakers)
    assert inbox["who"].dtype == np.int8
    assert mix.count == 1 and list(mix.traffic) == [inbox.live.sum(), size, 0]


def test_the_inbox_keeps_the_latest_message_of_a_link_that_is_down():
    mix, kept = exchange(link_failure=0.5), []
    heard, latest = Neighbours(mix.network, range(N)).heard, np.zeros((N, 2))
    for t in range(1, 12):
        mix.reweigh(weights := mix.network.weights(t))
        latest = np.where(weights[heard] != 0, t, latest)
        kept.append((mix.each(t=np.full(N, t)), latest, weights[heard] != 0))
    for inbox, latest, up in kept:
        assert_array_equal([inbox["t"], inbox.round], [latest, latest])
        assert_array_equal([inbox.live, inbox.fresh], [up, up])
    assert mix.traffic[0] == sum(up.sum() for *_, up in kept) < 11 * 2 * N


def test_a_field_that_began_as_whole_numbers_is_not_cut_to_them():
    mix = exchange()
    mix.each(x=np.zeros(N, int))
    assert (mix.each(x=np.full(N, 0.5))["x"] == 0.5).all()


def test_the_plain_sum_covers_the_links_that_are_up():
    mix, x = exchange("complete", link_failure=0.4), np.random.default_rng(0).normal(size=(N, 3))
    for t in (1, 2, 3):
        P = mix.network.matrix.copy()
        P.data = mix.network.weights(t)
        mix.reweigh(P.data)
        assert_allclose(mix.sum(t * x), ((P.toarray() != 0) & ~np.eye(N, dtype=bool)) @ (t * x))


def test_bytes_come_back_as_the_fields_that_they_were():
    fields = [np.arange(6, dtype=np.int8).reshape(3, 2), Ragged.of([np.ones(2), np.ones(0)]), np.ones((3, 0))]
    payload = wire.pack(fields)
    narrow, ragged, empty = wire.unpack(payload, fields, [3, 2, 3])
    assert len(payload) == 6 + (2 * 4 + 2 * 8) and empty.shape == (3, 0)
    assert_array_equal(narrow, fields[0], strict=True)
    assert [list(row) for row in ragged.rows()] == [[1, 1], []]
    with pytest.raises(ValueError, match="other shapes"):
        wire.unpack(payload + b"0", fields, [3, 2, 3])


class Halves(Stage):
    def send(self, state, fields, turn):
        return {
            name: field._replace(values=field.values.astype(np.float32)) for name, field in fields.items()
        }


def test_accelerated_gossip_passes_through_a_stage_and_is_counted_as_it_travels():
    results, rows = [], np.tile([1.3, 0.1, -0.4], (5, 1))
    for mix in (exchange(), exchange("ring", Halves())):
        z, previous, x, before = np.random.default_rng(0).normal(size=(4, N, 3))
        mix.gossip(z, previous, rows)
        mix.gossip(Message(x=x), Message(x=before), rows)
        results.append((np.array([z, previous, x, before]), mix.count, mix.traffic[1]))
    (exact, *counts), (rounded, *halved) = results
    assert 0 < np.abs(exact - rounded).max() < 1e-6
    assert counts == [10, 10 * 2 * N * 3 * 8] and halved == [10, counts[1] // 2]


def test_a_stage_can_replace_the_weighted_mean():
    class Largest(Stage):
        def aggregate(self, state, name, inbox, turn):
            return inbox[name].max(axis=1)

    assert list(exchange("ring", Largest())(1.0 * IDS)) == [5, 2, 3, 4, 5, 4]


def test_what_cannot_be_averaged_or_be_late_is_refused():
    late, sparse = exchange("ring", Latency.parse("2", 0)), Ragged(IDS, np.ones(N, int))
    for error, cause, call in [
        (ValueError, "only `mix.each`", lambda: exchange().fields(z=per_neighbour(np.ones((N, 2))))),
        (ValueError, r"\[6, 2, ...\]", lambda: exchange().each(z=per_neighbour(np.ones((N, 3))))),
        (InputError, "phi is a mass.*--latency", lambda: late.fields(phi=mass(np.ones(N)))),
        (InputError, "u is ragged.*--latency", lambda: late.each(u=sparse)),
        (InputError, "the limit is", lambda: late.each(x=np.broadcast_to(0.0, (N, 10**8)))),
    ]:
        with pytest.raises(error, match=cause):
            call()


@pytest.mark.parametrize("settings", [{"graph": "star", "link_failure": 0.3}, {"learners": 1}])
def test_an_algorithm_with_separate_messages_passes_the_shared_checks(settings):
    testing.check_algorithm(Talker, rounds=45, **settings)
