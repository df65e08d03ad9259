import bz2
import gzip

import networkx as nx
import pytest
from reading import write

import mpidooco
from mpidooco import InputError
from mpidooco.network.graph_files import read_graph
from mpidooco.network.graphs import make_graphs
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
    "a count of the nodes": "3\n0 1\n1 2\n",
    "counts of nodes and edges": "3 2\n1 2\n2 3\n",
    "a header of two like names": "city_a,city_b\nAlta,Bergen\nBergen,Oslo\n",
    "names that could be a header": "node1 node2\nnode2 node3\n",
    "a title, and the weight first": "Links, 2024\nweight,From,To\n1.5,A,B\n2,B,C\n0,A,C\n",
    "an index column": ",source,target\n0,7,8\n1,8,9\n",
    "quoted thousands": 'source,target,weight\nA,B,1.5\nB,C,"1,200.0"\n',
    "decimal commas": "0 1 0,5\n1 2 1\n0 2 0,0\n",
    "letter case": "source;target\nAlta;BERGEN\nbergen ;Oslo\n",
    "weights of 0": "0 0 0\n0 1 0.9\n0 2 0.0\n1 2 0.9\n",
    "a weight of 0 from networkx": "0 1 {}\n1 2 {'weight': 0.05}\n0 2 {'weight': 0}\n",
    "dashes": "a -- b\nb -- c\n",
    "gml on one line": 'Creator "a graph [ editor" ' + " ".join(GML.splitlines()[1:]),
    "utf-16": GML.encode("utf-16"),
    "windows-1252": "Köln,Malmö\nMalmö,Zürich\n".encode("cp1252"),
    "bz2": bz2.compress(b"0 1\n1 2\n"),
    "matrix market": "%%MatrixMarket matrix coordinate pattern symmetric\n% note\n3 3 2\n2 1\n3 2\n",
}


@pytest.mark.parametrize("name", PATHS)
def test_every_spelling_of_a_path_of_three(tmp_path, name):
    graph = read_graph(write(tmp_path / "graph", PATHS[name]))
    assert type(graph) is nx.Graph
    assert nx.to_numpy_array(graph).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


def test_matrix_market_keeps_a_node_without_links(tmp_path):
    text = "%%MatrixMarket matrix coordinate real symmetric\n4 4 2\n2 1 1.0\n3 2 1.0\n"
    assert list(read_graph(write(tmp_path / "graph", text))) == [1, 2, 3, 4]


@pytest.mark.parametrize("write_graph", [nx.write_gml, nx.write_graphml, nx.write_edgelist])
def test_a_stale_name_is_refused_with_its_site(tmp_path, write_graph):
    write_graph(nx.star_graph(["Oslo", "Alta", "Trondheim"]), tmp_path / "graph")
    with pytest.raises(InputError, match=r"no site: 'Trondheim'.*no node: 'Molde'"):
        make_graphs(str(tmp_path / "graph"), 3, sites=["Alta", "Molde", "Oslo"])
    (graph,) = make_graphs(str(tmp_path / "graph"), 3, sites=["alta.csv", "oslo.csv", "trondheim.csv"])
    assert [degree for _, degree in graph.degree] == [1, 2, 1]


def test_one_way_edges_stay(tmp_path):
    assert read_graph(write(tmp_path / "graph", GML.replace("graph [", "graph [ directed 1"))).is_directed()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1\n2\n", "line 2"),
        ("0 1\n1 two\n2 3\n", "line 2"),
        ("0 1 0\n1 0 1\n0 1 0\n", "adjacency matrix"),
        ("0 2 1.5\n2 0 3\n1.5 3 0\n", "adjacency matrix"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0\n", "adjacency matrix"),
        ("source,target,weight\n", "0 nodes"),
        ("1.5,a,b\n2.5,b,c\n", "line 1.*A header can name"),
        ("New York Boston\nBoston Albany\n", "line 1"),
        ("5\n0 1\n1 2\n", "count 5, but lists 3 nodes"),
        ("3 2\n2 1\n1 0\n", "line 1 could be an edge, or count"),
        ("p edge 3 2\ne 1 2\ne 2 3\n", "DIMACS"),
        ("digraph g {\na -> b\n}", "DOT"),
        ('<graphml><graph><node id="a"><graph><node id="b"/></graph></node></graph></graphml>', "nested"),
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
