"""Edge lists: two nodes a line, perhaps with a header, a line of counts, and weights."""

import csv
import re
from typing import Any

import networkx as nx

from mpidooco.ordering import natural_order
from mpidooco.settings import MAX_LEARNERS
from mpidooco.text import category_key, fold

Row = tuple[int, list[str]]  # a line's number, and its fields

_COMMENT = re.compile(r"^\s*+(%|//|sep=|```).*|(?<!\S)#.*")
_WEIGHTED = re.compile(r"""['"]weight['"]: *+([^,} ]++)""")  # among the attributes that networkx writes
_LINKS = ("-", "--", "<->", "->")
_SOURCES = {"source", "src", "from", "start", "tail", "origin", "orig", "sender", "parent"}
_TARGETS = {
    "target",
    "dst",
    "dest",
    "destination",
    "to",
    "end",
    "head",
    "receiver",
    "neighbor",
    "neighbour",
    "child",
}
_WEIGHTS = {"weight", "weights", "w", "strength", "value", "capacity", "bandwidth", "connected"}
_PAIRS = (["a", "b"], ["1", "2"], ["0", "1"], ["u", "v"], ["i", "j"], ["x", "y"])


def parse_edge_list(text: str) -> nx.MultiGraph:
    """The nodes are sorted by number or name. A ``ValueError`` says what is not understood."""
    rows = _rows(text)
    _refuse_matrix([fields for _, fields in rows])
    if text.startswith("%%MatrixMarket"):
        return _matrix_market(text.partition("\n")[0].lower(), rows)
    for at, (_, fields) in reversed(list(enumerate(rows[:10]))):  # below any titles
        if places := _columns(fields, [later for _, later in rows[at + 1 :]], titled=at > 0):
            return _graph(rows[at + 1 :], *places)
    counts, rows = _counts(rows)
    widths = {len(fields) for _, fields in rows}
    width = max(widths, default=0)
    for number, fields in rows:
        if len(widths) > 1 and len(fields) > 2 and (len(fields) > 3 or not _is_real(fields[2])):
            raise _no_edge(number, fields)
    graph = _graph(rows, 0, 1, 2 if width == 3 else None)
    if counts and counts[0] not in (len(graph), len(rows)):
        raise ValueError(f"it opens with the count {counts[0]:,}, but lists {len(graph):,} nodes")
    return graph


def _graph(rows: list[Row], source: int, target: int, weight: int | None) -> nx.MultiGraph:
    ends = [[fields[at] if at < len(fields) else "" for at in (source, target)] for _, fields in rows]
    numbered = 2 * sum(None not in map(_whole, pair) for pair in ends) > len(rows)
    edges: list[tuple[Any, Any, dict[str, Any]]] = []
    for (number, fields), pair in zip(rows, ends, strict=True):
        u, v = (name if (value := _whole(name)) is None else value for name in pair)
        if any(isinstance(end, str) and (numbered or not end or _is_real(end)) for end in (u, v)):
            raise _no_edge(number, fields)
        edges.append(
            (u, v, {"weight": fields[weight]} if weight is not None and weight < len(fields) else {})
        )
    graph = nx.empty_graph(
        sorted({node for edge in edges for node in edge[:2]}, key=natural_order), nx.MultiGraph
    )
    graph.add_edges_from(edges)
    return graph


def _no_edge(number: int, fields: list[str]) -> ValueError:
    return ValueError(
        f"line {number}, {' '.join(fields)[:60]!r}, is not an edge like the others. "
        "A header can name the columns source, target and weight"
    )


def _rows(text: str) -> list[Row]:
    lines = [(number, _plain(line)) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line.strip()]
    sample = [re.sub(r'"[^"]*"', "q", line).strip() for _, line in lines[:200]]
    spaced = all(re.fullmatch(r"[^\s,]+ +[^\s,]+ +\d+,\d+", line) for line in sample if "," in line)
    marks = "\t;|" if spaced else "\t;|,"  # the commas of "a b 0,5" are decimal
    separator = next((mark for mark in marks if 2 * sum(mark in line for line in sample) >= len(sample)), "")
    rows = []
    for number, line in lines:
        if separator and separator in line:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            fields = [line] if separator in tuple(";|,") else re.findall(r'"[^"]*"|\S+', line)
        fields = [field.strip().strip('"') for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        if len(fields) > 2 and fields[1] in _LINKS and fields.pop(1) == "->":
            raise ValueError(f"line {number} has an arrow, but one-way links need GML or GraphML")
        if fields:
            rows.append((number, fields))
    return rows


def _plain(line: str) -> str:
    """Without its comment, and with networkx's attributes cut down to the weight."""
    line, _, attributes = _COMMENT.sub("", line).partition("{")
    return line + (weight[1] if (weight := _WEIGHTED.search(attributes)) else "")


def _columns(names: list[str], rows: list[list[str]], titled: bool) -> tuple[int, int, int | None] | None:
    """Where the source, the target and the weight are, if these names are a header for those rows."""
    if len(names) < 2 or any(map(_is_real, names)):
        return None
    words = [
        re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))) for name in names[:50]
    ]
    source, target, weight = (
        next((at for at, own in enumerate(words) if wanted.intersection(own)), None)
        for wanted in (_SOURCES, _TARGETS, _WEIGHTS)
    )
    places = [at for at, own in enumerate(words) if at != weight and own not in ([], ["id"], ["index"])]
    paired = [  # as city_a and city_b, or u and v
        (a, b)
        for a in places
        for b in places
        if words[a][:-1] == words[b][:-1] and words[a][-1:] + words[b][-1:] in _PAIRS
    ]
    named = source is not None and target is not None and source != target
    if titled and not (named and all(_is_heading(words[at or 0]) for at in (source, target))):
        return None
    ends: Any = (source or 0, target or 0) if named else next(iter(paired), (*places, -1, -1)[:2])
    if -1 in ends:
        return None
    nodes = {category_key(fields[at]) for fields in rows for at in ends if at < len(fields)}
    if nodes & {category_key(names[at]) for at in ends}:
        return None
    stem = words[ends[0]][:-1]
    if paired and not named:  # not the nodes a and b before c and d, nor node1 and node2 before node3
        named = bool(stem) and not any(node.casefold().startswith(stem[0]) for node in nodes)
        named |= words[ends[0]] in (["u"], ["i"]) and any(len(node) > 1 for node in nodes)
    numbers_below = bool(rows) and any(map(_is_real, rows[0][: len(names)]))
    return (ends[0], ends[1], weight) if named or numbers_below else None


def _is_heading(words: list[str]) -> bool:
    """Whether a name has only the words of a header, unlike a node such as West End."""
    return set(words) <= {*_SOURCES, *_TARGETS, "node", "id", "site"}


def _counts(rows: list[Row]) -> tuple[list[int], list[Row]]:
    """The numbers of nodes and of edges that a list may open with, and the rows after them."""
    counts: list[int] = []
    while len(rows) > 1 and len(counts) < 2 and len(rows[0][1]) == 1 and (count := _whole(rows[0][1][0])):
        counts, rows = [*counts, count], rows[1:]
    if counts or len(rows) < 3 or len(rows[0][1]) != 2:
        return counts, rows
    nodes, edges = map(_whole, rows[0][1])
    if (
        nodes is None
        or edges != len(rows) - 1
        or nodes != len({name for _, row in rows[1:] for name in row[:2]})
    ):
        return [], rows
    starts = [natural_order(fields[0]) for _, fields in rows[1:]]
    if len(rows[1][1]) == 2 and starts != sorted(starts):  # in a sorted list, that edge would not come first
        raise ValueError(
            f"line {rows[0][0]} could be an edge, or count the nodes and edges: "
            "put the header 'source target' above it, or a # before it"
        )
    return [nodes], rows[1:]


def _matrix_market(banner: str, rows: list[Row]) -> nx.MultiGraph:
    size = [_whole(field) for field in rows[0][1]] if rows else []
    if "coordinate" not in banner or len(size) != 3 or size[0] != size[1] or not size[0]:
        raise ValueError("a Matrix Market file must hold a square matrix, by coordinates")
    if size[2] != len(rows) - 1:
        raise ValueError(f"it has {len(rows) - 1:,} entries, but says {rows[0][1][2][:20]}")
    graph = nx.empty_graph(range(1, min(size[0], MAX_LEARNERS + 1) + 1), nx.MultiGraph)
    graph.update(_graph(rows[1:], 0, 1, None if "complex" in banner else 2))
    if len(graph) > size[0]:
        raise ValueError(f"it has an index that is not from 1 to {size[0]:,}")
    return graph


def _refuse_matrix(rows: list[list[str]]) -> None:
    labels = [fields[0] for fields in rows[1:]]
    if len(set(labels)) > 2 and labels == rows[0][-len(labels) :]:
        rows = [fields[1:] for fields in rows[1:]]
    if len(rows) > 2 and all(len(fields) == len(rows) and all(map(_is_real, fields)) for fields in rows):
        symmetric = rows == [list(column) for column in zip(*rows, strict=True)]
        if symmetric or all(_whole(field) in (0, 1) for fields in rows for field in fields):
            raise ValueError(
                "it is an adjacency matrix. List its edges, or give a mixing matrix with --mixing"
            )


def _is_real(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(?:(?:\d++,)*+\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?", text))


def _whole(name: str) -> int | None:
    """A whole number, also as numpy saves one: 3.000000000000000000e+00."""
    if re.fullmatch(r"-?[0-9]{1,30}", name):
        return int(name)
    if re.fullmatch(r"-?[0-9]{1,30}(\.0+|(\.[0-9]+)?[eE]\+?0?[0-9])", name) and float(name).is_integer():
        return int(float(name))
    return None
