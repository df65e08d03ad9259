"""The peers that run in one process. As a program, `peers.py river|vw FILE` learns a file in one pass."""

import sys
import time

import numpy as np


def tvopt_seconds(features: np.ndarray, targets: np.ndarray, step: float) -> float:
    """D-OGD on a ring, through `dpgm`, with one cost that is vectorised over the learners."""
    from tvopt import costs, distributed_solvers, networks, sets

    _, learners, dimension = features.shape

    class Squared(costs.Cost):
        def gradient(self, x: np.ndarray) -> np.ndarray:
            return self.a * (np.einsum("dn,dn->n", self.a, x) - self.y)

    cost, x = Squared(sets.R(dimension, learners)), np.zeros((dimension, learners))
    problem = {"f": cost, "network": networks.Network(networks.circle_graph(learners))}
    began = time.perf_counter()
    for rows, cost.y in zip(features, targets, strict=True):
        cost.a = rows.T
        x = distributed_solvers.dpgm(problem, step, x_0=x, num_iter=1)
    return time.perf_counter() - began


def river(path: str) -> None:
    """Test-then-train with scaling, as the product does."""
    from river import linear_model, preprocessing, stream

    with open(path) as file:
        converters = dict.fromkeys(file.readline().strip().split(","), float)
    model, squares = preprocessing.StandardScaler() | linear_model.LinearRegression(), 0.0
    for x, y in stream.iter_csv(path, target="y", converters=converters):
        squares += (model.predict_one(x) - y) ** 2
        model.learn_one(x, y)
    print(squares)


def vw(path: str) -> None:
    """Vowpal Wabbit's own driver, on a file that is already in its format."""
    from vowpalwabbit import Workspace

    Workspace(arg_list=["--data", path, "--quiet"]).finish()


if __name__ == "__main__":
    {"river": river, "vw": vw}[sys.argv[1]](sys.argv[2])
