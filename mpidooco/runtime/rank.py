"""The program that ``--ranks`` starts on each rank."""

import sys
from pathlib import Path

from mpidooco.errors import InputError, RunError
from mpidooco.network.world import launched_world
from mpidooco.runtime.faults import leave_failure
from mpidooco.runtime.folder import load_settings
from mpidooco.runtime.job import execute


def main(folder: Path, progress: bool) -> None:
    try:
        world = launched_world()
        settings = load_settings(folder)
        if world.size != settings.ranks:
            raise InputError("mpiexec belongs to another MPI library than mpi4py's; see `mpidooco doctor`")
        execute(settings, world, folder, progress)
    except (InputError, RunError) as error:  # all ranks have it, so none needs aborting
        leave_failure(folder, error, str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] == "1")
