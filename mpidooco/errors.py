"""The errors that users see, and the exit status of each."""

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_STOPPED = 75


class InputError(ValueError):
    """A setting or a file is wrong. The message names the cause."""


class RunError(RuntimeError):
    """A run failed after it had started."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``, with the likeliest spelling."""
    names = list(known)
    close = get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"unknown {what} {name!r}.{hint} Known: {listed or 'none'}")
