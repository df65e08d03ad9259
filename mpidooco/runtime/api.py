"""``mpidooco.run`` and ``mpidooco.resume``."""

import contextlib
import os
import shutil
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from mpidooco import __version__
from mpidooco.errors import InputError
from mpidooco.parallel.agreement import fingerprint, require_agreement
from mpidooco.parallel.world import World, launched_world
from mpidooco.plugins import importable
from mpidooco.processes import parent_link, signals
from mpidooco.processes.faults import forget_failure, set_up_timeout
from mpidooco.processes.launch import check_room, find_mpiexec, launch
from mpidooco.runtime.objects import is_path, name_objects
from mpidooco.runtime.signatures import takes_settings
from mpidooco.settings import LONE_LEARNERS, PLUGINS, Settings, parse_settings, read_settings
from mpidooco.storage.claim import claim, lock, release
from mpidooco.storage.folder import Run, load_settings
from mpidooco.storage.origin import at_origin, record_start, refuse_links, unchanged_settings
from mpidooco.storage.starting import inherited_settings


@takes_settings()
def run(
    experiment: str | os.PathLike[str] | None = None,
    /,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
    comm: Any = None,
    **settings: Any,
) -> Run:
    """Run an experiment, and return its results.

    The keywords are the flags of ``mpidooco run``, and override the TOML file ``experiment``. ``set`` is a
    dict; ``data`` may also be arrays, a frame or generators; ``graph`` a networkx graph; ``mixing`` a matrix;
    and a problem, loss, domain, algorithm or base learner your own class. Without ``out``, the run lives in
    a temporary folder for as long as the result does. Under mpirun, call it on every rank (of ``comm``).

    With ``out``, SIGUSR1 stops the run at a checkpoint, and it returns with the status "stopped". Ctrl-C and
    SIGTERM also save a checkpoint, and then have their usual effect.

    >>> run(problem="drifting-regression", algorithm="dogd", rounds=100).summary["status"]
    'finished'
    """
    world = _world(comm, settings.get("ranks"))
    saved = world.together(lambda: {} if experiment is None else read_settings(Path(experiment)))
    out = saved.get("out") if out is None else out
    saved.pop("out", None)
    networks = world.together(
        lambda: (
            {key: fingerprint(settings.get(key, saved.get(key))) for key in ("graph", "mixing")}
            if world.size > 1
            else {}
        )
    )
    require_agreement(world, {"the run folder": out and os.fspath(out)} | networks)
    scratch = None if len(set(world.hosts)) == 1 else "."  # the likeliest place for all hosts to see
    folder = world.on_root(lambda: Path(out or tempfile.mkdtemp(prefix="mpidooco-", dir=scratch)).absolute())
    with signals.catching(pass_on=True) if out else contextlib.nullcontext(), ExitStack() as held:
        created = world.on_root(lambda: claim(folder, held)) or ([] if out else [folder])
        try:
            resolved, live = world.together(lambda: _adopt(saved, settings, folder, world))
            learners = world.size if world.size > 1 else resolved.ranks or LONE_LEARNERS
            world.on_root(lambda: record_start(folder, resolved, learners))
            if world.size < (resolved.ranks or 1) and resolved.problem and resolved.algorithm != "auto":
                from mpidooco.runtime.experiment import check_pairing  # it loads numba, so only if needed

                check_pairing(resolved, folder)
            _start(resolved, world, folder, progress, live)
        except BaseException as error:
            refused = isinstance(error, InputError) and not (folder / "summary.json").exists()
            if world.rank == 0 and (refused or not out or not (folder / "settings.json").exists()):
                release(folder, created)
            raise
        result = Run(folder)
    if not out:
        (mark := folder / ".readers" / str(world.rank)).mkdir(parents=True)
        world.barrier()
        weakref.finalize(result, _leave, mark)
    return result


def resume(
    folder: str | os.PathLike[str],
    *,
    ranks: int | None = None,
    checkpoint_every: float | None = None,
    stall_timeout: float | None = None,
    trust: bool = False,
    progress: bool = False,
    comm: Any = None,
) -> Run:
    """Continue a run from its last checkpoint, or else from its start. A finished run is returned as it is.

    It uses the launcher's ranks, or else starts ``ranks``: by default, as many as the run did.
    On the same number of ranks as before, the results are those of an uninterrupted run, bit for bit.
    ``trust`` allows the import of code that the folder names and that you have not run yourself.
    """
    world = _world(comm, ranks)
    changes = {"ranks": ranks, "checkpoint_every": checkpoint_every, "stall_timeout": stall_timeout}
    require_agreement(world, {"the run folder": os.fspath(folder)} | changes)
    path = world.on_root(lambda: Path(folder).absolute())
    with signals.catching(pass_on=True), ExitStack() as held:
        if saved := world.on_root(lambda: _reopen(path, held, trust)):
            if world.size > 1:
                saved["ranks"] = None
            settings = world.together(lambda: _fitting(parse_settings(saved, changes), world))
            world.together(lambda: held.enter_context(at_origin(path, trust)))
            _start(settings, world, path, progress)
        return Run(path)


def _leave(mark: Path) -> None:
    """The last rank to drop the result of a temporary run deletes its folder."""
    with contextlib.suppress(OSError):
        mark.rmdir()
        mark.parent.rmdir()
        shutil.rmtree(mark.parent.parent)


def _world(comm: Any, ranks: Any) -> World:
    if parent_link.attached():
        raise InputError(
            "new ranks import your script to find its classes, and it started a run again: "
            'put that under `if __name__ == "__main__":`'
        )
    world = launched_world(starts_ranks=bool(ranks)) if comm is None else World(comm)
    world.timeout = set_up_timeout(Settings().stall_timeout)
    world.introduce()
    require_agreement(world, {"the version of mpidooco": __version__})
    return world


def _adopt(saved: dict[str, Any], given: dict[str, Any], folder: Path, world: World) -> tuple[Settings, Any]:
    """Settings that can be saved: Python objects become names, or files in the run folder."""
    given, live = name_objects(given, world, folder), None
    data = given.get("data")
    if not (data is None or is_path(data) or (isinstance(data, list | tuple) and all(map(is_path, data)))):
        from mpidooco.data.sources import adopt_data

        private = given.get("privacy") or saved.get("privacy")
        more, live = adopt_data(given.pop("data"), None if private else folder, world)
        given |= more
    under, over = inherited_settings(
        saved | {key: value for key, value in given.items() if value is not None}
    )
    settings = _fitting(parse_settings(under, saved, given | over), world)
    world.barrier()
    require_agreement(world, msgspec.to_builtins(settings))
    return settings, live


def _fitting(settings: Settings, world: World) -> Settings:
    if world.size > 1 and settings.ranks not in (None, world.size):
        raise InputError(
            f"--ranks {settings.ranks} under a launcher that started {world.size}: leave --ranks out"
        )
    return settings


def _reopen(folder: Path, held: ExitStack, trust: bool) -> dict[str, Any] | None:
    """Lock the folder of an unfinished run, and return its settings."""

    def finished() -> bool:
        return (folder / "summary.json").exists() and Run(folder).summary["status"] == "finished"

    load_settings(folder)  # leave no lock file in a folder that holds no run
    if (folder / "summary.json").exists() and Run(folder).summary.get("served"):
        raise InputError(f"{folder} is the folder of a service: the same `mpidooco serve` command carries on")
    if not finished():
        if not trust:
            refuse_links(folder)
        lock(folder, held)
    if finished():
        return None
    settings = unchanged_settings(folder)
    if not (settings.problem or settings.data):
        raise InputError(f"the run in {folder} cannot resume: its source of data cannot seek")
    forget_failure(folder)
    return msgspec.to_builtins(settings)


def _start(settings: Settings, world: World, folder: Path, progress: bool, live: Any = None) -> None:
    """Do the job in this world, or on new ranks if the settings ask for them."""
    if world.size > 1 or (settings.ranks or 1) == 1:
        from mpidooco.runtime.job import execute  # a parent of ranks never needs to load numba

        return execute(settings, world, folder, progress, live)
    find_mpiexec()
    check_room(settings.ranks or 1, settings.learners)
    if live is not None:
        raise InputError("generators cannot be sent to new ranks: leave `ranks` out, or use your own mpirun")
    for name in (*(getattr(settings, key) for key in PLUGINS), *settings.set.values()):
        if isinstance(name, str) and not importable(name):
            raise InputError(f"new ranks cannot import {name}: pass a class defined at the top of a file")
    launch(folder, settings, progress)
