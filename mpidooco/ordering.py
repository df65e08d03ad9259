"""The order of names that have numbers in them: files, sites, categories and nodes."""

import re


def natural_order(name: object) -> tuple[list[str | int], str]:
    """A sort key that puts batch2 before batch10, whatever their letter case."""
    pieces = re.split(r"([0-9]{1,30})", str(name).casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], str(name)
