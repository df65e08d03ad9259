"""What the ranks do jointly while a job runs: vote, keep checkpoints, and bring their results together.

None of it is learning, which goes from neighbour to neighbour only. The loop knows the other ranks through
a :class:`Coordinator` alone, so that who takes part, and how long anyone waits, is decided in one place.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from mpidooco.arrays import State
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.storage.checkpoint import Checkpoints, share_of

_NEVER = 2**62


class Vote(NamedTuple):
    """What one rank would do next, or what the ranks have agreed on."""

    rounds: int  # to play; none when the data has ended
    stop: bool
    save: bool
    pace: int  # the most rounds to play before the next vote
    fault: tuple[int, int] | None  # the round and the learner of the first value that was not finite


class Coordinator(ABC):
    def __init__(self) -> None:
        #: The round that a resumed job would start after.
        self.latest: int | None = None
        #: Why newer checkpoints than that were not used.
        self.skipped: list[str] = []

    @property
    @abstractmethod
    def leads(self) -> bool:
        """Whether this rank is the member that writes what the folder holds only once."""

    @abstractmethod
    def restore(self) -> State | None:
        """What :meth:`save` was last given, for the learners hosted here. It changes no file."""

    @abstractmethod
    def begin(self) -> None:
        """Called once, before the first round."""

    @abstractmethod
    def decide(self, own: Vote) -> Vote:
        """What this rank is to do, given what it would."""

    @abstractmethod
    def save(self, t: int, learners: State, totals: State) -> None:
        """Keep the hosted learners' state after round t, and this rank's share of some sums."""

    @abstractmethod
    def gather(self, result: Any) -> list[Any]:
        """The members' results in the order of their learners, on the rank that leads. Elsewhere, none."""

    @abstractmethod
    def end(self, finished: bool) -> None:
        """Called once the results are written. A finished run needs no checkpoint any more."""


class Lockstep(Coordinator):
    """For runs over files: every rank is a member to the end, and all act after the same round.

    A rank that dies or stalls therefore raises an error in the others, and the job resumes as a whole.
    """

    def __init__(self, world: World, checkpoints: Checkpoints, learners: int) -> None:
        super().__init__()
        self._world, self._checkpoints = world, checkpoints
        self._learners, self._hosted = learners, world.hosted(learners)

    @property
    def leads(self) -> bool:
        return self._world.rank == 0

    def restore(self) -> State | None:
        """The newest checkpoint that is sound for every rank. For use inside ``world.together``."""
        for t in self._world.from_root(self._checkpoints.rounds):
            try:
                parts, damage = self._checkpoints.read(t, self._hosted), None
            except InputError as error:
                parts, damage = {}, str(error)
            if damage := next(filter(None, self._world.share(damage)), None):
                self.skipped.append(damage)
            else:
                self.latest = t
                return share_of(parts, self._hosted)
        if self.skipped:
            raise InputError(f"{self.skipped[0]}. Delete {self._checkpoints.root} to resume from the start")
        return None

    def begin(self) -> None:
        if self.leads:
            self._checkpoints.discard_after(self.latest)
        self._world.barrier()

    def decide(self, own: Vote) -> Vote:
        """One all-reduce. It takes maxima, so that of which the least should win goes in negated."""
        fault = own.fault[0] * self._learners + own.fault[1] if own.fault else _NEVER
        votes = np.array([own.rounds, own.stop, own.save, -own.pace, -fault], np.int64)
        rounds, stop, save, pace, fault = self._world.reduce(votes, "MAX").tolist()
        first = None if fault == -_NEVER else divmod(-fault, self._learners)
        return Vote(rounds, bool(stop), bool(save), -pace, first)

    def save(self, t: int, learners: State, totals: State) -> None:
        if t == self.latest:
            return
        self._checkpoints.write(t, self._hosted, learners, totals)
        self._world.barrier()
        if self.leads:
            self._checkpoints.commit(t)
        self.latest = t

    def gather(self, result: Any) -> list[Any]:
        return self._world.gather(result)

    def end(self, finished: bool) -> None:
        if finished and self.leads:
            self._checkpoints.clear()
        self._world.barrier()
