"""One job to a folder."""

import errno
import fcntl
import os
import platform
import shutil
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from mpidooco.errors import InputError
from mpidooco.storage.origin import ORIGIN_FILE

_LOCK_FILE = ".lock"
_LOCK_SECONDS = 2  # the ranks of a job that was just killed take a moment to go


def claim(folder: Path, held: ExitStack) -> list[Path]:
    """Make the folder for a new run, locked until ``held`` closes. Returns the folders that it made."""
    try:
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        _require_empty(folder)
        lock(folder, held)
        _require_empty(folder)
    except FileExistsError:
        raise InputError(
            f"{folder} already exists and is not an empty folder. Choose another --out, delete it, "
            f"or continue a run in it with `mpidooco resume {folder}`"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write the run folder {folder}: {error.strerror}") from None
    return created


def _require_empty(folder: Path) -> None:
    """What a job leaves when it is killed before it has saved its settings does not count."""
    found = {path.name for path in folder.iterdir() if not path.match(".*.draft")}
    if found and not {_LOCK_FILE} <= found <= {_LOCK_FILE, ORIGIN_FILE}:
        raise FileExistsError


def lock(folder: Path, held: ExitStack) -> None:
    """The system drops this lock when the process ends. Over NFS it can outlive a host that crashed."""
    try:
        file = held.enter_context((folder / _LOCK_FILE).open("a+", encoding="utf-8", errors="replace"))
    except OSError as error:
        raise InputError(f"cannot write the run folder {folder}: {error.strerror}") from None
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                return print(f"{folder} cannot be locked: start no second job on it", file=sys.stderr)
        if time.monotonic() > deadline:
            file.seek(0)
            raise InputError(
                f"another job is running in {folder}: {file.readline(200).strip() or 'it left no name'}. "
                f"If that job is gone, as after a crash of its host, delete {folder / _LOCK_FILE}"
            )
        time.sleep(0.05)
    with suppress(OSError):  # on a full disk the lock still holds
        file.truncate(0)
        os.write(file.fileno(), _holder().encode())


def _holder() -> str:
    job = next(filter(None, map(os.environ.get, ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"))), None)
    who = f"process {os.getpid()} on {platform.node()}" + (f" in job {job}" if job else "")
    return f"{who}, since {time.strftime('%Y-%m-%d %H:%M:%S %Z')}\n"


def release(folder: Path, created: list[Path]) -> None:
    """Undo :func:`claim` for a run that was refused, so that the corrected command can use the folder."""
    for path in folder.iterdir():
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
    if created:
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # another run may be using a parent by now
        for parent in created[1:]:
            parent.rmdir()
