"""``mpidooco compare``."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mpidooco.cli import speaks
from mpidooco.cli.evaluate import evaluation_flags
from mpidooco.cli.options import FLAGS, flags, given
from mpidooco.errors import EXIT_STOPPED, InputError
from mpidooco.processes import signals

_OWN = ("algorithm", "set", "graph", "seed", "ranks")
_SINGLE = ("checkpoint-every", "stall-timeout")


def _repeatable_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """Those of ``run``. Each that takes a value can be given again, for another value to try."""
    for name, (metavar, text) in reversed(FLAGS.items()):
        if name in _SINGLE or not metavar:
            function = flags(name)(function)
        elif name not in _OWN:
            function = click.option(f"--{name}", metavar=metavar, help=text, multiple=True)(function)
    return function


@click.command("compare")
@click.argument("experiment", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--algorithm", metavar="NAME...", multiple=True, help="Repeat it, or put commas between names.")
@click.option(
    "--set",
    metavar="KEY=A,B...",
    multiple=True,
    help="Values to try, for the algorithms that take the option; dogd.step=A,B is for one alone.",
)
@click.option("--graph", metavar="GRAPH...", multiple=True, help="Repeat it for each graph to try.")
@click.option("--seed", metavar="S...", multiple=True, help="Repeat it for each seed. Default: 0.")
@click.option("--seeds", metavar="N", type=int, help="The seeds 0 to N - 1.")
@click.option("--out", metavar="DIR", help="The folder for the runs, the tables and the report.")
@click.option(
    "--by", metavar="COLUMN", help="What to rank by. Default: dynamic_regret; mean_loss for a table."
)
@click.option("--ranks", metavar="N", help="Runs at a time. Default: the launcher's ranks, else one a core.")
@click.option(
    "--shard", metavar="K/N", default="0/1", help="Do only the K-th of N shares, as in a job array."
)
@click.option(
    "--panel",
    metavar="SETTING|none",
    help="A panel for each value of this setting. Default: the first that varies the problem.",
)
@click.option(
    "--label",
    metavar="OLD=NEW...",
    multiple=True,
    help="Your own name for an algorithm, a setting, a value, a curve or an axis.",
)
@click.option("--log", metavar="x|y|xy|none", help="The logarithmic axes. Default: each chart's own choice.")
@_repeatable_flags
@evaluation_flags
def command(experiment: Path | None, shard: str, **settings: Any) -> None:
    """Run every combination of some settings, rank them, and draw their curves.

    Repeat any flag, or put commas between numbers, for the values to try; `none` leaves a setting out.
    Runs that DIR already holds are skipped, so the same command carries on after an interruption.
    EXPERIMENT is a TOML file as for `run`, with lists for the values to try.
    """
    if not (share := re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard)):
        raise InputError(f"bad --shard {shard!r}: use K/N, such as 3/8")
    with signals.catching_until_exit():
        from mpidooco.analysis.comparing.comparison import compare
        from mpidooco.analysis.reporting.ranking import shown
        from mpidooco.analysis.reporting.text_table import text_table

        part = int(share[1]), int(share[2])
        found = compare(experiment, shard=part, progress=True, **given(settings))
    if speaks() and found.missing:
        rest = "the same command carries on" if found.stopped else "the last shard to end writes the report"
        click.echo(f"{found.missing:,} run(s) still to do: {rest}")
    elif speaks():
        columns = found.by, "static_regret", "violation", "mean_loss", "rmse", "accuracy"
        click.echo(text_table(*shown(found.rows, columns), left=2))
        for row in filter(lambda row: row["error"], found.rows):
            click.echo(f"{row['label']}: {row['error']}")
        click.echo(
            f"saved ranking.csv, ranking.tex, runs.csv, curves.csv, report.html and figures in {found.folder}"
        )
    if found.stopped:
        sys.exit(EXIT_STOPPED)
