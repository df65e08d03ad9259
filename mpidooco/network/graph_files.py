"""Graphs from users' files."""

from pathlib import Path

import networkx as nx


def read_graph(path: Path) -> nx.Graph:
    """A simple graph, or a DiGraph where the file says so. Its nodes, in order, are the learners."""
    return nx.read_gml(path, label="id") if path.suffix == ".gml" else nx.read_edgelist(path)
