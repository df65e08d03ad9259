"""One learner inside the user's own MPI program."""

import math
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mpidooco.arrays import Array, State
from mpidooco.errors import InputError, RunError
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World, launched_world
from mpidooco.problems.feedback import Feedback
from mpidooco.problems.live import LossFunction
from mpidooco.runtime.engine import Engine, by_host, warm_up
from mpidooco.runtime.learner_records import READING, OwnPaceRounds
from mpidooco.runtime.learner_setup import SETTINGS, identity, prepare_learner, require_identity
from mpidooco.runtime.live import LiveRounds
from mpidooco.runtime.pending import MAX_PENDING, Key
from mpidooco.runtime.records import answers
from mpidooco.runtime.records.model import RecordModel
from mpidooco.runtime.signatures import takes_settings
from mpidooco.storage.states import load_state, replaceable, save_state

#: A late message may still be written into the buffers of these, so they are never freed.
_STALLED: list[Engine] = []


class Learner:
    """This rank's learner, on a graph over the ranks of ``comm``. Create it on all of them together.

    Each round, read :attr:`decision` and then call one ``observe`` method, which makes the round's one
    exchange with the neighbours. After set-up there is no collective call. A call that refuses its
    input has changed nothing and sent nothing. Calls from several threads take turns.

    With ``loss``, the model is linear in rows of ``dimension`` features (with ``classes`` outputs for
    softmax). Without it the losses are any convex functions of ``dimension`` variables; say
    ``nonnegative=True`` if you will hand over functions that are never below 0, and `auto` takes `bank`.
    The other keywords are those of :func:`mpidooco.run`, but ``rounds`` is only a hint.

    With no ``dimension`` it takes raw records, by :meth:`predict_one` and :meth:`learn_one`. With ``survive``
    no call waits for a neighbour, and a rank that dies or is silent is dropped. See docs/serve.md.

    >>> learner = Learner(2, loss="squared", algorithm="dogd", set={"step": 0.5})
    >>> learner.observe([1.0, 0.0], 4.0), learner.decision
    (8.0, array([2., 0.]))
    """

    @takes_settings((*SETTINGS, *READING))
    def __init__(
        self,
        dimension: int | None = None,
        comm: Any = None,
        *,
        classes: int = 2,
        nonnegative: bool = False,
        survive: bool = False,
        **settings: Any,
    ) -> None:
        comm = launched_world().comm if comm is None else comm
        self._world = World(comm and comm.Dup())  # so that no message of ours matches one of the user's
        self._world.together(lambda: self._set_up(dimension, classes, nonnegative, survive, settings))
        if self._own_pace.survivors:
            self._own_pace.survivors.meet()
        self._lock = threading.RLock()
        self._failure: str | None = None  # what cut a round short, after which the neighbours are out of step

    def _set_up(
        self, dimension: int | None, classes: int, nonnegative: bool, survive: bool, given: dict[str, Any]
    ) -> None:
        world, plain = self._world, {key: value for key, value in given.items() if key not in READING}
        if len(set(world.share((bool(survive), dimension is None)))) > 1:
            raise InputError("the ranks differ in `survive`, or in whether they give a dimension")
        if dimension is None:
            plain["loss"] = plain.get("loss") or "squared"  # until the labels say otherwise
        experiment = prepare_learner(
            1 if dimension is None else dimension, classes, nonnegative, plain, world
        )
        algorithm, network, settings = experiment.algorithm, experiment.network, experiment.settings
        by_host(world, lambda: warm_up(algorithm, Exchange(network, world, silent=True)))
        self.algorithm: str = settings.algorithm
        self._identity, self._live = identity(experiment), LiveRounds(experiment.problem)
        self._engine = Engine(algorithm, Exchange(network, world, settings.stall_timeout), self._live)
        self._own_pace = OwnPaceRounds(experiment, given)
        if survive:
            self._engine = self._own_pace.survive(self._live)
        if dimension is None:
            self._own_pace.begin()

    @property
    def decision(self) -> Array:
        """The decision ``[d]`` to play in the coming round."""
        with self._lock:
            model = self._own_pace.model
            return (model.weights()[2] if model else self._engine.decisions[0]).flatten()

    @property
    def rounds(self) -> int:
        """How many rounds it has observed."""
        return self._own_pace.rounds if self._own_pace.model or self._own_pace.survivors else self._engine.t

    @property
    def exchanges(self) -> int:
        gossip = self._own_pace.survivors or self._own_pace.in_step
        return gossip.rounds if gossip else self._engine.mix.count

    @property
    def dropped(self) -> dict[int, str]:
        """With ``survive``, the ranks that it does without: each is "dead", "silent" or has "left"."""
        return dict(self._own_pace.survivors.dropped) if self._own_pace.survivors else {}

    def predict_one(self, record: Mapping[Any, Any], id: Key | None = None) -> Any:
        """A number or a label for a raw record. With an ``id``, it waits for :meth:`observe_label`."""
        with self._lock:
            model = self._own_pace.model or self._records()
            scores = self._own_pace.scores(model, record, None if id is None else _key(id))
            return answers.prediction(scores, model.target)

    def predict_proba_one(self, record: Mapping[Any, Any]) -> dict[Any, float]:
        """Each label's probability, under the logistic and softmax losses. Otherwise it is empty."""
        with self._lock:
            model = self._own_pace.model or self._records()
            chances = answers.probabilities(self._own_pace.scores(model, record, None), model.target) or ()
            return {answers.label_at(model.target, place): chance for place, chance in enumerate(chances)}

    def learn_one(self, record: Mapping[Any, Any], target: Any) -> None:
        """One round, on a raw record. A missing target makes it a round without a sample."""
        with self._lock:
            self._own_pace.learn(self._own_pace.model or self._records(), record, target)

    def observe(
        self, features: ArrayLike, target: ArrayLike | None = None, weight: ArrayLike | None = None
    ) -> float:
        """Learn from one row, or from several, dense or sparse. Returns their summed loss at the decision.

        Two classes are -1 and +1 (or 0 and 1), and the classes of softmax count from 0. Each row's
        loss is multiplied by its ``weight``.
        """
        with self._lock:
            if self._own_pace.model:
                self._require_rows()
            feedback = self._live.of_rows(features, target, weight)
            self._play(feedback)
            loss = feedback.total()
        if not math.isfinite(loss):
            raise RunError(f"learner {self._world.rank} has a loss that is not finite in round {self.rounds}")
        return loss

    def observe_function(self, function: LossFunction) -> float:
        """Learn from a function ``x -> (loss, gradient)``. Returns the loss at the decision."""
        with self._lock:
            self._play(feedback := self._live.of_function(function))
            return float(feedback.losses[0, 0])

    def observe_gradient(self, gradient: ArrayLike) -> None:
        """Learn from the gradient of the round's loss at the decision."""
        algorithm = self._engine.algorithm
        if algorithm.needs_nonnegative_losses or algorithm.sees is not None:
            raise InputError(
                f"{self.algorithm} needs the loss itself. For gradients only, give the Learner no `loss`"
            )
        with self._lock:
            self._play(self._live.of_gradient(gradient))

    def observe_nothing(self) -> None:
        """A round without a sample here. The neighbours still need the exchange."""
        if self._own_pace.model:
            return self.learn_one({}, None)
        with self._lock:
            self._play(self._live.of_nothing())

    def predict(self, features: ArrayLike, id: Key | None = None) -> Any:
        """The prediction for a row, or one for each row: a number, or the scores of the classes. No round.

        With an ``id``, the rows wait for :meth:`observe_label`.
        """
        with self._lock:
            self._require_rows()
            self._own_pace.listen()
            engine, feedback = self._engine, self._live.of_rows(features)
            if id is None:
                engine.score(feedback)
            else:
                if engine.delay:
                    raise InputError("labels come either by id or after a fixed `delay`, not both")
                if (key := _key(id)) in engine.pending:
                    raise InputError(f"the id {id!r} is already waiting for its label")
                example = engine.predict(key, feedback)
                example.arrays["predictions"] = feedback.predictions[None].copy()
                if len(engine.pending) > MAX_PENDING:
                    engine.pending.popitem(last=False)
            found = np.array(feedback.loss.link(feedback.predictions.copy()))
        found = found[:, 0] if feedback.loss.outputs == 1 else found
        return found[0] if np.ndim(features) < 2 else found

    def observe_label(self, id: Key, target: ArrayLike) -> float:
        """Learn from what was predicted under this id. Returns the loss of that prediction."""
        with self._lock:
            if model := self._own_pace.model:
                return self._own_pace.label(model, _key(id), target)
            if self._engine.delay or (example := self._engine.pending.get(key := _key(id))) is None:
                raise InputError(f"no prediction with the id {id!r} is waiting for a label")
            self._play(feedback := self._live.labelled(example, target), key)
            return float(feedback.loss.evaluate(example.arrays["predictions"][0], feedback.targets)[0].sum())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this learner's state. Every rank saves after the same round, each to a path of its own."""
        with self._lock:
            self._require_whole()
            own = {"settings": self._identity, "learner": self._world.rank, "columns": self._live.checks.seen}
            if os.path.lexists(path) and not replaceable(Path(path)):
                raise InputError(f"{path} exists, and is not a saved learner: choose another path")
            records = self._own_pace.model and self._own_pace.model.snapshot()
            more = {"records": records, "rounds": self.rounds, "engine": self._engine.snapshot()}
            save_state(Path(path), State(**own, **more))

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from what :meth:`save` wrote. Like creation, it is done on all ranks together."""
        with self._lock:
            self._require_whole()
            self._world.together(lambda: self._restore(Path(path)))

    def close(self) -> None:
        """Free the requests and the communicator."""
        with self._lock:
            if not self._failure:
                self._engine.mix.close()
            if self._own_pace.close() and self._world.comm:
                self._world.comm.Free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _restore(self, path: Path) -> None:
        saved = load_state(path)
        require_identity(path, saved, self._identity)
        if saved.learner != self._world.rank:
            raise InputError(f"{path} is the state of learner {saved.learner}, not of {self._world.rank}")
        own_pace, played = self._own_pace, getattr(saved, "rounds", saved.engine.t)
        if len(rounds := set(self._world.share(played))) > 1 and not own_pace.survivors:
            raise InputError(f"the learners' states were saved after different rounds: {sorted(rounds)}")
        if getattr(saved, "records", None):
            (own_pace.model or own_pace.begin()).restore(saved.records)
        else:
            self._require_rows()
        own_pace.rounds = played
        self._engine.restore(saved.engine)
        self._live.checks.seen[:] = saved.columns if saved.engine.format > 1 else 0

    def _records(self) -> RecordModel:
        if self._engine.t:
            raise InputError("this Learner has learned from rows or functions, so it takes no records")
        return self._own_pace.begin()

    def _require_rows(self) -> None:
        if self._own_pace.model:
            raise InputError(
                "this Learner takes records, by predict_one and learn_one. Rows need a dimension"
            )

    def _require_whole(self) -> None:
        if self._failure:
            raise RunError(f"{self._failure}, so this Learner cannot go on: create new ones, and load a save")

    def _play(self, feedback: Feedback, key: Key | None = None) -> None:
        engine, alone = self._engine, self._world.size == 1
        if self._own_pace.model:
            self._require_rows()
        if not alone:
            self._require_whole()
            if not self._world.comm:
                raise InputError("this Learner is closed")
        try:
            if key is None:
                engine.play(feedback, 1)
            else:
                engine.learn(key, feedback)
            if self._own_pace.survivors:
                self._own_pace.played()
        except (RunError, KeyboardInterrupt) as error:
            if not alone:
                self._failure = f"round {engine.t + 1} was cut short ({str(error) or type(error).__name__})"
                _STALLED.append(engine)
            raise


def _key(id: Any) -> Key:
    if not isinstance(id, int | str | np.integer):
        raise InputError(f"an id is a string or a whole number, not {id!r}")
    return str(id) if isinstance(id, str) else int(id)
