"""What a run does beside its algorithm: it plays the sites' own parts, and chooses the model to save."""

from typing import Any

import numpy as np

from mpidooco.algorithms.base import Algorithm
from mpidooco.arrays import Array, State
from mpidooco.problems.linear_feedback import LinearFeedback
from mpidooco.runtime.engine import Engine, Watch
from mpidooco.runtime.final.averaging import Averaging
from mpidooco.runtime.final.holdout import Holdout
from mpidooco.runtime.final.personal import Personal
from mpidooco.runtime.final.trust import SHARES, follow


class Keeper:
    """For the hosted learners. It only passes the rounds on where there is one model and no own part."""

    def __init__(self, engine: Engine, own: Algorithm | None = None) -> None:
        self.engine, self.personal = engine, Personal(own) if own else None
        self.holdout: Holdout | None = None
        self.averaging = Averaging(engine) if engine.problem.privacy else None
        model = engine.problem.linear_model
        if (
            model
            and model.loss.target != "none"
            and (own or engine.algorithm.lasting(engine.state) is not None)
        ):
            self.holdout = Holdout(len(engine.hosted), model.rounds, SHARES if own else SHARES[:1])

    def snapshot(self) -> State:
        return State(
            holdout=self.holdout and self.holdout.state,
            personal=self.personal and self.personal.snapshot(),
            **({"averaging": self.averaging.state} if self.averaging else {}),
        )

    def restore(self, saved: State | None) -> None:
        """A checkpoint of format 1 has nothing ``saved``, so the holdout begins there."""
        if saved and self.holdout:
            self.holdout.state = saved.holdout
        if saved and self.averaging:
            self.averaging.state = saved.averaging
        if saved and self.personal:
            self.personal.restore(saved.personal)

    def play(self, feedback: Any, rounds: int, watch: Watch | None = None) -> None:
        """:meth:`Engine.play`."""
        engine, holdout, stop = self.engine, self.holdout, self.engine.t + rounds
        if self.averaging:
            return self.averaging.play(feedback, rounds, watch)
        if not holdout:
            return engine.play(feedback, rounds, watch)
        while (t := engine.t) < stop:
            if t >= holdout.state.end:
                holdout.freeze(t, self._points())
            rounds = min(stop, holdout.state.end) - t
            engine.play(feedback, rounds, watch)
            if self.personal:
                self.personal.play(feedback, rounds)
            holdout.score(feedback, t, rounds)

    def apply(self, feedback: Any, rounds: int) -> None:
        """Once a chunk's first rounds are played, make its predictions those of the sites."""
        if self.personal:
            self.personal.apply(feedback, rounds)

    def results(self) -> dict[str, Array]:
        """Arrays ``[m, ...]`` for ``choice.settle``."""
        if self.averaging:
            return self.averaging.results()
        if not self.holdout or not self.holdout.state.lengths:
            return {}
        held, m = self.holdout.state, len(self.engine.hosted)
        found = {"points": self._points(), "losses": held.losses, "rows": held.rows, "slopes": held.slopes}
        found["lengths"] = np.tile(held.lengths, (m, 1))
        for name, engine in zip(("shared", "own"), self._engines(), strict=False):
            start = engine.algorithm.setup.inherited
            found[f"{name}_rounds"] = np.full(m, engine.t + (start.rounds if start else 0.0))
            if (curvature := engine.algorithm.summed_hessian(engine.state)) is not None:
                found[f"{name}_curvature"] = curvature
        if self.personal:
            found |= {"paid": self.personal.state.paid, "trust": self.personal.shares}
        return found

    def _engines(self) -> list[Engine]:
        return [self.engine, self.personal.engine] if self.personal else [self.engine]

    def _points(self) -> Array:
        pairs = [(engine, engine.algorithm.lasting(engine.state)) for engine in self._engines()]
        return np.hstack([np.stack([e.decisions] * 2, axis=1) if pair is None else pair for e, pair in pairs])


def warm_up(feedback: Any, personal: bool) -> None:
    """Compile or load the kernels that a :class:`Keeper` adds."""
    if isinstance(feedback, LinearFeedback):
        feedback.loss.evaluate(feedback.predictions[:1], feedback.targets[:1])
    if personal:
        losses, sums = np.zeros((0, 1, 1)), np.zeros((0, 3))
        follow(0, losses, losses, sums, sums, np.zeros((0, 0), np.int64))
