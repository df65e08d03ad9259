"""From a record to a row. Every coordinate has a name, its term, so learners can translate each other's."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from mpidooco.data.encoding.live.hashed import HashedRow, hashed_words
from mpidooco.data.encoding.live.numbers import Number
from mpidooco.data.encoding.live.values import Value, Values
from mpidooco.data.readers.cells import names_an_id
from mpidooco.settings import Settings
from mpidooco.text import category_key, fold

#: A field's folded name; "number", "missing", "level", "cycle", "word" or a calendar field; and a value.
#: A word's is its hash. One with no hash marks the field as free text, and "hashed" as many categories.
Term = tuple[str, str, str]
Record = Mapping[Any, Any]

#: Past this many terms, a new field, category or word adds nothing.
MAX_TERMS = 8192
#: A field's first categories get a term at once. Later ones must come twice, which an identifier never does.
_TRUSTED_LEVELS = 16
_MOST_DOUBTFUL = MAX_TERMS - 512  # those, and words, leave room for new fields
#: A field is free text once it has had so many new values of so many words, in half of all records,
#: or the fewer in nearly all.
_TEXTS, _FEWEST_TEXTS, _TEXT_WORDS = 100, 20, 4
#: Once the fields whose later categories come again have had so many in all, those categories are hashed.
_MANY_LEVELS = 500
_MOST_REMEMBERED = 50_000  # spellings, and values that have come once
_LONGEST_NAME = 200
#: The scales follow so many first records, then one in 7, and after ten times as many one in 29.
_WATCHED = 512


class Layout(msgspec.Struct):
    """What the coordinates mean. The first is the intercept, and those past the terms are spare."""

    terms: list[Term] = msgspec.field(default_factory=lambda: [("", "", "")])
    numbers: dict[str, Number] = {}
    spellings: dict[str, str] = {}  # of the folded names and categories, where they differ
    records: int = 0

    @property
    def width(self) -> int:
        """Each step costs a new model, so a wide one grows by about a quarter."""
        step = 1 if len(self.terms) <= 32 else 2 ** (len(self.terms) - 1).bit_length() // 8
        return -(-len(self.terms) // step) * step

    @property
    def marked(self) -> bool:
        """Whether a field holds free text or many categories."""
        return any(kind in ("word", "hashed") for _, kind, _ in self.terms)

    def frozen(self) -> "Layout":
        """A copy that keeps today's terms and scales."""
        numbers = {name: Number(each.centre, each.scale) for name, each in self.numbers.items()}
        return Layout(self.terms.copy(), numbers)


class _Field:
    __slots__ = (
        "centre",
        "flag",
        "hashed",
        "high",
        "levels",
        "low",
        "name",
        "place",
        "scale",
        "used",
        "values",
        "words",
    )

    def __init__(self, name: str, settings: Settings) -> None:
        text = settings.text
        self.name, self.values = fold(name), Values(name, settings, names_an_id(name))
        left_out = map(fold, filter(None, (*settings.drop, settings.target, settings.weight)))
        chosen = not settings.feature or self.name in map(fold, (*settings.feature, *text))
        self.used, self.words = chosen and self.name not in left_out, self.name in map(fold, text)
        self.levels: dict[Any, int] = {}  # the places of values as they are spelled
        self.place, self.flag, self.hashed = 0, 0, False
        self.low, self.high, self.centre, self.scale = 1.0, 0.0, 0.0, 1.0  # no value takes the short way


class Encoder:
    """:meth:`encode` fills ``row``. Only :meth:`observe` and :meth:`adopt` change what it means."""

    def __init__(self, settings: Settings, hashes: bool, layout: Layout | None = None) -> None:
        """Unless it ``hashes``, words and all categories need terms, and ``hashed`` stays empty."""
        self.settings, self.hashes, self.layout = settings, hashes, layout or Layout()
        self.places = {term: place for place, term in enumerate(self.layout.terms)}
        self._fields: dict[Any, _Field] = {}
        self._once: set[int] = set()
        self._texts, self._first_record = Counter[str](), self.layout.records
        self._levels = Counter(name for name, kind, _ in self.layout.terms if kind == "level")
        self._distinct = self._levels.copy()
        self.hashed = HashedRow([])
        #: Whether the last record encoded held something that `observe` has to see.
        self.novel = False
        #: Whether terms or scales have changed since `refresh`.
        self.changed = False
        #: Standardised numbers are held within this.
        self.limit = math.inf
        self.row = np.zeros(0)
        self._row: Any  # a memoryview, whose items are quicker to set
        self.refresh()

    def refresh(self) -> None:
        """Take up the layout's changes. ``row`` is replaced if the width has changed."""
        if len(self.row) != self.layout.width:
            self.row = np.zeros(self.layout.width)
        blank = np.zeros(len(self.row))
        blank[[0, *(place for term, place in self.places.items() if term[1] == "missing")]] = 1.0
        self._row, self._blank, self.changed = self.row.data, blank.data, False
        self._always = sum((name, "missing", "") not in self.places for name in self.layout.numbers)
        self.hashed.categories = [name for name, kind, _ in self.places if kind == "hashed" and self.hashes]
        for field in self._fields.values():
            self._bind(field)

    def encode(self, record: Record) -> None:
        """A number that is far from all before counts as a gap, and a new category as nothing."""
        row, fields, always = self._row, self._fields, 0
        row[:], self.novel = self._blank, False
        self.hashed.values.clear()
        for name, value in record.items():
            field, kind = fields.get(name) or self._field(name), type(value)
            if kind is str:
                if place := field.levels.get(value):
                    row[place] = 1.0
                    continue
                if field.low <= field.high and field.values.plain and "_" not in value:
                    try:
                        number, kind = float(value), float
                    except ValueError:
                        number = 0.0
            else:
                number = value
            if (kind is float or kind is int or kind is np.float64) and field.low <= number <= field.high:
                row[field.place] = (number - field.centre) / field.scale
                if field.flag:
                    row[field.flag] = 0.0
                else:
                    always += 1
            elif field.used:
                always += self._encode_slowly(field, value)
        if always < self._always:
            self.novel = True

    def watches(self) -> bool:
        """Count the record just encoded as learned. Returns whether to :meth:`observe` it."""
        self.layout.records = count = self.layout.records + 1
        return self.novel or count <= _WATCHED or not count % (7 if count < 10 * _WATCHED else 29)

    def observe(self, record: Record) -> None:
        """Add the record's new terms, and follow its numbers."""
        numbers, present, check = self.layout.numbers, set(), self.layout.records % 8 == 0
        for name, given in record.items():
            field = self._fields.get(name) or self._field(name)
            if field.words and field.used:
                self._add((field.name, "word", ""))
            if not field.used or field.hashed or (type(given) is str and given in field.levels):
                continue
            value = given
            if type(given) is not float or not field.low <= given <= field.high:
                value = self._read(field, given)
            for term in () if type(value) is float and field.low <= field.high else self._terms(field, value):
                self._admit(field, term, value)
            if isinstance(value, dt.datetime):
                value = value.timestamp()
            if not isinstance(value, float) or not (stats := numbers.get(field.name) or self._number(field)):
                continue
            present.add(field.name)
            if not field.low <= value <= field.high:
                low, high = stats.bounds
                if not (low <= value <= high or stats.admits(value)):
                    continue
            if (grew := stats.add(value)) or check:
                self.changed |= stats.rescale()
                if stats.whole and stats.cycles:
                    self._add((field.name, "cycle", f"{value:.0f}"))
                if grew:
                    self._bind(field)
        if len(present) < len(numbers):
            for name in numbers.keys() - present:
                self._add((name, "missing", ""))

    def adopt(self, other: Layout) -> None:
        """Add another learner's terms, and pool its scales."""
        numbers, lacking = self.layout.numbers, self.layout.numbers.keys() - other.numbers.keys()
        for term in other.terms:
            if term not in self.places and self._add(term) and term[1] == "number":
                numbers[term[0]] = Number(other.numbers[term[0]].centre, other.numbers[term[0]].scale)
                lacking |= {term[0]} if self.layout.records else set()
        for name in lacking:
            self._add((name, "missing", ""))
        for name in numbers.keys() & other.numbers.keys():
            numbers[name].pool(other.numbers[name])
            self.changed |= numbers[name].rescale()
        if len(self.layout.spellings) < 2 * MAX_TERMS:
            self.layout.spellings = other.spellings | self.layout.spellings
        for field in self._fields.values():
            self._bind(field)

    def numbers_of(self, record: Record) -> dict[Any, float]:
        """The record's values that are numbers."""
        fields = ((name, self._fields.get(name) or self._field(name)) for name in record)
        values = ((name, self._read(field, record[name])) for name, field in fields if field.used)
        return {name: value for name, value in values if isinstance(value, float)}

    def _field(self, name: Any) -> _Field:
        if len(self._fields) >= _MOST_REMEMBERED:
            self._fields.clear()
        field = _Field(str(name)[:_LONGEST_NAME], self.settings)
        field.used &= bool(field.name)
        if len(str(name)) <= _LONGEST_NAME:
            self._fields[name] = field
        self._bind(field)
        return field

    def _bind(self, field: _Field) -> None:
        field.hashed = False
        if self.hashes and (field.name, "hashed", "") in self.places:
            field.hashed, field.values.category, field.levels, field.low, field.high = (
                True,
                True,
                {},
                1.0,
                0.0,
            )
        elif field.words or (field.name, "word", "") in self.places:
            field.words, field.hashed, field.levels, field.low, field.high = True, self.hashes, {}, 1.0, 0.0
        elif field.used and (stats := self.layout.numbers.get(field.name)):
            field.place = self.places[field.name, "number", ""]
            field.flag = self.places.get((field.name, "missing", ""), 0)
            field.centre, field.scale = stats.centre, stats.scale
            cycles = any((field.name, "cycle", f"{at:.0f}") in self.places for at in (stats.low, stats.high))
            short = field.values.plain and not (stats.whole and (cycles or stats.cycles))
            (low, high), reach = stats.bounds if short else (1.0, 0.0), self.limit * stats.scale
            field.low, field.high = max(low, stats.centre - reach), min(high, stats.centre + reach)

    def _read(self, field: _Field, value: Any) -> Value:
        if field.words:
            return field.values.text(value)
        return field.values.read(value, field.place > 0)

    def _terms(self, field: _Field, value: Value) -> Iterator[Term]:
        """Those that a value sets to 1."""
        if isinstance(value, dt.datetime):
            parts = {"hour": value.hour, "weekday": value.weekday(), "month": value.month - 1}
            yield from ((field.name, part, str(at)) for part, at in parts.items())
        elif isinstance(value, float):
            if field.place and (stats := self.layout.numbers[field.name]).whole and not value % 1:
                term = field.name, "cycle", f"{value:.0f}"
                if term in self.places or (stats.low <= value <= stats.high and stats.cycles):
                    yield term
        elif value and field.words:
            yield from ((field.name, "word", str(place)) for place in hashed_words(field.name, value))
        elif value:
            yield field.name, "level", category_key(value[:_LONGEST_NAME])

    def _encode_slowly(self, field: _Field, given: Any) -> int:
        """Returns 1 for a number of a field that has never had a gap."""
        value = self._read(field, given)
        if field.hashed:
            return self._encode_hashed(field, value)
        for term in self._terms(field, value):
            if place := self.places.get(term):
                self.row[place] = hashed_words(field.name, value)[int(term[2])] if field.words else 1.0
                if term[1] == "level" and type(given) is str and len(field.levels) < 2 * MAX_TERMS:
                    field.levels[given[:_LONGEST_NAME]] = place
            elif len(self.places) < (_MOST_DOUBTFUL if type(value) is str else MAX_TERMS):
                self.novel = True
        value = value.timestamp() if isinstance(value, dt.datetime) else value
        if not isinstance(value, float):
            return 0
        low, high = self.layout.numbers[field.name].bounds if field.place else (1.0, 0.0)
        if not low <= value <= high:
            self.novel = True
            return 0
        self.row[field.place] = min(max((value - field.centre) / field.scale, -self.limit), self.limit)
        if field.flag:
            self.row[field.flag] = 0.0
        return not field.flag

    def _encode_hashed(self, field: _Field, value: Any) -> int:
        """The categories that had terms before keep them."""
        if field.words:
            self.novel |= (field.name, "word", "") not in self.places
        elif value:
            value = value[:_LONGEST_NAME]
            if place := self.places.get((field.name, "level", category_key(value))):
                self.row[place] = 1.0
        self.hashed.values[field.name] = value
        return 0

    def _admit(self, field: _Field, term: Term, value: Value) -> None:
        if term in self.places:
            return
        doubtful = term[1] == "word" or (term[1] == "level" and self._levels[term[0]] >= _TRUSTED_LEVELS)
        if doubtful and len(self.places) >= _MOST_DOUBTFUL:
            return
        again = hash(term) in self._once
        if term[1] == "level" and not again:
            self._count(field, term[2])
        if doubtful and not again:
            if len(self._once) >= _MOST_REMEMBERED:
                self._once.clear()
            self._once.add(hash(term))
        elif doubtful and self.hashes and self._has_many_levels(field):
            self._add((field.name, "hashed", ""))
        elif self._add(term) and term[1] == "level":
            self._levels[term[0]] += 1
            if value != term[2]:
                self.layout.spellings.setdefault(f"{term[0]}={term[2]}", str(value)[:_LONGEST_NAME])

    def _has_many_levels(self, field: _Field) -> bool:
        others = (name for name, count in self._levels.items() if count > _TRUSTED_LEVELS)
        count = sum(self._distinct[name] for name in {field.name, *others})
        return count > _MANY_LEVELS or self.layout.marked

    def _count(self, field: _Field, level: str) -> None:
        """One that the field has not had before."""
        self._distinct[field.name] += 1
        if len(level.split()) >= _TEXT_WORDS and not field.values.category:
            self._texts[field.name] += 1
            count, records = self._texts[field.name], self.layout.records - self._first_record
            if count >= min(max(_FEWEST_TEXTS, 0.85 * records), max(_TEXTS, records / 2)):
                self._add((field.name, "word", ""))

    def _number(self, field: _Field) -> Number | None:
        """Add a numeric field. The records before had a gap there."""
        if not self._add((field.name, "number", "")):
            return None
        if self.layout.records > 1:
            self._add((field.name, "missing", ""))
        return self.layout.numbers.setdefault(field.name, Number())

    def _add(self, term: Term) -> bool:
        if term in self.places or len(self.places) >= MAX_TERMS:
            return False
        self.places[term], self.changed = len(self.places), True
        self.layout.terms.append(term)
        for field in self._fields.values() if term[0] not in self.layout.spellings else ():
            if field.name == term[0]:
                self.layout.spellings[term[0]] = field.values.name
        return True
