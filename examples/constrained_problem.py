"""A problem of your own with a shared constraint: generators that together must meet a changing demand.

Each knows only its own fuel price and its own town's demand. From the command line:

    mpidooco run --problem examples/constrained_problem.py:Dispatch --out runs/dispatch
"""

import numpy as np

import mpidooco
from mpidooco.problems import draws


class Dispatch(mpidooco.CoupledProblem):
    def __init__(self, request, *, demand=4.0):
        super().__init__(request, dimension=1, domain="box:0,10", rounds=4000)
        self.demand = demand

    def conditions(self, rounds, learners):
        return {"noise": draws.normal(self.seed, "fuel", rounds, learners, 1)}

    def cost(self, x, now):
        fuel = 1 + now.i % 4 + 0.1 * now.noise
        return (fuel * x + 0.25 * x**2).sum(axis=-1)

    def constraint(self, x, now):
        """The shortfalls of all towns should add up to 0 or less."""
        return self.demand + np.sin(now.t / 500) - x


if __name__ == "__main__":
    run = mpidooco.run(problem=Dispatch, learners=8)
    found, rounds = mpidooco.evaluate(run), run.summary["rounds"]
    print(f"{run.summary['algorithm']} ends with the outputs {run.model[:, 0].round(1)}")
    print(f"it pays {8 * run.summary['mean_loss']:.1f} a round")
    print(f"that is {found['dynamic_regret'][0] / rounds:+.2f} against the best dispatch of each round")
    print(f"the mean shortfall is {found['net_violation'] / rounds:.2f}, of a demand of about 32")
