"""The learners' models as that of a run on a table, which `predict` and `export` can read."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mpidooco.data.encoding.features import CLASSIFIER_LIMIT, Levels, Tabular
from mpidooco.data.encoding.live.encoder import Layout, Term
from mpidooco.data.encoding.live.hashed import BITS
from mpidooco.data.encoding.live.numbers import Number
from mpidooco.data.encoding.live.target import Misfit, Targets
from mpidooco.data.encoding.outliers import Outliers
from mpidooco.data.encoding.saved import Saved, Served
from mpidooco.data.encoding.targets import Target
from mpidooco.data.encoding.wide import Hashed
from mpidooco.data.readers.base import Kind, Reading
from mpidooco.data.readers.cells import code
from mpidooco.data.readers.dates import FIELDS
from mpidooco.runtime.records.translation import Translation
from mpidooco.settings import ReadSettings, Settings


class Model(NamedTuple):
    layout: Layout
    target: Target
    weights: list[list[float]]  # of the terms, for each output
    places: list[int]
    hashed: list[list[float]]  # the weights of those places


def table_model(models: Sequence[Model], settings: Settings) -> tuple[Saved, Served]:
    """The encoding, and the models that it holds.

    A model that has learned nothing yet, or another kind of target than the rest, gets the rest's mean.
    """
    first = max(models, key=lambda model: model.layout.records).target
    targets, target, fits = Targets(settings), replace(first, centre=0.0, scale=1.0), []
    for layout, own, *_ in models:
        fits.append(bool(layout.records or len(layout.terms) > 1) and bool(own.labels) == bool(first.labels))
        try:
            labels = [label for label in own.labels if fits[-1] and label not in target.labels]
            target = reduce(targets.with_label, labels, target)
        except Misfit:
            fits[-1] = False
    kept = [model for model, fit in zip(models, fits, strict=True) if fit]
    terms = {term for model in kept for term in model.layout.terms}
    numbers: dict[str, Number] = {}
    for name, number in (item for model in kept for item in model.layout.numbers.items()):
        numbers.setdefault(name, replace(number)).pool(number)  # for the range that any has seen
    union = Layout(sorted(terms | {(name, "missing", "") for name in numbers}), numbers)
    translations = [Translation(model.layout, model.target, union, target, np.inf) for model in kept]
    weights = np.array([t.weights(np.ravel(m.weights)) for t, m in zip(translations, kept, strict=True)])
    weights = weights.reshape(len(kept), -1, union.width)
    spellings = {key: text for model in kept for key, text in model.layout.spellings.items()}
    encoding, kinds, order, constant = _tabular(union, spellings)
    encoding.limit = CLASSIFIER_LIMIT if target.labels else encoding.limit
    places = {term: place for place, term in enumerate(union.terms)}
    weights[..., 0] += weights[..., [places[term] for term in constant]].sum(axis=2)
    words = {int(value): places[name, kind, value] for name, kind, value in terms if kind == "word" and value}
    hashed_places = np.unique(np.concatenate([list(words), *(model.places for model in kept)])).astype(int)
    hashed = np.zeros((*weights.shape[:2], len(hashed_places)))
    hashed[..., hashed_places.searchsorted(list(words))] = weights[..., list(words.values())]
    for part, translation, model in zip(hashed, translations, kept, strict=True):
        part[:, hashed_places.searchsorted(model.places)] += translation.scaled(np.array(model.hashed))
    rows = np.dstack((hashed, weights[..., [places[term] for term in order]])).reshape(len(kept), -1)
    everyone = np.tile(rows.mean(axis=0), (len(models), 1))
    everyone[fits] = rows
    saved, first_place = Saved(encoding, target, [], kinds=kinds, legacy=False), 0
    if union.marked:
        texts = [column for column, kind in kinds.items() if kind == "text"]
        many = [spellings.get(name, name) for name, kind, _ in union.terms if kind == "hashed"]
        columns, first_place = [*encoding.columns, *texts], 2**BITS
        saved.encoding = Hashed(columns, encoding, BITS, many, texts, [], encoding.row_size + len(many))
    each = np.concatenate((hashed_places, np.arange(first_place, width := saved.encoding.width)))
    used = np.add.outer(width * np.arange(weights.shape[1]), each).ravel().tolist()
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
    for name in [name for name, parts in fields.items() if "word" in parts and "hashed" not in parts]:
        kinds[spellings.get(name, name)] = "text"
        constant += [(name, "missing", "")] if "number" in fields.pop(name) else []
    for at, (name, parts) in enumerate(fields.items()):
        table.columns.append(column := spellings.get(name, name))
        table.mean.append(union.numbers[name].centre if "number" in parts else 0.0)
        kinds[column] = "date" if "hour" in parts else "number"
        if "number" not in parts or "hashed" in parts or len(parts.get("level", ())) > 1:
            kinds[column] = "category"
            constant += [(name, "missing", "")] if "number" in parts else []
        else:
            numeric.append(name)
            table.numbers.append(at)
            table.outliers.append(Outliers(at, *union.numbers[name].bounds, table.mean[at]))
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
