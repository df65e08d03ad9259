"""The first pass over the files: each is parsed once, summarised, and put away as numbers.

With a file per site, that is done by the rank that hosts its learner. Otherwise rank 0 does it.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.statistics import Statistics
from mpidooco.data.readers.base import Reader, Reading, Rows, listed
from mpidooco.data.readers.cells import in_order, label
from mpidooco.data.readers.formats import open_reader
from mpidooco.data.readers.prices import PriceRatios
from mpidooco.data.streams.order import in_time_order
from mpidooco.data.streams.spool import SpillFile
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.problems.losses import takes_prices
from mpidooco.settings import ReadSettings


class Parsed:
    """This rank's ``own`` files, with the ``stats`` and the ``reading`` of every rank's.

    ``first`` is the reader of the first of them, which is open already.
    """

    def __init__(
        self, paths: list[Path], own: range, first: Reader | None, chosen: Reading, world: World
    ) -> None:
        self.paths, self.own, self.first, self.world = paths, own, first, world
        self.by_file = chosen.settings.site == "file"
        self.spill, self.stats = SpillFile(), Statistics()
        #: For each of this rank's blocks, how many of its rows have a target.
        self.scored: list[int] = []
        self._lengths: list[int] = []
        self._weights: list[Array] = []  # of each series: the sum of its rows' weights, and their number
        later = (open_reader(paths[file], chosen.settings) for file in own[1:])
        readers = chain([first] if first else [], later)
        if self.by_file:
            chosen = replace(chosen, vocabulary=self._vocabulary(chosen.settings, chosen.vocabulary))
        # A site is judged alone, so that it does not matter who else is here. Other files are one series.
        self._series = own if self.by_file else own[:1]
        readings = [(paths[series], _fresh(chosen)) for series in self._series]
        for series, (_, reading) in zip(self._series, readings, strict=True):
            self._parse(series, islice(readers, 1) if self.by_file else readers, reading)
        self.reading = _fresh(chosen)
        self._agree(readings)

    def _vocabulary(self, settings: ReadSettings, known: list[str]) -> list[str]:
        """The names of all sites' features, where a sparse format has names: sites must number them alike."""
        reading = Reading(settings, vocabulary=list(known))
        if self.first and self.first.named and not settings.hash:
            for file in self.own:
                deque(open_reader(self.paths[file], settings).blocks(reading), 0)
        return list(dict.fromkeys(chain(*self.world.share(reading.vocabulary))))

    def _parse(self, series: int, readers: Iterator[Reader], reading: Reading) -> None:
        self._lengths.append(0)
        self._weights.append(np.zeros(2))
        paths, settings = [self.paths[series]] if self.by_file else self.paths, reading.settings
        blocks = in_time_order(
            (self._rows(series, reader, reading) for reader in readers), reading, len(paths)
        )
        if takes_prices(settings.loss):
            blocks = map(PriceRatios(reading, paths, bool(self.first and self.first.exact)), blocks)
        for rows in filter(len, blocks):
            if not (
                settings.time and (settings.site or settings.ahead)
            ):  # only those are aligned on their times
                rows.times = None
            scored = ~np.isnan(rows.targets)
            self.scored.append(count := int(np.count_nonzero(scored)))
            self._weights[-1] += count if rows.weights is None else rows.weights[scored].sum(), count
            self.stats.add(rows, reading)
            self.spill.put(series, rows.parts())

    def _rows(self, series: int, reader: Reader, reading: Reading) -> Iterator[Rows]:
        """A file's rows, numbered on from those of the series so far."""
        if reader.layout != reading.layout:
            raise InputError(f"{reader.path} is {reader.layout}, but {self.paths[0]} is {reading.layout}")
        before = self._lengths[-1]
        for rows in filter(len, reader.blocks(reading)):
            rows.numbers += before
            self._lengths[-1] = int(rows.numbers[-1]) + 1
            if self.by_file:
                rows.sites = np.full(len(rows), float(series))
            yield rows

    def _agree(self, readings: list[tuple[Path, Reading]]) -> None:
        """Merge the ranks' findings, in the same order everywhere."""
        findings = self.world.share((self.stats, readings, self._lengths, self._weights))
        of_ranks, all_readings, lengths, weights = zip(*findings, strict=True)
        for path, theirs in chain(*all_readings):
            _merge(self.reading, theirs, path)
        self.stats = Statistics()
        for of_rank in of_ranks:
            self.stats.merge(of_rank, self.reading)
        self._offsets = np.cumsum([0, *chain(*lengths)])
        total, count = np.sum([*chain(*weights)], axis=0)
        self._mean_weight = total / count if count and not self.reading.settings.ahead else 1.0

    def blocks(self, columns: list[str], skip: int = 0) -> Iterator[Rows]:
        """This rank's rows again, numbered across all files, with only these columns if they have names."""
        places = {name: place for place, name in enumerate(self.reading.features)}
        for file in self._series:
            for rows in starmap(Rows, self.spill.get(file, skip)):
                rows.numbers += self._offsets[file]
                if self.reading.weight:  # in Vowpal Wabbit's text, a row need not have one
                    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
                    rows.weights = weights / self._mean_weight
                if columns != self.reading.features:
                    rows.features = rows.features[:, [places[name] for name in columns]]
                yield rows

    def sites(self) -> dict[float, str]:
        """The learners' sites in order, from code to name. Empty where rows are dealt in turn."""
        if self.by_file:
            return {float(file): path.name for file, path in enumerate(self.paths)}
        codes = in_order(set(self.stats.sites), self.reading.texts)
        return {code: label(code, self.reading.texts) for code in codes}

    def describe(self) -> list[str]:
        reading, names = self.reading, list(self.sites().values())
        files = f"{len(self.paths)} files" if len(self.paths) > 1 else self.paths[0].name
        alone = "one series" if reading.settings.ahead else "dealt to the learners in turn"
        dealt = f"from {len(names):,} sites" if names else alone
        dealt += f" ({listed(names, 6)})" if reading.site else ""
        dealt += f", {'aligned on' if names else 'in order of'} {reading.time}" if reading.time else ""
        dealt += ", shuffled" if reading.settings.shuffle else ""
        over = "" if reading.settings.ahead else f" over its mean, {self._mean_weight:.4g}"
        dealt += f", weighted by {reading.weight}{over}" if reading.weight else ""
        skipped = ", ".join(f"{what} ({count:,})" for what, count in reading.skipped.items() if count)
        lines = [f"{self.stats.samples:,} rows of {files}, {dealt}", *reading.remarks]
        return [*lines, f"skipped: {skipped}"] if skipped else lines


def _fresh(chosen: Reading) -> Reading:
    known: dict[str, Any] = {"kinds": dict(chosen.kinds), "date_formats": dict(chosen.date_formats)}
    return replace(
        chosen, texts={}, skipped=Counter(), remarks=[], vocabulary=list(chosen.vocabulary), **known
    )


def _merge(reading: Reading, theirs: Reading, path: Path) -> None:
    for name, kind in theirs.kinds.items():
        before = reading.kinds.setdefault(name, kind)
        if {before, kind} == {"category", "id"}:
            reading.kinds[name] = "id"
        elif before != kind and {before, kind} <= {"category", "id", "identifier", "text"}:
            reading.kinds[name] = "identifier"  # the files' cells were not read alike
        elif before != kind:
            raise InputError(
                f"the column {name!r} is of the kind {kind} in {path}, but {before} in an earlier file. "
                "See --missing MARK, --category and --drop"
            )
    for code, text in theirs.texts.items():
        reading.texts[code] = min(text, reading.texts.get(code, text))
    reading.date_formats = theirs.date_formats | reading.date_formats
    reading.vocabulary = max(reading.vocabulary, theirs.vocabulary, key=len)
    reading.weight = reading.weight or theirs.weight
    reading.skipped.update(theirs.skipped)
    reading.remarks = list(dict.fromkeys(reading.remarks + theirs.remarks))
