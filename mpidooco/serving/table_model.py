"""The learners' models as that of a run on a table, which `predict` and `export` can read."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np
from msgspec.structs import replace

from mpidooco.data.encoding.features import CLASSIFIER_LIMIT, Levels, Tabular
from mpidooco.data.encoding.live.encoder import Layout, Term
from mpidooco.data.encoding.live.target import Misfit, Targets
from mpidooco.data.encoding.live.words import WORD_BITS
from mpidooco.data.encoding.saved import Saved, Served
from mpidooco.data.encoding.targets import Target
from mpidooco.data.encoding.wide import Hashed
from mpidooco.data.readers.base import Kind, Reading
from mpidooco.data.readers.cells import code
from mpidooco.data.readers.dates import FIELDS
from mpidooco.runtime.records.translation import Translation
from mpidooco.settings import ReadSettings, Settings

Model = tuple[Layout, Target, list[float]]


def table_model(models: Sequence[Model], settings: Settings) -> tuple[Saved, Served]:
    """The encoding, and the models that it holds.

    A model that has learned nothing yet, or another kind of target than the rest, gets the rest's mean.
    """
    first = max(models, key=lambda model: model[0].records)[1]
    targets, target, fits = Targets(settings), replace(first, centre=0.0, scale=1.0), []
    for layout, own, _ in models:
        fits.append(bool(layout.records or len(layout.terms) > 1) and bool(own.labels) == bool(first.labels))
        try:
            labels = [label for label in own.labels if fits[-1] and label not in target.labels]
            target = reduce(targets.with_label, labels, target)
        except Misfit:
            fits[-1] = False
    kept = [model for model, fit in zip(models, fits, strict=True) if fit]
    terms = {term for layout, _, _ in kept for term in layout.terms}
    numbers = {name: number for layout, _, _ in kept for name, number in layout.numbers.items()}
    union = Layout(sorted(terms | {(name, "missing", "") for name in numbers}), numbers)
    weights = np.array(
        [Translation(*model[:2], union, target, np.inf).weights(np.array(model[2])) for model in kept]
    )
    weights = weights.reshape(len(kept), -1, union.width)
    spellings = {key: text for layout, _, _ in kept for key, text in layout.spellings.items()}
    encoding, kinds, order, constant = _tabular(union, spellings)
    encoding.limit = CLASSIFIER_LIMIT if target.labels else encoding.limit
    places = {term: place for place, term in enumerate(union.terms)}
    weights[..., 0] += weights[..., [places[term] for term in constant]].sum(axis=2)
    words = [term for term in union.terms if term[1] == "word" and term[2]]
    rows = weights[..., [places[term] for term in (*words, *order)]].reshape(len(kept), -1)
    everyone = np.tile(rows.mean(axis=0), (len(models), 1))
    everyone[fits] = rows
    saved, first_place = Saved(encoding, target, [], kinds=kinds, legacy=False), 0
    if texts := [column for column, kind in kinds.items() if kind == "text"]:
        columns, first_place = [*encoding.columns, *texts], 2**WORD_BITS
        saved.encoding = Hashed(columns, encoding, WORD_BITS, [], texts, [], encoding.row_size)
    each = [*(int(term[2]) for term in words), *range(first_place, width := saved.encoding.width)]
    used = [output * width + place for output in range(weights.shape[1]) for place in each]
    saved.served = Served(weights.shape[1] * width, used, everyone.tolist(), [])
    return saved, saved.served


def _tabular(
    union: Layout, spellings: dict[str, str]
) -> tuple[Tabular, dict[str, Kind], list[Term], list[Term]]:
    """Also the terms in its order, and those that are always 1: a table's column has only one kind."""
    fields: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, kind, value in union.terms[1:]:
        fields[name][kind].append(value)
    table, kinds = Tabular([], [], [], [], [], [], [], True, []), dict[str, Kind]()
    numeric, leveled, constant = list[str](), list[Term](), list[Term]()
    for name in [name for name, parts in fields.items() if "word" in parts]:
        kinds[spellings.get(name, name)] = "text"
        constant += [(name, "missing", "")] if "number" in fields.pop(name) else []
    for at, (name, parts) in enumerate(fields.items()):
        table.columns.append(column := spellings.get(name, name))
        table.mean.append(union.numbers[name].centre if "number" in parts else 0.0)
        kinds[column] = "date" if "hour" in parts else "number"
        if "number" not in parts or len(parts.get("level", ())) > 1:
            kinds[column] = "category"
            constant += [(name, "missing", "")] if "number" in parts else []
        else:
            numeric.append(name)
            table.numbers.append(at)
            table.dates += [at] if "hour" in parts else []
        for kind in [
            k for k in (["level"] if kinds[column] == "category" else ["cycle", *FIELDS]) if k in parts
        ]:
            values = parts[kind] if kind == "level" else sorted(parts[kind], key=float)
            texts = [
                FIELDS[kind][int(v)] if kind in FIELDS else spellings.get(f"{name}={v}", v) for v in values
            ]
            codes = [code(value, Reading(ReadSettings())) for value in values]
            table.levels.append(Levels(at, kind if kind in FIELDS else "", codes, texts))
            leveled += [(name, kind, value) for value in values]
    table.centre, table.gaps = [union.numbers[name].centre for name in numeric], table.numbers
    table.scale = [union.numbers[name].scale for name in numeric]
    order = [(name, kind, "") for kind in ("number", "missing") for name in numeric]
    return table, kinds, [*order, union.terms[0], *leveled], constant
