"""The channel on real ranks, against one process that hosts every learner."""

import time
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mpidooco.messaging.exchange import Exchange
from mpidooco.messaging.message import Message, model
from mpidooco.messaging.ragged import Ragged
from mpidooco.network.mixing import make_network
from mpidooco.parallel.failures import Stalled
from mpidooco.parallel.world import World
from mpidooco.runtime.engine import Engine
from mpidooco.settings import NetworkSettings
from mpidooco.testing import small_experiment

pytestmark = pytest.mark.mpi
CASES = {
    "separate": {"algorithm": "talkers:Talker", "graph": "star", "link_failure": 0.3},
    "directed": {"algorithm": "talkers:Talker", "graph": "directed-random:0.4"},
    "short": {"algorithm": "dogd", "compress": "bits:3", "graph": "star"},
    "short by link": {"algorithm": "dogd", "compress": "top:0.3", "link_failure": 0.3},
    "late": {"algorithm": "dogd", "latency": "random:3", "graph": "complete", "link_failure": 0.2},
}


@pytest.fixture
def world():
    from mpi4py.MPI import COMM_WORLD

    return World(COMM_WORLD.Dup())  # a stalled exchange leaves messages behind


@pytest.mark.parametrize("case", CASES)
def test_placement_changes_no_bit_and_no_count(case, world):
    experiment, results = small_experiment(learners=7, rounds=25, **CASES[case]), []
    for place in (World(), world):
        algorithm = type(experiment.algorithm)(replace(experiment.algorithm.setup, hosted=place.hosted(7)))
        engine = Engine(algorithm, Exchange(experiment.network, place, 60))
        engine.play(engine.read(), 25)
        results.append((place.join(engine.decisions, 7), sum(place.share(engine.mix.traffic))))
    (alone, counted), (spread, summed) = results
    assert_array_equal(spread, alone)
    assert list(summed[:2]) == list(counted[:2]) and counted[2] == 0 < summed[2] <= summed[1]


def test_long_messages_of_varying_length_arrive_whole_and_are_counted(world):
    mix = Exchange(make_network(NetworkSettings(graph="complete"), world.size), world, 60)
    rows = [np.arange(50_000 * rank, dtype=np.int32) for rank in range(world.size)]
    heard = mix.each(row=Ragged.of([rows[world.rank]]))["row"].rows()
    for row, sent in zip(heard, rows[: world.rank] + rows[world.rank + 1 :], strict=True):
        assert_array_equal(row, sent, strict=True)
    assert list(mix.traffic[1:]) == [(world.size - 1) * (4 + rows[world.rank].nbytes)] * 2


def test_a_silent_neighbour_is_named(world):
    mix = Exchange(make_network(NetworkSettings(graph="complete"), world.size), world, 0.05)
    if world.rank:
        with pytest.raises(Stalled) as stall:
            mix.sum(np.ones(1))
        assert 0 in stall.value.ranks
    world.barrier()


def test_named_fields_wait_for_a_late_neighbour(world):
    network, rows, results = make_network(NetworkSettings(), 7), np.tile([1.2, 0.0, -0.2], (3, 1)), []
    for place in (World(), world):
        mix = Exchange(network, place, 60)
        a, b, c, d = (np.sin(np.outer(mix.hosted, np.arange(width))) for width in (2, 5, 2, 5))
        time.sleep(0.05 * (place.rank == 1))
        mix.average(Message(a=model(a, out=c), b=b))
        time.sleep(0.05 * (place.rank == 2))
        mix.gossip(Message(a=a, b=b), Message(a=c, b=d), rows)
        results.append(place.join(np.hstack([a, b, c, d]), 7))
        mix.close()
    assert_array_equal(*results)
