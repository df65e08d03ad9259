"""Python objects given as settings become names or files, which can be saved and sent to other ranks."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.plugins import name_of
from mpidooco.settings import PLUGINS


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def name_objects(settings: Mapping[str, Any], world: World, folder: Path) -> dict[str, Any]:
    """The settings with classes named, and with graphs or a matrix written to ``folder`` by rank 0."""
    given = dict(settings)
    for key in PLUGINS:
        if not isinstance(given.get(key), str | None):
            given[key] = name_of(given[key])
    if isinstance(given.get("set"), Mapping):
        given["set"] = {
            key: name_of(value) if callable(value) else value for key, value in given["set"].items()
        }
    if isinstance(graph := given.get("graph"), list | tuple):
        given["graph"] = folder / "graphs"
        paths = [given["graph"] / f"{k}.graphml" for k in range(len(graph))]
        world.from_root(lambda: _write_graphs(list(graph), paths))
    elif graph is not None and not is_path(graph):
        given["graph"] = folder / "graph.graphml"
        world.from_root(lambda: _write_graphs([graph], [given["graph"]]))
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


def _write_graphs(graphs: list[Any], paths: list[Path]) -> None:
    """Each graph without attributes, on the nodes of them all."""
    import networkx as nx  # here, so that the parent of `--ranks` need not load it

    from mpidooco.network.graphs import all_nodes, on_nodes

    if not all(isinstance(graph, nx.Graph) for graph in graphs) or not graphs:
        raise InputError("`graph` must be a name, a file, or one or more networkx graphs")
    nodes = all_nodes(graphs)
    for graph, path in zip(graphs, paths, strict=True):
        path.parent.mkdir(exist_ok=True)
        nx.write_graphml(on_nodes(graph, nodes), path)
