"""The compiled loop that adds up a chunk's errors, and those of predictors that need no learning."""

import math

import numpy as np

from mpidooco.arrays import Array, kernel

# The columns of the sums. An error is a squared error, or a wrong class. The baselines predict a learner's
# running mean (or majority class), its previous target, and the target of the previous row of the input.
SAMPLES, LOSS, ERROR, MEAN_ERROR, PREVIOUS_ERROR, ROW_ERROR = range(6)
COLUMNS = 6
#: The curve has the columns up to this one.
CURVE_COLUMNS = 5
# The sums are kept against the true targets, and against those learned, where outliers were limited.
TRUE, LEARNED = range(2)
# What a learner has seen of numeric targets: their sum, count, and squared deviations from the mean.
TOTAL, COUNT, SQUARES = range(3)
NO_TARGET, NUMBER, BINARY, CLASSES = range(4)


@kernel
def _largest(values: Array, row: int) -> int:
    best = 0
    for c in range(1, values.shape[1]):
        if values[row, c] > values[row, best]:
            best = c
    return best


@kernel
def _see(kind: int, y: float, i: int, seen: Array, previous: Array) -> None:
    if math.isnan(y):
        return
    if kind == NUMBER:
        count = seen[i, COUNT]
        seen[i, SQUARES] += (y - seen[i, TOTAL] / max(count, 1.0)) ** 2 * count / (count + 1)
        seen[i, TOTAL] += y
        seen[i, COUNT] += 1
        previous[i] = y
    elif kind != NO_TARGET:
        previous[i] = max(y, 0.0)
        seen[i, int(previous[i])] += 1


@kernel
def add(
    kind: int,
    start: int,
    shift: int,
    losses: Array,
    predictions: Array,
    targets: Array,
    row_before: Array,
    forecasts: bool,
    sums: Array,
    seen: Array,
    previous: Array,
    pending: Array,
    curve: Array,
) -> int:
    """``losses[2, rounds, m]`` and ``targets[2, rows]`` are true and learned. ``row_before`` may be empty.

    ``pending[m, delay, batch]`` holds the targets that no learner knows yet, so no baseline does either.
    For ``forecasts``, ``row_before`` is the last value known, which the previous target stands for.
    Returns the place of the first loss that is not finite, or -1.
    """
    _, rounds, learners = losses.shape
    _, delay, batch = pending.shape
    gains = np.zeros((2, COLUMNS))
    for t in range(rounds):
        place = (start + t) >> shift
        for i in range(learners):
            if not math.isfinite(sums[i, TRUE, LOSS] + losses[TRUE, t, i]):
                return t * learners + i
            gains[:] = 0.0
            first = (t * learners + i) * batch
            for row in range(first, first + batch):
                if math.isnan(targets[TRUE, row]):
                    continue
                known = len(row_before) > 0 and not math.isnan(row_before[row])
                before = row_before[row] if known else previous[i]
                if kind == NUMBER:
                    guesses = (
                        predictions[row, 0],
                        seen[i, TOTAL] / seen[i, COUNT] if seen[i, COUNT] else before * forecasts,
                        before if forecasts else previous[i],
                        before,
                    )
                else:
                    guess = int(predictions[row, 0] > 0) if kind == BINARY else _largest(predictions, row)
                    guesses = float(guess), float(_largest(seen, i)), previous[i], max(before, 0.0)
                for against in (TRUE, LEARNED):
                    y = targets[against, row]
                    gains[against, SAMPLES] += 1
                    for k in range(4):
                        miss = (guesses[k] - y) ** 2 if kind == NUMBER else 1.0 * (guesses[k] != max(y, 0.0))
                        gains[against, ERROR + k] += miss
                if not delay:
                    _see(kind, targets[LEARNED, row], i, seen, previous)
            for k in range(batch if delay else 0):
                _see(kind, pending[i, (start + t) % delay, k], i, seen, previous)
                pending[i, (start + t) % delay, k] = targets[LEARNED, first + k]
            for against in (TRUE, LEARNED):
                gains[against, LOSS] = losses[against, t, i]
                for column in range(COLUMNS):
                    sums[i, against, column] += gains[against, column]
            for column in range(CURVE_COLUMNS):
                curve[place, column] += gains[TRUE, column]
    return -1
