"""``mpidooco.evaluate``."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from itertools import count
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mpidooco.analysis.intervals import interval_lengths
from mpidooco.analysis.playback import Playback, rebuild
from mpidooco.analysis.regret import Wanted, measure_regret, steps
from mpidooco.analysis.saved_losses import measure_saved_losses
from mpidooco.analysis.site_regret import NOTE, site_regret
from mpidooco.analysis.sparse_regret import measure_sparse, too_wide
from mpidooco.analysis.survey import Survey
from mpidooco.analysis.switches import MAX_SWITCHES
from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.parallel.world import World, launched_world
from mpidooco.processes.faults import set_up_timeout
from mpidooco.runtime.progress import Progress
from mpidooco.storage.folder import RunLike, load_run
from mpidooco.storage.origin import superseded

_ALWAYS = (
    "static_regret",
    "dynamic_regret",
    "path_length",
    "adaptive_regret",
    "weakly_adaptive_regret",
    "network_regret",
)


class Evaluation(dict[str, Any]):
    """The figures that ``evaluate --json`` prints.

    ``curves`` holds arrays with a row for each round: the regrets so far, and the disagreement. A row
    that the folder of an earlier release does not settle is NaN.
    """

    curves: dict[str, Array]
    #: For the report: some rounds, and the first learner's weights on its experts in them.
    experts: tuple[Array, Array] | None
    expert_names: Sequence[str]
    #: Some rounds, and the bytes that all learners had sent by their ends.
    sent: tuple[Array, Array]


def evaluate(
    run: RunLike,
    *,
    intervals: Iterable[int] | None = None,
    comparator: Any = None,
    switches: int | None = None,
    effort: float = 1.0,
    survey: bool = False,
    beta: float | None = None,
    replay: bool = False,
    trust: bool = False,
    progress: bool = False,
    comm: Any = None,
) -> Evaluation:
    """Measure a run's regrets, for each learner on the global loss.

    ``intervals`` are the lengths for adaptive regret: by default the powers of two, and ``()`` for none.
    Dynamic regret is against ``comparator`` ("own", "minimisers", or a ``[T, d]`` array or .npy file), or the
    best path with at most ``switches`` switches. ``effort`` scales the work allowed before a search settles
    for a lower bound. ``replay`` plays the run again even if it recorded its decisions. Under mpirun, call it
    on every rank (of ``comm``, if given). ``trust`` allows the import of code that the folder names and that
    you have not run yourself.

    ``survey`` adds the survey's other measures, with ``beta`` (by default 1/2) as the exponent in its (47).

    >>> from mpidooco import run
    >>> figures = evaluate(run(problem="drifting-regression", learners=4, rounds=200), intervals=[50])
    >>> len(figures["dynamic_regret"]), len(figures["adaptive_regret"][50])
    (4, 4)
    """
    check_options(comparator, switches, effort)
    if beta is not None and not 0 <= beta < 1:
        raise InputError(f"bad --beta {beta}: use at least 0, and less than 1")
    asked = None if intervals is None else [operator.index(length) for length in intervals]

    def work() -> Evaluation:
        lengths = interval_lengths(asked, playback.rounds)
        more = None
        if survey or beta is not None:
            more = Survey(playback.experiment, playback.rounds, 0.5 if beta is None else beta)
        if playback.experiment.problem.kind == "consensus":
            with closing(Progress(steps(lengths), progress and world.rank == 0, "step")) as bar:
                done, wanted = count(1), Wanted(lengths, bool(asked), comparator, switches, effort, more)
                measured = measure_sparse if too_wide(playback) else measure_regret
                measured = measure_saved_losses if lost else measured
                figures, curves = measured(playback, wanted, lambda: bar.update(next(done)))
            if "personal" in opened.summary:
                figures["site_regret"], exact = site_regret(opened, playback.experiment, effort)
                figures["lower_bounds"] += [] if exact else ["site_regret"]
                figures["notes"].append(NOTE)
        elif asked or comparator is not None or switches is not None:
            raise InputError(
                "a problem with constraints or players takes no --interval, --comparator or --switches"
            )
        else:
            from mpidooco.analysis.constraints import measure

            figures, curves = measure(playback.experiment, iter(playback), playback.rounds, more)
        return _assemble(playback, more.extend(figures) if more else figures, curves)

    world = launched_world() if comm is None else World(comm)
    opened = world.together(lambda: load_run(run))
    world.timeout = set_up_timeout(opened.settings.stall_timeout)
    outdated = world.together(lambda: superseded(opened))
    lost = outdated and "decisions" not in opened.settings.record
    with world.private(), threadpool_limits(1), np.errstate(all="ignore"):
        playback = Playback(opened, rebuild(opened, world, trust), replay)
        playback.replayed &= not outdated
        return world.together(work)


def check_options(comparator: Any, switches: int | None, effort: float) -> None:
    if comparator is not None and switches is not None:
        raise InputError("give either --comparator or --switches, not both")
    if not 0 <= (switches or 0) <= MAX_SWITCHES:
        raise InputError(f"bad --switches {switches}: use 0 to {MAX_SWITCHES:,}")
    if not 0 < effort <= 1e9:
        raise InputError(f"bad --effort {effort}: use a positive factor, up to 1e9")


def _assemble(playback: Playback, figures: dict[str, Any], curves: dict[str, Array]) -> Evaluation:
    run, problem = playback.run, playback.experiment.problem
    figures = dict.fromkeys(_ALWAYS) | {"adaptive_regret": {}, "lower_bounds": [], "notes": []} | figures
    if problem.shared and "disagreement" not in figures:  # players are not meant to agree
        figures["disagreement"], curves["disagreement"] = playback.disagreement.mean(), playback.disagreement
    figures |= {name: run.summary[name] for name in ("messages", "bytes_sent", "rounds", "learners")}
    if liars := run.summary.get("liars"):
        figures["notes"].append(
            f"The figures leave out the decisions and losses of the {len(liars)} liar(s)."
        )
    evaluation = Evaluation(plain(figures | {"replayed": playback.replayed}))
    inexact = figures["lower_bounds"]
    evaluation["lower_bounds"] = [
        name for name in inexact if evaluation.get(name.partition(".")[0]) is not None
    ]
    evaluation.curves, evaluation.experts = curves, playback.experts()
    evaluation.expert_names, evaluation.sent = playback.expert_names(), playback.sent()
    return evaluation


def plain(value: Any) -> Any:
    """As JSON has it, where a number that is not finite is null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
