"""Algorithms that use each part of the channel, for the tests in one process and on ranks."""

import numpy as np

import mpidooco
from mpidooco.messaging.message import per_neighbour, statistic
from mpidooco.messaging.ragged import Ragged

ENTRY = np.dtype([("index", np.uint16), ("value", np.float32)])


class Talker(mpidooco.Algorithm):
    """Sends a shared model, a narrow statistic, a row for each neighbour, and two sparse fields."""

    handles_directed_network = True

    def step(self, state, feedback, mix):
        x, g, listeners = state.x, feedback.gradient, self.setup.neighbours.listeners
        large = np.abs(g) > 0.5
        entries = np.rec.fromarrays([large.nonzero()[1], g[large]], ENTRY).view(np.ndarray)
        repeats = (listeners + feedback.t) % 3
        inbox = mix.each(
            x=x,
            signs=statistic(np.sign(g).astype(np.int8)),
            addressed=per_neighbour(x[:, None] * listeners[:, :, None]),
            entries=Ragged(entries, large.sum(axis=1)),
            echoes=per_neighbour(Ragged(np.repeat(x[:, :1] + listeners, repeats.ravel()), repeats)),
        )
        heard = inbox["x"] + 0.01 * (inbox["addressed"] - inbox["signs"])
        x = inbox.own_weight[:, None] * x + (inbox.weight[:, :, None] * heard).sum(axis=1) - 0.05 * g
        for place, (row, echo) in enumerate(
            zip(inbox["entries"].rows(), inbox["echoes"].rows(), strict=True)
        ):
            x[place // listeners.shape[1], row["index"]] -= 0.01 * row["value"] + 0.001 * echo.sum()
        state.x = self.domain.project(x)
