"""The saved model under ``--privacy``: a mean of the last decisions, in which much of the noise cancels."""

from pathlib import Path
from typing import Any

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.runtime.engine import Engine, Watch
from mpidooco.storage.saved_model import write_saved_model

_SAMPLES = 64


class Averaging:
    """It sums the decisions after some evenly spaced rounds of the last quarter. It never sees a row."""

    def __init__(self, engine: Engine) -> None:
        end = engine.problem.rounds or 0
        self.engine, self.state = engine, State(total=np.zeros_like(engine.decisions), count=0)
        self.rounds = sorted({end - end * k // (4 * _SAMPLES) for k in range(_SAMPLES)})

    def play(self, feedback: Any, rounds: int, watch: Watch | None) -> None:
        engine, state, stop = self.engine, self.state, self.engine.t + rounds
        while engine.t < stop:
            due = self.rounds[state.count]
            engine.play(feedback, min(stop, due) - engine.t, watch)
            if engine.t == due:
                state.total += engine.decisions
                state.count += 1

    def results(self) -> dict[str, Array]:
        return {"averaged": self.state.total / self.state.count} if self.state.count else {}


def publish(folder: Path, parts: list[dict[str, Array]], liars: int, rounds: int) -> dict[str, Any]:
    """Write the saved model, with the honest mean in the liars' rows. Returns what the summary says of it."""
    shared = np.vstack([part["averaged"] for part in parts])
    shared[len(shared) - liars :] = shared[: len(shared) - liars].mean(axis=0)
    write_saved_model(folder, {"shared": shared, "rounds": np.array(rounds)})
    return {"saved_model": {"kind": "averaged", "rounds": rounds}}
