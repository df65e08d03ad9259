"""``mpidooco evaluate``."""

import json
from collections.abc import Callable
from typing import Any

import click

from mpidooco.cli import speaks
from mpidooco.cli.options import given
from mpidooco.cli.tables import trust_option


def evaluation_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """The flags that say how to measure, for every command that does."""
    options = (
        click.option(
            "--interval",
            "intervals",
            metavar="TAU...",
            type=int,
            multiple=True,
            help="An interval length for adaptive regret. Default: the powers of two.",
        ),
        click.option(
            "--comparator",
            metavar="own|minimisers|FILE.npy",
            help="The path for dynamic regret. Default: the problem's own, else each round's minimiser.",
        ),
        click.option(
            "--switches", metavar="K", type=int, help="Compare with the best path that has K switches."
        ),
        click.option(
            "--effort",
            metavar="FACTOR",
            type=float,
            help="Scale the work allowed before a search settles for a lower bound.",
        ),
    )
    for option in reversed(options):
        function = option(function)
    return function


@click.command("evaluate")
@click.argument("folder", metavar="DIR")
@evaluation_flags
@click.option(
    "--survey",
    is_flag=True,
    help="Add the network's adaptive regret, best-response regrets, variations and switching costs.",
)
@click.option(
    "--beta", metavar="B", type=float, help="With --survey, weigh the path's steps by t^B. Default: 0.5."
)
@trust_option
@click.option("--json", "as_json", is_flag=True, help="Print every figure, for each learner, as JSON.")
def command(folder: str, as_json: bool, **options: Any) -> None:
    """Measure a run's static, adaptive and dynamic regret."""
    from mpidooco.analysis.evaluation import evaluate
    from mpidooco.analysis.reporting.describe import figure_notes, figure_table
    from mpidooco.analysis.reporting.text_table import text_table

    evaluation = evaluate(folder, progress=True, **given(options))
    if speaks() and as_json:
        click.echo(json.dumps(evaluation, allow_nan=False))
    elif speaks():
        source = "replayed" if evaluation["replayed"] else "as recorded"
        click.echo(f"{evaluation['rounds']:,} rounds of {evaluation['learners']:,} learner(s), {source}\n")
        click.echo(text_table(*figure_table(evaluation)))
        click.echo("\n".join(["", *figure_notes(evaluation)]))
