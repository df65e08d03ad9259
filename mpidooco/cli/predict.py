"""``mpidooco predict``."""

from pathlib import Path

import click

from mpidooco.cli.tables import learner_option, out_option, trust_option, write_csv


@click.command("predict")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--data",
    metavar="PATH",
    multiple=True,
    help="The new rows. Repeatable; globs work. A run with --ahead needs none to forecast past its end.",
)
@click.option(
    "--missing", metavar="MARK", multiple=True, help="A mark for a missing cell, beside the run's own."
)
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the file leaves it open."
)
@click.option("--dates", metavar="FORMAT", help="The dates' strptime format, where the file leaves it open.")
@learner_option
@out_option
@trust_option
def command(
    folder: Path,
    data: tuple[str, ...],
    missing: tuple[str, ...],
    decimal: str | None,
    dates: str | None,
    learner: int | None,
    out: Path | None,
    trust: bool,
) -> None:
    """Apply a run's saved model to new rows, and write the predictions as CSV."""
    from mpidooco.runtime.model import predicted_blocks

    spelling = {"missing": missing, "decimal": decimal, "dates": dates}
    write_csv(predicted_blocks(folder, data or None, learner, trust=trust, **spelling), out)
