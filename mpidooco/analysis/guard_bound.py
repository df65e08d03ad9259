"""The default's bound on the loss that a run reports, which holds on any domain. docs/bank.md proves it."""

import math
from typing import Any

from mpidooco.algorithms.bank.mixing import FIRST_VARIATION, GUARDED
from mpidooco.runtime.experiment import Experiment
from mpidooco.storage.folder import Run


def loss_bounds(run: Run, experiment: Experiment) -> dict[str, Any]:
    """For each benchmark, the learners' summed loss less the benchmark's, and the most that it can be."""
    sums, problem = run.summary.get("sums", {}), experiment.problem
    variations = {name: value for name, value in sums.items() if name.startswith("variation of the ")}
    if len(variations) != len(GUARDED) or None in sums.values() or problem.feedback_delay:
        return {}
    n, unit = problem.learners, problem.loss_unit
    doublings = sum(max(math.log2(variation / (n * FIRST_VARIATION)), 0) for variation in variations.values())
    over = {
        name: {
            "value": unit * sums[f"regret to the {name}"],
            "bound": unit * math.sqrt(len(GUARDED) * n * doublings * variations[f"variation of the {name}"]),
        }
        for name in reversed(GUARDED)
        if f"regret to the {name}" in sums
    }
    return {"loss_over": over}
