"""Each site's own regret: the loss of what it predicted, less that of the best fixed model for its rows."""

from copy import copy

import numpy as np

from mpidooco.analysis.hindsight.solver import Hindsight
from mpidooco.arrays import Array
from mpidooco.parallel.world import World
from mpidooco.runtime.experiment import Experiment
from mpidooco.storage.folder import Run
from mpidooco.storage.saved_model import read_saved_model

NOTE = "Site regret is that of each site's own predictions, on its own rows. The rest is the shared model's."


class _OneSite(Experiment):
    site: int

    @property
    def hosted(self) -> range:
        return range(self.site, self.site + 1)


def site_regret(run: Run, experiment: Experiment, effort: float) -> tuple[Array, bool]:
    """``[n]``, without any penalty, and whether all the minima are exact. Collective."""
    problem, found = copy(experiment.problem), []
    problem.learners = 1
    for site in experiment.hosted:
        alone = _OneSite(**vars(experiment))
        vars(alone).update(problem=problem, world=World(), site=site)
        x, value, gap = Hindsight(alone, run.summary["rounds"], effort / experiment.problem.learners).best
        found.append([value[0] - run.summary["rounds"] * problem.l2 / 2 * np.vecdot(x, x)[0], gap[0]])
    least, gaps = np.vstack(experiment.world.share(found)).T
    paid = read_saved_model(run.folder)["site_losses"][: len(least)]
    return (paid - least) * problem.loss_unit, not gaps.any()
