"""``mpidooco evaluate``."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import click

from mpidooco.cli import speaks


def evaluation_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """The flags that say how to measure, for every command that does."""
    options = (
        click.option(
            "--interval",
            "intervals",
            metavar="TAU...",
            type=int,
            multiple=True,
            callback=lambda _, __, lengths: lengths or None,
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
            default=1.0,
            help="Scale the work allowed before a search settles for a lower bound. Default: 1.",
        ),
    )
    for option in reversed(options):
        function = option(function)
    return function


def echo_table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """Print the columns that are not empty; the first ``left`` of them flush left."""
    columns = [(k, column) for k, column in enumerate(zip(headings, *rows, strict=True)) if any(column[1:])]
    padded = [
        [(str.ljust if k < left else str.rjust)(cell, max(map(len, column))) for cell in column]
        for k, column in columns
    ]
    click.echo("\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True)))


@click.command("evaluate")
@click.argument("folder", metavar="DIR")
@evaluation_flags
@click.option("--json", "as_json", is_flag=True, help="Print every figure, for each learner, as JSON.")
def command(folder: str, as_json: bool, **options: Any) -> None:
    """Measure a run's static, adaptive and dynamic regret."""
    from mpidooco.analysis.describe import HEADINGS, figure_notes, figure_rows
    from mpidooco.analysis.evaluation import evaluate

    evaluation = evaluate(folder, **options)
    if speaks() and as_json:
        click.echo(json.dumps(evaluation, allow_nan=False))
    elif speaks():
        source = "replayed" if evaluation["replayed"] else "as recorded"
        click.echo(f"{evaluation['rounds']:,} rounds of {evaluation['learners']:,} learner(s), {source}\n")
        echo_table(HEADINGS, list(figure_rows(evaluation)))
        click.echo("\n".join(["", *figure_notes(evaluation)]))
