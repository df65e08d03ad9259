"""The bank's constants, and where each of a learner's points lies."""

from typing import Any, NamedTuple

import numpy as np

from mpidooco.algorithms.base import Setup
from mpidooco.arrays import Array
from mpidooco.problems.base import Problem
from mpidooco.problems.domains import Domain

TINY = 1e-300
DESCENTS = 8  # the first-order experts
_FITS = 5  # the second-order experts, where a row is narrow

# A learner's points, in order. The candidates are all but the last three. After the fits come their
# extrapolations, and the number of both depends on the problem.
REDUCTION = 0
DESCENT = 1  # from the fastest to the slowest
EXTRAPOLATION = DESCENT + DESCENTS
FIT = EXTRAPOLATION + DESCENTS - 1  # from the shortest memory to the longest
BOLD, CAUTIOUS, DECISION = -3, -2, -1

# How the curvature follows from a loss and its slope: see second_order.py.
GENERIC, SQUARED, LOGISTIC, WEALTH = range(4)


class Recipe(NamedTuple):
    """None of these has a unit. docs/bank.md measures what each ingredient is worth."""

    # The descents.
    fastest: float = 0.7  # the largest rate
    slowest: float = 1.0  # the smallest rate, times t + d / 5
    sharing: float = 0.7  # how far the fast ones count on averaging to shorten their steps
    cap_growth: float = 0.35  # the slowest one's cap is 2.3, times n^cap_growth for two classes
    extrapolation: float = 1.0  # the share of a descent's lag that its extrapolation cancels
    momentum: float = 0.75  # of gossip, as a share of the value that converges fastest
    dual: float = 1.0  # the gain of the correction for learners whose data differ
    # Their metric.
    shrinkage: float = 0.6  # of each coordinate's curvature toward the median
    evidence: float = 10.0  # the squared standard errors of mean gradient that exempt a coordinate from that
    widest: int = 256  # the longest row whose correlations are tracked
    # The fits.
    narrow: int = 32  # the longest row that gets more than one
    forgetting: float = 0.4  # of the first
    level: float = 0.4  # where rows have an intercept, the first forgets only that, at this rate
    slower: float = 0.3  # the forgetting of each next one, over the last's
    ageing: float = 1.5  # the slowest weighs round t as t^ageing, unless the loss is quadratic
    trend: float = 0.4  # how far their extrapolations reach
    ridge: float = 0.05  # toward the bold mixture, in rows for each learner
    shared_ridge: float = 1.5  # more of it, in rows for all learners
    prior: float = 0.5  # the slowest's ridge, toward the start, in rows for all learners
    flatness: float = 0.3  # the least curvature that a ridge on margins is measured in
    influence: float = 2.0  # the standard errors by which one row may move the slowest
    relaxation: float = 0.5  # how much further than P the fits' sums and the scores go
    # The mixing.
    trust: float = 0.9  # the bold mixture's rate
    caution: float = 0.25  # the cautious one's, over that
    damping: float = 0.1  # of a large gain in a bold score; in a cautious one it is 1
    offset: float = 1.0  # the share of a learner's offset that the scores take from its loss
    offset_forgetting: float = 0.002  # the least weight of a round in the means behind it
    floor: float = -7.0  # under the bold scores
    handicap: float = 5.0  # of the fastest experts' first scores
    restart: float = 1.0  # per nat below that floor
    rescue: float = 0.006  # the same for a descent that is faster than the best
    budget: float = 100.0  # for the summed distance from the reduction, in D sqrt(B t)


class Shape(NamedTuple):
    """How many of each part a problem gets."""

    width: int  # of a row; without rows, of the gradient
    sums: int  # matrices of summed curvature
    fits: int

    @classmethod
    def of(cls, problem: Problem, recipe: Recipe) -> "Shape":
        model = problem.linear_model
        width = model.width if model else problem.dimension
        if width > recipe.widest or problem.learners * width**2 > 2**26:
            return cls(width, 0, 0)
        if model and model.outputs > 1:  # one sum, for the metric alone
            return cls(width, 1, 0)
        fits = _FITS if model and width <= recipe.narrow else 1
        return cls(width, fits, fits)

    @property
    def candidates(self) -> int:
        return FIT + max(2 * self.fits - 1, 0)

    @property
    def triangle(self) -> int:
        return self.width * (self.width + 1) // 2


def constants(setup: Setup, recipe: Recipe, shape: Shape) -> Array:
    """One record for the kernels: the recipe, and what follows from the network and the problem."""
    problem, network, model = setup.problem, setup.network, setup.problem.linear_model
    n, d, batch = network.learners, problem.dimension, model.batch if model else 1
    form = _form(problem)
    averaged = n / np.sum(network.matrix.data**2)  # how many learners one exchange averages over
    # A cap of 2 takes a squared loss to 0, but averaging shortens steps that point different ways.
    steps = (recipe.sharing * averaged * np.array([2, 1])).clip(1, n)
    first, second = 2 * steps * d / (steps + d - 1)
    margins = bool(model and model.loss.target == "binary")  # no unit, and no harm in going too far
    last = 2.3 * n ** (recipe.cap_growth * margins)
    # Relaxed, P keeps a diagonal that is not negative, and no mode that dies more slowly than its second.
    own = network.matrix.diagonal().min()
    useful = (network.sigma2 + network.smallest) / (2 - network.sigma2 - network.smallest)
    table: dict[str, Any] = recipe._asdict() | {
        "cap": [first, *np.geomspace(max(second, last), last, DESCENTS - 1)],
        "head_start": d / 5,
        "spread": 1 - network.sigma2**2,
        "trust": recipe.trust * n**0.25 * averaged**0.5,
        "relaxation": min(recipe.relaxation * min(own / (1 - own + TINY), 1), useful),
        "learners": n,
        "ridge": recipe.ridge + recipe.shared_ridge / n,
        "margins": margins,
        "classes": bool(model and model.loss.target != "number"),
        "ageing": 0.0 if form == SQUARED else recipe.ageing,
        "handicap": recipe.handicap * (form != WEALTH),  # an even mixture of K has 1 / K of the best wealth
        "leak": bool(setup.stages),  # they keep no sum exactly, so the tracked mean gradient must forget
        "batch": batch,
        "l2": problem.l2 if model else 0.0,  # else it is in the gradient
        "form": form,
        "constrained": type(problem.domain) is not Domain,
        "one_row": bool(model and batch == 1 and not problem.l2),  # so that all gradients are parallel
    }
    if model and model.stream.relative:  # the errors of forecasts overlap, so a horizon's rows tell little
        table["prior"] += 2 * n * problem.feedback_delay
    if network.changing or setup.stages:  # these would carry a learner on while it hears nothing new
        table |= {"momentum": 0.0, "relaxation": 0.0, "dual": 0.1 * recipe.dual}
        table["offset_forgetting"] *= 5  # with such slow duals, the experts lean for longer after a change
    fields = [(name, float, np.shape(value)) for name, value in table.items()]
    return np.array([tuple(table.values())], fields)


def _form(problem: Problem) -> int:
    """By what the loss does, so that a user's copy of a built-in one is learned in the same way."""
    if not (model := problem.linear_model) or model.outputs > 1:
        return GENERIC
    if model.loss.prices:
        return WEALTH
    p = np.array([[-30, -1.5, 0.3, 2.5, 9]], float)
    with np.errstate(all="ignore"):
        values, slopes = model.loss.evaluate(p, np.ones(1))
        if np.allclose(values, np.logaddexp(0, -p)):
            return LOGISTIC
        return SQUARED if np.allclose(slopes**2 / values / (slopes**2 / values).mean(), 1) else GENERIC
