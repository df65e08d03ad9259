"""A failure on one rank ends the whole job, with one message that says who, where, when and why."""

import json
import math
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from mpidooco.errors import EXIT_BAD_INPUT, EXIT_FAILED, InputError, RunError
from mpidooco.parallel.failures import Lost, Stalled, cause_of, is_shared, shared
from mpidooco.parallel.launcher import see_launcher_out
from mpidooco.parallel.world import World
from mpidooco.processes import parent_link
from mpidooco.storage.folder import UNPLAYED, read_json, write_json

FAILURE_FILE = "failure.json"
KILLED = "its process was killed or crashed"
_WAITING_FOLDER = ".waiting"
_ROLL_CALL_SECONDS = 1.0
_ABORT_SECONDS = 5


def exit_status(error: BaseException) -> int:
    return EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED


def set_up_timeout(stall_timeout: float) -> float:
    """Reading the data and compiling take longer than any round, and cannot report progress."""
    return max(10 * stall_timeout, 120) if stall_timeout else math.inf


def record_failure(folder: Path, error: BaseException) -> bool:
    """Leave the message and its traceback in the folder. Returns whether nobody had done so already."""
    try:
        with (folder / FAILURE_FILE).open("x", encoding="utf-8") as file:
            lines = "".join(traceback.format_exception(error.__cause__ or error)).splitlines()
            json.dump({"message": str(error), "traceback": lines}, file, indent=2)
        summary = read_json(folder, "summary.json") if (folder / "summary.json").exists() else UNPLAYED
        if summary["status"] == "failed":
            write_json(folder / "summary.json", summary | {"error": str(error)})
    except FileExistsError:
        return False
    except (OSError, InputError):  # the disk may be the fault
        pass
    return True


def forget_failure(folder: Path) -> None:
    (folder / FAILURE_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder / _WAITING_FOLDER, ignore_errors=True)


class FaultReporter:
    """Knows how far this rank has come, and so can say where a fault lies."""

    def __init__(self, world: World, folder: Path) -> None:
        self.world, self.folder = world, folder
        self.learners = 0  # until set-up has counted them
        #: The round being played, and the exchanges made so far.
        self.clock: Callable[[], tuple[int, int]] = lambda: (0, 0)

    def who(self, rank: int) -> str:
        host = self.world.hosts[rank]
        if not self.learners:
            return f"rank {rank} on {host}"
        hosted = self.world.hosted(self.learners, rank)
        who = f"learner {hosted[0]}" if len(hosted) == 1 else f"learners {hosted[0]} to {hosted[-1]}"
        return f"{who} on {host}"

    def place(self, rank: int, t: int | None = None) -> str:
        t = self.clock()[0] if t is None else t
        return f"{self.who(rank)}, " + (f"round {t}" if t else "in set-up")

    def diverged(self, t: int, learner: int) -> Exception:
        """The error that all ranks raise for the first value that was not finite."""
        rank = next(k for k in range(self.world.size) if learner in self.world.hosted(self.learners, k))
        where = f"learner {learner} on {self.world.hosts[rank]}, round {t}"
        return shared(RunError(f"{where}: a loss or decision is not finite, so the run has diverged"))

    @contextmanager
    def ending_the_job(self) -> Iterator[None]:
        """An error that all ranks have is raised on all. Any other aborts them, or they would wait."""
        try:
            yield
        except BaseException as error:
            everywhere = self.world.size == 1 or is_shared(error)
            if everywhere and not isinstance(error, Exception):
                raise
            refused = everywhere and isinstance(error, InputError) and not self.clock()[0]
            failure = error if refused or is_shared(error) else self._explain(error)
            if not everywhere:
                self._abort(failure)
            if self.world.rank == 0 and not refused:
                record_failure(self.folder, failure)
            if failure is error:
                raise
            raise failure from error

    def _explain(self, error: BaseException) -> BaseException:
        if isinstance(error, Lost):
            message = f"{self.place(error.rank)}: {KILLED}"
        elif isinstance(error, Stalled):
            if self.world.rank == 0 and len(set(self.world.hosts)) > 1:
                see_launcher_out(3 * _ABORT_SECONDS)
            message = self._stall(error)
        else:
            message = f"{self.place(self.world.rank)}: {cause_of(error)}"
        failure = (InputError if isinstance(error, InputError) else RunError)(message)
        failure.__cause__ = error
        return failure

    def _stall(self, error: Stalled) -> str:
        """A stall spreads. It began with a rank that is not waiting, or else with the one furthest behind."""
        waiting = self._roll_call(error.ranks)
        rank, (_, t, awaited) = min(waiting.items(), key=lambda item: (item[1][0], bool(item[1][2])))
        silent = [other for other in awaited or range(self.world.size) if other not in waiting]
        silence = f"no answer for {error.seconds:g} s"
        if silent:
            return f"{self.place(silent[0], t)}: stalled, {silence}"
        if awaited:
            return f"{self.place(awaited[0], t)}: stalled, {silence} over its link to {self.who(rank)}"
        return (
            f"{self.place(rank, t)}: stalled, {silence} in a collective that all have joined: a link is down"
        )

    def _roll_call(self, awaited: list[int]) -> dict[int, tuple[int, int, list[int]]]:
        """Each waiting rank's exchanges, round and awaited ranks. They tell by file: MPI may be at fault."""
        t, exchanges = self.clock()
        waiting, notes = {self.world.rank: (exchanges, t, awaited)}, self.folder / _WAITING_FOLDER
        with suppress(OSError, InputError):
            notes.mkdir(exist_ok=True)
            write_json(notes / f"{self.world.rank}.json", waiting[self.world.rank])
            time.sleep(_ROLL_CALL_SECONDS)
            waiting |= {int(path.stem): read_json(notes, path.name) for path in notes.glob("*.json")}
        return waiting

    def _abort(self, failure: BaseException) -> NoReturn:
        speaks = record_failure(self.folder, failure)
        if not speaks:
            # Another rank was first, and its abort is on the way. If none comes, its host is cut off.
            time.sleep(_ABORT_SECONDS * (2 if self.world.rank else 1))
            speaks = self.world.rank == 0
        if speaks and not parent_link.report(failure):
            print(f"Error: {failure}", file=sys.stderr, flush=True)
        sys.stdout.flush()
        if not parent_link.attached():
            time.sleep(0.1)  # for the launcher to pass the message on
            self.world.comm.Abort(exit_status(failure))
        os._exit(exit_status(failure))
