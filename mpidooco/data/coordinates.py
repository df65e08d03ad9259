"""Where the sites are, for ``--graph nearest:K``: from columns of the data, or from a table of the sites."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from mpidooco.arrays import Array
from mpidooco.data.readers.base import Reader, Reading, listed
from mpidooco.data.readers.cells import label
from mpidooco.data.readers.formats import open_reader
from mpidooco.errors import InputError
from mpidooco.network.nearest import on_sphere
from mpidooco.parallel.world import World
from mpidooco.settings import Settings
from mpidooco.text import category_key, fold

_LATITUDES, _LONGITUDES = ("latitude", "lat"), ("longitude", "lon", "long", "lng")
_PAIRS = (_LATITUDES, _LONGITUDES), (("easting",), ("northing",)), (("x",), ("y",))


def site_places(settings: Settings, sites: Sequence[str], world: World) -> Array:
    """``[sites, axes]``, from each site's first row that has its coordinates. Collective."""
    if not sites:
        raise InputError("a nearest-neighbour graph links sites: name them with --site")
    table = settings.coordinates if os.path.isfile(settings.coordinates or "") else None
    by_file = settings.site == "file" and not table
    paths = [Path(path) for path in ([table] if table else settings.data)]
    own = [paths[k] for k in world.hosted(len(paths))] if by_file else paths * (world.rank == 0)
    found: dict[str, Array] = {}
    names: list[str] = []
    for path in own:
        options = replace(settings.reading(), target=None, sheet=None if table else settings.sheet)
        reader = open_reader(path, options)
        names = _columns(reader, None if table else settings.coordinates, settings.target)
        site = None if by_file else _site_column(reader, str(settings.site))
        reading = Reading(options, names, site=site, kinds=dict.fromkeys(names, "number"))
        reading.kinds |= {site: "category"} if site else {}
        for name, place in _first_places(reader, reading):
            found.setdefault(category_key(name), place)
            if by_file or (not table and len(found) == len(sites)):
                break
    shared = world.share((names, found))
    names, found = shared[0][0], {name: place for _, part in shared for name, place in part.items()}
    keys = [key if (key := category_key(site)) in found else key.partition(".")[0] for site in sites]
    if absent := [site for site, key in zip(sites, keys, strict=True) if key not in found]:
        raise InputError(f"{table or 'the data'} gives no {' and '.join(names)} for {listed(absent, 6)}")
    places, folded = np.array([found[key] for key in keys]), list(map(fold, names))
    if len(names) != 2 or not (set(folded) & set(_LATITUDES) and set(folded) & set(_LONGITUDES)):
        return places
    latitudes, longitudes = places.T[:: 1 if folded[0] in _LATITUDES else -1]
    if (np.abs(latitudes) > 90).any():
        raise InputError(
            f"a latitude is {latitudes[np.abs(latitudes).argmax()]:g}, which is beyond 90 degrees"
        )
    return on_sphere(latitudes, longitudes)


def _columns(reader: Reader, given: str | None, target: str | None) -> list[str]:
    if given:
        if "," not in given and fold(given) not in map(fold, reader.columns):
            raise InputError(f"--coordinates {given} is neither a file nor a column of {reader.path}")
        return [reader.columns[place] for place in reader.find([name.strip() for name in given.split(",")])]
    present = {fold(name): name for name in reader.columns}
    for pair in _PAIRS:
        names = [next((present[word] for word in words if word in present), "") for words in pair]
        if all(names) and not (target in names and len(reader.columns) > 3):
            return names
    raise InputError(
        f"{reader.path} has no columns latitude and longitude, or x and y. "
        "Give --coordinates COL,COL, or a table of the sites that has them"
    )


def _site_column(reader: Reader, site: str) -> str:
    """The one with the name that ``--site`` gave, or else the first."""
    return next((name for name in reader.columns if fold(name) == fold(site)), reader.columns[0])


def _first_places(reader: Reader, reading: Reading) -> Iterator[tuple[str, Array]]:
    for rows in reader.blocks(reading):
        rows = rows.where(~np.isnan(rows.features).any(axis=1))
        codes = np.zeros(len(rows)) if rows.sites is None else rows.sites
        for code, row in zip(*np.unique(codes, return_index=True), strict=True):
            yield label(code, reading.texts) if reading.site else reader.path.name, rows.features[row].copy()
