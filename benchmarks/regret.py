"""Untuned algorithms against baselines tuned in hindsight: `python benchmarks/regret.py [SECTION...]`.

The sections are suite, unseen, fresh, baselines, streams and ablation; docs/bank.md explains them.
`streams` needs the folder of public data sets, and is skipped without it.
"""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import click
import numpy as np
from common import header, row
from real_data import JOBS

import mpidooco
from mpidooco.algorithms.bank.algorithm import Bank, Recipe
from mpidooco.algorithms.dogd import DOGD
from mpidooco.analysis.hindsight.losses import score
from mpidooco.analysis.playback import rebuild
from mpidooco.parallel.world import World

# A scenario is: the loss, the graph, the number of learners, then any --set options and rounds=T.
SUITE = """
squared ring 16 drift=still
squared grid 36 switches=4
squared ring 16 switches=100
squared regular:4 32 drift=rotate
squared grid 36 drift=mixed
squared ring 16 drift=walk
squared ring 16 switches=4 view=3
squared ring 16 drift=rotate bias=1
squared grid 36 switches=4 bias=1
squared ring 16 drift=mixed correlation=0.9
logistic regular:4 32 drift=still
logistic ring 16 switches=4
logistic grid 36 switches=100
logistic ring 16 drift=rotate
logistic regular:4 32 drift=mixed view=3
logistic ring 16 switches=4 correlation=0.9
""".strip().splitlines()
RINGS = [scenario for scenario in SUITE if "ring 16" in scenario]
SCALED = ["squared regular:4 32 switches=4 spread=100", "logistic ring 16 drift=rotate spread=100"]
UNSEEN = """
squared torus 25 drift=still dimension=20
squared path 6 switches=4 dimension=2
squared star 12 switches=10 noise=0.1
squared hypercube 16 drift=rotate dimension=30 noise=1
squared ring 64 switches=2 rounds=10000
squared complete 2 drift=mixed dimension=5 noise=2
squared random:0.3 12 switches=4 dimension=200 density=0.05 rounds=10000
squared path 10 drift=mixed bias=0.5 dimension=25
squared torus 9 drift=walk dimension=50 correlation=0.7
huber hypercube 8 switches=8 density=0.3
absolute ring 12 drift=mixed noise=0.25
logistic torus 16 switches=6 dimension=30
logistic star 8 drift=rotate dimension=4
logistic complete 6 drift=mixed dimension=60 density=0.2
""".strip().splitlines()
# Those were watched while the constants were chosen. These were run once, afterwards.
FRESH = """
squared grid 12 switches=20 dimension=8 noise=0.2
squared regular:3 24 drift=rotate dimension=16 correlation=0.5
squared complete 5 switches=3 dimension=40 bias=0.3
squared star 20 drift=mixed dimension=6 view=4
huber torus 16 drift=walk dimension=12
absolute path 4 switches=6 dimension=5
logistic ring 10 drift=mixed dimension=20 correlation=0.5
logistic hypercube 32 switches=12 dimension=3
""".strip().splitlines()
ABLATIONS = {
    "the fits, and the correlations": {"widest": 0},
    "the four fast fits": {"narrow": 0},
    "the fit of a moving level": {"level": 0},
    "restarts": {"restart": 0, "rescue": 0},
    "the descents' extrapolations": {"extrapolation": 0},
    "the fits' extrapolations": {"trend": 0},
    "gossip momentum": {"momentum": 0},
    "relaxed gossip": {"relaxation": 0},
    "the duals": {"dual": 0},
    "the offsets": {"offset": 0},
    "longer caps for the fast descents": {"sharing": 0},
    "the cautious mixture": {"caution": 1},
    "the handicap": {"handicap": 0},
    "the floor under the curvature": {"shrinkage": 1e-9},
    "the exemption from that floor": {"evidence": math.inf},
}
#: In the folder `streams`, with their target in the column y.
STREAMS = "etth2_lag24", "exchange", "housing", "waterflow", "shuttle", "sms800", "outdoor", "letter"

Measure = Callable[..., float]


class StepFirst(DOGD):
    """D-OGD that steps before it mixes, which is usually the better order."""

    def step(self, state, feedback, mix):
        scale, power = self.schedule
        state.x = self.domain.project(mix(state.x - scale / feedback.t**power * feedback.gradient).copy())


#: The algorithms whose best step stands for each baseline.
BASELINES = {"dogd": ("dogd", StepFirst)} | {
    name: (name,) for name in ("tracking", "dual-averaging", "local", "centralised")
}


def regret(scenario: str, seed: int) -> Measure:
    """From an algorithm and its options to the learners' mean dynamic regret on the global loss."""
    loss, graph, learners, *words = scenario.split()
    own = dict(word.split("=") for word in words)
    problem = "drifting-classification" if loss == "logistic" else "drifting-regression"
    settings = {"problem": problem, "loss": loss, "graph": graph, "learners": int(learners), "seed": seed}
    settings |= {"rounds": int(own.pop("rounds", 20_000)), "record": "decisions"}

    def measure(algorithm, **options) -> float:
        run = mpidooco.run(algorithm=algorithm, set=own | options, **settings)
        experiment = rebuild(run, World())  # `evaluate` gives the same figure, and many more, at more cost
        comparator = experiment.problem.comparator(0, settings["rounds"])
        losses = score(experiment, 0, np.hstack([run.decisions, comparator[:, None]]))[0].sum(axis=0)
        return float(losses[:-1].mean() - losses[-1])

    return measure


def job(name: str) -> tuple[str, dict]:
    if name in STREAMS:
        return f"streams/{name}.csv.gz", {"target": "y"} | (
            {"loss": "softmax"} if name in STREAMS[-2:] else {}
        )
    return JOBS[name][:2]


def error(name: str, folder: Path, **more: int) -> Measure:
    """From an algorithm and its options to a real stream's RMSE, or log loss, over all its rows."""
    files, settings = job(name)

    def measure(algorithm, **options) -> float:
        summary = mpidooco.run(
            data=folder / files, algorithm=algorithm, set=options, **settings, **more
        ).summary
        return summary.get("rmse", summary["mean_loss"])

    return measure


def tuned(measure: Measure, baseline: str) -> float:
    """The best of constant and c / sqrt(t) steps, for powers of two."""
    schedules = [({}, -2)] if baseline == "dual-averaging" else [({}, -6), ({"decay": "sqrt"}, -1)]
    return min(
        descend(measure, algorithm, options, first)
        for algorithm in BASELINES[baseline]
        for options, first in schedules
    )


def descend(measure: Measure, algorithm, options: dict, power: int) -> float:
    """Halve or double the step, from 2^power, for as long as that helps."""

    @cache
    def at(power: int) -> float:
        try:
            return measure(algorithm, step=2.0**power, **options)
        except mpidooco.RunError:  # it diverged
            return math.inf

    while power > -20 and at(power - 1) <= at(power):
        power -= 1
    while power < 10 and at(power + 1) < at(power):
        power += 1
    return at(power)


def ratios(scenarios: Iterable[str], seed: int, algorithms: Sequence[str] = ("auto", "reduction")) -> None:
    """Each algorithm's regret over tuned D-OGD's. The baselines are tuned too."""
    header("Scenario", "Tuned D-OGD", *(f"`{name}`" for name in algorithms))
    table = []
    for scenario in scenarios:
        measure = regret(scenario, seed)
        unit = tuned(measure, "dogd")
        found = [tuned(measure, name) if name in BASELINES else measure(name) for name in algorithms]
        table.append([value / unit for value in found])
        row(scenario, f"{unit:,.0f}", *table[-1])
    row("**Geometric mean**", "", *map(geometric_mean, zip(*table, strict=True)))


def streams(folder: Path | None) -> None:
    header("Stream", "Tuned D-OGD", "`auto`", "`auto`, 1 learner")
    for name in (*STREAMS, "elec", "air", "bike"):
        if folder is None or not any(folder.glob(job(name)[0])):
            row(name, "skipped: not in --data", "", "")
        else:
            eight, one = error(name, folder), error(name, folder, learners=1)
            row(name, *(f"{figure:.4g}" for figure in (tuned(eight, "dogd"), eight("auto"), one("auto"))))


def ablation(seed: int, folder: Path | None) -> None:
    """The figure without each ingredient, over the figure with it."""
    hard = ["squared ring 8 spread=1e6", "squared complete 16 dimension=100 rounds=2000"]
    hard += ["squared ring 8 drift=still noise=3 rounds=1000", "squared grid 36 switches=4 bias=1"]
    measures = {name: regret(name, seed) for name in RINGS + hard}
    if folder is not None:
        measures |= {name: error(name, folder) for name in ("elec", "shuttle")}
    whole = {name: measure("bank") for name, measure in measures.items()}
    header("Without", "Geometric mean", "Worst", "Where")
    for ingredient, change in ABLATIONS.items():
        reduced = type("Reduced", (Bank,), {"recipe": Recipe(**change)})
        cost = {name: measure(reduced) / whole[name] for name, measure in measures.items()}
        worst = max(cost, key=cost.__getitem__)
        row(ingredient, geometric_mean(cost[name] for name in RINGS), cost[worst], worst)


@click.command(help=__doc__)
@click.argument(
    "sections", nargs=-1, type=click.Choice(["suite", "unseen", "fresh", "baselines", "streams", "ablation"])
)
@click.option("--data", type=Path, default=os.environ.get("MPIDOOCO_DATA"), help="The folder of data sets.")
@click.option("--seed", default=7)
def main(sections: tuple[str, ...], data: Path | None, seed: int) -> None:
    if not sections or "suite" in sections:
        ratios(SUITE, seed)
        ratios(SCALED, seed)
    if not sections or "unseen" in sections:
        ratios(UNSEEN, seed)
    if not sections or "fresh" in sections:
        ratios(FRESH, seed)
    if not sections or "baselines" in sections:
        ratios(RINGS, seed, [name for name in BASELINES if name != "dogd"])
    if not sections or "streams" in sections:
        streams(data)
    if not sections or "ablation" in sections:
        ablation(seed, data)


if __name__ == "__main__":
    main()
