"""What a cell of a table means: a missing value, a number, a date or a category.

DuckDB converts the cells that are spelled plainly, by :meth:`Cells.sql`. Whatever that leaves
goes through :meth:`Cells.read`, once for each distinct text.
"""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.readers import dates
from mpidooco.data.readers.base import MAX_CATEGORIES, MAX_MAGNITUDE, Kind, Reading
from mpidooco.errors import InputError
from mpidooco.ordering import natural_order
from mpidooco.text import category_key, fold, name_words

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", "\\n"})
#: These can be labels, but among numbers and dates they are gaps.
MISSING_NUMBER = MISSING | {"none", "n.a.", "-", "--", ".", "..", "...", ":", "\N{EN DASH}", "\N{EM DASH}"}
MISSING_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # a spreadsheet's errors
BAD = math.inf
#: Where most cells differ: free text has so many words a cell, and an id at most this share of new values.
_TEXT_WORDS, _SOME_RECUR = 4, 0.995

_DECORATION = str.maketrans("\N{MINUS SIGN}", "-", "$€£¥₹₩₽₺₪₫₱₦₴฿%")
_GROUPED = r"[1-9]\d{0,2}(?:[%s '\u2019]\d{3})+"
_NUMBER = {
    mark: re.compile(rf"[+-]?(?:(?:\d+|{_GROUPED % other})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}


#: A measurement with its unit, such as 12 kg, 1.2K or R$ 5. A code such as 12B has no point and no space.
_WITH_UNIT = re.compile(
    r"[+-]?(?:\d[\d,]*[.,]\d+ ?|\d+ )([^\d\s]{1,6})|([A-Z]{1,2}\$|[A-Z]{3} ) ?-?\d+[.,][\d.,]+"
)


def number(text: str, mark: str | None) -> float | None:
    """The number that a text spells with this decimal mark. With no mark known, a comma is not accepted."""
    text = _bare(text)
    if not _NUMBER[mark or "."].fullmatch(text) or (mark is None and "," in text):
        return None
    return float(re.sub(rf"[^\deE+\-{mark or '.'}]", "", text).replace(",", "."))


def is_number(text: str) -> bool:
    text = _bare(text)
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_DECORATION).strip()
    if text[-1:] == "-":  # as ledgers print it
        return "-" + text[:-1]
    return "-" + text[1:-1].strip() if text[:1] + text[-1:] == "()" else text  # an accountant's minus


def without_mark(number: str) -> str:
    """A stored number as text that either decimal mark reads alike: 1.125 is 1125e-3."""
    digits, _, power = number.lower().partition("e")
    whole, _, decimals = digits.removesuffix(".0").partition(".")
    shift = int(power or 0) - len(decimals)
    return f"{whole}{decimals}e{shift}" if shift else whole + decimals


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of these cells need, if any does: 1,234 can be read with either."""
    bare = map(_bare, texts)
    votes = sum(bool(_NUMBER[","].fullmatch(text)) - bool(_NUMBER["."].fullmatch(text)) for text in bare)
    return None if votes == 0 else "," if votes > 0 else "."


def _column_mark(distinct: list[str], file_mark: str | None) -> str | None:
    """A column's own decimal mark, or else the file's, unless its cells then look misread."""
    sample = [*spread(distinct, 50), *spread([text for text in distinct if "," in text], 50)]
    if own := decimal_mark(sample):
        return own
    numbers = [text.strip() for text in sample if is_number(text)]
    unclear = [text for text in numbers if (file_mark or ",") in text]
    if file_mark or not unclear:  # 1.360 beside 955: with fixed decimals, that would be 955.000
        whole = any(re.fullmatch(r"-?\d{3}", text) for text in numbers)
        unclear = [text for text in numbers if whole and (file_mark or ".") in text and text.endswith("0")]
    if unclear:
        raise InputError(f"{unclear[0]!r} may have decimals or thousands: pass --decimal , or --decimal .")
    return file_mark


def code(text: str, reading: Reading, keep: bool = True) -> float:
    """A category's number, the same on every rank: the number that it spells, or a hash.

    Letter case, spacing and a closing period are ignored, except that the single letters a and A stay apart.
    The reading learns the text, if it is to ``keep`` it.
    """
    text = text.strip()
    value = None if text.endswith("-") else number(text, None)
    if value is not None and abs(value) < 2**52:
        return value
    key = category_key(text)
    if len(key) > 2 and not reading.settings.legacy:
        key = key.removesuffix(".")  # as the rows of C4.5's format end
    value = float(2**52 + (int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest()) >> 12))
    if keep:
        reading.texts[value] = min(text, reading.texts.get(value, text))
    return value


def label(value: float, texts: dict[float, str]) -> str:
    """The inverse of :func:`code`."""
    return texts.get(value) or repr(float(value) + 0.0).removesuffix(".0")


def in_order(codes: set[float], texts: dict[float, str]) -> list[float]:
    """Numbers by size, then texts by the alphabet."""
    words = sorted(codes & texts.keys(), key=lambda value: natural_order(texts[value]))
    return [*sorted(codes - texts.keys()), *words]


def positions(values: Array, known: list[float]) -> Array:
    """Each value's place in ``known``, or -1."""
    order = np.argsort(known)
    ordered = np.array(known)[order]
    places = np.searchsorted(ordered, values).clip(max=len(known) - 1)
    return np.where(ordered[places] == values, order[places], -1)


def spread(texts: Sequence[str], most: int) -> Sequence[str]:
    return texts[:: len(texts) // most + 1]


def names_an_id(name: str) -> bool:
    return name_words(name)[1:][-1:] == ["id"]


class Cells:
    """How one file spells one column. ``kind`` is ``None`` until a cell that is not missing has been seen."""

    def __init__(self, name: str, reading: Reading, typed: bool = False) -> None:
        self.name, self.reading, self.typed = name, reading, typed
        self.kind: Kind | None = None
        self.mark: str | None = "." if typed else reading.settings.decimal
        self.format = ""
        self._named = 0  # how many texts it has added to the reading's
        self._own_marks = {fold(mark) for mark in reading.settings.missing}
        self._no_number = MISSING_NUMBER | self._own_marks
        self._no_category = self._own_marks | ({""} if name == reading.site else MISSING)  # NA is a region

    def present(self, texts: Iterable[str]) -> list[str]:
        """The distinct texts that say something."""
        gaps = self._no_category if self.reading.kinds.get(self.name) == "category" else self._no_number
        return [text for text in dict.fromkeys(texts) if text.strip().casefold() not in gaps]

    def settle(self, distinct: list[str], count: int, file_mark: str | None, database: Any) -> None:
        """Decide from the ``distinct`` among the first ``count`` cells, and the other columns' mark."""
        reading, known = self.reading, self.reading.kinds.get(self.name)
        if known in (None, "date"):
            self.find_dates(distinct, database)
        if self.format:
            reading.date_formats[self.name] = self.format
        self.kind = reading.kinds[self.name] = known or self._guess(distinct, count)
        if self.kind == "number" and not self.mark:
            self.mark = _column_mark(distinct, file_mark)

    def find_dates(self, distinct: list[str], database: Any, strict: bool = True) -> None:
        """Set the ``format``, if the texts are dates. Unless ``strict``, either of two readings will do."""
        reading, sample = self.reading, spread(distinct, 500)
        if not sample:
            return
        given, earlier = reading.settings.dates, reading.date_formats.get(self.name)
        self.format = dates.choose_format(sample, given, earlier, database, strict)
        if not (self.format or reading.settings.legacy or self.name == reading.target):
            self.format = dates.numeric_format(sample, self.name, earlier, database)

    def _guess(self, distinct: list[str], count: int) -> Kind:
        sample = spread(distinct, 50)
        if self.format:
            return "date"
        settings = self.reading.settings
        hashes = not (settings.legacy or settings.ahead or self.reading.verbatim)
        if 2 * sum(map(is_number, sample)) >= len(sample):
            if not (hashes and self._numbers_things()):
                return "number"
        elif len(distinct) >= 20 and self.name in (*self.reading.features, self.reading.target):
            self._refuse_misread(sample)
        if len(distinct) < 100 or 2 * len(distinct) <= count or self.name not in self.reading.features:
            return "category"
        if hashes and sum(len(text.split()) for text in sample) >= _TEXT_WORDS * len(sample):
            return "text"
        if settings.feature or any(self.name in pair for pair in self.reading.crosses):
            return "category"
        return "id" if hashes and len(distinct) < _SOME_RECUR * count else "identifier"

    def _numbers_things(self) -> bool:
        """Whether it is a feature with a name like user_id, whose numbers have no size."""
        learned = self.name in self.reading.features and self.name != self.reading.time
        return learned and names_an_id(self.name)

    def _refuse_misread(self, sample: Sequence[str]) -> None:
        """Dates or quantities would lose their order and their size as categories."""
        way_out = "or pass --category or --drop for the column"
        if dates.look_like_dates(sample, self.name):
            raise InputError(
                f"{sample[0][:60]!r} is no date that can be read: give --dates FORMAT, {way_out}"
            )
        found = [match for text in sample if (match := _WITH_UNIT.fullmatch(text.strip()))]
        if 2 * len(found) > len(sample) and len({match[1] or match[2] for match in found}) <= 3:
            raise InputError(f"{found[0][0]!r} is a number with a unit: remove the units, {way_out}")

    def sql(self, cell: str, underscores: bool) -> str | None:
        """An expression for the plainly spelled cells that is NULL for the others, if there is one."""
        if self.kind == "date" and self.format:
            return dates.sql(cell, self.format)
        if self.kind != "number":
            return None
        if underscores and not (self.typed or self.reading.settings.legacy):
            cell = f"(CASE WHEN NOT contains({cell}::VARCHAR, '_') THEN {cell} END)"
        if self.mark == ",":
            cell = f"replace(replace({cell}::VARCHAR, '.', 'x'), ',', '.')"
        return f"try_cast({cell} AS DOUBLE)"

    def read(self, text: str) -> float:
        """A cell's value: NaN if it is missing, and ``BAD`` if it makes no sense in this column."""
        if self.kind in ("category", "id"):
            return self.read_category(text)
        if self.kind is None or fold(text) in self._no_number:
            return math.nan
        value = number(text, self.mark) if self.kind == "number" else None
        return BAD if value is None or abs(value) > MAX_MAGNITUDE else value

    def read_category(self, text: str) -> float:
        if fold(text) in self._no_category:
            return math.nan
        if self.kind == "id" or self._named > MAX_CATEGORIES:  # it will be hashed
            return code(text, self.reading, keep=False)
        self._named -= len(self.reading.texts)
        value = code(text, self.reading)
        self._named += len(self.reading.texts)
        return value

    def read_texts(self, texts: list[str]) -> list[str]:
        """Free text, in which a missing cell says nothing."""
        return ["" if len(text) < 30 and fold(text) in self._no_category else text for text in texts]

    def blank_marked(self, values: Array) -> None:
        """Apply marks such as ``--missing -200`` by value, so that -200.0 is missing too."""
        for mark in self._own_marks:
            value = number(mark, ".") if "," not in mark else number(mark, self.mark or ",")
            if value is not None:
                values[values == value] = np.nan

    def complaint(self, text: str) -> str:
        """Why :meth:`read` refused a text, and what to do."""
        if self.kind == "date":
            return (
                f"{text[:60]!r} is not a date like the others. See --dates FORMAT, --missing MARK and --drop"
            )
        if number(text, self.mark) is not None:
            return f"{text[:60]!r} is beyond the limit of {MAX_MAGNITUDE:g}"
        if is_number(text):
            return f"{text[:60]!r} has another decimal mark than the cells before it. See --decimal"
        return f"{text[:60]!r} is not a finite number. See --missing MARK, --category and --drop"
