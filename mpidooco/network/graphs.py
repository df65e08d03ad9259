"""The graphs of ``--graph``. networkx is slow to import, so this module is imported only where it is used."""

import math
import os
from collections.abc import Callable, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any

import networkx as nx

from mpidooco.arrays import Array
from mpidooco.errors import InputError, unknown
from mpidooco.network.graph_files import by_name, on_nodes, read_graph
from mpidooco.network.graph_names import FAMILIES, is_family, members
from mpidooco.network.nearest import nearest_graph
from mpidooco.ordering import natural_order
from mpidooco.text import category_key, fold

MAX_EDGES = 5_000_000
_DRAWS = 100


def make_graphs(
    spec: str, learners: int | None, seed: int = 0, sites: Sequence[str] = (), places: Array | None = None
) -> list[nx.Graph]:
    """One graph, or a sequence with a connected union. The nodes of each, in order, are the learners."""
    parts = members(spec)
    files = {part: _read(part) for part in parts if not is_family(part)}
    nodes = _in_site_order(list(files.values()), sites) if files else list(range(learners or 0))
    if learners not in (None, len(nodes)):
        raise InputError(f"the graph {spec} has {len(nodes)} nodes, but there are {learners} learners")
    graphs, edges = [], 0
    for place, part in enumerate(parts):
        graphs.append(files[part] if part in files else _family(part, len(nodes), seed + place, places))
        edges += graphs[-1].number_of_edges() + len(nodes) * (place > 0)
        _limit_edges(edges)
    if files or len(graphs) > 1:
        graphs = [
            on_nodes(graph, nodes) if part in files else on_nodes(_renamed(graph, nodes), nodes)
            for part, graph in zip(parts, graphs, strict=True)
        ]
    if files:
        directed = len(graphs) > 1 and any(graph.is_directed() for graph in graphs)
        union = nx.compose_all([graph.to_directed() if directed else graph for graph in graphs])
        require_connected(
            union, f"the graph {spec}" if len(graphs) == 1 else f"the union of the graphs {spec}"
        )
    return graphs


def _in_site_order(graphs: list[nx.Graph], sites: Sequence[str]) -> list[Any]:
    """The node of each learner: by name or label where those are the sites or 0 to n - 1, else in order.

    Names that match only some of the sites are a mistake, which would move every node.
    """
    nodes, labels = all_nodes(graphs), nx.get_node_attributes(graphs[0], "label")
    numbers = [str(k) for k in range(len(nodes) + 1)]
    namings = [{str(node): node for node in nodes}, {str(label): node for node, label in labels.items()}]
    spellings = [sites, [site.partition(".")[0] for site in sites]]  # a site may be a file
    partly = None
    for wanted in (*spellings, numbers[:-1]):
        for key, naming in product((category_key, fold), namings):
            names, named = [key(name) for name in wanted], {key(name): node for name, node in naming.items()}
            matches = len(names) == len(named) == len(nodes) and set(names) == named.keys()
            if matches and (wanted in spellings or not partly):
                return [named[name] for name in names]
            # Nodes that only count, from 0 or beside sites that count from 0, are not meant as names.
            counted = named.keys() == set(numbers[:-1]) or (
                names == numbers[:-1] and named.keys() == set(numbers[1:])
            )
            if wanted in spellings and not counted and named.keys() & names:
                unmatched = named.keys() - names
                strays = [name for name in naming if key(name) in unmatched]
                partly = partly or (strays, [name for name in wanted if key(name) not in named])
    if partly:
        extra, absent = (", ".join(map(repr, names[:6])) or "none" for names in partly)
        raise InputError(
            f"the graph's nodes match only some of the sites. Nodes that are no site: {extra}. "
            f"Sites that are no node: {absent}"
        )
    return nodes


def all_nodes(graphs: list[nx.Graph]) -> list[Any]:
    """The nodes in the first graph's order; in the order of their names, if that graph lacks some."""
    named = by_name(chain(*graphs))
    return list(graphs[0]) if len(named) <= len(graphs[0]) else sorted(named.values(), key=natural_order)


def require_connected(graph: nx.Graph, what: str) -> None:
    directed = graph.is_directed()
    parts = list((nx.strongly_connected_components if directed else nx.connected_components)(graph))
    if len(parts) != 1:
        header = len(parts) == 2 and any(len(part) == 2 and str in map(type, part) for part in parts)
        examples = " and ".join(repr(min(part, key=str)) for part in parts[:2])
        raise InputError(
            f"{what} is disconnected{' along its arrows' if directed else ''}: "
            f"it has {len(parts)} parts, and nodes {examples} are in different ones"
            + ". If a header was taken for an edge, name its columns source and target"
            * header
        )


def _read(spec: str) -> nx.Graph:
    if not os.path.isfile(spec):
        raise unknown("graph family or file", spec, FAMILIES)
    return read_graph(Path(spec))


def _renamed(graph: nx.Graph, nodes: list[Any]) -> nx.Graph:
    return nx.relabel_nodes(graph, dict(zip(graph, nodes, strict=True)))


def _family(spec: str, n: int, seed: int, places: Array | None) -> nx.Graph:
    match spec.lower().split(":"):
        case ["ring"]:
            return nx.cycle_graph(n) if n > 2 else nx.path_graph(n)
        case ["path"]:
            return nx.path_graph(n)
        case ["star"]:
            return nx.star_graph(n - 1)
        case ["grid" | "torus" as name]:  # as near to square as n allows
            rows = max(k for k in range(1, math.isqrt(n) + 1) if n % k == 0)
            return nx.grid_2d_graph(rows, n // rows, periodic=name == "torus")
        case ["hypercube"]:
            if n & (n - 1):
                raise InputError(f"a hypercube needs a power of two learners, not {n}")
            return nx.hypercube_graph(n.bit_length() - 1) if n > 1 else nx.path_graph(1)
        case ["complete"]:
            _limit_edges(n * (n - 1) / 2)
            return nx.complete_graph(n)
        case ["regular", text] if text.isdecimal():
            degree = int(text)
            if degree >= n or n * degree % 2:
                raise InputError(f"no {degree}-regular graph has {n} nodes: K must be below n, and K n even")
            _limit_edges(n * degree / 2)
            return _connected_draw(spec, lambda key: nx.random_regular_graph(degree, n, key), seed)
        case ["random" | "directed-random" as name, text] if 0 < _number(text) <= 1:
            p, directed = float(text), name != "random"
            _limit_edges(p * n * (n - 1) / (1 if directed else 2))
            return _connected_draw(spec, lambda key: nx.fast_gnp_random_graph(n, p, key, directed), seed)
        case ["nearest", text] if text.isdecimal() and int(text):
            if places is None:
                raise InputError(f"the graph {spec} needs the sites' coordinates, from --data and --site")
            _limit_edges(n * min(int(text), n) / 2)
            return nearest_graph(places, int(text))
        case ["directed-ring"]:
            return nx.cycle_graph(n, nx.DiGraph) if n > 2 else nx.path_graph(n)
    raise InputError(f"bad --graph {spec!r}: use {', '.join(FAMILIES)} (K whole, 0 < P <= 1) or a file")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _limit_edges(edges: float) -> None:
    if edges > MAX_EDGES:
        raise InputError(f"the graph would have {edges:,.0f} edges; the limit is {MAX_EDGES:,}")


def _connected_draw(spec: str, draw: Callable[[int], nx.Graph], seed: int) -> nx.Graph:
    for attempt in range(_DRAWS):
        graph = draw(seed * _DRAWS + attempt)
        if (nx.is_strongly_connected if graph.is_directed() else nx.is_connected)(graph):
            return graph
    raise InputError(f"the graph {spec} on {len(graph)} learners was disconnected in all of {_DRAWS} draws")
