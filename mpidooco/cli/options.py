"""The flags that describe an experiment. :mod:`mpidooco.settings` checks their values."""

import os
from collections.abc import Callable
from typing import Any

import click

#: name: metavar and help. A metavar that ends in "..." marks a flag that can be repeated.
FLAGS = {
    "problem": ("NAME", "A built-in problem (see `mpidooco list`), or module:Name."),
    "data": ("PATH...", "CSV, Parquet, JSON Lines, ARFF, workbooks, LIBSVM, VW or .npz. Globs are allowed."),
    "target": ("COL", "The column to predict."),
    "feature": ("COL...", "Use only these columns."),
    "drop": ("COL...", "Leave this column out."),
    "category": ("COL...", "Treat this column's numbers as categories."),
    "text": ("COL...", "Learn from this column's words and word pairs. Default: columns of free text."),
    "cross": ("A:B...", "Add a feature for each pair of these two columns' values."),
    "hash": ("BITS", "Hash all categories and words into 2^BITS weights. Default: only where they are many."),
    "missing": ("MARK...", "A cell that stands for a missing value, such as -200."),
    "decimal": (".|,", "The decimal mark, where a file is ambiguous."),
    "dates": ("FORMAT", "The format of dates, such as %d/%m/%Y, where a file is ambiguous."),
    "sheet": ("NAME", "The sheet to read, where a workbook has several tables."),
    "prices": ("levels|ratios|returns|percent", "What a portfolio table holds, where that is not clear."),
    "site": ("COL|file", "Whose each row is: a column, or one file per learner. Default: rows go in turn."),
    "time": ("COL", "Order the rows by this column, and align the sites on it."),
    "weight": ("COL", "A column with each row's weight in the loss."),
    "shuffle": ("", "Shuffle the rows, by the seed."),
    "batch": ("B", "Rows per learner per round. Default: 1."),
    "delay": ("K", "Labels are late: each is learned K rounds later than usual. Default: 0."),
    "ahead": ("H", "Forecast each site's target H rounds ahead, from what was known then."),
    "lags": ("K,K,...", "With --ahead, the earlier targets to use; 0 is the last. Default: its own choice."),
    "coverage": ("SHARE", "Give prediction intervals that hold this share of the targets, such as 0.9."),
    "loss": (
        "NAME",
        "squared, absolute, huber, quantile:Q, poisson, logistic, hinge, softmax, linear, portfolio "
        "or module:Name. Default: from the target.",
    ),
    "l2": ("LAMBDA", "Add (LAMBDA / 2) |x|^2 to every loss, which makes it strongly convex."),
    "domain": (
        "SET",
        "ball:R, box:LO,HI, l1:R, simplex, none or module:Name; A;B;... gives each player its own.",
    ),
    "graph": (
        "GRAPH",
        "ring (default), path, grid, torus, hypercube, complete, star, regular:K, random:P, "
        "nearest:K, directed-ring, directed-random:P or a file. "
        "Graphs between commas, or in a folder, take turns.",
    ),
    "coordinates": ("COL,COL|FILE", "Where the sites are, for nearest:K. Default: latitude and longitude."),
    "mixing": (
        "RULE|FILE",
        "laplacian (default), metropolis, max-degree, balanced, or a .npy matrix, which defines the graph.",
    ),
    "link-failure": ("P", "Each link is down in each round with this probability."),
    "compress": ("bits:B|top:SHARE", "Send B bits a number, or only the largest share of the changes."),
    "latency": ("K|random:K", "Messages arrive K rounds late, or each by a random 0 to K."),
    "liars": ("K", "The last K learners lie to their neighbours. Results cover the others."),
    "attack": ("NAME[:SIZE]", "How the liars lie: flip (default), constant, alie, dissensus or nan."),
    "robust": ("B", "Withstand B lying neighbours. It needs a dense graph: see `mpidooco graph`."),
    "privacy": (
        "EPSILON,DELTA",
        "Local differential privacy for each row, with a budget such as 1,1e-6.",
    ),
    "clip": ("C", "With --privacy, the greatest length of a row's gradient. Default: 2."),
    "public": ("COL=LO:HI|TARGET=A,B...", "With --privacy, a range or the labels, known without the rows."),
    "personal": ("", "Each learner also keeps a part of its own. Default: on with --site and bank."),
    "start-from": ("DIR", "Begin with the saved model and the encoding of this run."),
    "algorithm": ("NAME", "See `mpidooco list`; or module:Name. Default: auto."),
    "set": ("KEY=VALUE...", "An option of the algorithm or the problem."),
    "ranks": ("N", "Start N local ranks. Default: the launcher's ranks, else this process alone."),
    "learners": ("N", "Default: what the data or graph file says, else one a rank (8 in a lone process)."),
    "rounds": ("T", "Default: all of the data, or the problem's own."),
    "seed": ("S", "Default: 0."),
    "scenario-seed": (
        "S",
        "Fix the problem's path and a random graph, so that --seed varies only the noise.",
    ),
    "record": ("WHAT...", "Keep every round's `decisions`, or every row's `predictions`."),
    "checkpoint-every": ("SECONDS", "Default: 600. 0 turns periodic checkpoints off."),
    "stall-timeout": (
        "SECONDS",
        "End the job when a neighbour is silent this long. Default: 900. 0 waits for ever.",
    ),
}


def flags(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add these flags to a command."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed(names):
            metavar, text = FLAGS[name]
            kind: dict[str, Any] = {"multiple": metavar.endswith("...")} if metavar else {"is_flag": True}
            if name == "personal":  # as text, since `given` takes False for a flag that was left out
                off = click.option("--no-personal", name, flag_value="false", help="Only the shared model.")
                function, kind = off(function), {"flag_value": "true"}
            function = click.option(f"--{name}", metavar=metavar or None, help=text, **kind)(function)
        return function

    return decorate


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user did give."""
    return {name: value for name, value in values.items() if value not in (None, ()) and value is not False}


def spread_data(arguments: list[str]) -> list[str]:
    """Repeat ``--data`` before each further file, for a glob that the shell has already expanded."""
    spread: list[str] = []
    for argument in arguments:
        if spread[-2:-1] == ["--data"] and os.path.isfile(argument) and not argument.endswith(".toml"):
            spread.append("--data")
        spread.append(argument)
    return spread
