import numpy as np
import pytest
from arena import network

from mpidooco.network import schedules

GRAPHS = [("ring", 1), ("ring", 2), ("ring", 64), ("path", 9), ("grid", 64), ("star", 12), ("regular:4", 64)]


def shrinkage(net, rows):
    """The most that the schedule leaves of any disagreement, with its rounding errors."""
    polynomial = schedules.apply_schedule(rows, net.matrix.dot, np.eye(net.learners))
    return np.linalg.norm(polynomial - 1 / net.learners, 2)


@pytest.mark.parametrize("rounds", [1, 10**4, 10**6])
@pytest.mark.parametrize(("graph", "learners"), GRAPHS)
def test_every_schedule_offered_is_certified_and_the_shortest_is_taken(graph, learners, rounds):
    net = network(graph, learners)
    offered = schedules.gossip_schedules(net, rounds)
    for rows in offered.values():
        assert shrinkage(net, rows) <= schedules.tolerance(net, rounds)
        assert rows[0, 2] == 0
    assert len(schedules.shortest_certified(net, rounds)[1]) == min(map(len, offered.values()))


@pytest.mark.parametrize(
    ("graph", "learners", "lengths"),
    [("ring", 16, [209, 29, 8]), ("ring", 64, [878, 123, 32]), ("hypercube", 16, [82, 11, 4])],
)
def test_lengths(graph, learners, lengths):
    assert [
        len(rows) for rows in schedules.gossip_schedules(network(graph, learners), 10**4).values()
    ] == lengths


def test_chebyshev_takes_no_step_more_than_it_needs():
    net = network("ring", 64)
    shorter = schedules.chebyshev_schedule(
        net.smallest, net.sigma2, schedules.chebyshev_steps(net, 10**4) - 1
    )
    assert shrinkage(net, shorter) > schedules.tolerance(net, 10**4)


def test_verification_rejects_the_same_roots_in_ascending_order():
    net = network("ring", 64)
    rows = schedules.finite_time_schedule(net, 10**4)
    assert not schedules.is_certified(net, rows[rows[:, 0].argsort()], 10**4)


def test_a_large_graph_needs_only_the_ends_of_its_spectrum():
    net = network("torus", 1600)
    name, rows = schedules.shortest_certified(net, 1000)
    z = np.random.default_rng(0).normal(size=1600)
    left = schedules.apply_schedule(rows, net.matrix.dot, z) - z.mean()
    assert net.eigenvalues is None and name == "chebyshev"
    assert np.linalg.norm(left) <= schedules.tolerance(net, 1000) * np.linalg.norm(z)


def test_too_few_steps_still_average_nearby_learners():
    net = network("ring", 200)
    gains = schedules.apply_schedule(schedules.rough_schedule(net, 10), net.eigenvalues.__mul__, np.ones(200))
    assert gains[-1] == pytest.approx(1) and gains.min() > -0.031 and np.mean(gains**2) < 0.1
