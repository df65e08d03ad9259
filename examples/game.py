"""A game of your own: senders split their traffic over two congested links, and the first has a capacity.

From the command line:

    mpidooco run --problem examples/game.py:Routing --out runs/routing
"""

import numpy as np

import mpidooco

SLOWNESS = np.array([1.0, 2.0])


def worth(now):
    return 3 + now.i % 3 + 0.5 * np.sin(now.t / 800)


class Routing(mpidooco.Game):
    def __init__(self, request):
        super().__init__(request, dimension=2, domain="box:0,5", rounds=4000)

    def cost(self, x, everyone, now):
        """Delay, which grows with a link's load, less the worth of what gets through."""
        return (x * (everyone.mean(axis=-2) * SLOWNESS + x / 2 - worth(now))).sum(axis=-1)

    def gradient(self, x, everyone, now):
        """Optional, but quicker than the differences taken without it."""
        return (everyone.mean(axis=-2) + x / self.learners) * SLOWNESS + x - worth(now)

    def constraint(self, x, now):
        """The first link carries 1.5 for each sender."""
        return x[..., :1] - 1.5


if __name__ == "__main__":
    run = mpidooco.run(problem=Routing, learners=6)
    found, rounds = mpidooco.evaluate(run), run.summary["rounds"]
    print(f"the links end with the loads {run.model.sum(axis=0).round(2)}; the first has the capacity 9")
    regrets = np.divide(found["dynamic_regret"], rounds)
    print(f"each sender's regret a round, against the equilibrium: {regrets.round(3)}")
    print(f"the mean excess on the first link is {found['net_violation'] / rounds:.3f}")
