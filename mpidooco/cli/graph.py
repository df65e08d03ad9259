"""``mpidooco graph``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mpidooco.cli.options import flags, given
from mpidooco.errors import InputError

if TYPE_CHECKING:
    from mpidooco.network.mixing import Network

_MOST_DRAWN = 2000


@click.command("graph")
@click.argument("spec", metavar="[GRAPH]", required=False)
@flags("graph", "mixing", "link-failure", "learners", "seed")
@click.option(
    "--rounds", metavar="T", default="10000", help="The horizon that gossip is certified for. Default: 10000."
)
@click.option(
    "--draw",
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw it as PNG, PDF or SVG.",
)
def command(spec: str | None, draw: Path | None, **values: Any) -> None:
    """Describe a graph: its spectral gap, the gossip steps of each schedule, and the liars that it bears."""
    from mpidooco.messaging.robust import certified_liars, most_clipped
    from mpidooco.network.mixing import make_network, stated_learners
    from mpidooco.network.schedules import gossip_schedules
    from mpidooco.settings import LONE_LEARNERS, parse_settings

    settings = parse_settings({"graph": spec}, given(values))
    network = make_network(settings.network, stated_learners(settings.network) or LONE_LEARNERS)
    graph = network.graph()
    degrees = [degree for _, degree in graph.degree]
    click.echo(
        f"{network.learners:,} learners, {graph.number_of_edges():,} edges, "
        f"degree {min(degrees)} to {max(degrees)}"
    )
    if network.directed or network.changing:
        click.echo(f"spectral gap {network.gap:.6g}, of the mean matrix")
        click.echo("It is directed or changes, so no gossip schedule is certified on it.")
    else:
        click.echo(f"spectral gap {network.gap:.6g} (sigma2 {network.sigma2:.6g})")
        click.echo(f"gossip steps that shrink disagreement to 1 / (T sqrt n), for T = {settings.rounds:,}:")
        for name, rows in gossip_schedules(network, int(settings.rounds or 1)).items():
            click.echo(f"  {name:<12} {len(rows):,}")
    click.echo(
        f"liars that it can bear: {certified_liars(network)} certified; "
        f"--robust runs with up to {most_clipped(network)}"
    )
    if draw:
        _draw(network, draw)


def _draw(network: "Network", path: Path) -> None:
    from matplotlib.figure import Figure

    from mpidooco.analysis.reporting.charts import draw_graph
    from mpidooco.outputs import image, write_outputs

    if network.learners > _MOST_DRAWN:
        raise InputError(f"--draw takes up to {_MOST_DRAWN:,} learners, not {network.learners:,}")
    path = path if path.suffix else path.with_suffix(".png")
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"cannot write {path}: --draw takes a name that ends in .png, .pdf or .svg")
    figure = Figure(figsize=(6, 6), layout="constrained")
    draw_graph(network.graph(), figure.subplots())
    write_outputs({path: image(figure, path.suffix[1:].lower())})
