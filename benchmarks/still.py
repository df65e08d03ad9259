"""Does regret level off on streams that never change? `python benchmarks/still.py [--rounds T] [KIND...]`.

It prints the expected regret of the second half of a run over that of the first. Regret that grows linearly
gives 1. Each row is scored by its expected loss over the true model's, so the noise itself does not count.
"""

from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np
from common import header, row
from scipy.special import expit

import mpidooco


class Kind(NamedTuple):
    """A regression with this ``noise``, or without it two classes whose share the ``intercept`` sets."""

    noise: Callable[[np.random.Generator, tuple[int, int]], np.ndarray] | None
    intercept: float = 1.0
    graph: str = "ring"
    learners: int = 8
    features: int = 4
    difference: float = 0.0  # between the learners' true models; the best shared one is their mean


KINDS = {
    "1 positive in 1,000": Kind(None, -7.3),
    "1 positive in 50": Kind(None, -4.3),
    "lognormal noise": Kind(lambda rng, shape: rng.lognormal(0, 1.5, shape) - np.exp(1.125)),
    "Student noise, 2.5 degrees": Kind(lambda rng, shape: rng.standard_t(2.5, shape)),
    "star of 100": Kind(lambda rng, shape: rng.normal(size=shape), graph="star", learners=100),
    "sites that differ": Kind(lambda rng, shape: rng.normal(size=shape), 1, "star", 30, difference=2),
    "Pareto noise": Kind(lambda rng, shape: rng.pareto(2.2, shape) - 1 / 1.2, graph="path", learners=5),
    "rare bursts": Kind(lambda rng, shape: 30 * ((rng.random(shape) < 0.002) - 0.002), learners=1),
    "1 in 300, star of 20": Kind(None, -6.1, "star", 20, 12),
}


def halves(kind: Kind, rounds: int, seed: int, algorithm: object = "auto") -> np.ndarray:
    """The expected regret of each half of one run."""
    rng, shape = np.random.default_rng(seed), (rounds, kind.learners)
    rows, truth = rng.normal(size=(*shape, kind.features + 1)), rng.normal(size=kind.features + 1)
    rows[..., 0], truth[0], truth[1:] = 1, kind.intercept, 0.9 * truth[1:] / np.linalg.norm(truth[1:])
    best = rows @ truth
    targets = best + kind.noise(rng, shape) if kind.noise else np.sign(best - rng.logistic(size=shape))
    if kind.difference:
        own = kind.difference * rng.normal(size=rows.shape[1:])
        targets += np.vecdot(rows, own - own.mean(axis=0))
    run = mpidooco.run(data=(rows, targets), graph=kind.graph, algorithm=algorithm, record="decisions")
    p = np.vecdot(run.decisions, rows)
    if kind.noise:
        excess = (p - best) ** 2 / 2
    else:
        excess = np.logaddexp(0, p) - np.logaddexp(0, best) - (p - best) * expit(best)
    return np.array([half.sum() for half in np.array_split(excess, 2)])


@click.command(help=__doc__)
@click.argument("kinds", nargs=-1, type=click.Choice(list(KINDS)))
@click.option(
    "--rounds", default=100_000, help="A stream with more than 8 learners gets fewer, in proportion."
)
@click.option("--seeds", default=3)
def main(kinds: tuple[str, ...], rounds: int, seeds: int) -> None:
    header("Stream", "Rounds", "First half", "Second half", "Ratio")
    for name in kinds or KINDS:
        length = rounds * 8 // max(KINDS[name].learners, 8)
        first, second = np.mean([halves(KINDS[name], length, seed) for seed in range(seeds)], axis=0)
        row(name, f"{length:,}", f"{first:,.1f}", f"{second:,.1f}", second / first)


if __name__ == "__main__":
    main()
