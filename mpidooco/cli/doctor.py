"""``mpidooco doctor``."""

import sys

import click

from mpidooco.cli import speaks
from mpidooco.errors import EXIT_FAILED


@click.command("doctor")
def command() -> None:
    """Check MPI, and say how to fix what is wrong.

    Alone it checks this machine. Under mpirun or srun it checks the job's hosts and their network.
    It exits with 1 if it finds a problem.
    """
    from mpidooco.processes.doctor import examine

    healthy = True
    for finding in examine():
        healthy &= finding.level != "problem"
        if speaks():
            click.echo(f"{finding.level:8}{finding.topic:10}{finding.text}")
            if finding.cure:
                click.echo(f"{'':8}{'fix':10}{finding.cure}")
    if speaks() and not healthy:
        sys.exit(EXIT_FAILED)
