"""A message is named fields. Each is marked with what it is, so that a stage of the channel can treat it so.

A field is an array whose first axis is the learners hosted here. An unmarked array is a model.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from mpidooco.arrays import Array
from mpidooco.messaging.ragged import Ragged

Kind = Literal["model", "statistic", "mass"]


class Field(NamedTuple):
    kind: Kind
    values: Any  # an array or, for ``mix.each``, a :class:`Ragged`
    out: Array | None = None  # where a :class:`Message` puts the average; by default, back in ``values``
    each: bool = False  # ``values[i, k]`` is for learner i's k-th listener alone
    exact: bool = False  # no stage may round it

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of what one neighbour gets."""
        return self.values.shape[1 + self.each :]


def model(values: Array, out: Array | None = None) -> Field:
    """Decisions, gradients and whatever else has their size: it may travel approximately."""
    return Field("model", values, out)


def statistic(values: Array, out: Array | None = None, exact: bool = False) -> Field:
    """Scores, scales and counts, which set steps and weights: a stage keeps them to about two digits.

    Ask for ``exact`` where that is too few, as for a matrix that must stay positive semidefinite.
    Compression then averages it less often, in the same exchanges as the other exact or wide ones.
    """
    return Field("statistic", values, out, exact=exact)


def mass(values: Array, out: Array | None = None) -> Field:
    """A weight whose total over the learners must never change, as in push-sum."""
    return Field("mass", values, out)


def per_neighbour(values: Array | Ragged | Field) -> Field:
    """For ``mix.each``: ``values[i, k]`` goes to ``setup.neighbours.listeners[i, k]`` and to no other."""
    return (values if isinstance(values, Field) else Field("model", values))._replace(each=True)


def marked(fields: Mapping[str, Array | Ragged | Field]) -> dict[str, Field]:
    return {
        name: field if isinstance(field, Field) else Field("model", field) for name, field in fields.items()
    }


def dense(fields: dict[str, Field]) -> dict[str, Field]:
    """The fields, if they can be averaged."""
    for name, field in fields.items():
        if field.each or isinstance(field.values, Ragged):
            raise ValueError(
                f"the field {name} is ragged or differs by neighbour, so only `mix.each` takes it"
            )
    return fields


class Message:
    """Fields that stay in the same arrays, prepared once so that averaging them allocates nothing::

        message = Message(x=model(state.x, out=state.mean), scores=statistic(state.scores))
        mix.average(message)  # state.mean = P x, and scores = P scores in place

    The arrays are C-contiguous float64, ``[m, ...]``. Make it with :func:`mpidooco.arrays.per_state`.
    """

    def __init__(self, /, **fields: Array | Field) -> None:
        self.fields = dense(marked(fields))
        self.outs = [field.values if field.out is None else field.out for field in self.fields.values()]
        self.learners = len(self.outs[0])
        rows, spans = [], []
        for (name, (_, values, *_)), out in zip(self.fields.items(), self.outs, strict=True):
            for array in (values, out):
                if array.dtype != np.float64 or not (array.flags.c_contiguous and array.flags.writeable):
                    raise ValueError(f"the field {name} needs writable, C-contiguous arrays of float64")
            if out.shape != values.shape or len(values) != self.learners:
                raise ValueError(
                    f"the field {name} and its `out` need one shape, with a row for each learner"
                )
            if values.size:
                starts = values.ctypes.data, out.ctypes.data
                rows.append((*starts, math.prod(values.shape[1:])))
                spans += [(start, start + values.nbytes, name) for start in set(starts)]
        for (_, end, first), (start, _, second) in pairwise(sorted(spans)):
            if start < end:
                raise ValueError(f"the arrays of the fields {first} and {second} overlap")
        #: For the kernels, a row for each field: the addresses of its values and its out, and its width.
        self.table = np.array(rows, np.int64).reshape(-1, 3)
        self.width = sum(width for *_, width in rows)
