"""``serve --ranks``: local ranks, started so that they outlive each other where the MPI allows it."""

import msgspec

from mpidooco.parallel.library import SURVIVAL_FLAGS, can_survive
from mpidooco.processes.launch import check_room, find_mpiexec, start_ranks
from mpidooco.serving.plan import Plan

#: A rank sleeps when it is idle, and yielding at each look at MPI would only hold up its predictions.
_NO_YIELDING = {"OMPI_MCA_mpi_yield_when_idle": "0", "MPIR_CVAR_ENABLE_HEAVY_YIELD": "0"}


def launch_service(plan: Plan) -> bool:
    """Raises here what went wrong there. Returns whether the service was stopped before its input ended."""
    ranks = plan.settings.ranks or 1
    find_mpiexec()
    check_room(ranks, plan.settings.learners)
    plan.checked(ranks, plan.settings.learners)
    flags = SURVIVAL_FLAGS if can_survive() else ()
    program = ["mpidooco.serving.rank", msgspec.json.encode(plan).decode()]
    return start_ranks(ranks, program, flags, _NO_YIELDING)
