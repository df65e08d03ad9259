"""``mpidooco report``."""

from typing import Any

import click

from mpidooco.cli import speaks
from mpidooco.cli.evaluate import evaluation_flags
from mpidooco.cli.options import given
from mpidooco.cli.tables import trust_option


@click.command("report")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="FILE.html", required=True, help="The page to write.")
@click.option("--figures", metavar="DIR", help="Also save each figure there, as PNG and PDF.")
@evaluation_flags
@trust_option
def command(folders: tuple[str, ...], out: str, **options: Any) -> None:
    """Write one self-contained HTML page for one run or several."""
    from mpidooco.analysis.reporting.page import report

    page = report(folders, out, progress=True, **given(options))
    if speaks():
        click.echo(f"saved {page}")
