"""Small random runs, and their hindsight minima by cvxpy, which shares no code with `evaluate`."""

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

import mpidooco

CLASSES = 3
LOSSES = {
    "squared": lambda p, y: cp.sum_squares(p - y) / 2,
    "absolute": lambda p, y: cp.norm1(p - y),
    "huber": lambda p, y: cp.sum(cp.huber(p - y)) / 2,
    "logistic": lambda p, y: cp.sum(cp.logistic(-cp.multiply(y, p))),
    "hinge": lambda p, y: cp.sum(cp.pos(1 - cp.multiply(y, p))),
    "softmax": lambda p, y: cp.sum(cp.log_sum_exp(p, axis=1)) - cp.sum(p[np.arange(len(y)), y.astype(int)]),
    "quantile:0.8": lambda p, y: cp.sum(cp.maximum(0.8 * (y - p), 0.2 * (p - y))),
    "poisson": lambda p, y: cp.sum(cp.exp(p) - cp.multiply(y, p)) + np.sum(xlogy(y, y) - y),
    "linear": lambda p, y: cp.sum(p),
    "portfolio": lambda p, y: -cp.sum(cp.log(p)),
    "hindsight_oracle:Pinball": lambda p, y: cp.sum(cp.maximum(0.8 * (y - p), 0.2 * (p - y))),
}
DOMAINS = {
    "none": lambda x: [],
    "ball:1": lambda x: [cp.norm(x) <= 1],
    "box:-0.5,1": lambda x: [x >= -0.5, x <= 1],
    "l1:1.5": lambda x: [cp.norm1(x) <= 1.5],
    "simplex": lambda x: [x >= 0, cp.sum(x) == 1],
    "hindsight_oracle:Orthant": lambda x: [x >= 0],
}


class Pinball(mpidooco.Loss):
    nonnegative = True

    def value(self, p, y):
        return np.maximum(0.8 * (y - p), 0.2 * (p - y))

    def slope(self, p, y):
        return np.where(y > p, -0.8, 0.2)


class Orthant(mpidooco.Domain):
    def project(self, x):
        return np.maximum(x, 0)


class Case:
    """A run of D-OGD on data whose weights switch halfway."""

    def __init__(self, loss="squared", domain="ball:1", shape=(12, 3, 3), l2=0.0, **settings):
        rng = np.random.default_rng(0)
        self.loss, self.domain, self.l2 = loss, domain, l2
        self.features = rng.normal(size=shape) * np.geomspace(0.5, 2, shape[2])
        weights = rng.normal(size=(2, shape[2]))[2 * np.arange(shape[0]) // shape[0]]
        self.targets = np.vecdot(self.features, weights[:, None]) + rng.normal(size=shape[:2])
        if loss in ("logistic", "hinge"):
            self.targets = np.sign(self.targets)
        elif loss == "poisson":
            self.targets = np.abs(self.targets).round()
        elif loss == "softmax":
            self.targets = np.digitize(self.targets, [-1, 1]).astype(float)
        elif loss == "portfolio":
            self.features = np.exp(self.features / 10)
        data = {"features": self.features} | (
            {} if loss in ("linear", "portfolio") else {"targets": self.targets}
        )
        settings = {"algorithm": "dogd", "set": {"step": 0.05}, "record": "decisions"} | settings
        self.run = mpidooco.run(data=data, loss=loss, domain=domain, l2=l2, **settings)

    def objective(self, x, start, stop):
        rows, y = np.vstack(self.features[start:stop]), self.targets[start:stop].ravel()
        p = rows @ (cp.reshape(x, (CLASSES, -1), order="C").T if self.loss == "softmax" else x)
        return LOSSES[self.loss](p, y) + self.l2 * len(y) / 2 * cp.sum_squares(x)

    def least(self, start, stop):
        x = cp.Variable(self.run.summary["dimension"])
        problem = cp.Problem(cp.Minimize(self.objective(x, start, stop)), DOMAINS[self.domain](x))
        return problem.solve(solver="CLARABEL")

    def paid(self):
        """The global loss of each learner's decision, [T, n]."""
        rounds = enumerate(self.run.decisions)
        return np.array([[self.objective(cp.Constant(x), t, t + 1).value for x in row] for t, row in rounds])
