"""The nearest-neighbour graph of some places, made connected by the shortest links that it lacks."""

import networkx as nx
import numpy as np

from mpidooco.arrays import Array


def nearest_graph(places: Array, neighbours: int) -> nx.Graph:
    """Each of ``places[n, axes]`` is linked to that many nearest others. Then each part is to the nearest."""
    from scipy.spatial import KDTree

    n, graph = len(places), nx.empty_graph(len(places))
    found = KDTree(places).query(places, list(range(1, min(neighbours + 1, n) + 1)))[1]
    for site, row in enumerate(found.tolist()):
        graph.add_edges_from(
            (site, other) for other in [other for other in row if other != site][:neighbours]
        )
    while len(parts := [sorted(part) for part in nx.connected_components(graph)]) > 1:
        labels, distances, nearest = np.empty(n, int), np.full(n, np.inf), np.empty(n, int)
        for label, part in enumerate(parts):
            labels[part] = label
        # Two parts differ in some bit of their labels, so these searches cover every site of another part.
        for bit in range((len(parts) - 1).bit_length()):
            sides = [np.flatnonzero((labels >> bit) % 2 == side) for side in (0, 1)]
            for own, others in (sides, sides[::-1]):
                distance, other = KDTree(places[others]).query(places[own])
                closer = distance < distances[own]
                distances[own[closer]], nearest[own[closer]] = distance[closer], others[other[closer]]
        ends = [part[distances[part].argmin()] for part in parts]
        graph.add_edges_from((site, int(nearest[site])) for site in ends)
    return graph


def on_sphere(latitudes: Array, longitudes: Array) -> Array:
    """Points whose distances are in the order of those along the Earth, for degrees."""
    north, east = np.radians(latitudes), np.radians(longitudes)
    return np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
