"""One record's free text, with the words, pairs and hashes of a table's."""

import math
from collections import Counter
from functools import lru_cache

from mpidooco.data.encoding.hashing import places
from mpidooco.data.readers.words import word_keys

WORD_BITS = 20


@lru_cache(16)  # a record is looked at up to three times
def hashed_words(field: str, text: str) -> dict[str, float]:
    """A vector of length 1, by its places."""
    found = places(word_keys(field, [text])[0], WORD_BITS).tolist()
    return {str(place): math.sqrt(count / len(found)) for place, count in Counter(found).items()}
