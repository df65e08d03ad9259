"""The second pass over the files: rows are encoded, and dealt to the ranks that host their learners."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mpidooco.data.encoding.decorrelation import decorrelation
from mpidooco.data.encoding.features import standardised
from mpidooco.data.encoding.inheritance import widened, with_labels
from mpidooco.data.encoding.outliers import named
from mpidooco.data.encoding.planning import plan
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.screening import Screened, screen
from mpidooco.data.encoding.target_scaling import LimitedStream, outlying_targets, scale_from_start
from mpidooco.data.encoding.targets import choose_target
from mpidooco.data.encoding.wide import Wide
from mpidooco.data.streams.assignment import Assignment
from mpidooco.data.streams.opening import Opening
from mpidooco.data.streams.parsing import Parsed
from mpidooco.data.streams.spool import SpooledStream
from mpidooco.data.streams.undealt import UndealtStream
from mpidooco.errors import InputError
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.samples import Stream


def open_parsed(parsed: Parsed, opening: Opening) -> tuple[Stream, Saved]:
    settings, world, sites = opening.settings, opening.world, parsed.sites()
    if not (saved := opening.earlier):
        screened = screen(lambda: parsed.blocks(parsed.reading.features), parsed.stats, parsed.reading, world)
        saved = world.from_root(lambda: _decide(parsed, screened, opening.inherited))
    learners = opening.learners(len(sites), "each site is a learner")
    assignment = Assignment(parsed.stats, parsed.reading, learners, sites)
    shape = min(assignment.rounds, settings.rounds or assignment.rounds), learners, settings.batch
    if isinstance(saved.encoding, Wide) and world.size == 1 and not (sites or settings.shuffle):
        stream: SpooledStream = UndealtStream(shape, parsed, saved.encoding)
    else:
        stream = SpooledStream(shape, world.hosted(learners), saved.encoding.blank(), saved.encoding.row_size)
    stream.weighted = bool(parsed.reading.weight)
    target, loss = saved.target, saved.target.make_loss()
    LinearProblem(stream, loss, settings.domain, settings.l2)  # refuse what it refuses before the work
    if opening.inherited:
        saved.decorrelation = opening.inherited.decorrelation
    elif not (opening.earlier or settings.domain or settings.l2):  # those two would change their meaning
        _decorrelate(parsed, saved)
    if not isinstance(stream, UndealtStream):
        deal(parsed, _encoded(parsed, assignment, saved, stream.rounds), stream)
        parsed.spill.close()
    if loss.target == "number" and not (opening.earlier or parsed.reading.verbatim):
        centre, scale, target.ordinary, rounds = scale_from_start(stream, world)
        if loss.degree and not opening.inherited:
            target.centre, target.scale = centre, scale = loss.scaling(centre, scale)
            scaling = f"centre {centre:.4g} and scale {scale:.4g}"
            saved.notes.append(f"the target's {scaling} are from the first {rounds:,} rounds")
    outliers = outlying_targets(stream, target.ordinary, parsed.stats.target_range, world)
    stream.target = target
    if not outliers.size:
        return stream, saved
    if not opening.earlier:
        cells = named([(int(row), value) for row, value, _ in outliers.T[:3]], outliers.shape[1])
        saved.notes.append(
            f"outlying targets, scored in full but learned as the nearest usual value: {cells}"
        )
    return LimitedStream(stream, outliers, target), saved


def _decide(parsed: Parsed, screened: Screened, old: Saved | None) -> Saved:
    reading, stats, first = parsed.reading, parsed.stats, parsed.first
    assert first is not None
    if not stats.samples:
        which = f" with a value of {reading.target!r}" if reading.skipped["rows with no target"] else ""
        raise InputError(f"{first.path} has no rows{which}")
    kind = reading.kinds.get(reading.target or "")
    if kind == "date":
        raise InputError(f"the target {reading.target!r} holds dates, which cannot be predicted")
    if reading.kinds.get(reading.time or "") == "category":
        raise InputError(f"--time {reading.time} must hold numbers or dates. --dates gives their format")
    found = stats.targets, reading.texts, first.format, kind == "category"
    if old:
        old.check_naming(first)
    target = choose_target(
        reading.target, reading.settings.loss, *(with_labels(old.target, *found) if old else found)
    )
    encoding, lines = plan(first, screened, reading, target.make_loss())
    if old:
        encoding, lines = widened(old, encoding, stats, reading)
        target.centre, target.scale = old.target.centre, old.target.scale
    elif not reading.verbatim:
        lines.append("feature statistics, categories and labels are from a set-up pass over all rows")
    notes = [target.describe(), *parsed.describe(), *lines]
    spelling: dict[str, Any] = {
        "kinds": reading.kinds,
        "date_formats": reading.date_formats,
        "named": first.named,
    }
    return Saved(
        encoding, target, notes, sites=list(parsed.sites().values()), layout=list(first.columns), **spelling
    )


def _decorrelate(parsed: Parsed, saved: Saved) -> None:
    scored = (rows.where(~np.isnan(rows.targets)) for rows in parsed.blocks(saved.columns))
    blocks = (saved.encode(rows.features) for rows in scored if len(rows))
    saved.decorrelation = decorrelation(standardised(saved.encoding), blocks, parsed.world)
    if saved.decorrelation:
        count = len(saved.decorrelation.places)
        saved.notes.append(f"the {count} standardised features move together, so they are decorrelated")


def _encoded(parsed: Parsed, assignment: Assignment, saved: Saved, rounds: int) -> Iterator[list[Any]]:
    """Slots, features, targets and numbers of the rows that are played, and the target of the row before."""
    in_turn, last = not (assignment.sites or parsed.reading.settings.shuffle), np.nan
    for block in parsed.blocks(saved.columns):
        rows, slots = assignment.assign(block)
        played = slots[:, 0] < rounds
        if played.any():
            rows = rows.where(played)
            before = np.r_[last, rows.targets[:-1]] if in_turn else np.full(len(rows), np.nan)
            last = rows.targets[-1]
            weights = [] if rows.weights is None else [rows.weights]
            yield [
                slots[played],
                saved.encode(rows.features, rows.words),
                rows.targets,
                rows.numbers,
                before,
                *weights,
            ]


def deal(parsed: Parsed, encoded: Iterator[list[Any]], stream: SpooledStream) -> None:
    """File each block of rows, which starts with their slots, on the ranks that host their learners."""
    world = parsed.world
    if parsed.by_file or world.size == 1:
        for parts in encoded:
            stream.add(*parts)
        return
    starts = [world.hosted(stream.learners, rank).start for rank in range(world.size)]
    while world.share(bool(parts := next(encoded, [])))[0]:  # only rank 0 has any
        hands = None
        if parts:
            ranks = np.searchsorted(starts, parts[0][:, 1], "right") - 1
            hands = [[part[ranks == rank] for part in parts] for rank in range(world.size)]
        stream.add(*world.scatter(hands))
