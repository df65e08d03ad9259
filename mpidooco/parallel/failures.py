"""Errors that concern other ranks: those that all of them raise, and those that leave them waiting."""

import platform

from mpidooco.errors import InputError, RunError


class Silence(RunError):
    """An error that cannot be shared with the other ranks."""

    strands_others = True


class Stalled(Silence):
    """Other ranks did not answer in time. A collective cannot tell which, and leaves ``ranks`` empty."""

    def __init__(self, ranks: list[int], seconds: float) -> None:
        who = f"rank {', '.join(map(str, ranks))}" if ranks else "the other ranks"
        super().__init__(f"no answer from {who} for {seconds:g} s")
        self.ranks, self.seconds = ranks, seconds


class Lost(Silence):
    """The process of another rank on this host is gone."""

    def __init__(self, rank: int) -> None:
        super().__init__(f"rank {rank} was killed or crashed")
        self.rank = rank


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {error}"


def is_shared(error: BaseException) -> bool:
    """Whether every rank is raising this error, so that none is left waiting."""
    return hasattr(error, "shared")


def shared(error: Exception) -> Exception:
    error.__dict__["shared"] = True
    return error


class Failure:
    """An exception on its way to the other ranks."""

    def __init__(self, error: Exception, rank: int) -> None:
        self.kind = InputError if isinstance(error, InputError) else RunError
        ours = isinstance(error, InputError | RunError)
        self.message = ("" if ours else f"rank {rank} on {platform.node()}, in set-up: ") + cause_of(error)

    def error(self) -> Exception:
        return shared(self.kind(self.message))
