"""The launcher, such as mpiexec or srun, as a rank sees it. None of this needs MPI to have started."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

#: Each launcher's variables for the rank and, if it gives one, the size. Those that run inside others lead.
VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMI_ID", None),  # Hydra with -pmi-port
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PALS_RANKID", None),
    ("ALPS_APP_PE", None),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", None),
    ("PMI_RANK", None),
)
_SET_BY_SRUN = ("SLURM_PROCID", "PMI_RANK", "PMIX_RANK")
_SET_BY_HYDRA = "MPI_LOCALNRANKS"


class Launch(NamedTuple):
    """What the environment says of this process."""

    rank: int = 0
    size: int | None = 1  # None if only MPI can tell
    certain: bool = True  # that it speaks of this process, and not of one that started it


def launch_here() -> Launch:
    """A process that no launcher started is rank 0 of 1."""
    environment = os.environ
    in_step = "SLURM_STEP_NUM_TASKS" in environment and _SET_BY_HYDRA not in environment
    for rank, size in VARIABLES:
        if (size or rank) in environment:
            own = _is_task_of_srun() if in_step and rank in _SET_BY_SRUN else True
            if own is not False:
                return Launch(
                    int(environment.get(rank, 0)), int(environment[size]) if size else None, bool(own)
                )
    return Launch()


def _is_task_of_srun() -> bool | None:
    """None if there is no telling.

    srun's variables stay in the shell of ``srun --pty bash``, and sbatch passes them on to its script.
    """
    on_terminal = "SLURM_PTY_PORT" in os.environ  # also for the tasks of an srun in that shell
    with suppress(KeyError, ValueError, OSError):
        task = int(os.environ["SLURM_TASK_PID"])
        if b"/slurm_script\0" in Path(f"/proc/{task}/cmdline").read_bytes():
            return False
        if os.getpgid(task) == os.getpgrp():  # an interactive shell gives each command a group of its own
            return True
        on_terminal = os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/")
    return False if on_terminal else None


def launched_rank() -> int:
    """This process's rank, or 0 unless there is sure to be another process that is rank 0."""
    launch, mpi = launch_here(), sys.modules.get("mpi4py.MPI")
    running = mpi and mpi.Is_initialized() and not mpi.Is_finalized()
    if mpi and running and (mpi.COMM_WORLD.Get_size() > 1 or launch.size is None):
        return mpi.COMM_WORLD.Get_rank()
    return launch.rank if launch.certain else 0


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
