"""Prediction intervals that hold under drift, by tracking the quantiles of the errors.

An interval reaches a multiple of the recent mean error below its prediction, and another above it. A miss
widens both multiples and a hit narrows them, by steps that balance at the coverage asked for. A miss also
moves width to its side, so that the two sides are missed equally often. No message is needed.
"""

import math

import numpy as np
import scipy

from mpidooco.arrays import Array, lean_kernel

# A learner's columns: the errors seen, their recent and long means, and the logarithms of the multiples.
SEEN, RECENT, LONG, BELOW, ABOVE, LOWER, UPPER = range(7)
_RATE = 0.06  # of the recent mean error
_LONG_RATE = 0.005
_STEP = 0.07  # of the multiples' logarithms
_BALANCE = 0.5  # the step that moves width to the side of a miss, over that
_SURGE = 4.0  # the most that one error counts for, in recent mean errors
_LATE = 0.25  # the logarithms begin up to this much higher with late labels, as the mean error is stale
_REACH = 4.0  # the logarithms stay within this of 0


class Intervals:
    """The trackers of m learners. ``state[m, ...]`` is all that changes, so it is all that need be saved.

    Record by record: ``below, above = margins(i)`` makes the interval of a prediction p, from ``p - below``
    to ``p + above``. Whenever its target y comes, call ``observe(i, y - p, below, above)``.
    """

    def __init__(self, learners: int, coverage: float, delay: int = 0, first_error: float = 1.0) -> None:
        """``delay`` is how many rounds late labels come, and ``first_error`` a guess at the mean error."""
        self.miss, self.pace = 1 - coverage, (1 + delay) ** -0.5
        self.state = np.zeros((learners, 7))
        self.state[:, [RECENT, LONG]] = first_error
        normal = scipy.special.ndtri(0.5 + coverage / 2) * math.sqrt(math.pi / 2)
        self.state[:, [BELOW, ABOVE]] = math.log(normal) + _LATE * (1 - self.pace)

    def margins(self, learner: int) -> tuple[float, float]:
        return _margins(self.state[learner], 0.0, 0.0)

    def observe(self, learner: int, error: float, below: float, above: float) -> None:
        _observe(self.state[learner], self.miss, self.pace, error, below, above)

    def follow(self, start: int, errors: Array, guesses: Array, waiting: Array) -> Array:
        """The margins ``[rounds, m, batch, 2]`` for the rounds from ``start``, whose errors then come late.

        ``guesses[rounds, m]`` at the mean error, where not 0, stand in while few errors are known.
        ``waiting[m, delay + 1, batch, 3]`` holds the errors, NaN at first, and margins of the latest rounds.
        """
        margins = np.empty((*errors.shape, 2))
        _follow(self.state, self.miss, self.pace, start, errors, guesses, waiting, margins)
        return margins

    def lasting(self) -> Array:
        """Margins ``[m, 2]`` for a model that no longer learns: the mean of the recent ones."""
        return self.state[:, [LOWER, UPPER]]


@lean_kernel
def _margins(own: Array, guess: float, weight: float) -> tuple[float, float]:
    size = 0.85 * own[RECENT] + 0.15 * own[LONG]
    size += weight * (guess - size)
    return size * math.exp(own[BELOW]), size * math.exp(own[ABOVE])


@lean_kernel
def _observe(own: Array, miss: float, pace: float, error: float, below: float, above: float) -> None:
    own[SEEN] += 1
    under, over, early = 1.0 * (error < -below), 1.0 * (error > above), 2 / (own[SEEN] + 2)
    if error or below or above:  # an exact forecast of a constant says nothing about the multiples
        both, side = under + over - miss, _BALANCE * (under - over)
        own[BELOW] = min(max(own[BELOW] + pace * _STEP * (both + side), -_REACH), _REACH)
        own[ABOVE] = min(max(own[ABOVE] + pace * _STEP * (both - side), -_REACH), _REACH)
    size = min(abs(error), _SURGE * max(own[RECENT], own[LONG])) or abs(error)
    own[RECENT] += max(pace * _RATE, early) * (size - own[RECENT])
    own[LONG] += max(pace * _LONG_RATE, early) * (size - own[LONG])
    own[LONG] = min(own[LONG], 1.5 * own[RECENT])
    lower, upper = _margins(own, 0.0, 0.0)
    rate = max(pace * 2 * _LONG_RATE, min(4 / own[SEEN], 1.0))
    own[LOWER] += rate * (lower - own[LOWER])
    own[UPPER] += rate * (upper - own[UPPER])


@lean_kernel
def _follow(
    state: Array, miss: float, pace: float, start: int, errors: Array, guesses: Array, waiting: Array,
    margins: Array,
) -> None:  # fmt: skip
    rounds, learners, batch = errors.shape
    for i in range(learners):
        for t in range(rounds):
            now, due = (
                waiting[i, (start + t) % waiting.shape[1]],
                waiting[i, (start + t + 1) % waiting.shape[1]],
            )
            guess, seen = guesses[t, i], state[i, SEEN]
            if guess and not seen:
                state[i, RECENT] = state[i, LONG] = guess
            below, above = _margins(state[i], guess, (1 + seen * pace**2) ** -2 if guess else 0.0)
            for b in range(batch):
                now[b, 0], now[b, 1], now[b, 2] = errors[t, i, b], below, above
                margins[t, i, b, 0], margins[t, i, b, 1] = below, above
            for b in range(batch):
                if not math.isnan(due[b, 0]):
                    _observe(state[i], miss, pace / math.sqrt(batch), due[b, 0], due[b, 1], due[b, 2])
