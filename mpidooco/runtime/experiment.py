"""From settings to the objects that a run needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mpidooco.algorithms import ALGORITHMS, algorithm_class, choose
from mpidooco.algorithms.base import Algorithm, Setup, Start
from mpidooco.algorithms.sparse import SparseAlgorithm, check_dense_record
from mpidooco.arrays import Array
from mpidooco.errors import InputError, unknown
from mpidooco.messaging.channel import make_stages
from mpidooco.messaging.robust import caveats
from mpidooco.network.graph_names import needs_places
from mpidooco.network.mixing import Network, load_network, make_network, stated_learners
from mpidooco.parallel.world import World
from mpidooco.plugins import convert_options, declared_options, resolve
from mpidooco.problems import PROBLEMS
from mpidooco.problems.base import Problem, Request
from mpidooco.runtime import privacy
from mpidooco.runtime.final import personal, starting
from mpidooco.runtime.memory import require_memory
from mpidooco.settings import LONE_LEARNERS, MAX_DIMENSION, Settings

NETWORK_FILE = "network.npz"
_DATA_ONLY = (
    "target",
    "feature",
    "drop",
    "category",
    "text",
    "cross",
    "hash",
    "missing",
    "decimal",
    "dates",
    "sheet",
    "prices",
    "site",
    "time",
    "weight",
    "shuffle",
    "ahead",
    "coordinates",
    "public",
)


@dataclass(frozen=True)
class Experiment:
    """One rank's view of a run. Its ``settings`` are resolved: they build the same experiment again."""

    settings: Settings
    problem: Problem
    network: Network
    algorithm: Algorithm
    world: World
    #: Under --personal, what learns each site's own part.
    own: Algorithm | None = None

    @property
    def hosted(self) -> range:
        return self.algorithm.setup.hosted


def prepare(
    settings: Settings,
    world: World,
    folder: Path,
    live: Any = None,
    fallback: int | None = None,
    plays: bool = True,
) -> Experiment:
    """Build the experiment on every rank; call it inside ``world.together``.

    A ``folder`` that already holds the run supplies the network and the data's encoding, as they were.
    ``fallback`` is the number of learners where nothing states it: by default one a rank.
    Unless it ``plays``, the algorithm's state need not fit in memory.
    """
    if bool(settings.problem) == bool(settings.data or live):
        raise InputError(
            "give either --problem NAME or --data PATH" + (", not both" if settings.problem else "")
        )
    if settings.coordinates and not needs_places(settings.graph):
        if settings.graph:
            raise InputError(f"--coordinates goes with --graph nearest:K, not with {settings.graph}")
        settings = replace(settings, graph="nearest:3")
    if settings.lags and not settings.ahead:
        raise InputError("--lags goes with --ahead")
    if settings.ahead and "predictions" not in settings.record:  # forecasts are what such a run is for
        settings = replace(settings, record=(*settings.record, "predictions"))
    privacy.admit(settings, live)
    learners = world.from_root(lambda: stated_learners(settings.network))
    fallback = fallback or settings.ranks or (world.size if world.size > 1 else LONE_LEARNERS)
    problem: Problem
    if settings.problem:
        problem, settings = _named_problem(settings, learners, fallback)
    else:
        from mpidooco.data.sources import open_data

        problem, settings = open_data(settings, world, folder, learners, fallback, live)
    if settings.delay >= (problem.rounds or math.inf):
        raise InputError(
            f"with --delay {settings.delay:,}, no label comes within the {problem.rounds:,} rounds"
        )
    if settings.privacy:
        problem = privacy.protect(problem, settings, world, folder if plays else None)
    shared, own = starting.begin(settings, problem, world, folder)
    experiment = assemble(settings, problem, world, folder, plays, shared)
    name, setup = experiment.settings.algorithm, experiment.algorithm.setup
    if not personal.wanted(settings, name, problem):
        return experiment
    lone = personal.lone_algorithm(setup, own or (shared and Start(shared.x, 0.0)))
    if plays:
        require_memory(f"{name} and --personal", type(lone), problem, world, 2)
    return Experiment(
        replace(experiment.settings, personal=True),
        problem,
        experiment.network,
        experiment.algorithm,
        world,
        lone,
    )


def assemble(
    settings: Settings,
    problem: Problem,
    world: World,
    folder: Path | None = None,
    plays: bool = True,
    start: Start | None = None,
) -> Experiment:
    """Add the network and the algorithm to a problem: for a run, and for a Learner, which has no folder."""
    if settings.privacy and not problem.privacy:
        raise InputError("only `run` and `compare` take --privacy")
    problem.feedback_delay, problem.liars = settings.late, settings.liars
    settings = _with_own_graph(settings)
    places = _places(settings, problem, world, folder)
    network = world.from_root(lambda: _network(settings, problem, folder, places))
    algorithm, settings = _algorithm(settings, problem, network, world, plays, start)
    if settings.liars or settings.robust:
        problem.notes = {**problem.notes, "liars": caveats(network, settings.liars, settings.robust)}
    graph = settings.graph or (None if str(settings.mixing).endswith(".npy") else problem.graph)
    settings = replace(settings, graph=graph, learners=problem.learners, rounds=problem.rounds)
    return Experiment(settings, problem, network, algorithm, world)


def check_pairing(settings: Settings, folder: Path) -> None:
    """Refuse an algorithm that cannot run on the named problem or its graph, without building it."""
    problem, settings = _named_problem(settings, stated_learners(settings.network), settings.ranks or 1)
    problem.feedback_delay = settings.delay
    network = _network(_with_own_graph(settings), problem, folder)
    choose(settings.algorithm, problem, network, make_stages(settings, problem.learners))


def _places(settings: Settings, problem: Problem, world: World, folder: Path | None) -> Array | None:
    """The sites' coordinates, if the graph is yet to be made from them."""
    if not (folder and settings.data and needs_places(settings.graph)):
        return None
    from mpidooco.data.coordinates import site_places

    made = world.from_root((folder / NETWORK_FILE).exists)
    return None if made else site_places(settings, problem.sites, world)


def _network(
    settings: Settings, problem: Problem, folder: Path | None, places: Array | None = None
) -> Network:
    if folder and (folder / NETWORK_FILE).exists():
        return load_network(folder / NETWORK_FILE)
    rule = "laplacian" if problem.kind == "consensus" else "balanced"  # push-sum serves only the first
    return make_network(settings.network, problem.learners, problem.graph, rule, problem.sites, places)


def _with_own_graph(settings: Settings) -> Settings:
    """The settings on the algorithm's own graph, if it insists on one."""
    own = None if settings.algorithm == "auto" else algorithm_class(settings.algorithm).own_graph
    return replace(settings, graph=own, coordinates=None, mixing=None, link_failure=0.0) if own else settings


def _algorithm(
    settings: Settings, problem: Problem, network: Network, world: World, plays: bool, start: Start | None
) -> tuple[Algorithm, Settings]:
    """The algorithm for this rank's learners, and the settings with its name and options resolved."""
    hosted = world.hosted(problem.learners)
    stages = make_stages(settings, problem.learners)
    name = choose(settings.algorithm, problem, network, stages)
    factory = algorithm_class(name)
    theirs = {key: value for key, value in settings.set.items() if settings.problem and "." in key}
    given = {key: value for key, value in settings.set.items() if key not in theirs}
    for key in given.keys() - declared_options(factory):
        takers = [other for other in ALGORITHMS if key in declared_options(algorithm_class(other))]
        if takers and settings.algorithm == "auto":
            raise InputError(
                f"auto took {name}, which has no option {key!r}. Name an --algorithm that has: "
                + ", ".join(takers)
            )
        known = [*declared_options(factory), *(key.removeprefix("problem.") for key in theirs)]
        raise unknown(f"option of {name}" + (f" or {settings.problem}" if theirs else ""), key, known)
    options = convert_options(factory, given)
    if plays:
        require_memory(name, factory, problem, world)
        if "decisions" in settings.recorded and issubclass(factory, SparseAlgorithm):
            check_dense_record(problem)
    bound = cache(lambda: max(world.share(problem.gradient_bound(hosted))))
    algorithm = factory(Setup(problem, network, hosted, settings.seed, bound, stages, start), **options)
    return algorithm, replace(settings, algorithm=name, set=_with_defaults(factory, options) | theirs)


def _named_problem(settings: Settings, learners: int | None, fallback: int) -> tuple[Problem, Settings]:
    """A ``--set`` key is the problem's if it starts with ``problem.``, or if only the problem declares it."""
    for name in _DATA_ONLY:
        if getattr(settings, name):
            raise InputError(f"--{name} goes with --data, not with --problem")
    factory = resolve("problem", str(settings.problem), PROBLEMS)
    claimed = {} if settings.algorithm == "auto" else declared_options(algorithm_class(settings.algorithm))
    own = declared_options(factory).keys() - claimed
    given = {
        key.removeprefix("problem."): value for key, value in settings.set.items() if key in own or "." in key
    }
    rest = {key: value for key, value in settings.set.items() if not (key in own or "." in key)}
    options = convert_options(factory, given)
    if options.get("dimension", 0) > MAX_DIMENSION:
        raise InputError(f"the dimension is {options['dimension']:,}; the limit is {MAX_DIMENSION:,}")
    request = Request(
        learners or fallback,
        settings.rounds,
        settings.seed,
        settings.batch,
        settings.loss,
        settings.l2,
        settings.domain,
        settings.scenario_seed,
    )
    problem = factory(request, **options)
    if not isinstance(problem, Problem):
        raise InputError(f"the problem {settings.problem!r} must give a subclass of mpidooco.Problem")
    if learners not in (None, problem.learners):
        raise InputError(f"the problem {settings.problem} has {problem.learners} learners, not {learners}")
    resolved = {f"problem.{key}": value for key, value in _with_defaults(factory, options).items()}
    return problem, replace(settings, set=rest | resolved)


def _with_defaults(factory: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Saved with the run, so that a later change of a default does not change its replay."""

    def fits_json(value: Any) -> bool:
        return isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))

    return {key: p.default for key, p in declared_options(factory).items() if fits_json(p.default)} | options
