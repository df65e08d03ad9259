"""``mpidooco list``."""

from collections.abc import Callable, Iterable
from typing import Any

import click


@click.command("list")
def command() -> None:
    """List the algorithms, problems, losses and graphs, with their options."""
    from mpidooco.algorithms import ALGORITHMS, PREFERENCE, algorithm_class
    from mpidooco.algorithms.reduction.bases import BASES
    from mpidooco.network.graph_names import FAMILIES
    from mpidooco.network.mixing import RULES
    from mpidooco.plugins import resolve
    from mpidooco.problems import PROBLEMS
    from mpidooco.problems.losses import LOSSES

    page = click.HelpFormatter(max_width=120)

    def entry(name: str, rows: dict[str, str]) -> None:
        with page.section(name):
            page.write_dl([(label, text) for label, text in rows.items() if text])

    with page.section("Algorithms (--algorithm)"):
        page.write_text(f"auto takes the first that can run of: {', '.join(PREFERENCE)}")
        for name in ALGORITHMS:
            found = algorithm_class(name)
            facts = {"setting": found.setting, "guarantee": found.guarantee, "message": found.message}
            entry(name, facts | {"--set": _options(found)})
    with page.section("Problems (--problem)"):
        for name in PROBLEMS:
            factory = resolve("problem", name, PROBLEMS)
            entry(name, {"about": _first_paragraph(factory), "--set": _options(factory)})
    names: dict[str, Iterable[str]] = {
        "--set base": BASES,
        "--loss": LOSSES,
        "--graph": FAMILIES,
        "--mixing": RULES,
    }
    entry("Other names", {flag: ", ".join(known) for flag, known in names.items()})
    click.echo(page.getvalue(), nl=False)


def _first_paragraph(factory: Callable[..., Any]) -> str:
    return " ".join((factory.__doc__ or "").split("\n\n")[0].split())


def _options(factory: Callable[..., Any]) -> str:
    from mpidooco.plugins import declared_options

    options = declared_options(factory).items()
    return ", ".join(key if option.default is None else f"{key}={option.default}" for key, option in options)
