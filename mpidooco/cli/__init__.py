"""The command line: thin commands over the Python API.

Each module here has a ``command``, and imports what does the work only when it runs, so ``--help`` is quick.
"""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from mpidooco import __version__
from mpidooco.cli.options import spread_data
from mpidooco.errors import EXIT_BAD_INPUT, EXIT_FAILED, InputError, RunError
from mpidooco.parallel.launcher import launched_rank
from mpidooco.threads import ONE_THREAD

COMMANDS = (
    "run",
    "resume",
    "serve",
    "evaluate",
    "report",
    "compare",
    "predict",
    "export",
    "graph",
    "reproduce",
    "doctor",
    "list",
)
#: Under a launcher these never meet, and may have been given different files, so each reports its own error.
_EACH_ON_ITS_OWN = ("predict", "export", "graph")


def speaks() -> bool:
    """Whether this process is rank 0 or alone. It works before MPI starts, too."""
    return launched_rank() == 0


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, spread_data(args))

    def invoke(self, ctx: click.Context) -> Any:
        """Every rank gets the same error, and one reports it."""
        for name, value in ONE_THREAD.items():
            os.environ.setdefault(name, value)
        # Searching the libraries' objects for cycles, as they load and at exit, takes a third of a second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except (InputError, RunError, click.UsageError) as error:
            if getattr(error, "strands_others", False):  # they wait for this rank, so MPI could not finish
                click.echo(f"Error: {error}", err=True)
                os._exit(EXIT_FAILED)
            if not speaks() and ctx.invoked_subcommand not in _EACH_ON_ITS_OWN:
                sys.exit(0)  # a launcher that saw a failure now could kill rank 0 before it has spoken
            if isinstance(error, click.UsageError):
                raise
            click.echo(f"Error: {error}", err=True)
            sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="mpidooco")
def main() -> None:
    """Decentralized online convex optimization in changing environments."""
