"""--graph nearest:K."""

import networkx as nx
import numpy as np
import pytest

import mpidooco
from mpidooco.network.mixing import load_network
from mpidooco.network.nearest import nearest_graph

#: The first two are neighbours across the date line.
PLACES = {"Fiji": (-18, 179), "Samoa": (-14, -172), "Accra": (5, 0), "Lagos": (6, 3), "Perth": (-32, 116)}
LINKS = {("Fiji", "Samoa"), ("Accra", "Lagos"), ("Fiji", "Perth"), ("Lagos", "Perth")}


@pytest.mark.parametrize("neighbours", [1, 3, 100])
def test_it_is_the_nearest_neighbours_and_a_shortest_spanning_tree_of_their_parts(neighbours):
    rng = np.random.default_rng(0)
    places = rng.normal(size=(60, 2)) + 50 * rng.normal(size=(6, 2)).repeat(10, axis=0)
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    near = nx.Graph((i, j) for i in range(60) for j in distances[i].argsort()[1 : neighbours + 1])
    lengths = nx.from_numpy_array(np.where(nx.to_numpy_array(near, range(60)), 1e-9, distances))
    bridges = [
        (i, j) for i, j, length in nx.minimum_spanning_tree(lengths).edges(data="weight") if length > 1e-9
    ]
    near.add_edges_from(bridges)
    assert nx.utils.edges_equal(nearest_graph(places, neighbours).edges, near.edges)


@pytest.mark.parametrize("sites", [1, 2, 9])
def test_sites_at_one_place_are_connected(sites):
    graph = nearest_graph(np.zeros((sites, 2)), 1)
    assert len(graph) == sites and nx.is_connected(graph) and not nx.number_of_selfloops(graph)


def test_coordinates_come_from_the_data_or_a_table_of_sites(tmp_path):
    def links(name, **settings):
        run = mpidooco.run(
            data=data, site="site", target="y", algorithm="dogd", out=tmp_path / name, **settings
        )
        names = sorted(PLACES)
        return {
            tuple(names[k] for k in sorted(link))
            for link in load_network(run.folder / "network.npz").graph().edges
        }

    data, table = tmp_path / "data.csv", tmp_path / "sites.csv"
    rows = [f"{site},{east},{north},{t / 7}" for t in range(20) for site, (north, east) in PLACES.items()]
    data.write_text("\n".join(["site,Lon,Lat,y", *rows]))
    lines = ["station;latitude;longitude", *(f"{site.upper()};{a};{b}" for site, (a, b) in PLACES.items())]
    table.write_text("\n".join(lines))
    assert links("found", graph="nearest:1") == LINKS
    assert links("named", graph="nearest:1", coordinates="lon,lat") == LINKS
    assert links("table", graph="nearest:1", coordinates=table) == LINKS
    table.write_text("\n".join(lines[:-1]))
    assert mpidooco.evaluate(tmp_path / "table")["learners"] == 5
    with pytest.raises(mpidooco.InputError, match="gives no latitude and longitude for Perth"):
        links("short", coordinates=table)
