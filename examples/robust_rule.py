"""A Byzantine-robust rule as a plug-in: each learner clips what its neighbours send, before it averages."""

import numpy as np

import mpidooco
from mpidooco import testing

LEARNERS, LIARS = 16, 2


class ClippedGossip(mpidooco.Algorithm):
    """The 2 b farthest neighbours count as no farther than the next, so that b liars can do little.

    Momentum shrinks the honest learners' spread, which is what a liar hides in.
    """

    def __init__(self, setup, *, b: int = LIARS, step: float = 0.03):
        super().__init__(setup)
        self.b, self.eta = b, step

    def init(self):
        return mpidooco.State(x=self.setup.start(), momentum=np.zeros_like(self.setup.start()))

    def step(self, state, feedback, mix):
        state.momentum = 0.9 * state.momentum + 0.1 * feedback.gradient
        y = state.x - self.eta * state.momentum
        inbox = mix.each(y=y)  # inbox["y"][i, k] is what learner i heard from its k-th neighbour
        pull = np.where(inbox.live[:, :, None] & np.isfinite(inbox["y"]), inbox["y"] - y[:, None], 0)
        distance = np.linalg.norm(pull, axis=2)
        radius = np.sort(distance, axis=1)[:, -2 * self.b - 1, None]
        weight = inbox.weight * np.minimum(1, radius / np.maximum(distance, 1e-300))
        state.x = self.domain.project(y + (weight[:, :, None] * pull).sum(axis=1))


class Attacked(ClippedGossip):
    """The same, but the first two learners pull the other way, ten times as far."""

    def step(self, state, feedback, mix):
        honest = (np.array(self.setup.hosted) >= LIARS)[:, None]

        class Lying:
            def each(self, y):
                return mix.each(y=np.where(honest, y, -10 * y))

        super().step(state, feedback, Lying())


if __name__ == "__main__":
    testing.check_algorithm(ClippedGossip, graph="complete")

    rng = np.random.default_rng(0)
    truth, features = rng.normal(size=10), rng.normal(size=(1000, LEARNERS, 10))
    data = features, features @ truth + rng.normal(size=(1000, LEARNERS))
    for name, algorithm, b in [
        ("no liars", ClippedGossip, 0),
        ("liars", Attacked, 0),
        ("clipped", Attacked, 2),
    ]:
        run = mpidooco.run(data=data, graph="complete", domain="none", algorithm=algorithm, set={"b": b})
        print(f"{name}: {np.linalg.norm(run.model[LIARS:] - truth, axis=1).mean():.3f} from the true weights")
