"""``mpidooco serve``."""

import os
import sys
from typing import Any

import click

from mpidooco.cli import speaks
from mpidooco.cli.options import flags, given
from mpidooco.errors import EXIT_BAD_INPUT, EXIT_FAILED, EXIT_STOPPED, InputError
from mpidooco.processes import signals

_READING = ("feature", "drop", "category", "text", "missing", "decimal", "dates", "weight")
_LEARNING = ("loss", "l2", "domain", "coverage", "graph", "algorithm", "set", "ranks", "seed")


@click.command("serve")
@click.option(
    "--input", metavar="PATH", default="-", help="JSON Lines or CSV: a file, a pipe, or - (default)."
)
@click.option("--output", metavar="PATH", default="-", help="Where to append the predictions. Default: -.")
@click.option("--target", metavar="COL", required=True, help="The field to predict.")
@click.option("--id", metavar="COL", default="id", help="The field that late labels refer to. Default: id.")
@click.option("--follow", is_flag=True, help="Keep reading the input as it grows.")
@flags(*_READING, *_LEARNING)
@click.option("--learners", metavar="N", help="Default: as many as before, and at least one a rank.")
@click.option("--checkpoint-every", metavar="SECONDS", help="Default: 10. 0 saves only at the end.")
@click.option("--stall-timeout", metavar="SECONDS", help="At the end, wait this long for a silent rank.")
@click.option(
    "--out", metavar="DIR", required=True, help="The service's folder. The same command carries on."
)
def command(input: str, output: str, id: str, follow: bool, out: str, **options: Any) -> None:
    """Predict and learn from records as they come, alone or on ranks that outlive each other.

    {learner} in the two paths stands for the learner's number.
    """
    with signals.catching_until_exit():
        from mpidooco.parallel.world import launched_world
        from mpidooco.serving.plan import CHECKPOINT_SECONDS, Plan
        from mpidooco.settings import parse_settings

        settings = parse_settings({"checkpoint_every": CHECKPOINT_SECONDS}, given(options))
        plan, world = Plan(settings, input, output, out, id, follow), launched_world(bool(settings.ranks))
        if world.size == 1 and (settings.ranks or 1) > 1:
            from mpidooco.serving.launch import launch_service

            stopped = launch_service(plan)
        else:
            from mpidooco.serving.service import serve

            if settings.ranks not in (None, world.size):
                raise InputError(f"--ranks under a launcher that started {world.size}: leave --ranks out")
            stopped, error, clean = serve(plan, world)
            if error or not clean:
                click.echo(f"Error: {error or 'another rank did not answer at the end'}", err=True)
                status = EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED
                (sys.exit if clean else os._exit)(status)  # ending MPI would wait for a rank that is lost
        if stopped:
            if speaks():
                click.echo(f"stopped, and saved in {out}: the same command carries on", err=True)
            sys.exit(EXIT_STOPPED)
