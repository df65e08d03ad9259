"""One record's free text and many-valued categories, with the words, pairs and hashes of a table's."""

import math
from collections import Counter
from functools import lru_cache

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding import hashing
from mpidooco.data.readers.base import Reading
from mpidooco.data.readers.cells import code
from mpidooco.data.readers.words import word_keys
from mpidooco.settings import ReadSettings

#: Fewer than a run's, since a learner sends all the weights that it has used.
BITS = 18
_READING = Reading(ReadSettings())


@lru_cache(16)  # a record is looked at up to three times
def hashed_words(field: str, text: str) -> dict[int, float]:
    """A vector of length 1, by its places."""
    found = hashing.places(word_keys(field, [text])[0], BITS).tolist()
    return {place: math.sqrt(count / len(found)) for place, count in Counter(found).items()}


@lru_cache(2**15)
def _place(field: str, value: str | None) -> int:
    codes = np.array([math.nan if value is None else code(value, _READING, keep=False)])
    return hashing.places(hashing.value_keys(field, codes), BITS).item()


class HashedRow:
    """The hashed part of a row. A gap in one of the ``categories`` is a value too."""

    def __init__(self, categories: list[str]) -> None:
        self.categories = categories
        self.values: dict[str, str | None] = {}

    def entries(self) -> tuple[Array, Array]:
        """The places, each once, and their values."""
        row = Counter[int](_place(name, self.values.get(name)) for name in self.categories)
        for name, text in self.values.items():
            if text and name not in self.categories:
                row.update(hashed_words(name, text))
        return np.fromiter(row, np.int32), np.fromiter(row.values(), float)
