"""Text from users' files, and names as people vary them."""

import unicodedata


def fold(text: str) -> str:
    """A name or a label, without what people vary: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
