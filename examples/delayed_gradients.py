"""A delayed-gradient method as a plug-in: each gradient waits in a queue before it is used."""

import numpy as np

import mpidooco
from mpidooco import testing


class DelayedDescent(mpidooco.Algorithm):
    """x_i(t+1) = project(sum_j P_ij x_j(t) - eta g_i(t - delay))."""

    def __init__(self, setup, *, delay: int = 5, step: float = 0.03):
        super().__init__(setup)
        self.delay, self.eta = delay, step

    def init(self):
        return mpidooco.State(x=self.setup.start(), queue=[])

    def step(self, state, feedback, mix):
        state.queue.append(feedback.gradient)
        x = mix(state.x)
        if len(state.queue) > self.delay:
            x -= self.eta * state.queue.pop(0)
        state.x = self.domain.project(x)


if __name__ == "__main__":
    testing.check_algorithm(DelayedDescent)

    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 8, 5))
    data = features, features.sum(axis=2) + 0.1 * rng.normal(size=(1000, 8))
    for delay in (0, 5, 30):
        run = mpidooco.run(data=data, domain="none", algorithm=DelayedDescent, set={"delay": delay})
        print(f"delay {delay}: mean loss {run.summary['mean_loss']:.4f}")
