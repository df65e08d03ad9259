"""The launcher, mpirun or srun, as a rank sees it. None of this needs MPI to have started."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")


def launched_size() -> int:
    """How many ranks the launcher started; 1 without one."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def launched() -> bool:
    """Whether this process may be one of several. Some launchers give a rank but no size."""
    if any(name in os.environ for name in _SIZE_VARIABLES):
        return launched_size() > 1
    return "PMIX_RANK" in os.environ


def launched_rank() -> int:
    return next((int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ), 0)


def mismatched(vendor: str, release: int) -> bool:
    """Whether this library is sure not to work here. Starting it would only crash, or print banners."""
    if vendor == "MPICH":
        return "OMPI_COMM_WORLD_SIZE" in os.environ
    return vendor == "Open MPI" and release >= 5 and "PMIX_RANK" not in os.environ


def see_launcher_out(seconds: int) -> None:
    """If this rank's parent is Open MPI's mpirun and still runs after that long, press it to end.

    After an abort it waits to hear from every host, also from one that is cut off, and it gives in only to
    repeated signals. The ranks are dead by then, so a shell that outlives them sends those.
    """
    script = (
        'for k in $(seq $(($2 + 10))); do kill -0 "$1" || exit; [ "$k" -gt "$2" ] && kill "$1"; sleep 1; done'
    )
    with suppress(OSError):
        parent = os.getppid()
        if Path(f"/proc/{parent}/comm").read_text().strip() in ("prterun", "mpirun", "mpiexec"):
            nowhere = subprocess.DEVNULL
            command = ["sh", "-c", script, "sh", str(parent), str(seconds)]
            subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
