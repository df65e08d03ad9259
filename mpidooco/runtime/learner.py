"""One learner inside the user's own MPI program."""

import math
import os
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError, RunError, unknown
from mpidooco.messaging.exchange import Exchange
from mpidooco.network.mixing import make_network
from mpidooco.parallel.world import World, launched_world
from mpidooco.problems.base import Feedback, Problem
from mpidooco.problems.domains import make_domain
from mpidooco.problems.linear import LinearFeedback, LinearProblem
from mpidooco.problems.live import EmptyStream, LiveFeedback, LiveProblem, LossFunction, admit, no_loss
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples
from mpidooco.runtime.engine import Engine, by_host, warm_up
from mpidooco.runtime.experiment import make_algorithm, with_own_graph
from mpidooco.runtime.objects import adopt_objects
from mpidooco.runtime.signatures import takes_settings
from mpidooco.settings import MAX_DIMENSION, parse_settings
from mpidooco.storage.states import load_state, save_state

_SETTINGS = (
    *("loss", "l2", "domain", "graph", "mixing", "link_failure"),
    *("algorithm", "set", "rounds", "seed", "stall_timeout"),
)


class Learner:
    """This rank's learner, on a graph over the ranks of ``comm``. Create it on all of them together.

    Each round, read :attr:`decision` and then call one ``observe`` method, which makes the round's one
    exchange with the neighbours. After set-up there is no collective call. A call that refuses its
    input has changed nothing and sent nothing.

    With ``loss``, the model is linear in rows of ``dimension`` features (with ``classes`` outputs for
    softmax). Without it the losses are any convex functions of ``dimension`` variables; say
    ``nonnegative=True`` if you will hand over functions that are never below 0, and `auto` takes `bank`.
    The other keywords are those of :func:`mpidooco.run`: l2, domain, graph, mixing, link_failure,
    algorithm, set, seed, stall_timeout, and rounds, which is only a hint for the algorithms that use one.

    >>> learner = Learner(2, loss="squared", algorithm="dogd", set={"step": 0.5})
    >>> learner.observe([1.0, 0.0], 4.0), learner.decision
    (8.0, array([2., 0.]))
    """

    @takes_settings(_SETTINGS)
    def __init__(
        self,
        dimension: int,
        comm: Any = None,
        *,
        classes: int = 2,
        nonnegative: bool = False,
        **settings: Any,
    ) -> None:
        comm = launched_world().comm if comm is None else comm
        self._world = World(comm and comm.Dup())  # so that no message of ours matches one of the user's
        self._world.together(lambda: self._set_up(dimension, classes, nonnegative, settings))

    def _set_up(self, dimension: int, classes: int, nonnegative: bool, given: dict[str, Any]) -> None:
        world = self._world
        for key in given.keys() - _SETTINGS:
            raise unknown("setting of Learner", key, _SETTINGS)
        if not (isinstance(dimension, int | np.integer) and 1 <= dimension <= MAX_DIMENSION):
            raise InputError(
                f"the dimension must be a whole number from 1 to {MAX_DIMENSION:,}, not {dimension!r}"
            )
        with adopt_objects(given, world) as named:
            settings = with_own_graph(parse_settings(named))
            network = world.from_root(lambda: make_network(settings, world.size))
        problem: Problem
        if settings.loss:
            stream = EmptyStream(world.size, int(dimension), settings.rounds)
            problem = LinearProblem(stream, make_loss(settings.loss, classes), settings.domain, settings.l2)
        else:
            domain = make_domain(settings.domain, int(dimension))
            problem = LiveProblem(world.size, settings.rounds, domain, settings.l2, nonnegative)
        algorithm, settings = make_algorithm(settings, problem, network, world)
        self.algorithm: str = settings.algorithm
        kept = {
            key: getattr(settings, key)
            for key in _SETTINGS
            if key not in ("graph", "mixing", "stall_timeout")
        }
        kept |= {"dimension": problem.dimension, "learners": world.size, "sigma2": round(network.sigma2, 9)}
        self._identity = msgspec.json.encode(kept, order="sorted").decode()
        if len(set(world.share(self._identity))) > 1:
            raise InputError("the ranks created their Learners with different settings")
        by_host(world, lambda: warm_up(algorithm, Exchange(network, world, silent=True)))
        self._problem, self._width = problem, int(dimension)
        self._engine = Engine(algorithm, Exchange(network, world, settings.stall_timeout))
        self._live = LiveFeedback(problem.dimension, settings.l2, no_loss)
        self._rows: LinearFeedback | None = None

    @property
    def decision(self) -> Array:
        """The decision ``[d]`` to play in the coming round."""
        return self._engine.decisions[0].copy()

    @property
    def rounds(self) -> int:
        """How many rounds it has observed."""
        return self._engine.t

    @property
    def exchanges(self) -> int:
        return self._engine.mix.count

    def observe(self, features: ArrayLike, target: ArrayLike | None = None) -> float:
        """Learn from one row, or from several, dense or sparse. Returns their summed loss at the decision.

        Two classes are -1 and +1 (or 0 and 1), and the classes of softmax count from 0.
        """
        feedback = self._linear_feedback(features, target)
        self._play(feedback)
        loss = feedback.total()
        if not math.isfinite(loss):
            raise RunError(f"learner {self._world.rank} has a loss that is not finite in round {self.rounds}")
        return loss

    def observe_function(self, function: LossFunction) -> float:
        """Learn from a function ``x -> (loss, gradient)``. Returns the loss at the decision."""
        self._live.function, self._live.anywhere = function, True
        self._play(self._live)
        return float(self._live.losses[0, 0])

    def observe_gradient(self, gradient: ArrayLike) -> None:
        """Learn from the gradient of the round's loss at the decision."""
        algorithm = self._engine.algorithm
        if algorithm.needs_nonnegative_losses or algorithm.sees is not None:
            raise InputError(
                f"{self.algorithm} needs the loss itself. For gradients only, give the Learner no `loss`"
            )
        given = np.asarray(gradient, dtype=float)
        self._live.function, self._live.anywhere = lambda x: (0.0, given), False
        self._play(self._live)

    def observe_nothing(self) -> None:
        """A round without a sample here. The neighbours still need the exchange."""
        if self._problem.linear_model:
            self._play(self._problem.feedback(0, 1, self._engine.hosted))
        else:
            self.observe_function(no_loss)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this learner's state. Every rank saves after the same round, each to a path of its own."""
        identity = {"settings": self._identity, "learner": self._world.rank}
        save_state(Path(path), State(**identity, engine=self._engine.snapshot()))

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from what :meth:`save` wrote. Like creation, it is done on all ranks together."""
        self._world.together(lambda: self._engine.restore(self._read(Path(path)).engine))

    def close(self) -> None:
        """Free the requests and the communicator."""
        self._engine.mix.close()
        if self._world.comm:
            self._world.comm.Free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _read(self, path: Path) -> State:
        saved = load_state(path)
        if getattr(saved, "settings", None) != self._identity:
            raise InputError(f"{path} was not saved by a Learner with these settings: {self._identity}")
        if saved.learner != self._world.rank:
            raise InputError(f"{path} is the state of learner {saved.learner}, not of {self._world.rank}")
        if len(rounds := set(self._world.share(saved.engine.t))) > 1:
            raise InputError(f"the learners' states were saved after different rounds: {sorted(rounds)}")
        return saved

    def _play(self, feedback: Feedback) -> None:
        if self._world.size > 1 and not self._world.comm:
            raise InputError("this Learner is closed")
        feedback.start = feedback.t = self._engine.t
        self._engine.play(feedback, 1)

    def _linear_feedback(self, features: Any, target: Any) -> LinearFeedback:
        problem = self._problem.linear_model
        if problem is None:
            raise InputError("to observe rows, create the Learner with a `loss`")
        dense = not sparse.issparse(features)
        rows = (
            np.asarray(features, dtype=float)
            if dense
            else sparse.csr_array(features.reshape(-1, features.shape[-1]), dtype=float)
        )
        if rows.ndim not in (1, 2) or rows.shape[-1] != self._width or not rows.shape[0]:
            raise InputError(
                f"the features have the shape {rows.shape}, not [{self._width}] or [rows, {self._width}]"
            )
        batch = rows.shape[0] if rows.ndim == 2 else 1
        feedback = self._rows
        if not dense or feedback is None or feedback.batch != batch:
            samples = Samples(
                np.empty((1, 1, batch, self._width)) if dense else rows, np.empty((1, 1, batch))
            )
            feedback = LinearFeedback(samples, problem.loss, problem.l2, 0)
            self._rows = feedback if dense else None
        if dense:
            feedback.layout[0][:] = rows
        loss = problem.loss
        try:
            feedback.targets[:] = 0.0 if loss.target == "none" else target
        except (TypeError, ValueError):
            raise InputError(f"the target {target!r} is not one number for each of {batch} row(s)") from None
        classes = loss.outputs if loss.target == "classes" else 0
        if not admit(feedback.layout[0], feedback.targets, loss.target == "binary", classes):
            raise InputError(
                f"a feature is not finite, or the target {target!r} does not fit the {loss.name} loss"
            )
        return feedback
