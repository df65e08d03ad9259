"""The compiled arithmetic of linear models: predictions and gradients.

Rows are ordered by round, learner and place in the batch. Dense ``features`` are ``[rows, width]``,
with ``indptr`` and ``indices`` both ``None``; sparse ones are CSR, with their values as ``[1, nonzeros]``.
Each learner has ``predictions.shape[1]`` weight vectors: one per point probed and per class.
"""

from mpidooco.arrays import Array, lean_kernel
from mpidooco.problems.losses.built_in import lose


@lean_kernel
def predict(
    features: Array,
    indptr: Array | None,
    indices: Array,
    first: int,
    batch: int,
    x: Array,
    predictions: Array,
) -> None:
    """predictions[r, q] = <row ``first + r``, its learner's q-th weight vector in x[m, d] or x[m, K, d]>."""
    learners, points = len(x), x.shape[1] if x.ndim == 3 else 1
    classes = predictions.shape[1] // points
    width = x.shape[-1] // classes
    i = place = 0
    for r in range(len(predictions)):
        row = first + r
        for k in range(points):
            point = x[i, k] if x.ndim == 3 else x[i]
            for c in range(classes):
                weights, total = point[c * width :], 0.0
                if indptr is None:
                    for j in range(width):
                        total += features[row, j] * weights[j]
                else:
                    for j in range(indptr[row], indptr[row + 1]):
                        total += features[0, j] * weights[indices[j]]
                predictions[r, k * classes + c] = total
        i, place = _next_row(i, place, learners, batch)


@lean_kernel
def combine(
    features: Array,
    indptr: Array | None,
    indices: Array,
    first: int,
    batch: int,
    slopes: Array,
    gradient: Array,
) -> None:
    """gradient[i, q] is the sum over learner i's rows of slopes[r, q] times row ``first + r``."""
    learners, each, width = gradient.shape
    flat = gradient.reshape(-1)
    for j in range(len(flat)):
        flat[j] = 0.0
    i = place = 0
    for r in range(len(slopes)):
        row = first + r
        for q in range(each):
            slope = slopes[r, q]
            if indptr is None:
                for j in range(width):
                    gradient[i, q, j] += slope * features[row, j]
            else:
                for k in range(indptr[row], indptr[row + 1]):
                    gradient[i, q, indices[k]] += slope * features[0, k]
        i, place = _next_row(i, place, learners, batch)


@lean_kernel
def _next_row(learner: int, place: int, learners: int, batch: int) -> tuple[int, int]:
    if place + 1 < batch:
        return learner, place + 1
    return (learner + 1 if learner + 1 < learners else 0), 0


@lean_kernel
def assess(
    code: int,
    parameter: float,
    features: Array,
    indptr: Array | None,
    indices: Array,
    batch: int,
    targets: Array,
    predictions: Array,
    values: Array,
    slopes: Array,
    gradient: Array,
    x: Array,
    first: int,
    at: int,
    rows: int,
) -> None:
    """Predict, lose and combine in one call, on ``rows`` rows from ``first``, writing from row ``at``."""
    part = slice(at, at + rows)
    predict(features, indptr, indices, first, batch, x, predictions[part])
    lose(code, parameter, predictions[part], targets[first : first + rows], values[part], slopes[part])
    combine(features, indptr, indices, first, batch, slopes[part], gradient)
