"""From ``--data`` to a problem."""

import atexit
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mpidooco.data.encoding.saved import Saved, read_saved
from mpidooco.data.forecasting.stream import open_forecast
from mpidooco.data.objects import SPILLED, is_live, spill
from mpidooco.data.readers.files import expand, fingerprint
from mpidooco.data.readers.formats import choose_columns, open_reader, refuse
from mpidooco.data.streams.dealing import open_parsed
from mpidooco.data.streams.generators import open_live
from mpidooco.data.streams.mapped import open_mapped
from mpidooco.data.streams.opening import Opening
from mpidooco.data.streams.parsing import Parsed
from mpidooco.data.streams.private import open_private
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.samples import Stream
from mpidooco.settings import Settings


def adopt_data(data: Any, folder: Path | None, world: World) -> tuple[dict[str, Any], Any]:
    """Take in the objects given as ``data=``: the settings that name them, and a live source if any.

    Without a ``folder`` they are kept where only the user can read them, until the process ends.
    """
    if is_live(data):
        return {}, data
    return world.from_root(lambda: spill(data, folder or _scratch())), None


def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="mpidooco-rows-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def open_data(
    settings: Settings, world: World, folder: Path, learners: int | None, fallback: int, live: Any = None
) -> tuple[LinearProblem, Settings]:
    """The problem, and the settings with everything that the data decided filled in.

    If the folder holds an earlier reading of the data, it is used as it is, and nothing is written.
    """
    earlier = world.from_root(lambda: read_saved(folder))
    source = None if earlier else settings.start_from
    inherited = world.from_root(lambda: read_saved(Path(source))) if source else None
    opening = Opening(settings, world, earlier, learners, fallback, inherited)
    stream: Stream
    if live is not None:
        refuse(settings, ["ahead"], "generators, whose rows are used as they are")
        stream, saved = open_live(live, opening)
    else:
        patterns = [str(folder / earlier.spilled)] if earlier and earlier.spilled else settings.data
        paths = expand(patterns, world)
        settings = replace(settings, data=tuple(map(str, paths)))
        stream, saved = _open_files(paths, opening, folder)
        if paths[0].name in SPILLED and paths[0].parent.resolve() == folder.resolve():
            saved.spilled = paths[0].name
    target, loss, notes = saved.target, saved.target.make_loss(), {"data": saved.notes}
    problem = LinearProblem(stream, loss, settings.domain, settings.l2, target.centre, target.scale, notes)
    problem.sites = saved.sites
    if earlier and earlier.legacy:  # release 0.1.0 had no such part
        settings = replace(settings, personal=False)
    if not earlier:
        saved.legacy = False
        world.from_root(lambda: saved.write(folder))
    return problem, replace(settings, loss=target.loss, target=settings.target and target.name)


def _open_files(paths: list[Path], opening: Opening, folder: Path) -> tuple[Stream, Saved]:
    settings, world, earlier = opening.settings, opening.world, opening.earlier
    if settings.site == "file":
        own = world.hosted(opening.learners(len(paths), "--site file gives each file a learner"))
    else:
        own = range(len(paths) if world.rank == 0 else 0)
    if settings.privacy:  # a file's hash would confirm a guess at a row
        return _read(paths, own, opening, folder)
    with ThreadPoolExecutor(1) as hasher:  # beside the reading, unless the files must first prove unchanged
        prints = hasher.map(fingerprint, [paths[file] for file in own])
        if earlier:
            found = chain(*world.share(list(prints)))
            for path, now, before in zip_longest(paths, found, earlier.fingerprints):
                if now != before:
                    raise InputError(f"{path or 'the list of data files'} has changed since the run started")
        stream, saved = _read(paths, own, opening, folder)
        saved.fingerprints = earlier.fingerprints if earlier else list(chain(*world.share(list(prints))))
    return stream, saved


def _read(paths: list[Path], own: range, opening: Opening, folder: Path) -> tuple[Stream, Saved]:
    settings, world, earlier = opening.settings, opening.world, opening.earlier
    options = settings.reading(legacy=bool(earlier and earlier.legacy))
    first = open_reader(paths[own[0]], options) if own else None
    chosen = (choose_columns(first, options), first.learners) if first and world.rank == 0 else None
    reading, laid_out = world.share(chosen)[0]
    if earlier:
        reading.kinds, reading.date_formats = earlier.kinds, earlier.date_formats
    elif old := opening.inherited:
        reading.kinds |= {
            name: old.kinds[name] for name in (old.forecast or old).columns if name in old.kinds
        }
        reading.date_formats, reading.vocabulary = old.date_formats, old.vocabulary
    rearranged = len(paths) > 1 or settings.shuffle or settings.batch > 1 or settings.site or settings.prices
    stream: Stream
    if settings.privacy:
        return open_private(paths, own, first, reading, opening, None if rearranged else laid_out)
    if laid_out and not rearranged:
        stream, saved = open_mapped(first or open_reader(paths[0], options), reading, opening)
    else:
        parsed = Parsed(paths, own, first, reading, world)
        stream, saved = (
            open_forecast(parsed, opening, folder) if settings.ahead else open_parsed(parsed, opening)
        )
        saved.vocabulary = parsed.reading.vocabulary
    return stream, saved
