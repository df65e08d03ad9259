"""``mpidooco export``."""

from pathlib import Path

import click

from mpidooco.cli.tables import learner_option, out_option, trust_option, write_csv


@click.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("what", type=click.Choice(["coefficients", "predictions"]))
@learner_option
@out_option
@trust_option
def command(folder: Path, what: str, learner: int | None, out: Path | None, trust: bool) -> None:
    """Write a run's coefficients or its recorded predictions as CSV, in the data's own units."""
    from mpidooco.runtime.model import coefficients, saved_blocks

    if what == "predictions" and learner is not None:
        raise click.UsageError("--learner goes with coefficients; the predictions have a learner column")
    write_csv(
        [coefficients(folder, learner, trust=trust)]
        if what == "coefficients"
        else saved_blocks(folder, trust),
        out,
    )
