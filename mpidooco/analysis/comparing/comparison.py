"""``mpidooco.compare``."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.analysis.comparing.labels import AXES, label_variants, read_names
from mpidooco.analysis.comparing.presentation import CURVES_MARK, LATEX_MARK, curves_csv, latex_table
from mpidooco.analysis.comparing.sweep import MAX_TRIALS, alternatives, read_sweep, saved_inputs
from mpidooco.analysis.comparing.trials import Trial, plan_trials
from mpidooco.analysis.comparing.workers import work_apart, work_here
from mpidooco.analysis.evaluation import check_options
from mpidooco.analysis.reporting import ranking
from mpidooco.analysis.reporting.digest import Digest
from mpidooco.analysis.reporting.page import page_files
from mpidooco.errors import InputError, RunError, unknown
from mpidooco.outputs import require_ours, save, write_outputs
from mpidooco.parallel.library import load_mpi
from mpidooco.parallel.world import World, launched_world
from mpidooco.plugins import importable
from mpidooco.processes import signals
from mpidooco.processes.launch import usable_cores
from mpidooco.runtime.objects import is_path
from mpidooco.runtime.signatures import takes_settings
from mpidooco.settings import PLUGINS, parse_settings, read_settings

_MEASURING = ("intervals", "comparator", "switches", "effort")
_DRAWING = ("panel", "label", "log")
_EFFORT = 0.25
#: The results' names, and how the tables begin.
_RESULTS = {
    "ranking.csv": b"rank,label,runs,failed,",
    "runs.csv": b"label,algorithm,graph,seed,",
    "curves.csv": CURVES_MARK,
    "ranking.tex": LATEX_MARK,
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


@dataclass(frozen=True)
class _Plan:
    folder: Path
    trials: list[Trial]
    workers: int | None
    log: str | None
    axis_names: dict[str, str]


@takes_settings(more=("seeds", *_MEASURING, *_DRAWING))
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
    """Run every combination of some settings, rank them, and draw their curves.

    The keywords are those of :func:`run` and :func:`evaluate`. A setting that takes one value, and each
    value in ``set``, may be a list of alternatives, and ``seeds=N`` means 0 to N - 1. An option goes to the
    algorithms that take it, or to one as ``"dogd.step"``. Runs that ``out`` already holds are skipped. The
    rest are spread over the launcher's ranks, else over ``ranks`` processes, by default one a core.
    ``shard=(K, N)`` does only every N-th run, from the K-th.

    The figures have a panel for each value of the setting ``panel``. ``label`` maps names to your own, and
    ``log`` is "x", "y", "xy" or "none".
    """
    world = launched_world() if comm is None else World(comm)
    if by not in (None, *ranking.COLUMNS):
        raise unknown("column", str(by), ranking.COLUMNS)
    if not 0 <= shard[0] <= shard[1] or shard[1] < 1:
        raise InputError(f"bad --shard {shard[0]}/{shard[1]}: use K/N, with K from 0 to N - 1 or from 1 to N")
    plan = world.together(lambda: _plan(experiment, out, settings, world))
    ours = plan.trials[shard[0] % shard[1] :: shard[1]]
    due = world.on_root(lambda: [trial for trial in ours if not trial.done()])

    def say(line: str) -> None:
        if progress:
            print(f"{line}\n", end="", file=sys.stderr, flush=True)

    if world.rank == 0:
        say(f"{len(ours):,} run(s), of which {len(ours) - len(due):,} already done")
    with signals.catching(pass_on=True):
        workers = min(plan.workers or usable_cores(), len(due))
        if world.size > 1:
            world.together(lambda: work_here(due[world.rank :: world.size], say, load_mpi().COMM_SELF))
        elif workers > 1 and world.comm is None and all(map(_portable, due)):
            work_apart(due, say, workers)
        else:
            work_here(due, say, world.comm)
    return world.on_root(lambda: _conclude(plan, ours, by))


def _plan(experiment: Any, out: Any, keywords: dict[str, Any], world: World) -> _Plan:
    saved = {} if experiment is None else read_settings(Path(experiment))
    saved = {key.replace("-", "_"): value for key, value in saved.items()}
    keywords = {key: value for key, value in keywords.items() if value is not None}
    given, out = saved | keywords, out or saved.get("out")
    if not out:
        raise InputError("give --out DIR, the folder for the runs and the report")
    if given.get("log") not in (None, "x", "y", "xy", "none"):
        raise InputError(f"bad --log {given['log']!r}: use x, y, xy or none")
    folder = Path(out).absolute()
    seeds = _seeds(keywords if keywords.keys() & {"seed", "seeds"} else saved)
    options = _measuring({key: given[key] for key in _MEASURING if key in given}, folder, world)
    others = (*_MEASURING, *_DRAWING, "seed", "seeds", "set", "out")
    settings = {key: value for key, value in given.items() if key not in others}
    sweep = read_sweep(settings, [saved.get("set"), keywords.get("set")], folder, world)
    for name, mark in _RESULTS.items():
        require_ours(folder / name, mark, [*sweep.files, *filter(None, [experiment])])

    def planned() -> _Plan:
        variants = sweep.variants(MAX_TRIALS // len(seeds))
        names = read_names(given.get("label"), variants)
        trials = plan_trials(
            folder, sweep, label_variants(variants, given.get("panel"), names), seeds, options
        )
        axes = {key: name for key, name in names.items() if key in AXES}
        return _Plan(folder, trials, sweep.common.ranks, given.get("log"), axes)

    return world.from_root(planned)


def _seeds(given: Mapping[str, Any]) -> list[int]:
    count = given.get("seeds")
    if count is None:
        seeds = (parse_settings({"seed": seed}).seed for seed in alternatives("seed", given.get("seed", 0)))
        return list(dict.fromkeys(seeds))
    if "seed" in given or not isinstance(count, int) or not 0 < count <= MAX_TRIALS:
        raise InputError(f"give either --seeds N, with N from 1 to {MAX_TRIALS:,}, or --seed for each seed")
    return list(range(count))


def _measuring(options: dict[str, Any], folder: Path, world: World) -> dict[str, Any]:
    """The keywords for ``evaluate``, as JSON."""
    options = {"effort": _EFFORT} | options
    check_options(options.get("comparator"), options.get("switches"), options["effort"])
    if "intervals" in options:
        options["intervals"] = [int(length) for length in options["intervals"]]
    if not is_path(options.get("comparator", "")):
        path = saved_inputs(folder) / "comparator.npy"
        world.from_root(lambda: np.save(path, np.asarray(options["comparator"], dtype=float)))
        options["comparator"] = path
    return {key: os.fspath(value) if is_path(value) else value for key, value in options.items()}


def _portable(trial: Trial) -> bool:
    """Whether a worker can load the trial's classes. To import the running script would start it again."""
    script = os.path.abspath(getattr(sys.modules["__main__"], "__file__", "")) + ":"
    names = *(trial.settings[key] for key in PLUGINS), *trial.settings["set"].values()
    return all(importable(name) and not name.startswith(script) for name in names if isinstance(name, str))


def _conclude(plan: _Plan, ours: Sequence[Trial], by: str | None) -> Comparison:
    folder, trials = plan.folder, plan.trials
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
    tables = {
        "ranking.csv": ranking.as_csv(rows),
        "runs.csv": ranking.as_csv(runs),
        "curves.csv": curves_csv(digests),
        "ranking.tex": latex_table(rows, by),
    }
    for name in tables:
        require_ours(folder / name, _RESULTS[name])
    page, figures = folder / "report.html", folder / "figures"
    # Release 0.1.0 drew its figures with the page, and left no mark in them.
    unmarked = page.is_file() and b'"kicker">mpidooco 0.1.0<' in page.read_bytes()
    pages = page_files(digests, by, page, figures, plan.log, plan.axis_names)
    write_outputs(pages, ours=figures if unmarked else None)
    for name, content in tables.items():
        save(folder / name, content)
    return Comparison(folder, by, rows, 0, stopped=False)
