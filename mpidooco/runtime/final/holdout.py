"""Which model to keep when no more labels come: each is frozen, and judged on the rounds that follow.

The *steady* model has learned from all rounds, and the *current* one follows the latest. The current one
nearly always wins the very next round, which says little about next week.
"""

import math

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.problems import kernels
from mpidooco.problems.linear_feedback import LinearFeedback

STEADY, CURRENT = range(2)
_SHORTEST = 8  # rounds in a stretch
_SHARE = 32  # a stretch is this many times shorter than the run so far
_MARGINS = 0.02, 0.25  # the least and the greatest, as a share of both losses together
_OUTLAST = 3.0
_FEWEST_ROWS = 10.0


class Holdout:
    """The losses of frozen models on stretches of rounds, which get shorter again near a known end.

    With a site's own models, it judges their blends with the shared ones, at each of the ``shares``.
    """

    def __init__(self, learners: int, horizon: int | None, shares: Array) -> None:
        self.horizon, self.shares = horizon or math.inf, shares
        self.state = State(
            frozen=np.zeros((learners, 0, 0)),
            losses=np.zeros((learners, 0, 2, len(shares))),
            rows=np.zeros((learners, 0)),
            slopes=np.zeros((learners, 0, 2)),  # the steady model's: their sum, and that of their squares
            lengths=[],
            end=0,
        )

    def freeze(self, t: int, points: Array) -> None:
        """Begin a stretch after round t, with the shared pair ``points[m, 2, d]`` and then any own pair."""
        s = self.state
        s.frozen, s.end = np.array(points), t + int(max(_SHORTEST, min(t // _SHARE, (self.horizon - t) / 2)))
        s.losses, s.rows = (
            np.concatenate([a, np.zeros((len(a), 1, *a.shape[2:]))], 1) for a in (s.losses, s.rows)
        )
        s.slopes = np.hstack([s.slopes, np.zeros((len(points), 1, 2))])
        s.lengths.append(0)

    def score(self, feedback: LinearFeedback, start: int, rounds: int) -> None:
        """Add the rounds that follow round ``start``, which lie in the stretch."""
        s, batch, (m, points, _) = self.state, feedback.batch, self.state.frozen.shape
        first, outputs = (start - feedback.start) * m * batch, feedback.loss.outputs
        scores = np.empty((rounds * m * batch, points * outputs))
        kernels.predict(*feedback.layout, first, batch, s.frozen, scores)
        if points > 2:
            pairs = scores.reshape(len(scores), 2, 2, 1, outputs)
            scores = blend(pairs[:, 0], pairs[:, 1], self.shares[:, None]).reshape(len(scores), -1)
        losses, slopes = weighted_losses(feedback, scores, first)
        s.losses[:, -1] = added(s.losses[:, -1], losses.reshape(rounds, m, batch, 2, -1).sum(axis=2))
        slopes = slopes[:, 0].reshape(rounds, m, batch)
        s.slopes[:, -1] = added(s.slopes[:, -1], np.stack([slopes.sum(axis=2), np.vecdot(slopes, slopes)], 2))
        seen = ~np.isnan(feedback.targets[first : first + len(scores)])
        s.rows[:, -1] += seen.reshape(rounds, m, batch).sum(axis=(0, 2))
        s.lengths[-1] += rounds


def blend(shared: Array, own: Array, share: Array | float) -> Array:
    return shared + share * (own - shared)


def weighted_losses(feedback: LinearFeedback, scores: Array, first: int = 0) -> tuple[Array, Array]:
    """Losses and slopes at ``scores[rows, K * outputs]``, of a chunk's rows from ``first`` on."""
    rows = slice(first, first + len(scores))
    losses, slopes = feedback.loss.evaluate(scores, feedback.targets[rows])
    if feedback.weights is None:
        return losses, slopes
    return losses * feedback.weights[rows, None], slopes * feedback.weights[rows, None]


def added(total: Array, terms: Array) -> Array:
    """One term after another, so that the sum does not depend on where chunks end."""
    return np.concatenate([total[None], terms]).cumsum(axis=0)[-1]


def since_change(losses: Array, rows: Array) -> int:
    """For how many of the last stretches a change has held, from their ``losses[stretches, 2]``; else 0.

    It is Page's cumulative sum of the current model's relative gain, less a margin: twice what it typically
    lost where it did lose. A change must also be well above every earlier gain that came to nothing.
    """
    gains = (losses[:, STEADY] - losses[:, CURRENT]) / (np.abs(losses).sum(axis=1) + 1e-300)
    lost, typical = gains < 0, 0.0
    if lost.any():
        typical = np.quantile(-gains[lost], 0.5, weights=rows[lost], method="inverted_cdf")
    total = peak = passing = 0.0
    count = 0
    for gain in (rows * (gains - np.clip(2 * typical, *_MARGINS))).tolist():
        total, count = max(0.0, total + gain), count + 1
        peak = max(peak, total)
        if not total:
            passing, peak, count = max(passing, peak), 0.0, 0
    return count if total > max(_OUTLAST * passing, _FEWEST_ROWS) else 0
