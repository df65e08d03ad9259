"""The program that ``--ranks`` starts on each rank: ``rank SOCKET FOLDER PROGRESS CHANGED_SETTINGS``."""

import atexit
import gc
import json
import platform
import sys
from pathlib import Path

from mpidooco.errors import InputError, RunError
from mpidooco.parallel.launcher import launched_rank
from mpidooco.processes import parent_link, signals


def main(address: str, folder: str, progress: str, changes: str) -> None:
    gc.set_threshold(100_000)  # as in the command line, and for its reason
    atexit.register(gc.freeze)
    with signals.catching_until_exit():
        parent_link.attach(address)
        parent_link.tell(place=f"rank {launched_rank()} on {platform.node()}, in set-up")

        from msgspec.structs import replace

        from mpidooco.parallel.world import launched_world
        from mpidooco.runtime.job import execute
        from mpidooco.storage.folder import load_settings

        try:
            settings = replace(load_settings(Path(folder)), **json.loads(changes))
            execute(settings, launched_world(), Path(folder), progress == "1")
        except (InputError, RunError) as error:  # all ranks have it, so none needs aborting
            parent_link.report(error)
        parent_link.tell(done=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
