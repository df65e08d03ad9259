"""Learning from arrays, call after call, in one process and with no run folder."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.arrays import Array, State
from mpidooco.errors import RunError
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.live import EmptyStream
from mpidooco.problems.losses import Loss
from mpidooco.problems.samples import Samples
from mpidooco.runtime.engine import Engine
from mpidooco.runtime.experiment import assemble
from mpidooco.runtime.final.choice import settle
from mpidooco.runtime.final.keeper import Keeper
from mpidooco.settings import Settings


class _Rows(EmptyStream):
    """The rows of the present call, which are dealt in turn from round ``first`` on."""

    first: int
    features: Any
    targets: Array

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        shape = stop - start, self.learners, 1
        places = np.arange(start - self.first, stop - self.first)[:, None] * self.learners + np.array(hosted)
        within = places.ravel().clip(max=len(self.targets) - 1)
        rows = self.features[within]
        targets = np.where(places.ravel() == within, self.targets[within], np.nan).reshape(shape)
        return Samples(rows if sparse.issparse(rows) else rows.reshape(*shape, -1), targets)


class Session:
    """All the learners. It can be pickled and copied."""

    def __init__(self, settings: Settings, loss: Loss, width: int, scaling: tuple[float, float]) -> None:
        self.__setstate__(((settings, loss, width, scaling), None))

    def __getstate__(self) -> tuple[Any, State | None]:
        return self._given, State(engine=self._engine.snapshot(), keeper=self._keeper.snapshot())

    def __setstate__(self, pickled: tuple[Any, State | None]) -> None:
        self._given, saved = pickled
        settings, loss, width, scaling = self._given
        self._rows = _Rows(settings.learners, width, None)
        problem = LinearProblem(self._rows, loss, settings.domain, settings.l2, *scaling)
        experiment = assemble(settings, problem, World())
        self._engine = Engine(experiment.algorithm, Exchange(experiment.network, experiment.world))
        self._keeper = Keeper(self._engine)
        if saved:
            saved = deepcopy(saved)  # joblib may hand over arrays that cannot be written
            self._engine.restore(saved.engine)
            self._keeper.restore(saved.keeper)

    def learn(self, features: Any, targets: Array) -> Array:
        """Play encoded rows, and return the saved model. Learners left over in the last round have no row."""
        engine, keeper, rows = self._engine, self._keeper, self._rows
        rows.first, rows.features, rows.targets = engine.t, features, targets
        end = engine.t + -(-len(targets) // rows.learners)
        if keeper.holdout:
            keeper.holdout.horizon = end
        with np.errstate(all="ignore"):
            while engine.t < end:
                feedback = engine.problem.feedback(engine.t, min(engine.t + engine.chunk, end), engine.hosted)
                keeper.play(feedback, feedback.rounds)
        del rows.features, rows.targets
        results = keeper.results()
        model = np.asarray(
            (settle([results], [])[0]["shared"] if results else engine.model).mean(axis=0)
        ).ravel()
        if not np.isfinite(model).all():
            raise RunError(f"the model is not finite after round {engine.t:,}")
        return model
