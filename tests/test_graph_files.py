import gzip

import networkx as nx
import pytest
from reading import write

import mpidooco
from mpidooco import InputError
from mpidooco.network.graph_files import read_graph
from mpidooco.network.mixing import load_network

GML = """# a comment
graph [
  node [ id 0 label "Köln" ] node [ id 1 label "None" ] node [ id 2 label "None" ]
  edge [ source 0 target 1 ] edge [ source 1 target 0 ] edge [ source 2 target 2 ] edge [ source 1 target 2 ]
]"""
PATHS = {
    "gml": GML,
    "gzipped gml": gzip.compress(GML.encode()),
    "graphml": "\n".join(nx.generate_graphml(nx.MultiGraph([(0, 1), (0, 1), (1, 1), (1, 2)]))),
    "graphml with arrows both ways": "\n".join(nx.generate_graphml(nx.path_graph(3).to_directed())),
    "snap": "# Nodes: 3\n# FromNodeId\tToNodeId\n10\t9\n9\t2\n9\t10\n2\t2\n",
    "networkx": "0 1 {'weight': 2, 'kind': 'a'}\n1 2 {}\n",
    "csv with a header": "\ufeffSource,Target,Weight\r\nnew york,oslo,1.5\r\n,,\r\noslo,rome,2\r\n",
    "names": "node10 node9 # slow\nnode9 node2\n",
    "numpy": "0.000000000000000000e+00 1.000000000000000000e+00\n1.0 2.0\n",
    "matrix market": "%%MatrixMarket matrix coordinate pattern symmetric\n% note\n3 3 2\n2 1\n3 2\n",
}


@pytest.mark.parametrize("name", PATHS)
def test_every_spelling_of_a_path_of_three(tmp_path, name):
    graph = read_graph(write(tmp_path / "graph", PATHS[name]))
    assert type(graph) is nx.Graph
    assert nx.to_numpy_array(graph).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


def test_one_way_edges_stay(tmp_path):
    assert read_graph(write(tmp_path / "graph", GML.replace("graph [", "graph [ directed 1"))).is_directed()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1\n2\n", "line 2"),
        ("0 1\n1 two\n2 3\n", "line 2"),
        ("0 1 0\n1 0 1\n0 1 0\n", "adjacency matrix"),
        ("# nothing\n", "0 nodes"),
        (GML[:-30], "cannot read the graph"),
        ("graph [ node 5 ]", "cannot read the graph"),
        ("<graphml><graph>", "cannot read the graph"),
    ],
)
def test_a_bad_graph_file_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_graph(write(tmp_path / "graph", text))


def test_nodes_are_matched_to_sites_and_to_learners_by_name(tmp_path):
    def hub(**settings):
        run = mpidooco.run(rounds=3, algorithm="dogd", **settings)
        return load_network(run.folder / "network.npz").matrix.count_nonzero(axis=1).argmax()

    (tmp_path / "rows.csv").write_text(
        "site,x,y\n" + "".join(f"{s},{k},{k / 3}\n" for k in range(9) for s in "abc")
    )
    table = {"data": tmp_path / "rows.csv", "target": "y", "site": "site"}
    nx.write_gml(nx.star_graph("CAB"), tmp_path / "star.gml")
    assert hub(graph=tmp_path / "star.gml", **table) == hub(graph=nx.star_graph("cab"), **table) == 2
    assert hub(graph=nx.star_graph([1, 2, 0]), problem="drifting-regression") == 1
