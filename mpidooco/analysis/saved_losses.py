"""What is still known of a run that recorded no decisions, and whose algorithm has changed since."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mpidooco.analysis.bounds import NO_BOUNDS
from mpidooco.analysis.hindsight.losses import WORKING_NUMBERS
from mpidooco.analysis.hindsight.solver import Hindsight
from mpidooco.analysis.playback import Playback
from mpidooco.analysis.regret import Ledger, Wanted, regrets
from mpidooco.arrays import Array
from mpidooco.settings import PLUGINS
from mpidooco.storage.folder import Run
from mpidooco.storage.trust import named_code

_OF_EACH_LEARNER = "static_regret", "dynamic_regret"
_OF_THE_NETWORK = "network_regret", "network_dynamic_regret", "competitive_ratio"


def measure_saved_losses(
    playback: Playback, wanted: Wanted, step: Callable[[], None]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """As ``measure_regret``, with null for what needs the decisions.

    The comparators need only the data, and the folder has what the learners paid, summed over bins of rounds.
    """
    lengths, asked, given, switches, effort, survey = wanted
    run, problem, rounds = playback.run, playback.experiment.problem, playback.rounds
    ledger = Ledger(Hindsight(playback.experiment, rounds, effort), given, switches, n=0)
    step()
    length = max(1, min(WORKING_NUMBERS // (4 * problem.dimension), 4096))
    for start in range(0, rounds, length):
        u = ledger.add(start, np.empty((min(length, rounds - start), 0, problem.dimension)))
        if survey:
            survey.add(None, None if ledger.comparator.stand_in else u[:, None])
    step()
    ends, paid = _paid(run)
    ledger.own[:] = 0
    ledger.own[ends - 1] = paid / problem.loss_unit
    alone = problem.learners == 1
    if alone:  # its own loss is the global one
        ledger.paid = ledger.own[:, None]
    by_round = not problem.l2 and len(ends) == rounds
    figures, curves = regrets(ledger, lengths if by_round else [], asked, step, survey is not None)

    unknown = {"tracking_error"} | set(_OF_EACH_LEARNER if problem.l2 or not alone else ())
    unknown |= set(_OF_THE_NETWORK if problem.l2 else ())
    curves = {name: curve for name, curve in curves.items() if name not in unknown}
    for curve in curves.values():
        curve[np.setdiff1d(np.arange(rounds), ends - 1)] = np.nan
    notes = [*_why(run, unknown, alone and by_round), *figures["notes"]]
    if problem.l2 and ledger.hindsight.best.gap.any():
        notes.append("The best fixed loss is an upper bound: its minimum was not reached to the tolerance.")
    figures |= dict.fromkeys(unknown) | {"disagreement": 0.0 if alone else None}
    return figures | {"notes": notes, "bounds": NO_BOUNDS, "trivial_bounds": []}, curves


def _paid(run: Run) -> tuple[Array, Array]:
    """The last round of each bin, and the learners' summed loss in it."""
    whole = np.array([run.summary["rounds"]]), np.array([run.summary["samples"] * run.summary["mean_loss"]])
    if not (run.folder / "metrics.csv").exists():
        return whole
    ends, sums = run.metrics["round"], np.nan_to_num(run.metrics["mean_loss"]) * run.metrics["samples"]
    return (ends, sums) if ends[-1] == whole[0] else whole  # a job may be killed between the two files


def _why(run: Run, unknown: set[str], by_round: bool) -> list[str]:
    lost = ["each learner's static and dynamic regret"] * ("static_regret" in unknown)
    lost += ["adaptive regret"] * (not by_round) + ["the disagreement"] * (run.summary["learners"] > 1)
    notes = [
        f"Release 0.1.0 began this run and recorded no decisions, and {run.settings.algorithm} has changed "
        "since, so it cannot be played again. These figures come from its saved losses and its data.",
        f"Not known without the decisions: {', '.join([*lost, 'the tracking error'])} and the weights on "
        "experts. Release 0.1.0 can measure a run that it alone has played; or run it anew.",
    ]
    if "network_regret" in unknown:
        notes.append(
            "Nor are the network's regrets and the competitive ratio: the saved losses leave out the "
            "--l2 penalty."
        )
    if named_code({key: getattr(run.settings, key) for key in PLUGINS}):
        notes.append("The figures hold if your own classes are as they were: only a replay could check that.")
    return notes
