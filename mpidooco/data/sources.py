"""From ``--data`` to a problem."""

from collections.abc import Sized
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mpidooco.data.dealing import Parsed
from mpidooco.data.encoding import AsIs
from mpidooco.data.files import expand, fingerprint
from mpidooco.data.formats import choose_columns, open_reader, refuse
from mpidooco.data.live import PREVIEW, LiveStream
from mpidooco.data.mapped import MappedStream
from mpidooco.data.npz import RoundsReader
from mpidooco.data.objects import SPILLED, is_live, spill
from mpidooco.data.planning import plan
from mpidooco.data.rows import Reader, Reading
from mpidooco.data.saved import Saved, read_saved
from mpidooco.data.seating import Seating
from mpidooco.data.spool import SpooledStream
from mpidooco.data.targets import choose_target, scale_from_start
from mpidooco.errors import InputError
from mpidooco.network.world import World
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Stream
from mpidooco.settings import Settings


def adopt_data(data: Any, settings: dict[str, Any], folder: Path, world: World) -> tuple[dict[str, Any], Any]:
    """Take in the Python objects given as ``data=``: the settings that name them, and a live source if any."""
    if is_live(data):
        return {}, data
    return world.from_root(lambda: spill(data, folder)), None


def open_data(
    settings: Settings, world: World, folder: Path, learners: int | None, fallback: int, live: Any = None
) -> tuple[LinearProblem, Settings]:
    """The problem, and the settings with everything that the data decided filled in.

    If the folder holds an earlier reading of the data, it is used as it is, and nothing is written.
    """
    earlier = world.from_root(lambda: read_saved(folder))
    if live is not None:
        stream, saved = _open_live(live, settings, world, learners, fallback)
    else:
        paths = expand(
            [str(folder / earlier.spilled)] if earlier and earlier.spilled else settings.data, world
        )
        settings = replace(settings, data=tuple(map(str, paths)))
        stream, saved = _open_files(paths, settings, world, earlier, learners, fallback)
        if not earlier and paths[0].name in SPILLED and paths[0].parent.resolve() == folder.resolve():
            saved.spilled = paths[0].name
    target = saved.target
    problem = LinearProblem(
        stream,
        target.make_loss(),
        settings.domain,
        settings.l2,
        target.centre,
        target.scale,
        {"data": saved.notes},
    )
    if not earlier:
        world.from_root(lambda: saved.write(folder))
    return problem, replace(settings, loss=target.loss, target=settings.target and target.name)


def _open_files(
    paths: list[Path],
    settings: Settings,
    world: World,
    earlier: Saved | None,
    learners: int | None,
    fallback: int,
) -> tuple[Stream, Saved]:
    if settings.site == "file":
        own = world.hosted(_stated(len(paths), learners, "--site file gives one learner a file"))
    else:
        own = range(len(paths) if world.rank == 0 else 0)
    prints = [each for of_rank in world.share([fingerprint(paths[file]) for file in own]) for each in of_rank]
    if earlier and prints != earlier.fingerprints:
        changed = next(
            (path for path, a, b in zip(paths, prints, earlier.fingerprints, strict=False) if a != b), None
        )
        raise InputError(f"{changed or 'the list of data files'} has changed since the run started")
    first = open_reader(paths[own[0]], list(filter(None, [settings.target]))) if own else None
    reading = world.from_root(lambda: choose_columns(first, settings))  # type: ignore[arg-type]
    rearranged = len(paths) > 1 or settings.shuffle or settings.batch > 1 or settings.site or settings.prices
    stream: Stream
    if world.from_root(lambda: bool(first and first.learners and not rearranged)):
        stream, saved = _open_mapped(first or open_reader(paths[0]), reading, world, earlier, learners)
    else:
        stream, saved = _open_rows(
            Parsed(paths, own, first, reading, world), first, earlier, learners, fallback
        )
    saved.fingerprints = prints
    return stream, saved


def _stated(count: int, learners: int | None, why: str) -> int:
    if learners not in (None, count):
        raise InputError(f"{why}, which makes {count:,}, but --learners or the graph says {learners:,}")
    return count


def _open_mapped(
    reader: Reader, reading: Reading, world: World, saved: Saved | None, learners: int | None
) -> tuple[Stream, Saved]:
    assert isinstance(reader, RoundsReader)
    settings = reading.settings
    stream = MappedStream(reader, settings.rounds)
    _stated(stream.learners, learners, f"{reader.path} has a column of features for each learner")
    if saved is None:
        seen = stream.check(world, bool(reading.target), positive=settings.loss == "portfolio")
        target = choose_target(reading.target, settings.loss, seen, {}, reader.format)
        shape = f"{stream.length:,} rounds of {stream.learners:,} learners and {stream.width:,} features"
        saved = Saved(
            AsIs(stream.width), target, [f"{reader.path.name}: {shape}, used as they are", target.describe()]
        )
    if reader.comparator:
        reader.comparator.expect(
            (stream.length, stream.width * saved.target.make_loss().outputs), "for these features"
        )
    stream.target = saved.target
    return stream, saved


def _open_rows(
    parsed: Parsed, first: Reader | None, earlier: Saved | None, learners: int | None, fallback: int
) -> tuple[Stream, Saved]:
    reading, world, settings = parsed.reading, parsed.world, parsed.reading.settings
    saved = earlier or world.from_root(lambda: _decide(parsed, first))  # type: ignore[arg-type]
    sites = parsed.sites()[0]
    learners = _stated(len(sites), learners, "each site is a learner") if sites else learners or fallback
    seating, encoding = Seating(parsed.survey, reading, learners, sites), saved.encoding
    shape = min(seating.rounds, settings.rounds or seating.rounds), learners, settings.batch
    stream = SpooledStream(shape, world.hosted(learners), encoding.blank(), encoding.row_size)
    target, loss = saved.target, saved.target.make_loss()
    LinearProblem(
        stream, loss, settings.domain, settings.l2
    )  # refuses a model past the limits, before the work
    parsed.deal(seating, encoding, stream)
    if not earlier and loss.degree and not reading.verbatim:
        target.centre, target.scale, rounds = scale_from_start(stream, world)
        saved.notes.append(
            f"the target's centre {target.centre:.4g} and scale {target.scale:.4g} are from the first {rounds:,} rounds"
        )
    stream.target = target
    return stream, saved


def _decide(parsed: Parsed, first: Reader) -> Saved:
    reading, survey = parsed.reading, parsed.survey
    if not survey.samples:
        with_target = (
            f" with a value of {reading.target!r}" if any(reading.skipped.values()) and reading.target else ""
        )
        raise InputError(f"{first.path} has no rows{with_target}")
    if reading.kinds.get(reading.target or "") == "date":
        raise InputError(f"the target {reading.target!r} holds dates, which cannot be predicted")
    if reading.kinds.get(reading.time or "") == "category":
        raise InputError(f"--time {reading.time} must hold numbers or dates. --dates gives their format")
    categorical = reading.kinds.get(reading.target or "") == "category"
    texts = {code: reading.texts[code] for code in survey.targets & reading.texts.keys()}
    target = choose_target(
        reading.target, reading.settings.loss, survey.targets, texts, first.format, categorical
    )
    encoding, lines = plan(first, survey, reading)
    notes = [*parsed.describe(), *lines, target.describe()]
    if not reading.verbatim:
        notes.append("feature scales, categories and labels are from a set-up pass over all rows")
    return Saved(
        encoding,
        target,
        notes,
        sites=parsed.sites()[1],
        kinds=reading.kinds,
        date_formats=reading.date_formats,
    )


def _open_live(
    live: Any, settings: Settings, world: World, learners: int | None, fallback: int
) -> tuple[Stream, Saved]:
    unused = ["data", "target", "feature", "drop", "category", "missing", "decimal", "dates", "site", "time"]
    refuse(settings, [*unused, "shuffle", "prices"], "generators")
    if isinstance(live, Sized):
        learners, live = _stated(len(live), learners, "each generator is a learner"), live.__getitem__  # type: ignore[attr-defined]
    learners = learners or fallback
    targeted = settings.loss is None or make_loss(settings.loss).target != "none"
    stream = LiveStream(live, learners, world.hosted(learners), settings.batch, targeted)
    stream.rounds = settings.rounds
    previews = world.share(stream.preview(min(PREVIEW, settings.rounds or PREVIEW)))
    widths, seen = (set().union(*found) for found in zip(*previews, strict=True))
    if len(widths) != 1 or 0 in widths:
        found = f"rows of {' and '.join(map(str, sorted(widths)))} features" if widths else "no sample"
        raise InputError(f"in their first {PREVIEW} rounds the generators gave {found}")
    loss = settings.loss or ("logistic" if seen in ({0, 1}, {-1, 1}) else "squared")
    stream.width, stream.target = widths.pop(), choose_target("y", loss, seen, {}, "generator")
    notes = [f"generators of {stream.width:,} features, used as they are", stream.target.describe()]
    return stream, Saved(AsIs(stream.width), stream.target, notes)
