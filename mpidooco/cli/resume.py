"""``mpidooco resume``."""

from typing import Any

import click

from mpidooco.cli.options import flags, given
from mpidooco.cli.run import conclude
from mpidooco.cli.tables import trust_option
from mpidooco.processes import signals


@click.command("resume")
@click.argument("folder", metavar="DIR")
@click.option(
    "--ranks", metavar="N", help="Start N local ranks. Default: the launcher's, else the run's own --ranks."
)
@flags("checkpoint-every", "stall-timeout")
@trust_option
def command(folder: str, trust: bool, **changes: Any) -> None:
    """Continue a run that stopped or failed.

    It goes on from its last checkpoint, or else from its start. A finished run is left as it is.
    """
    with signals.catching_until_exit():
        from mpidooco.runtime.api import resume

        conclude(resume(folder, trust=trust, progress=True, **given(changes)))
