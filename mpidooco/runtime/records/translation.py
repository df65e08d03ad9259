"""An algorithm's state in other coordinates: after new terms or scales, or from a neighbour.

A change of layout is linear, so weights go over with their predictions unchanged, and sums of rows exactly.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mpidooco.algorithms.base import symmetric
from mpidooco.arrays import Array, State
from mpidooco.data.encoding.live.encoder import Layout
from mpidooco.data.encoding.targets import Target

_WEIGHTS = ("x", "points", "descents", "centre")
#: What the default works out again from the rest, or does not use when it steps alone.
_RENEWED = ("renewal", "metric", "sizes", "ridges", "pulls", "steady", "asleep", "intercept")
_DERIVED = (
    *_RENEWED,
    "duals",
    "velocities",
    "distance",
    "offset_rounds",
    "recent",
    "belief",
    "own_gradient",
    "mean_gradient",
)
#: A weight learned on a much narrower range is mostly noise, so it is carried only this much farther.
_REACH = 4.0


def shared_arrays(state: State) -> dict[str, Array]:
    """The part of a state that is carried over, and that learners average."""
    arrays = {name: value for name, value in vars(state).items() if isinstance(value, np.ndarray)}
    return {name: a for name, a in arrays.items() if a.dtype == float and a.size and name not in _DERIVED}


class Translation:
    """From one layout and target to others, which have all the terms and classes that there was room for."""

    def __init__(
        self, old: Layout, old_target: Target, new: Layout, target: Target, reach: float = _REACH
    ) -> None:
        self.old_width, self.width = old.width, new.width
        places, old_places = ({term: at for at, term in enumerate(each.terms)} for each in (new, old))
        same = [(places[term], at, 1.0) for term, at in old_places.items() if term in places]
        rows, weights = same.copy(), same.copy()  # entries in one place add up
        for name, after in new.numbers.items():
            flag, old_flag = (each.get((name, "missing", "")) for each in (places, old_places))
            if (before := old.numbers.get(name)) is None:
                rows += [(flag, 0, 1.0)] if flag else []
                continue
            to, at = places[name, "number", ""], old_places[name, "number", ""]
            stretch, shift = after.scale / before.scale, (after.centre - before.centre) / before.scale
            rows += [(to, at, 1 / stretch - 1), (to, 0, -shift / stretch)]
            rows += [(to, old_flag, shift / stretch)] if old_flag else []
            stretch, shift = min(stretch, reach), min(max(shift, -2 * reach), 2 * reach)
            weights += [(to, at, stretch - 1), (0, at, shift), *([(flag, at, -shift)] if flag else [])]
        self._same, self._rows, self._weights = map(self._matrix, (same, rows, weights))
        # A prediction p becomes outputs @ (gain p + offset), and a loss is multiplied by the unit.
        self.outputs, self.gain, self.offset, self.unit = _classes(old_target, target), 1.0, 0.0, 1.0
        if not target.labels:
            ratio = old_target.scale / target.scale
            self.unit = ratio ** (target.make_loss().degree or 0)
            self.gain = 1.0 if target.linked else ratio
            self.offset = (
                math.log(ratio) if target.linked else (old_target.centre - target.centre) / target.scale
            )
        elif self.outputs.shape == (1, 1):
            self.outputs, self.gain = np.ones((1, 1)), self.outputs.item()

    def weights(self, old: Array) -> Array:
        """``[..., outputs * width]``."""
        each = self.gain * _times(self._weights, old.reshape(*old.shape[:-1], -1, self.old_width))
        each[..., 0] += self.offset
        return (each if self.outputs.shape == (1, 1) else self.outputs @ each).reshape(*old.shape[:-1], -1)

    def scaled(self, old: Array) -> Array:
        """Weights ``[..., outputs, :]`` whose features have not changed."""
        return self.gain * (old if self.outputs.shape == (1, 1) else self.outputs @ old)

    def moved(self, old: Array) -> Array:
        """A value for each term, along the last axis."""
        return _times(self._same, old)

    def arrays(self, old: dict[str, Array], like: dict[str, Array]) -> dict[str, Array]:
        """Those of the shared arrays that have a counterpart of the shape of ``like``'s."""
        unit, slope = self.unit, self.unit / self.gain
        bend = slope / self.gain
        factors: dict[str, Any] = {"mean_loss": unit, "regrets": unit, "variation": unit**2}
        factors |= {"noise": np.array([slope**2, bend, 1]), "drift": math.sqrt(unit) / self.gain}
        factors |= {"fourth": bend**2, "exemption": 1 / bend}
        new = {}
        for name in old.keys() & like.keys() - {"curvatures", "responses"}:
            if name in _WEIGHTS:
                new[name] = self.weights(old[name])
            elif name in ("fourth", "exemption", "drift"):
                new[name] = factors[name] * self.moved(old[name])
            elif name in (*factors, "scores", "units") or old[name].ndim == 1:  # one number, as a clock is
                new[name] = factors.get(name, 1.0) * old[name]
        if "curvatures" in old.keys() & like.keys():  # a wider model keeps the slowest sums
            count = like["curvatures"].shape[1]
            sums = _times(self._rows, _times(self._rows, symmetric(old["curvatures"][0, -count:])).mT)
            new["curvatures"] = bend * sums[None, :, *np.tril_indices(self.width)]
            if "responses" in old.keys() & like.keys():
                responses = slope * _times(self._rows, old["responses"][:, -count:])
                new["responses"] = responses + bend * self.offset * sums[:, 0]
        if "points" in new and new["points"].shape != like["points"].shape:
            new["points"] = np.repeat(new["x"][:, None], like["points"].shape[1], axis=1)
        return {name: array for name, array in new.items() if array.shape == like[name].shape}

    def _matrix(self, entries: list[tuple[int, int, float]]) -> Any:
        to, at, values = zip(*entries, strict=True)
        if self.width > 64:
            return sparse.csr_array((values, (to, at)), (self.width, self.old_width))
        matrix = np.zeros((self.width, self.old_width))
        np.add.at(matrix, (to, at), values)
        return matrix


def drop_untested(arrays: dict[str, Array], layout: Layout, rounds: int) -> None:
    """Shrink the numbers' weights by a ridge of two rows, which only moves what no row has tested.

    Weights that cancel, as on a row number and a date, would otherwise grow with each widening of the scales.
    """
    if "curvatures" not in arrays or not (sums := symmetric(arrays["curvatures"][0, -1]))[0, 0] > 0:
        return
    ridge = np.full(layout.width, 1e-6)
    ridge[[place for place, term in enumerate(layout.terms) if term[1] == "number"]] = 2.0
    ridge *= sums[0, 0] / max(rounds, 1)
    kept = np.linalg.solve(sums + np.diag(ridge), sums)
    for name in arrays.keys() & _WEIGHTS:
        arrays[name] = (arrays[name].reshape(-1, layout.width) @ kept.T).reshape(arrays[name].shape)


def _times(matrix: Any, values: Array) -> Array:
    """Along the last axis."""
    return (matrix @ values.reshape(-1, values.shape[-1]).T).T.reshape(*values.shape[:-1], -1)


def _classes(old: Target, new: Target) -> Array:
    """The matrix from the old scores to the new. Two classes have one score, that of the second."""
    if not new.labels:
        return np.ones((1, 1))
    places = np.equal.outer(
        *(np.array([*each.codes, np.nan][: max(2, len(each.codes))]) for each in (new, old))
    )
    scores = places @ ([[-0.5], [0.5]] if old.make_loss().outputs == 1 else np.eye(places.shape[1]))
    if new.make_loss().outputs > 1:
        return scores
    return np.array([[1.0 if scores[1, 0] >= scores[0, 0] else -1.0]])
