"""A failure on one rank ends the whole job, with one message."""

import json
import os
import platform
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpidooco.errors import EXIT_BAD_INPUT, EXIT_FAILED, InputError, RunError
from mpidooco.runtime.engine import Engine

FAILURE_FILE = "failure.json"
#: ``--ranks`` sets this for its ranks: the parent process reads the failure and reports it.
PARENT_VARIABLE = "MPIDOOCO_PARENT"


def leave_failure(folder: Path, error: Exception, message: str) -> bool:
    """Record why the job ends. Returns whether this rank is the first to."""
    details = {"message": message, "bad_input": isinstance(error, InputError)}
    try:
        with (folder / FAILURE_FILE).open("x", encoding="utf-8") as file:
            json.dump(details | {"traceback": "".join(traceback.format_exception(error))}, file, indent=2)
    except FileExistsError:
        return False
    except OSError:
        pass
    return True


@contextmanager
def ending_the_job(engine: Engine, folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        hosted, world = engine.hosted, engine.mix.world
        who = f"learner {hosted[0]}" if len(hosted) == 1 else f"learners {hosted[0]} to {hosted[-1]}"
        cause = error if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {error}"
        message = f"{who} on {platform.node()}, round {engine.t + 1}: {cause}"
        first = leave_failure(folder, error, message)
        if world.size == 1:
            raise (InputError if isinstance(error, InputError) else RunError)(message) from error
        if not first:
            time.sleep(5)  # the first rank's abort is on its way
        elif PARENT_VARIABLE not in os.environ:
            print(f"Error: {message}", file=sys.stderr, flush=True)
        world.comm.Abort(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED)
