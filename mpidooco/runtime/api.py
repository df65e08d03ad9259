"""``mpidooco.run``."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import msgspec
import networkx as nx
import numpy as np

from mpidooco.algorithms import algorithm_class
from mpidooco.errors import InputError
from mpidooco.network.world import World, launched_world
from mpidooco.plugins import importable, name_of
from mpidooco.runtime.experiment import prepare
from mpidooco.runtime.folder import Run, claim, release, write_json
from mpidooco.runtime.job import execute
from mpidooco.runtime.launch import find_mpiexec, launch
from mpidooco.settings import Settings, parse_settings, read_settings

_PLUGINS = ("problem", "loss", "domain", "algorithm")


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
    a temporary folder for as long as the result does. Under mpirun, call it on every rank (of ``comm``, if given).

    >>> run(problem="drifting-regression", algorithm="dogd", rounds=100).summary["status"]
    'finished'
    """
    world = launched_world() if comm is None else World(comm)
    saved = world.alone(lambda: {} if experiment is None else read_settings(Path(experiment)))
    out = saved.pop("out", None) if out is None else out
    saved.pop("out", None)
    folder = world.alone(lambda: Path(out or tempfile.mkdtemp(prefix="mpidooco-")).absolute())
    created = world.alone(lambda: claim(folder)) or out is None
    try:
        resolved, live = world.together(lambda: _adopt(saved, settings, folder, world))
        if (resolved.ranks or 1) > 1 and world.size == 1:
            _preflight(resolved, folder, live)
            write_json(folder / "settings.json", msgspec.to_builtins(resolved))
            launch(folder, int(resolved.ranks or 1), progress)
        else:
            execute(resolved, world, folder, progress, live)
    except BaseException:
        if world.rank == 0 and (out is None or not (folder / "summary.json").exists()):
            release(folder, created)
        raise
    result = Run(folder)
    if out is None and world.size == 1:
        weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
    return result


def _adopt(saved: dict[str, Any], given: dict[str, Any], folder: Path, world: World) -> tuple[Settings, Any]:
    """Settings that can be saved: Python objects become names, or files in the run folder."""
    given, live = dict(given), None
    for key in _PLUGINS:
        if not isinstance(given.get(key), str | None):
            given[key] = name_of(given[key])
    if isinstance(given.get("set"), dict):
        given["set"] = {
            key: name_of(value) if callable(value) else value for key, value in given["set"].items()
        }
    if isinstance(graph := given.get("graph"), nx.Graph):
        given["graph"] = folder / "graph.graphml"
        world.from_root(lambda: nx.write_graphml(_numbered(graph), given["graph"]))
    if (matrix := given.get("mixing")) is not None and not _is_path(matrix):
        given["mixing"] = folder / "mixing.npy"
        dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        world.from_root(lambda: np.save(given["mixing"], np.asarray(dense, dtype=float)))
    data = given.get("data")
    if not (data is None or _is_path(data) or (isinstance(data, list | tuple) and all(map(_is_path, data)))):
        from mpidooco.data.sources import adopt_data

        more, live = adopt_data(given.pop("data"), given, folder, world)
        given |= more
    settings = parse_settings(saved, given)
    if world.size > 1 and settings.ranks not in (None, world.size):
        raise InputError(
            f"--ranks {settings.ranks} under a launcher that started {world.size}: leave --ranks out"
        )
    return settings, live


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _numbered(graph: nx.Graph) -> nx.Graph:
    """The graph without attributes, with its nodes numbered in order."""
    plain = nx.empty_graph(len(graph), nx.DiGraph if graph.is_directed() else nx.Graph)
    plain.add_edges_from(nx.convert_node_labels_to_integers(graph).edges())
    return plain


def _preflight(settings: Settings, folder: Path, live: Any) -> None:
    """Refuse before any rank starts whatever can be known without reading the data."""
    find_mpiexec()
    if live is not None:
        raise InputError("generators cannot be sent to new ranks: leave `ranks` out, or use your own mpirun")
    for name in (*(getattr(settings, key) for key in _PLUGINS), *settings.set.values()):
        if isinstance(name, str) and not importable(name):
            raise InputError(f"new ranks cannot import {name}: pass a class defined at the top of a file")
    if settings.problem:
        prepare(settings, World(), folder)
    elif settings.algorithm != "auto":
        algorithm_class(settings.algorithm)
