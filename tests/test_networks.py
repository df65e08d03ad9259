import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mpidooco
from mpidooco.errors import InputError
from mpidooco.network import spectrum
from mpidooco.network.directed import contraction
from mpidooco.network.mixing import RULES, load_network, make_network, stated_learners, weigh
from mpidooco.runtime.experiment import NETWORK_FILE
from mpidooco.settings import parse_settings

EDGES = {"ring": 16, "path": 15, "grid": 24, "torus": 32, "hypercube": 32, "complete": 120, "star": 15}


def network(graph=None, learners=None, **settings):
    settings = parse_settings({"graph": graph, "learners": learners} | settings)
    return make_network(settings.network, stated_learners(settings.network))


def matrix_at(net, t):
    return sparse.csr_array((net.weights(t), net.matrix.indices, net.matrix.indptr)).toarray()


def assert_assumption_4(P):
    assert P.min() >= 0
    assert_allclose(P, P.T, atol=1e-15)
    assert_allclose(P.sum(axis=1), 1, atol=1e-12)
    assert np.linalg.eigvalsh(P)[0] > -1e-12


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("family", [*EDGES, "regular:3", "random:0.3"])
def test_every_family_meets_assumption_4(family, rule):
    net = network(family, 16, mixing=rule)
    P = net.matrix.toarray()
    assert_assumption_4(P)
    assert net.sigma2 == pytest.approx(np.linalg.svd(P)[1][1], abs=1e-12) and net.sigma2 < 1
    assert not net.directed and not net.changing and net.balanced
    if family != "random:0.3":
        assert net.graph().number_of_edges() == EDGES.get(family, 24)


@pytest.mark.parametrize("family", [*EDGES, "directed-ring", "ring,star"])
@pytest.mark.parametrize("learners", [1, 2])
def test_the_smallest_graphs_average_exactly(family, learners):
    assert_allclose(matrix_at(network(family, learners), 1), 1 / learners)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"graph": "rign"}, "Did you mean 'ring'"),
        ({"graph": "ring,nothing"}, "unknown graph family or file 'nothing'"),
        ({"graph": "hypercube"}, "power of two"),
        ({"graph": "regular:6"}, "K must be below n"),
        ({"graph": "regular:1"}, "disconnected"),
        ({"graph": "random:2"}, "bad --graph"),
        ({"graph": "complete", "learners": 5000}, "the limit"),
        ({"mixing": "lazy"}, "unknown mixing rule"),
        ({"graph": "directed-ring", "mixing": "metropolis"}, "needs an undirected graph"),
    ],
)
def test_bad_graphs_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        network(**{"learners": 6} | settings)


@pytest.mark.parametrize(
    ("matrix", "graph", "cause"),
    [
        ([[1.5, -0.5], [-0.5, 1.5]], None, "negative"),
        ([[0.5, np.nan], [0.5, 0.5]], None, "not finite"),
        ([[0.6, 0.4], [0.5, 0.5]], None, "not symmetric"),
        ([[0.6, 0.5], [0.5, 0.5]], None, "row 0 sums to 1.1"),
        ([[0.1, 0.9], [0.9, 0.1]], None, "not positive semidefinite"),
        (np.eye(2), None, "disconnected"),
        (np.ones((2, 3)), None, "must be square"),
        (np.ones((3, 3)) / 3, "path", "links 0 and 2"),
        (np.ones((3, 3)) / 3, "ring,path", "a sequence"),
        (np.roll(np.eye(3), 1, 0), "directed-ring", "keeps no weight"),
        (np.roll(np.eye(3), 1, 0) + np.eye(3), "directed-ring", "column 0 sums to 2"),
        ((np.roll(np.eye(3), -1, 0) + np.eye(3)) / 2, "directed-ring", "does not"),
    ],
)
def test_bad_matrices_are_refused(matrix, graph, cause, tmp_path):
    np.save(tmp_path / "P.npy", matrix)
    with pytest.raises(InputError, match=cause):
        network(graph, mixing=tmp_path / "P.npy")


@pytest.mark.parametrize("family", ["ring", "torus", "star", "regular:4"])
def test_the_sparse_spectrum_matches_the_dense_one(family, monkeypatch):
    dense = network(family, 300, mixing="metropolis")
    monkeypatch.setattr(spectrum, "DENSE_LIMIT", 10)
    thin = network(family, 300, mixing="metropolis")
    assert thin.eigenvalues is None
    assert thin.gap == pytest.approx(dense.gap, rel=1e-5)
    assert dense.smallest - 2e-3 <= thin.smallest <= dense.smallest + 1e-12
    assert_assumption_4(network(family, 300).matrix.toarray())


def test_ten_thousand_learners_need_no_dense_matrix(monkeypatch):
    monkeypatch.delattr(np.linalg, "eigvalsh")
    net = network("ring", 10_000, mixing="max-degree", link_failure=0.5)
    assert net.gap == pytest.approx(np.sin(np.pi / 10_000) ** 2 / 2, rel=1e-4)
    assert len(net.weights(7)) == 30_000


def test_a_sender_splits_equally_along_its_arrows():
    net = weigh(nx.DiGraph([(0, 1), (1, 2), (2, 0), (0, 2)]))
    assert_allclose(net.matrix.toarray(), [[1 / 3, 0, 1 / 2], [1 / 3, 1 / 2, 0], [1 / 3, 1 / 2, 1 / 2]])
    assert net.directed and not net.balanced
    assert network("directed-ring", 5).balanced
    assert not weigh(nx.path_graph(4).to_directed()).directed


def test_balanced_weights_keep_to_the_arrows():
    graph = nx.path_graph(40, nx.DiGraph)
    graph.add_edges_from((k, 0) for k in range(1, 40))  # a random walk all but never reaches the far end
    net = weigh(graph, "balanced")
    P = net.matrix.toarray()
    assert net.balanced and P.min() >= 0 and net.gap > 1e-3
    assert_allclose([P.sum(axis=0), P.sum(axis=1)], 1, atol=1e-12)
    assert set(net.graph().edges) == set(graph.edges)


def test_the_estimated_rate_of_a_large_directed_graph():
    matrix = network("directed-random:0.03", 300).matrix
    assert contraction(matrix) == pytest.approx(
        np.sort(abs(np.linalg.eigvals(matrix.toarray())))[-2], rel=0.03
    )


def test_graphs_take_turns_and_only_their_union_is_connected(tmp_path):
    for name, edges in {"2.txt": "0 1\n2 3\n", "10.txt": "2 1\n"}.items():
        (tmp_path / name).write_text(edges)
    net = network(tmp_path)
    assert_allclose(matrix_at(net, 3), np.kron(np.eye(2), np.full((2, 2), 0.5)))
    assert_allclose(matrix_at(net, 4), [[1, 0, 0, 0], [0, 0.5, 0.5, 0], [0, 0.5, 0.5, 0], [0, 0, 0, 1]])
    assert_allclose(matrix_at(network(f"{tmp_path / '10.txt'},{tmp_path / '2.txt'}"), 1), matrix_at(net, 2))
    with pytest.raises(InputError, match=r"union .* disconnected"):
        network(f"{tmp_path / '2.txt'},{tmp_path / '2.txt'}")


def test_a_list_of_graphs_matches_nodes_by_name():
    graphs = [nx.Graph([("b", "c")]), nx.Graph([("b", "a")])]
    run = mpidooco.run(problem="drifting-regression", algorithm="dogd", graph=graphs, rounds=4)
    net = load_network(run.folder / NETWORK_FILE)
    assert_allclose(matrix_at(net, 1), [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]])
    assert_allclose(matrix_at(net, 2), [[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])


@pytest.mark.parametrize("graph", ["grid", "ring,star", "directed-random:0.3", "directed-ring,path"])
def test_links_fail_at_the_stated_rate_and_weight_is_kept(graph, tmp_path):
    whole, net = network(graph, 12, seed=3), network(graph, 12, link_failure=0.3, seed=3)
    net.save(tmp_path / "saved.npz")
    saved, rounds = load_network(tmp_path / "saved.npz"), range(1, 1500, 3)
    matrices = np.array([matrix_at(net, t) for t in rounds])
    assert_array_equal(matrices[::-1], [matrix_at(saved, t) for t in reversed(rounds)])
    assert (saved.directed, saved.balanced, saved.sigma2) == (net.directed, not net.directed, net.sigma2)
    assert_allclose(matrices.sum(axis=1), 1, atol=1e-12)
    links = np.array([matrix_at(whole, t) for t in rounds]) * (1 - np.eye(12)) > 0
    assert (matrices[links] == 0).mean() == pytest.approx(0.3, abs=0.02)
    if not net.directed:
        for P in matrices[:20]:
            assert_assumption_4(P)


@pytest.mark.parametrize("n", [1, 2, 3, 8])
def test_the_default_ring_is_the_ring_of_networkx(n):
    quick, usual = network("ring", n), network("Ring", n)
    assert np.array_equal(quick.matrix.toarray(), usual.matrix.toarray()) and quick.sigma2 == usual.sigma2
    assert quick.matrix.nnz == usual.matrix.nnz
