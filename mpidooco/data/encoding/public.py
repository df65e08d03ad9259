"""``--public``: what a user declares of the data, in place of what ``--privacy`` may not find out."""

import math
from collections.abc import Sequence

from mpidooco.data.encoding.statistics import Statistics
from mpidooco.data.encoding.targets import Target, choose_target
from mpidooco.data.readers.base import Reading
from mpidooco.data.readers.cells import code
from mpidooco.errors import InputError, unknown
from mpidooco.problems.losses import make_loss
from mpidooco.text import fold

#: The labels that need no declaring, since they say nothing of anyone.
_PAIRS = ("0", "1"), ("-1", "1"), ("no", "yes"), ("false", "true")
_LARGEST_UNSCALED = 20


class Public:
    """The ``ranges`` of some columns, and the target's ``labels``."""

    def __init__(self, declared: Sequence[str], reading: Reading) -> None:
        self.ranges: dict[str, tuple[float, float]] = {}
        self.labels: list[str] = []
        names = [*reading.features, str(reading.target)]
        spelled = {fold(name): name for name in names} | {name: name for name in names}
        for item in declared:
            given, _, values = item.partition("=")
            if not (name := spelled.get(given) or spelled.get(fold(given))):
                raise unknown("column in --public", given, names)
            if name == reading.target and "," in values:
                self.labels = values.split(",")
                continue
            try:
                low, high = map(float, values.split(":"))
            except ValueError:
                low = high = math.nan
            if not 0 < high - low < math.inf:
                raise InputError(f"--public takes COL=LO:HI, or the labels as TARGET=A,B,C; not {item!r}")
            self.ranges[name] = low, high


def public_target(reading: Reading, stats: Statistics, texts: dict[float, str], public: Public) -> Target:
    """The target as it was declared, or else a usual pair of labels, or a number of modest size."""
    name, loss, seen = str(reading.target), reading.settings.loss, stats.targets.keys()
    if not stats.samples:
        raise InputError(f"there are no rows with a value of {name!r}")
    kind, spelling = loss and make_loss(loss).target, Reading(reading.settings)
    if public.labels or (kind != "number" and name not in public.ranges):
        for labels in [public.labels] if public.labels else _PAIRS:
            codes = {code(label, spelling) for label in labels}
            if seen == codes or (public.labels and seen <= codes):
                return choose_target(name, loss, codes, spelling.texts, "", categorical=True)
    if public.labels:
        raise InputError(f"the target {name!r} has a label that --public does not list")
    numeric = texts.keys().isdisjoint(seen) and reading.kinds.get(name, "number") == "number"
    if (
        not numeric
        or kind in ("binary", "classes")
        or (len(seen) < 3 and not (loss or name in public.ranges))
    ):
        raise InputError(
            f"under --privacy the labels of {name!r} cannot be taken from the rows, since a rare one would "
            f"show its row. List them with --public {name}=A,B,C"
        )
    made = make_loss(loss or "squared")
    target = Target(name, loss or "squared", linked=made.linked)
    if name in public.ranges and made.degree:
        low, high = public.ranges[name]
        target.centre, target.scale = made.scaling((low + high) / 2, (high - low) / 4)
    elif name not in public.ranges and max(map(abs, stats.target_range)) > _LARGEST_UNSCALED:
        raise InputError(
            f"under --privacy the scale of {name!r} cannot be taken from the rows, and it is too large to "
            f"learn as it is. Give a range that is no secret, with --public {name}=LO:HI"
        )
    return target
