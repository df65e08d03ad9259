"""Files to a stream, in two passes: one that parses and surveys, and one that encodes and deals.

Every file is parsed once. With a file per site, by the rank that hosts its learner, which keeps the
rows. Otherwise by rank 0, which sends each of the other ranks its own.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.data.cells import label
from mpidooco.data.encoding import Encoding, Tabular
from mpidooco.data.formats import open_reader
from mpidooco.data.prices import PriceRatios
from mpidooco.data.rows import Reader, Reading, Rows, listed
from mpidooco.data.seating import Seating
from mpidooco.data.spool import Shelf, SpooledStream
from mpidooco.data.survey import Survey
from mpidooco.data.targets import in_order
from mpidooco.errors import InputError
from mpidooco.network.world import World


class Parsed:
    """This rank's files after the first pass, with the ``survey`` and ``reading`` of all ranks' files."""

    def __init__(
        self, paths: list[Path], own: range, first: Reader | None, reading: Reading, world: World
    ) -> None:
        self.paths, self.reading, self.world = paths, reading, world
        self.by_file = reading.settings.site == "file"
        self._shelf, self._tickets = Shelf(), []  # type: ignore[var-annotated]
        survey, lengths = Survey(), []
        layouts: dict[Any, Path] = {}
        for file in own:
            reader = (
                first
                if file == 0 and first
                else open_reader(paths[file], list(filter(None, [reading.target])))
            )
            if self.by_file or file == 0:
                ratios = PriceRatios(reading, reader.exact) if reading.settings.loss == "portfolio" else None
            length = 0
            for rows in reader.blocks(reading):
                length = max(length, int(rows.numbers.max(initial=-1)) + 1)
                if reader.exact:
                    layouts.setdefault(f"{rows.features.shape[1]} features", reader.path)
                if self.by_file:
                    rows.sites = np.full(len(rows), float(file))
                rows = ratios(rows, reader.path) if ratios else rows
                survey.add(rows, reading)
                self._tickets.append((file, self._shelf.put(rows.parts())))
            lengths.append(length)
            layouts.setdefault(reader.format, reader.path)
        self._agree(survey, lengths, layouts, own)

    def _agree(self, survey: Survey, lengths: list[int], layouts: dict[Any, Path], own: range) -> None:
        """Merge the ranks' findings, in the same order everywhere."""
        findings = self.world.share((survey, self.reading, lengths, layouts, own))
        self.survey, self.reading = Survey(), replace(self.reading, kinds={}, skipped=Counter(), remarks=[])
        layouts, lengths = {}, []
        for their_survey, theirs, their_lengths, their_layouts, their_files in findings:
            if their_files:
                self._merge_reading(theirs, self.paths[their_files[0]])
                self.survey.merge(their_survey, self.reading)
                lengths += their_lengths
                layouts = their_layouts | layouts
        if len(layouts) > 1 + ("npz" in layouts):
            found = ", ".join(f"{path} has {layout}" for layout, path in layouts.items())
            raise InputError(f"the files must have one format: {found}")
        self._offsets = np.cumsum([0, *lengths])

    def _merge_reading(self, theirs: Reading, path: Path) -> None:
        reading = self.reading
        for name, kind in theirs.kinds.items():
            before = reading.kinds.setdefault(name, kind)
            if {before, kind} == {"category", "identifier"}:
                reading.kinds[name] = "identifier"
            elif before != kind:
                raise InputError(
                    f"the column {name!r} holds a {kind} in {path}, but a {before} in an earlier file. "
                    "See --missing MARK, --category and --drop"
                )
        for code, text in list(theirs.texts.items()):
            reading.texts[code] = min(text, reading.texts.get(code, text))
        reading.date_formats = theirs.date_formats | reading.date_formats
        reading.skipped.update(theirs.skipped)
        reading.remarks = list(dict.fromkeys(reading.remarks + theirs.remarks))

    def sites(self) -> tuple[list[float], list[str]]:
        """Each learner's site, as its code and by name. Empty where rows are dealt in turn."""
        if self.by_file:
            return [float(file) for file in range(len(self.paths))], [path.name for path in self.paths]
        codes = in_order(set(self.survey.sites), self.reading.texts)
        return codes, [label(code, self.reading.texts) for code in codes]

    def describe(self) -> list[str]:
        files = f"{len(self.paths)} files" if len(self.paths) > 1 else self.paths[0].name
        codes, names = self.sites()
        dealt = "dealt to the learners in turn"
        if codes:
            dealt = f"from {len(codes):,} sites" + (f" ({listed(names, 6)})" if self.reading.site else "")
        order = f", aligned on {self.reading.time}" if self.reading.time else ""
        order += ", shuffled" if self.reading.settings.shuffle else ""
        skipped = [f"{what} ({count:,})" for what, count in self.reading.skipped.items() if count]
        lines = [f"{self.survey.samples:,} rows of {files}, {dealt}{order}", *self.reading.remarks]
        return lines + [f"skipped: {', '.join(skipped)}"] * bool(skipped)

    def deal(self, seating: Seating, encoding: Encoding, stream: SpooledStream) -> None:
        """The second pass."""
        world, encoded = self.world, self._encoded(seating, encoding, stream.rounds)
        if self.by_file or world.size == 1:
            for parts in encoded:
                stream.add(*parts)
        else:
            starts = [world.hosted(stream.learners, rank).start for rank in range(world.size)]
            while world.share((parts := next(encoded, [])) != [])[0]:
                hands = None
                if parts:
                    ranks = np.searchsorted(starts, parts[0][:, 1], "right") - 1
                    hands = [[part[ranks == rank] for part in parts] for rank in range(world.size)]
                stream.add(*world.comm.scatter(hands))
        self._shelf.close()

    def _encoded(self, seating: Seating, encoding: Encoding, rounds: int) -> Iterator[list[Any]]:
        used: Any = slice(None)
        if isinstance(encoding, Tabular) and encoding.columns != self.reading.features:
            places = {name: place for place, name in enumerate(self.reading.features)}
            used = [places[name] for name in encoding.columns]
        for file, ticket in self._tickets:
            rows, seats = seating.seat(Rows(*self._shelf.get(ticket)))
            played = seats[:, 0] < rounds
            if played.any():
                rows, seats = rows.where(played), seats if played.all() else seats[played]
                yield [
                    seats,
                    encoding.encode(rows.features[:, used]),
                    rows.targets,
                    rows.numbers + self._offsets[file],
                ]
