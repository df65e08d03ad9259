"""Choosing a wide encoding: the scales of sparse rows, and which columns of a table are hashed."""

import math

from mpidooco.data.encoding.features import Tabular
from mpidooco.data.encoding.sketches import distinct_count
from mpidooco.data.encoding.statistics import Statistics
from mpidooco.data.encoding.wide import Hashed, Wide
from mpidooco.data.readers.base import MAX_CATEGORIES, Reading, listed
from mpidooco.errors import InputError

#: A column is a useless identifier if more than this share of its cells are the first of their value.
_MOSTLY_NEW = 0.8
_USUAL_BITS, _MOST_BITS = 20, 24


def plan_wide(stats: Statistics, reading: Reading, counts_from_one: bool) -> tuple[Wide, list[str]]:
    extent, entries = stats.extent, -(-stats.stored // stats.samples)
    first = int(counts_from_one and not extent.uses_zero)
    encoding, how = Wide(first, extent.width - first, [], [], 0.0, entries + 1), "used as they are"
    if not reading.verbatim:
        places, scales = extent.scales()
        encoding.scaled, encoding.scale = (places - first).tolist(), scales.tolist()
        # The intercept is as large as a usual entry. It is rounded so that placement cannot matter.
        encoding.intercept = float(f"{math.sqrt(extent.squares / max(stats.stored, 1)):.2g}") or 1.0
        how = f"about {entries:,} a row, kept sparse, with those beyond [-1, 1] scaled down, and an intercept"
    return encoding, [f"{encoding.count:,} features, {how}"]


def hashed_columns(stats: Statistics, reading: Reading) -> dict[str, int]:
    """The categories to hash, and about how many values each has."""
    found: dict[str, int] = {}
    for place, name in enumerate(reading.features):
        if place not in stats.least_keys or reading.verbatim:
            continue
        kind, count = reading.kinds[name], distinct_count(stats.least_keys[place])
        many = len(stats.levels.get((place, ""), ())) > MAX_CATEGORIES
        recurs = count <= _MOSTLY_NEW * stats.moments[0, place]
        if (kind == "id" and recurs) or (kind == "category" and (many or reading.settings.hash)):
            found[name] = count
    return found


def plan_hashed(
    table: Tabular, categories: dict[str, int], stats: Statistics, reading: Reading, outputs: int
) -> tuple[Hashed | None, list[str]]:
    """The table with its hashed columns, if there are any."""
    texts = [name for name in reading.features if reading.kinds.get(name) == "text"]
    crosses = [(b, a) if b in texts else (a, b) for a, b in reading.crosses]
    for first, second in crosses:
        if second in texts:
            raise InputError(f"--cross takes at most one text, but {first!r} and {second!r} both are")
    if not (categories or texts or crosses):
        return None, ["no column holds categories or text, so nothing is hashed"] * bool(
            reading.settings.hash
        )
    wanted = max(_USUAL_BITS, (4 * sum(categories.values()) + stats.stored // 16).bit_length())
    bits = reading.settings.hash or min(wanted, _MOST_BITS - (outputs - 1).bit_length())
    columns = list(
        dict.fromkeys([*table.columns, *categories, *texts, *(n for pair in crosses for n in pair)])
    )
    words = -(-stats.stored // stats.samples)
    each = table.row_size + len(categories) + words + sum(words if a in texts else 1 for a, _ in crosses)
    names = [
        *(f"{name} (about {count:,} values)" for name, count in categories.items()),
        *(f"{name} (words and word pairs)" for name in texts),
        *(f"{a} crossed with {b}" for a, b in crosses),
    ]
    encoding = Hashed(columns, table, bits, list(categories), texts, crosses, each)
    return encoding, [f"hashed into 2^{bits} features: {listed(names)}"]
