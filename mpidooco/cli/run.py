"""``mpidooco run``."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mpidooco.cli import speaks
from mpidooco.cli.options import FLAGS, flags, given
from mpidooco.errors import EXIT_STOPPED, RunError
from mpidooco.processes import signals

if TYPE_CHECKING:
    from mpidooco.storage.folder import Run


@click.command("run")
@click.argument("experiment", required=False, type=click.Path(dir_okay=False, path_type=Path))
@flags(*FLAGS)
@click.option("--out", metavar="DIR", help="The run folder to create.")
def command(experiment: Path | None, out: str | None, **settings: Any) -> None:
    """Run an experiment, alone or under mpirun or srun.

    EXPERIMENT is a TOML file whose keys are the flags' names. Flags override it.
    """
    with signals.catching_until_exit():
        from mpidooco.runtime.api import run
        from mpidooco.settings import read_settings

        if not out and not (experiment and "out" in read_settings(experiment)):
            raise click.UsageError("Missing option '--out'.")
        conclude(run(experiment, out=out, progress=True, **given(settings)))


def conclude(run: "Run") -> None:
    """Print how a run ended, and exit with 75 if it stopped at a checkpoint."""
    from mpidooco.runtime.progress import closing_lines

    if speaks():
        click.echo("\n".join([*closing_lines(run.summary), f"saved in {run.folder}"]))
    if run.summary["status"] == "stopped":
        if run.summary["checkpoint"] is None:
            raise RunError("the run was stopped, and cannot resume: its source of data cannot seek")
        if speaks():
            click.echo(f"continue it with: mpidooco resume {shlex.quote(str(run.folder))}")
        sys.exit(EXIT_STOPPED)
