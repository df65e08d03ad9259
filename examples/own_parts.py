"""Your own loss, domain and algorithm, in plain numpy.

On the command line they are `own_parts:Quantile` and so on.
"""

import numpy as np

import mpidooco
from mpidooco import testing


class Quantile(mpidooco.Loss):
    """The pinball loss, whose minimiser predicts the 90th percentile."""

    nonnegative = True

    def value(self, p, y):
        return np.maximum(0.9 * (y - p), 0.1 * (p - y))

    def slope(self, p, y):
        return np.where(y > p, -0.9, 0.1)


class NonNegative(mpidooco.Domain):
    def project(self, x):
        return np.maximum(x, 0)


class AdaptThenCombine(mpidooco.Algorithm):
    """Take a gradient step, and then average with the neighbours."""

    def __init__(self, setup, *, step=0.3):
        super().__init__(setup)
        self.eta = step

    def step(self, state, feedback, mix):
        state.x = self.domain.project(mix(state.x - self.eta / feedback.t**0.5 * feedback.gradient))


if __name__ == "__main__":
    testing.check_loss(Quantile)
    testing.check_domain(NonNegative)
    testing.check_algorithm(AdaptThenCombine)

    rng = np.random.default_rng(0)
    data = np.ones((2000, 8, 1)), rng.uniform(size=(2000, 8))
    for algorithm in ("auto", AdaptThenCombine):
        run = mpidooco.run(data=data, loss=Quantile, domain=NonNegative, algorithm=algorithm)
        print(f"the 90th percentile of U(0, 1) is about {run.model.mean():.2f}")
