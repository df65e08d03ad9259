"""The registry of algorithms. Read reduction/ first: bank/, the default, is built on it."""

from typing import TYPE_CHECKING

from mpidooco.errors import InputError
from mpidooco.plugins import resolve

if TYPE_CHECKING:
    from mpidooco.algorithms.base import Algorithm
    from mpidooco.messaging.stage import Stage
    from mpidooco.network.mixing import Network
    from mpidooco.problems.base import Problem

ALGORITHMS = {
    "dogd": "mpidooco.algorithms.dogd:DOGD",
    "bank": "mpidooco.algorithms.bank.algorithm:Bank",
    "relay": "mpidooco.algorithms.relay.algorithm:Relay",
    "tracking": "mpidooco.algorithms.baselines.tracking:Tracking",
    "dual-averaging": "mpidooco.algorithms.baselines.dual_averaging:DualAveraging",
    "local": "mpidooco.algorithms.baselines.local:Local",
    "centralised": "mpidooco.algorithms.baselines.centralised:Centralised",
    "reduction": "mpidooco.algorithms.reduction.algorithm:Reduction",
    "ad-ftgl": "mpidooco.algorithms.baselines.ad_ftgl:ADFTGL",
    "domd": "mpidooco.algorithms.survey.domd:DOMD",
    "domd-madgc": "mpidooco.algorithms.survey.domd_madgc:DOMDMADGC",
    "d-bocg": "mpidooco.algorithms.survey.d_bocg:DBOCG",
    "doco-ltc": "mpidooco.algorithms.survey.doco_ltc:DOCOLTC",
    "doa": "mpidooco.algorithms.survey.doa:DOA",
    "dispdol": "mpidooco.algorithms.survey.dispdol:DisPDOL",
    "disopdm": "mpidooco.algorithms.survey.disopdm:DisOPDM",
    "dbod-osge": "mpidooco.algorithms.survey.dbod_osge:DBODOSGE",
    "disopdm-og": "mpidooco.algorithms.survey.disopdm_og:DisOPDMOG",
    "aggregative-tracking": "mpidooco.algorithms.survey.aggregative:AggregativeTracking",
    "admm": "mpidooco.algorithms.survey.admm:ADMM",
    "push-sum": "mpidooco.algorithms.survey.push_sum:PushSum",
}

#: `auto` takes the first of these that can run, but tries `relay` before them on wide sparse rows.
PREFERENCE = ("bank", "reduction", "dogd", "push-sum", "doa", "disopdm", "disopdm-og", "aggregative-tracking")


def algorithm_class(name: str) -> "type[Algorithm]":
    from mpidooco.algorithms.base import Algorithm

    found = resolve("algorithm", name, ALGORITHMS)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InputError(f"the algorithm {name!r} must be a subclass of mpidooco.Algorithm")
    return found


def objection_to(
    name: str, problem: "Problem", network: "Network", stages: "tuple[Stage, ...]"
) -> str | None:
    found = algorithm_class(name)
    return found.objection(problem, network) or next(filter(None, map(found.stage_objection, stages)), None)


def choose(name: str, problem: "Problem", network: "Network", stages: "tuple[Stage, ...]" = ()) -> str:
    """The algorithm that ``name`` stands for. One that cannot run here is refused, naming those that can."""

    def objection(candidate: str) -> str | None:
        return objection_to(candidate, problem, network, stages)

    wide = problem.linear_model and problem.linear_model.wide_and_sparse
    candidates = ("relay",) * bool(wide) + PREFERENCE if name == "auto" else (name,)
    if name == "auto" and problem.privacy:  # they take the step that suits the noise
        candidates = "dogd", "push-sum"
    for candidate in candidates:
        if objection(candidate) is None:
            return candidate
    able = ", ".join(candidate for candidate in ALGORITHMS if objection(candidate) is None)
    others = f"These can: {able}" if able else "No other can"
    if name == "auto":  # the cause is that of the least demanding one for this kind of problem
        suited = (each for each in ("dogd", *PREFERENCE) if problem.kind in algorithm_class(each).kinds)
        name = next(suited, "dogd")
    raise InputError(f"{name} cannot run here: {objection(name)}. {others}")
