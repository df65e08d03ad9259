"""What ``--graph`` names: a family, a file, or a sequence of them."""

import os
from pathlib import Path

from mpidooco.errors import InputError
from mpidooco.ordering import natural_order

MAX_SEQUENCE = 10_000
FAMILIES = (
    *("ring", "path", "grid", "torus", "hypercube", "complete", "star", "regular:K", "random:P"),
    *("nearest:K", "directed-ring", "directed-random:P"),
)


def is_family(spec: str) -> bool:
    return spec.partition(":")[0].lower() in {family.partition(":")[0] for family in FAMILIES}


def members(spec: str) -> list[str]:
    """The graphs that take turns: those between commas, or a folder's files in the order of their numbers."""
    if os.path.isdir(spec) and not is_family(spec):
        names = [path for path in Path(spec).iterdir() if path.is_file() and not path.name.startswith(".")]
        found = sorted(map(str, names), key=natural_order)
    else:
        found = [spec] if os.path.isfile(spec) else [part.strip() for part in spec.split(",")]
    if not 0 < len(found) <= MAX_SEQUENCE:
        raise InputError(f"a sequence has 1 to {MAX_SEQUENCE:,} graphs, but {spec} has {len(found):,}")
    return found


def needs_places(spec: str | None) -> bool:
    return any(part.strip().lower().partition(":")[0] == "nearest" for part in (spec or "").split(","))
