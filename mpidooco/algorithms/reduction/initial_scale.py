"""A first guess at how far away a good decision is, for algorithms too slow to find out by trial.

A learner that moves once a block cannot afford to grow its step from nothing, and a first step of fixed
length would be absurd in some units. Gradients alone do not tell the units; with the losses they do.
"""

import math

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.base import Feedback

CLUES = 2
_CAUTION = 0.8


def clues(feedback: Feedback, x: Array) -> Array:
    """Each learner's loss f and gradient norm |g| in the round just played, to be summed and averaged."""
    try:
        losses = feedback.values(x[:, None])[:, 0]
    except InputError:  # a `Learner` was handed only the gradient
        return np.zeros((len(x), CLUES))
    return np.column_stack([losses, np.linalg.norm(feedback.gradient, axis=1)])


def guess_reach(mean_clues: Array, mean_gradient: Array) -> Array:
    """Somewhat less than the smaller of two estimates, or 0 where the clues are silent.

    Polyak's 2 f / |mean g| is right for least squares without noise. sqrt(d) 2 f / mean |g| is right for
    uncorrelated features, and takes over where noise makes the gradients cancel.
    """
    losses, norms = mean_clues.T
    steepness = np.maximum(np.linalg.norm(mean_gradient, axis=1), norms / math.sqrt(mean_gradient.shape[1]))
    return _CAUTION * 2 * losses / np.where(steepness > 0, steepness, np.inf)
