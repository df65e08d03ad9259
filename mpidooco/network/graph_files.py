"""Graphs from users' files: GML, GraphML and edge lists, gzipped or not, recognised by their content."""

import gzip
import re
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError

import networkx as nx

from mpidooco.errors import InputError
from mpidooco.ordering import natural_order
from mpidooco.settings import MAX_LEARNERS

MAX_BYTES = 2**28

_GML = re.compile(r"(?m)^\s*graph\s*\[")
_NOT_EDGES = re.compile(r"^\s*(%|//|sep=|```).*|(^|\s)#.*|\{.*")
_HEADINGS = re.compile(
    r"(?i)(source|target|from|to|src|dst|dest|destination|head|tail|start|end)([ _]?(node|id))*"
)


def read_graph(path: Path) -> nx.Graph:
    """A simple graph, or a DiGraph where the file has one-way edges.

    Self-loops, parallel edges and all attributes but labels are dropped. GML and GraphML keep the order of
    their nodes; those of an edge list are sorted by number or name.
    """
    try:
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            content = source.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is past the limit of {MAX_BYTES >> 20} MB")
        given = _parse(content)
    except (OSError, EOFError, zlib.error, ParseError, nx.NetworkXError, ValueError) as error:
        raise InputError(f"cannot read the graph {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, RecursionError) as error:  # networkx, on a malformed file
        raise InputError(f"cannot read the graph {path}: it is malformed ({error!r})") from None
    if not 0 < len(given) <= MAX_LEARNERS:
        raise InputError(f"the graph {path} has {len(given):,} nodes; it needs 1 to {MAX_LEARNERS:,}")
    one_way = given.is_directed() and not all(given.has_edge(v, u) for u, v in given.edges())
    graph = nx.empty_graph(list(given), nx.DiGraph if one_way else nx.Graph)
    graph.add_edges_from((u, v) for u, v in given.edges() if u != v)
    nx.set_node_attributes(graph, nx.get_node_attributes(given, "label"), "label")
    return graph


def _parse(content: bytes) -> nx.Graph:
    text = content.decode("utf-8-sig", "backslashreplace")
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    if text.lstrip().startswith("<"):
        return nx.parse_graphml(content.lstrip(), force_multigraph=True)
    if _GML.search(text):  # nodes go by id, because labels repeat, and so may edges
        return nx.parse_gml(_GML.sub(r"\g<0> multigraph 1 ", text, count=1), label="id")
    return _edge_list(text)


def _edge_list(text: str) -> nx.Graph:
    """Two nodes a line, then perhaps a weight or other attributes."""
    lines = ((number, _fields(line)) for number, line in enumerate(text.splitlines(), 1))
    rows = [(number, fields) for number, fields in lines if fields]
    if text.startswith("%%MatrixMarket") or _has_header([fields for _, fields in rows]):
        rows = rows[1:]
    numbered = 2 * sum(None not in map(_number, fields[:2]) for _, fields in rows) > len(rows)
    for number, fields in rows:
        ends_fit = len(fields) > 1 and all(
            _number(end) is not None if numbered else end for end in fields[:2]
        )
        if not ends_fit or (len(fields) > 3 and len(fields) != len(rows[-1][1])):
            raise ValueError(f"line {number}, {' '.join(fields)[:60]!r}, is not an edge like the others")
    if len(rows) > 2 and all(len(fields) == len(rows) and {*fields} <= {"0", "1"} for _, fields in rows):
        raise ValueError("it is an adjacency matrix. List its edges, or give a mixing matrix with --mixing")
    edges = [
        [name if (value := _number(name)) is None else value for name in fields[:2]] for _, fields in rows
    ]
    graph = nx.empty_graph(sorted({node for edge in edges for node in edge}, key=natural_order))
    graph.add_edges_from(edges)
    return graph


def _fields(line: str) -> list[str]:
    line = _NOT_EDGES.sub("", line).strip()
    separator = next((mark for mark in "\t;," if mark in line), None)
    fields = line.split(separator) if separator else re.findall(r'"[^"]*"|\S+', line)
    fields = [field.strip().strip('"') for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _has_header(rows: list[list[str]]) -> bool:
    """Whether the first row names the columns: it uses the usual words, or names that no edge uses."""
    if len(rows) < 2 or any(_number(name) is not None for name in rows[0]):
        return False
    unused = {*rows[0][:2]}.isdisjoint(name for fields in rows[1:] for name in fields[:2])
    numbered = all(_number(name) is not None for name in rows[1][:2])
    generic = [name.lower() for name in rows[0][:2]] == ["u", "v"] or rows[0][0].lower().startswith("node")
    return unused and (numbered or generic or any(map(_HEADINGS.fullmatch, rows[0][:2])))


def _number(name: str) -> int | None:
    """A whole number, also as numpy saves one: 3.000000000000000000e+00."""
    if re.fullmatch(r"-?[0-9]{1,30}", name):
        return int(name)
    if re.fullmatch(r"-?[0-9]+(\.0+|(\.[0-9]+)?[eE]\+?0?[0-9])", name) and float(name).is_integer():
        return int(float(name))
    return None
