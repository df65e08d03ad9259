"""What mpirun or srun says through the environment. It is known before MPI starts."""

import os

_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")


def launched_size() -> int:
    """How many ranks the launcher started; 1 without one."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def launched_rank() -> int:
    return next((int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ), 0)


def mismatched(vendor: str, release: int) -> bool:
    """Whether this library is sure not to work here. Starting it would only crash, or print banners."""
    if vendor == "MPICH":
        return "OMPI_COMM_WORLD_SIZE" in os.environ
    return vendor == "Open MPI" and release >= 5 and "PMIX_RANK" not in os.environ
