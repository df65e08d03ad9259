"""The graph families of ``--graph``."""

import math
from collections.abc import Callable
from pathlib import Path

import networkx as nx

from mpidooco.errors import InputError, unknown
from mpidooco.network.graph_files import read_graph

MAX_EDGES = 5_000_000
FAMILIES = ("ring", "path", "grid", "torus", "hypercube", "complete", "star", "regular:K", "random:P")
_DRAWS = 100


def is_family(spec: str) -> bool:
    return spec.partition(":")[0].lower() in {family.partition(":")[0] for family in FAMILIES}


def make_graph(spec: str, learners: int | None, seed: int = 0) -> nx.Graph:
    """A connected graph whose nodes, in order, are the learners. A file says how many there are."""
    if is_family(spec):
        assert learners is not None
        return _family(spec, learners, seed)
    if not Path(spec).is_file():
        raise unknown("graph family or file", spec, FAMILIES)
    graph = read_graph(Path(spec))
    if learners not in (None, len(graph)):
        raise InputError(f"the graph {spec} has {len(graph)} nodes, but there are {learners} learners")
    require_connected(graph, f"the graph {spec}")
    return graph


def require_connected(graph: nx.Graph, what: str) -> None:
    components = nx.strongly_connected_components if graph.is_directed() else nx.connected_components
    parts = list(components(graph))
    if len(parts) != 1:
        examples = " and ".join(repr(min(part, key=str)) for part in parts[:2])
        raise InputError(
            f"{what} is disconnected: it has {len(parts)} parts, and nodes {examples} are in different ones"
        )


def _family(spec: str, n: int, seed: int) -> nx.Graph:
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
        case ["random", text] if 0 < _number(text) <= 1:
            _limit_edges(float(text) * n * (n - 1) / 2)
            return _connected_draw(spec, lambda key: nx.fast_gnp_random_graph(n, float(text), key), seed)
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
        if nx.is_connected(graph):
            return graph
    raise InputError(f"the graph {spec} on {len(graph)} learners was disconnected in all of {_DRAWS} draws")
