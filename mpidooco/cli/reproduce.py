"""``mpidooco reproduce``."""

from pathlib import Path

import click

from mpidooco.cli import speaks


@click.command("reproduce")
@click.argument("name")
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="The folder for the figure and its data.",
)
def command(name: str, out: Path) -> None:
    """Redraw a figure or table of the papers.

    NAME is survey-5 to survey-11, or reductions-table-1.
    """
    from mpidooco.analysis.reproduce import reproduce

    if speaks():
        click.echo(reproduce(name, out))
