"""For ``--start-from``: an earlier run's encoding, widened by what is new, and where its features go."""

from collections import Counter
from collections.abc import Hashable
from copy import deepcopy

from msgspec.structs import replace

from mpidooco.data.encoding.features import AsIs, Levels, Numbered, Tabular
from mpidooco.data.encoding.saved import Encoding, Saved
from mpidooco.data.encoding.statistics import Statistics
from mpidooco.data.encoding.targets import Target
from mpidooco.data.readers.base import Reading, listed
from mpidooco.data.readers.cells import in_order, label
from mpidooco.errors import InputError
from mpidooco.text import fold


def widened(old: Saved, fresh: Encoding, stats: Statistics, reading: Reading) -> tuple[Encoding, list[str]]:
    """The old encoding with the columns, categories and gaps that only ``fresh`` has; lines for the log."""
    encoding = old.encoding
    if isinstance(encoding, Tabular) and isinstance(fresh, Tabular):
        encoding = _table(deepcopy(encoding), fresh, stats, reading)
    elif isinstance(encoding, Numbered) and isinstance(fresh, Numbered):
        more = fresh.scale[encoding.first + len(encoding.scale) - fresh.first :]
        centre = encoding.centre and encoding.centre + [0.0] * len(more)
        size = encoding.row_size + len(more) if centre else encoding.row_size
        encoding = replace(encoding, scale=encoding.scale + more, centre=centre, row_size=size)
    elif not (isinstance(encoding, AsIs) and isinstance(fresh, AsIs)):
        raise InputError(
            "--start-from needs data of the same form as the earlier run's, and none that is hashed"
        )
    added = encoding.width - old.encoding.width
    return encoding, [f"{encoding.width:,} features: those of the earlier run, and {added:,} more"]


def with_labels(
    old: Target, seen: Counter[float], texts: dict[float, str], format: str, categorical: bool
) -> tuple[Counter[float], dict[float, str], str, bool]:
    """What ``choose_target`` takes, with the earlier classes, which need not all come again."""
    words = {code: text for code, text in zip(old.codes, old.labels, strict=True) if text != label(code, {})}
    return seen + Counter(old.codes), texts | words, format, categorical or bool(old.codes)


def _table(table: Tabular, fresh: Tabular, stats: Statistics, reading: Reading) -> Tabular:
    spelled = {fold(name): name for name in reading.features} | {name: name for name in reading.features}
    if lacking := [name for name in table.columns if name not in spelled and fold(name) not in spelled]:
        raise InputError(f"the model of --start-from needs the column(s) {listed(lacking)}")
    table.columns = [spelled.get(name) or spelled[fold(name)] for name in table.columns]
    for name, mean in zip(fresh.columns, fresh.mean, strict=True):
        if name not in table.columns:
            table.columns.append(name)
            table.mean.append(mean)
    places = [table.columns.index(name) for name in fresh.columns]
    for at, centre, scale in zip(fresh.numbers, fresh.centre, fresh.scale, strict=True):
        if places[at] not in table.numbers:
            table.numbers, table.centre, table.scale = (
                [*table.numbers, places[at]], [*table.centre, centre], [*table.scale, scale]
            )  # fmt: skip
    table.gaps += [places[at] for at in fresh.gaps if places[at] not in table.gaps]
    table.dates += [places[at] for at in fresh.dates if places[at] not in table.dates]
    screened = {each.column for each in table.outliers}
    table.outliers = table.outliers + [
        replace(each, column=places[each.column])
        for each in fresh.outliers
        if places[each.column] not in screened
    ]
    for each in fresh.levels:
        _add(table, replace(each, column=places[each.column]))
    for each in table.levels:  # a column that is constant now may still hold a new category
        seen = stats.levels.get((reading.features.index(table.columns[each.column]), ""), set())
        codes = in_order(seen, reading.texts)
        _add(table, replace(each, codes=codes, labels=[label(code, reading.texts) for code in codes]))
    return table


def _add(table: Tabular, more: Levels) -> None:
    for levels in table.levels:
        if (levels.column, levels.field) == (more.column, more.field):
            known = dict(zip(more.codes, more.labels, strict=True))
            known = (old := dict(zip(levels.codes, levels.labels, strict=True))) | known | old
            levels.codes, levels.labels = list(known), list(known.values())
            return
    table.levels.append(more)


def feature_places(old: Encoding, new: Encoding) -> list[int]:
    """Where each of the old features is among the :func:`widened` ones."""
    if type(old) is not type(new) or not (isinstance(old, Tabular | Numbered) or old.width == new.width):
        raise InputError("--start-from needs rows of the same form and width as the earlier run's")
    places = {key: place for place, key in enumerate(_keys(new))}
    return [places[key] for key in _keys(old)]


def _keys(encoding: Encoding) -> list[Hashable]:
    if isinstance(encoding, Numbered):
        return [*range(len(encoding.scale)), *["intercept"] * bool(encoding.intercept)]
    if not isinstance(encoding, Tabular):
        return [*range(encoding.width)]
    return [
        *(("number", at) for at in encoding.numbers),
        *(("gap", at) for at in encoding.gaps),
        *(("outlier", each.column) for each in encoding.outliers if each.unit),
        *["intercept"] * encoding.intercept,
        *((each.column, each.field, code) for each in encoding.levels for code in each.codes),
    ]
