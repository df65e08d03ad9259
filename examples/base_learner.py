"""A one-machine learner of your own, made decentralized by the reduction.

It never hears of graphs, gossip or delays. Run it as it is, under mpirun, or from the command line:

    mpidooco run --problem drifting-regression --algorithm reduction \\
        --set base=examples/base_learner.py:AdaGrad
"""

import numpy as np

import mpidooco


class AdaGrad(mpidooco.BaseLearner):
    """Projected gradient descent with the step D / sqrt(2 sum |g|^2). Each row is one learner's copy."""

    def init(self):
        return mpidooco.State(x=self.task.start(), squares=np.full(self.task.copies, 1e-30))

    def update(self, state, loss):
        g = loss.gradient(state.x)
        state.squares += (g * g).sum(axis=1)
        step = self.domain.diameter / np.sqrt(2 * state.squares)
        state.x = self.domain.project(state.x - step[:, None] * g)


if __name__ == "__main__":
    run = mpidooco.run(problem="drifting-regression", algorithm="reduction", set={"base": AdaGrad})
    print(
        f"mean loss {run.summary['mean_loss']:.3f}, with {run.summary['gossip_steps']} gossip steps a block"
    )
