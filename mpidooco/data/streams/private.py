"""Files under ``--privacy``. Only their layout leaves the rank that reads them, or reaches ``data.json``."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.data.encoding.features import AsIs
from mpidooco.data.encoding.private import Private
from mpidooco.data.encoding.public import Public, public_target
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.statistics import Statistics
from mpidooco.data.encoding.targets import Target
from mpidooco.data.readers.base import Reader, Reading, listed
from mpidooco.data.readers.dates import FIELDS
from mpidooco.data.readers.sparse_text import VowpalWabbitReader
from mpidooco.data.streams.assignment import Assignment
from mpidooco.data.streams.dealing import deal
from mpidooco.data.streams.opening import Opening
from mpidooco.data.streams.parsing import Parsed
from mpidooco.data.streams.spool import SpooledStream
from mpidooco.errors import InputError

_NUMBERED_BITS, _NUMBERED_ENTRIES = 10, 32
_SLOTS_PER_COLUMN, _MOST_BITS = 64, 12


class _Discreet(Parsed):
    """It tells the other ranks only how many rows each site has, and the kinds of the columns and target."""

    def __init__(self, *given: Any, public: Public) -> None:
        self.public = public
        super().__init__(*given)

    def _agree(self, readings: list[tuple[Path, Reading]]) -> None:
        stats, own = self.stats, None
        if readings:
            texts = {code: text for _, reading in readings for code, text in reading.texts.items()}
            own = public_target(readings[0][1], stats, texts, self.public)
        self.stats = Statistics(samples=stats.samples, sites=stats.sites)
        for _, reading in readings:
            reading.texts = {code: reading.texts[code] for code in reading.texts.keys() & stats.sites}
            reading.kinds = {
                name: "category" if kind == "id" else kind for name, kind in reading.kinds.items()
            }
            reading.skipped, reading.remarks = Counter(), []
        super()._agree(readings)
        self.target, *others = filter(None, self.world.share(own))
        if any(other != self.target for other in others):
            raise InputError(
                f"the sites' targets differ in kind: give --loss, or --public {self.target.name}=A,B"
            )


def open_private(
    paths: list[Path],
    own: range,
    first: Reader | None,
    reading: Reading,
    opening: Opening,
    laid_out: int | None,
) -> tuple[SpooledStream, Saved]:
    """``laid_out`` is the number of learners that an archive's shape gives, if any."""
    settings, world = opening.settings, opening.world
    if isinstance(first, VowpalWabbitReader):
        raise InputError("--privacy cannot take Vowpal Wabbit's text: its features' names come from the rows")
    if not reading.target:
        raise InputError(f"--privacy needs rows with a target, and the {settings.loss} loss has none")
    reading.in_order = False  # else one row's date could move all the others
    public = Public(settings.public, reading)
    parsed = _Discreet(paths, own, first, reading, world, public=public)
    saved = opening.earlier or world.from_root(lambda: _decide(parsed, parsed.target))
    sites = parsed.sites()
    learners = opening.learners(len(sites) or laid_out, "the data has a learner for each site")
    assignment = Assignment(parsed.stats, parsed.reading, learners, sites)
    shape = min(assignment.rounds, settings.rounds or assignment.rounds), learners, settings.batch
    stream = SpooledStream(shape, world.hosted(learners), saved.encoding.blank(), saved.encoding.row_size)

    def encoded() -> Iterator[list[Any]]:
        for block in parsed.blocks(saved.columns):
            rows, slots = assignment.assign(block)
            if (played := slots[:, 0] < stream.rounds).any():
                rows, unknown = rows.where(played), np.full(played.sum(), np.nan)
                targets = rows.targets.clip(*public.ranges.get(str(reading.target), (-np.inf, np.inf)))
                features = (
                    saved.encoding.aligned(rows.features, reading.layout)
                    if isinstance(saved.encoding, Private)
                    else rows.features
                )
                yield [slots[played], saved.encode(features), targets, rows.numbers, unknown]

    deal(parsed, encoded(), stream)
    parsed.spill.close()
    stream.target = saved.target
    return stream, saved


def _decide(parsed: _Discreet, target: Target) -> Saved:
    reading, first = parsed.reading, parsed.first
    assert first is not None
    encoding: AsIs | Private
    lines: list[str]
    if first.exact:
        if parsed.public.ranges:
            raise InputError(f"--public takes no range for {first.path}, which is used as it is")
        encoding, lines = AsIs(first.features.shape[-1]), []  # type: ignore[attr-defined]
    else:
        encoding, lines = _encoding(first, reading, parsed.public)
    size = f"{encoding.width:,} features, made from each row alone"
    return Saved(
        encoding,
        target,
        [target.describe(), *parsed.describe(), size, *lines],
        sites=list(parsed.sites().values()),
        kinds=reading.kinds,
        date_formats=reading.date_formats,
        layout=list(first.columns),
    )


def _encoding(reader: Reader, reading: Reading, public: Public) -> tuple[Private, list[str]]:
    bits = reading.settings.hash
    if not reader.columns:
        bits = bits or _NUMBERED_BITS
        line = f"feature k is at k modulo {2**bits:,}, since the largest index would show its row; see --hash"
        return Private([], [], [], [], {}, bits, _NUMBERED_ENTRIES), [line]
    kinds = {name: reading.kinds.get(name, "number") for name in reading.features}
    columns = [name for name, kind in kinds.items() if kind in ("number", "category", "date")]
    if not columns:
        raise InputError("no column is left to learn from: --privacy drops identifiers and free text")
    numbers, categories, dates = (
        [at for at, name in enumerate(columns) if kinds[name] == kind]
        for kind in ("number", "category", "date")
    )
    for name in public.ranges.keys() - {columns[at] for at in numbers} - {reading.target}:
        raise InputError(f"--public gives a range for {name!r}, which does not hold numbers")
    ranges = {at: public.ranges[columns[at]] for at in numbers if columns[at] in public.ranges}
    unscaled = [columns[at] for at in numbers if at not in ranges]
    hashed = len(unscaled) + len(categories) + len(FIELDS) * len(dates)
    bits = hashed and (bits or min(math.ceil(math.log2(_SLOTS_PER_COLUMN * hashed)), _MOST_BITS))
    groups = {
        "hashed, so that no category is named": [columns[at] for at in (*categories, *dates)],
        "binned beyond 4, for want of a --public COL=LO:HI": unscaled,
        "dropped as identifiers or free text (--category keeps one)": [n for n in kinds if n not in columns],
    }
    encoding = Private(columns, numbers, categories, dates, ranges, bits, len(numbers) + hashed + 1)
    return encoding, [f"{how}: {listed(names)}" for how, names in groups.items() if names]
