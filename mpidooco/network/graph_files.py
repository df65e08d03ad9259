"""Graphs from users' files: GML, GraphML and edge lists, compressed or not, recognised by their content."""

import csv
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from mpidooco.errors import InputError
from mpidooco.network.edge_lists import parse_edge_list
from mpidooco.settings import MAX_LEARNERS
from mpidooco.text import category_key, open_text

MAX_CHARACTERS = 2**28

_GML = re.compile(r'"[^"]*+"|#.*+|(\bgraph\s*+\[)')  # outside strings and comments
_OTHER_FORMATS = {
    "Pajek": r"(?im)^\*(vertices|edges|arcs)\b",
    "DIMACS": r"(?m)^p +[a-z]+ +\d+ +\d+",
    "DOT": r"(?im)^(strict +)?(di)?graph\b[^\n{,;\t]*+\s*+\{",
    "JSON": r"\A\s*+[\[{]",
}


def read_graph(path: Path) -> nx.Graph:
    """A simple graph, or a DiGraph where the file has one-way edges.

    Self-loops, parallel edges, edges of weight 0 and all attributes but labels are dropped. GML and GraphML
    keep the order of their nodes; those of an edge list are sorted by number or name.
    """
    with open_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    try:
        given = _parse(text)
    except (ParseError, nx.NetworkXError, csv.Error, ValueError) as error:
        raise InputError(f"cannot read the graph {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, RecursionError) as error:  # networkx, on a malformed file
        raise InputError(f"cannot read the graph {path}: it is malformed ({error!r})") from None
    if not 0 < len(given) <= MAX_LEARNERS:
        raise InputError(f"the graph {path} has {len(given):,} nodes; it needs 1 to {MAX_LEARNERS:,}")
    graph = on_nodes(given, list(by_name(given).values()))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    nx.set_node_attributes(graph, nx.get_node_attributes(given, "label"), "label")
    both_ways = graph.is_directed() and all(graph.has_edge(v, u) for u, v in graph.edges())
    return nx.Graph(graph) if both_ways else graph


def by_name(nodes: Any) -> dict[str, Any]:
    """The first node of each name. Names match as categories do."""
    named: dict[str, Any] = {}
    for node in nodes:
        named.setdefault(category_key(str(node)), node)
    return named


def on_nodes(graph: nx.Graph, nodes: list[Any]) -> nx.Graph:
    """The graph's links, without attributes, on these nodes in this order. A weight of 0 is no link."""
    named = by_name(nodes)
    same = {node: named[category_key(str(node))] for node in graph}
    plain = nx.empty_graph(nodes, nx.DiGraph if graph.is_directed() else nx.Graph)
    plain.add_edges_from(
        (same[u], same[v])
        for u, v, weight in graph.edges(data="weight")
        if weight is None or not re.fullmatch(r"[-+]?0*[.,]?0+\.?([eE].*)?", str(weight))
    )
    return plain


def _parse(text: str) -> nx.Graph:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it is past the limit of {MAX_CHARACTERS >> 20} MB")
    if "\0" in text:
        raise ValueError("it is not text. Save it as GML, GraphML or CSV")
    if text.lstrip().startswith("<"):
        if len(re.findall(r"<(?:\w+:)?graph[\s>]", re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", text))) > 1:
            raise ValueError("it has several graphs, or a graph nested in a node. Save one flat graph")
        return nx.parse_graphml(text.lstrip(), force_multigraph=True)
    if end := next((found.end() for found in _GML.finditer(text) if found[1]), 0):
        # Nodes go by id, because labels repeat, and so may edges.
        return nx.parse_gml(f"{text[:end]} multigraph 1 {text[end:]}", label="id")
    for name, mark in _OTHER_FORMATS.items():
        if re.search(mark, text[: 2**16]):
            raise ValueError(f"it seems to be {name}. Save it as GML, GraphML or an edge list")
    return parse_edge_list(text)
