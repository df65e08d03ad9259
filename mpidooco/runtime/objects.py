"""Python objects given as settings become names or files, which can be saved and sent to other ranks."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from mpidooco.network.world import World
from mpidooco.plugins import name_of

PLUGINS = ("problem", "loss", "domain", "algorithm")


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def name_objects(settings: Mapping[str, Any], world: World, folder: Path) -> dict[str, Any]:
    """The settings with classes named, and with a graph or a matrix written to ``folder`` by rank 0."""
    given = dict(settings)
    for key in PLUGINS:
        if not isinstance(given.get(key), str | None):
            given[key] = name_of(given[key])
    if isinstance(given.get("set"), Mapping):
        given["set"] = {
            key: name_of(value) if callable(value) else value for key, value in given["set"].items()
        }
    if isinstance(graph := given.get("graph"), nx.Graph):
        given["graph"] = folder / "graph.graphml"
        world.from_root(lambda: nx.write_graphml(_numbered(graph), given["graph"]))
    if (matrix := given.get("mixing")) is not None and not is_path(matrix):
        given["mixing"] = folder / "mixing.npy"
        dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        world.from_root(lambda: np.save(given["mixing"], np.asarray(dense, dtype=float)))
    return given


@contextmanager
def adopt_objects(settings: Mapping[str, Any], world: World) -> Iterator[dict[str, Any]]:
    """:func:`name_objects` where there is no run folder: the files last as long as the context."""
    with tempfile.TemporaryDirectory() as folder:
        yield name_objects(settings, world, Path(folder))


def _numbered(graph: nx.Graph) -> nx.Graph:
    """The graph without attributes, with its nodes numbered in order."""
    plain = nx.empty_graph(len(graph), nx.DiGraph if graph.is_directed() else nx.Graph)
    plain.add_edges_from(nx.convert_node_labels_to_integers(graph).edges())
    return plain
