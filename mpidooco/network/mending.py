"""The graph of the learners that are left."""

from collections.abc import Collection

import networkx as nx


def mended(graph: nx.Graph, live: Collection[int]) -> nx.Graph:
    """The links among the live learners and, if that cuts the graph, a ring through the pieces.

    Learners that agree on who is live get the same graph, with no message.
    """
    left = nx.Graph(graph.subgraph(live))
    pieces = sorted(map(sorted, nx.connected_components(left)))
    if len(pieces) > 1:
        left.add_edges_from((pieces[at - 1][-1], piece[0]) for at, piece in enumerate(pieces))
    return left
