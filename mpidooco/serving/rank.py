"""The program that ``serve --ranks`` starts on each rank: ``rank SOCKET PLAN``."""

import os
import sys

from mpidooco.errors import InputError, RunError
from mpidooco.parallel.launcher import launched_rank
from mpidooco.processes import parent_link, signals


def main(address: str, plan: str) -> None:
    with signals.catching_until_exit():
        parent_link.attach(address)
        parent_link.tell(place=f"rank {launched_rank()}, in set-up")

        import msgspec

        from mpidooco.parallel.world import launched_world
        from mpidooco.serving.plan import Plan
        from mpidooco.serving.service import Ending, serve

        try:
            ending = serve(msgspec.json.decode(plan, type=Plan), launched_world())
        except (InputError, RunError) as error:  # all ranks have it
            ending = Ending(False, error, True)
        if ending.error:
            parent_link.report(ending.error)
        parent_link.tell(done=True, stopped=ending.stopped)
        if not ending.clean:  # ending MPI would wait for the rank that is lost
            os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
