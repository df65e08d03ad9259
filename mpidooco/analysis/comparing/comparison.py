"""``mpidooco.compare``."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from mpidooco.analysis.comparing.trials import MAX_TRIALS, Trial, plan_trials
from mpidooco.analysis.comparing.workers import work_apart, work_here
from mpidooco.analysis.evaluation import check_options
from mpidooco.analysis.reporting import ranking
from mpidooco.analysis.reporting.digest import Digest
from mpidooco.analysis.reporting.page import page_files
from mpidooco.errors import InputError, RunError, unknown
from mpidooco.outputs import require_ours, write_outputs
from mpidooco.parallel.library import load_mpi
from mpidooco.parallel.world import World, launched_world
from mpidooco.plugins import importable, name_of
from mpidooco.processes import signals
from mpidooco.processes.launch import usable_cores
from mpidooco.runtime.objects import is_path, name_objects
from mpidooco.runtime.signatures import takes_settings
from mpidooco.settings import PLUGINS, Settings, as_list, parse_settings, read_settings

_MEASURING = ("intervals", "comparator", "switches", "effort")
_EFFORT = 0.25
#: The results' names, and how the tables begin.
_RESULTS = {
    "ranking.csv": b"rank,label,runs,failed,",
    "runs.csv": b"label,algorithm,graph,seed,",
    "report.html": None,
}


@dataclass(frozen=True)
class Comparison:
    """``rows`` are those of ranking.csv, best first by ``by``. They are empty while runs are ``missing``."""

    folder: Path
    by: str
    rows: list[dict[str, Any]]
    missing: int
    stopped: bool


@takes_settings(more=("seeds", *_MEASURING))
def compare(
    experiment: str | os.PathLike[str] | None = None,
    /,
    *,
    out: str | os.PathLike[str] | None = None,
    by: str | None = None,
    shard: tuple[int, int] = (0, 1),
    progress: bool = False,
    comm: Any = None,
    **settings: Any,
) -> Comparison:
    """Run algorithms x options x graphs x seeds on one problem, and rank them.

    The keywords are those of :func:`run` and :func:`evaluate`. ``algorithm``, ``graph``, ``seed`` and each
    value in ``set`` may be a list of alternatives, and ``seeds=N`` means 0 to N - 1. An option goes to the
    algorithms that take it, or to one as ``"dogd.step"``. Runs that ``out`` already holds are skipped. The
    rest are spread over the launcher's ranks, else over ``ranks`` processes, by default one a core.
    ``shard=(K, N)`` does only every N-th run, from the K-th.
    """
    world = launched_world() if comm is None else World(comm)
    if by not in (None, *ranking.COLUMNS):
        raise unknown("column", str(by), ranking.COLUMNS)
    if not 0 <= shard[0] <= shard[1] or shard[1] < 1:
        raise InputError(f"bad --shard {shard[0]}/{shard[1]}: use K/N, with K from 0 to N - 1 or from 1 to N")
    folder, common, trials = world.together(lambda: _plan(experiment, out, settings, world))
    ours = trials[shard[0] % shard[1] :: shard[1]]
    due = world.on_root(lambda: [trial for trial in ours if not trial.done()])

    def say(line: str) -> None:
        if progress:
            print(f"{line}\n", end="", file=sys.stderr, flush=True)

    if world.rank == 0:
        say(f"{len(ours):,} run(s), of which {len(ours) - len(due):,} already done")
    with signals.catching(pass_on=True):
        workers = min(common.ranks or usable_cores(), len(due))
        if world.size > 1:
            world.together(lambda: work_here(due[world.rank :: world.size], say, load_mpi().COMM_SELF))
        elif workers > 1 and world.comm is None and all(map(_portable, due)):
            work_apart(due, say, workers)
        else:
            work_here(due, say, world.comm)
    return world.on_root(lambda: _conclude(folder, trials, ours, by))


def _plan(
    experiment: Any, out: Any, keywords: dict[str, Any], world: World
) -> tuple[Path, Settings, list[Trial]]:
    saved = {} if experiment is None else read_settings(Path(experiment))
    keywords = {key: value for key, value in keywords.items() if value is not None}
    given, out = saved | keywords, out or saved.get("out")
    if not out:
        raise InputError("give --out DIR, the folder for the runs and the report")
    folder, choices = Path(out).absolute(), _choices(saved.get("set")) | _choices(keywords.get("set"))
    algorithms = _alternatives(given.get("algorithm", "auto"))
    seeds = _seeds(keywords if keywords.keys() & {"seed", "seeds"} else saved)
    options = _measuring({key: given[key] for key in _MEASURING if key in given}, folder, world)
    graphs = _graphs(as_list(given.get("graph")), folder, world)
    for key in (*_MEASURING, "algorithm", "graph", "seed", "seeds", "set", "out"):
        given.pop(key, None)
    common = _common(given, folder, world)
    if not (algorithms and graphs and seeds and all(choices.values())):
        raise InputError("a list of alternatives is empty")
    inputs = [path for path in (*common.data, common.mixing, *graphs.values(), experiment) if path]
    for name, mark in _RESULTS.items():
        require_ours(folder / name, mark, inputs)
    return (
        folder,
        common,
        world.from_root(lambda: plan_trials(folder, common, algorithms, choices, graphs, seeds, options)),
    )


def _seeds(given: Mapping[str, Any]) -> list[int]:
    count = given.get("seeds")
    if count is None:
        return [parse_settings({"seed": seed}).seed for seed in _alternatives(given.get("seed", 0))]
    if "seed" in given or not isinstance(count, int) or not 0 < count <= MAX_TRIALS:
        raise InputError(f"give either --seeds N, with N from 1 to {MAX_TRIALS:,}, or --seed for each seed")
    return list(range(count))


def _common(given: dict[str, Any], folder: Path, world: World) -> Settings:
    """What all runs share. Data in memory is saved once, and globs are expanded once."""
    from mpidooco.data.readers.files import expand
    from mpidooco.data.sources import adopt_data

    inputs = folder if is_path(given.get("mixing", "")) else _inputs(folder)
    given = name_objects(given, world, inputs)
    if "data" in given and not all(map(is_path, as_list(given["data"]))):
        more, live = adopt_data(given.pop("data"), _inputs(folder), world)
        if live is not None:
            raise InputError("a comparison reads its data many times, so it cannot take generators")
        given |= more
    common = parse_settings(given)
    if bool(common.problem) == bool(common.data):
        raise InputError("give either --problem NAME or --data PATH")
    return replace(common, data=tuple(map(str, expand(common.data, world))))


def _graphs(given: list[Any], folder: Path, world: World) -> dict[str, str | None]:
    """Each graph's label, and its setting."""
    graphs: dict[str, str | None] = {}
    for k, graph in enumerate(given, 1):
        if graph is None or is_path(graph):
            graphs[str(graph)] = graph and os.fspath(graph)
        else:
            saved = name_objects({"graph": graph}, world, _inputs(folder, f"graph-{k}"))
            graphs[f"graph {k}"] = str(saved["graph"])
    return graphs


def _measuring(options: dict[str, Any], folder: Path, world: World) -> dict[str, Any]:
    """The keywords for ``evaluate``, as JSON."""
    options = {"effort": _EFFORT} | options
    check_options(options.get("comparator"), options.get("switches"), options["effort"])
    if "intervals" in options:
        options["intervals"] = [int(length) for length in options["intervals"]]
    if not is_path(options.get("comparator", "")):
        path = _inputs(folder) / "comparator.npy"
        world.from_root(lambda: np.save(path, np.asarray(options["comparator"], dtype=float)))
        options["comparator"] = path
    return {key: os.fspath(value) if is_path(value) else value for key, value in options.items()}


def _inputs(folder: Path, name: str = "") -> Path:
    """Where Python objects are saved, for every run to read."""
    (inputs := folder / "mpidooco-inputs" / name).mkdir(parents=True, exist_ok=True)
    return inputs


def _choices(given: Any) -> dict[str, list[Any]]:
    """``--set`` as each key's alternatives. A key that is repeated adds to them."""
    layers = [given] if isinstance(given, Mapping) else as_list(given or [])
    choices: dict[str, list[Any]] = {}
    for layer in layers:
        for key, value in parse_settings({"set": layer}).set.items():
            nested = (
                {f"{key}.{inner}": v for inner, v in value.items()}
                if isinstance(value, Mapping)
                else {key: value}
            )
            for name, values in nested.items():
                choices[name] = _alternatives([*choices.get(name, ()), *as_list(values)])
    return choices


def _alternatives(given: Any) -> list[Any]:
    """A list without repeats, from a list or from text with commas. Classes become their names."""
    found: list[Any] = []
    for item in as_list(given):
        if isinstance(item, str):
            found += filter(None, map(str.strip, item.split(",")))
        else:
            found.append(
                name_of(item) if callable(item) else item.item() if isinstance(item, np.generic) else item
            )
    return [item for k, item in enumerate(found) if item not in found[:k]]


def _portable(trial: Trial) -> bool:
    """Whether a worker can load the trial's classes. To import the running script would start it again."""
    script = os.path.abspath(getattr(sys.modules["__main__"], "__file__", "")) + ":"
    names = *(trial.settings[key] for key in PLUGINS), *trial.settings["set"].values()
    return all(importable(name) and not name.startswith(script) for name in names if isinstance(name, str))


def _conclude(folder: Path, trials: Sequence[Trial], ours: Sequence[Trial], by: str | None) -> Comparison:
    digests: list[Digest] = [digest for trial in trials if (digest := trial.load())]
    by = by or ranking.default_column(digests)
    if len(digests) < len(trials):
        stopped = not all(trial.load() for trial in ours)
        return Comparison(folder, by, [], len(trials) - len(digests), stopped)
    if not any(digest.summary for digest in digests):
        started = any(Path(trial.folder).exists() for trial in trials)
        raise (RunError if started else InputError)(f"no run finished. The first: {digests[0].trouble}")
    rows = ranking.rank(digests, by)
    runs = [
        row | {"folder": os.path.relpath(trial.folder, folder)}
        for row, trial in zip(ranking.run_rows(digests), trials, strict=True)
    ]
    tables = {folder / "ranking.csv": ranking.as_csv(rows), folder / "runs.csv": ranking.as_csv(runs)}
    page, figures = folder / "report.html", folder / "figures"
    # Release 0.1.0 drew its figures with the page, and left no mark in them.
    unmarked = page.is_file() and b'"kicker">mpidooco 0.1.0<' in page.read_bytes()
    write_outputs(tables | page_files(digests, by, page, figures), ours=figures if unmarked else None)
    return Comparison(folder, by, rows, 0, stopped=False)
