"""The program that ``--ranks`` starts on each rank: ``rank SOCKET FOLDER PROGRESS CHANGED_SETTINGS``."""

import json
import platform
import sys
from pathlib import Path

from mpidooco.errors import InputError, RunError
from mpidooco.network.launcher import launched_rank
from mpidooco.runtime import signals, tether


def main(address: str, folder: str, progress: str, changes: str) -> None:
    with signals.catching_until_exit():
        tether.attach(address)
        tether.tell(place=f"rank {launched_rank()} on {platform.node()}, in set-up")

        from msgspec.structs import replace

        from mpidooco.network.world import launched_world
        from mpidooco.runtime.folder import load_settings
        from mpidooco.runtime.job import execute

        try:
            settings = replace(load_settings(Path(folder)), **json.loads(changes))
            execute(settings, launched_world(), Path(folder), progress == "1")
        except (InputError, RunError) as error:  # all ranks have it, so none needs aborting
            tether.report(error)
        tether.tell(done=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
