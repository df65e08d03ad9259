"""Finding a run's sites in other data."""

from collections.abc import Sequence

from mpidooco.text import category_key


def site_places(known: Sequence[str], names: Sequence[str]) -> list[int]:
    """Each name's place among the ``known``, in any letter case; -1 if none or several have it."""
    if list(known) == list(names):
        return list(range(len(known)))
    places: dict[str, int] = {}
    for place, name in enumerate(known):
        key = category_key(name)
        places[key] = -1 if key in places else place
    return [places.get(category_key(name), -1) for name in names]
