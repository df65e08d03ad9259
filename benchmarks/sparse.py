"""Wide sparse rows beside Vowpal Wabbit: `python benchmarks/sparse.py --help` lists the measurements.

It needs `pip install vowpalwabbit pandas`. docs/sparse.md names the files and their sources.
"""

import compileall
import gzip
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import pandas as pd
import vowpalwabbit
from common import show

import mpidooco
from mpidooco.problems.base import Request
from mpidooco.problems.clicks import clicks

#: name: the file, its settings, and whether relay's constants were chosen on it.
SETS = {
    "Criteo": ("criteo80k.svm.gz", {}, True),
    "Pros and cons": ("pros_cons.svm.gz", {}, True),
    "TalkingData": ("talkingdata.csv.gz", {"target": "is_attributed", "drop": "click_time"}, True),
    "MovieLens": ("movielens.csv.gz", {"target": "rating", "drop": "timestamp", "loss": "squared"}, True),
    "Polarity": ("polarity.svm.gz", {}, False),
    "SMS spam": ("SMSSpamCollection", {"target": "column1"}, False),
    "RCV1": ("rcv1_small.vw", {}, False),
    "Criteo, raw": ("criteo_tiny.csv", {"target": "Label", "drop": "Id"}, False),
}
THEIR_SETTINGS = "", "-l 0.1", "-l 2", "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1", "--coin"
ROWS, FEATURES, REPEATS = 250_000, 30, 4
#: A small process starts each command, because a child's peak memory is never less than its parent's.
TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def their_lines(path: Path, settings: dict) -> Iterator[str]:
    """The same rows in Vowpal Wabbit's format. A text is its words and word pairs."""
    if ".csv" in path.name:
        table = pd.read_csv(path).drop(columns=settings["drop"])
        targets = table.pop(settings["target"])
        marks = [":" if pd.api.types.is_numeric_dtype(table[name]) else "=" for name in table]
        for y, row in zip(targets if "loss" in settings else 2 * targets - 1, table.values, strict=True):
            cells = zip(table.columns, marks, row, strict=True)
            yield f"{y} | " + " ".join(f"{name}{mark}{cell}" for name, mark, cell in cells if cell == cell)
        return
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        for label, rest in (line.split(maxsplit=1) for line in file):
            if label in ("ham", "spam"):
                words = re.findall(r"\w+", rest.lower())
                label, rest = (
                    1 if label == "spam" else -1,
                    " ".join([*words, *map("+".join, pairwise(words))]),
                )
            yield f"{label} {'' if '|' in rest else '| '}{rest.strip()}"


def their_loss(path: Path, options: str) -> float:
    workspace = vowpalwabbit.Workspace(f"-d {path} --quiet -b 20 {options}")
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss


def click_files(folder: Path, bits: int, rows: int = ROWS, repeats: int = REPEATS) -> tuple[Path, Path]:
    """Rows of the problem `clicks`, as LIBSVM and for Vowpal Wabbit, which is spared the values of 1."""
    problem = clicks(Request(1, rows), dimension=2**bits, features=FEATURES, bias=-2.0)
    samples, ours, theirs = problem.stream.read(0, rows, range(1)), folder / "rows.svm", folder / "rows.vw"
    indices, ends = samples.features.indices.tolist(), samples.features.indptr.tolist()
    lines = (
        f"{y:g} | {' '.join(map(str, indices[start + 1 : end]))} \n"
        for y, (start, end) in zip(samples.targets.ravel(), pairwise(ends), strict=True)
    )
    text = "".join(lines).replace(" | ", "|")
    theirs.write_text(text.replace("|", " | ") * repeats)
    ours.write_text(text.replace(" ", ":1 ").replace("|", " ") * repeats)
    return ours, theirs


def command(module: str, *arguments: object) -> tuple[float, float, int]:
    """A whole command's seconds on the clock and of the processor, and its peak memory in bytes."""
    words = [sys.executable, "-m", module, *map(str, arguments)]
    timed = subprocess.run([sys.executable, "-c", TIMER, *words], capture_output=True, text=True, check=False)
    if timed.returncode:
        raise click.ClickException(timed.stderr)
    wall, processor, kilobytes = map(float, timed.stdout.split())
    return wall, processor, 1024 * int(kilobytes)


def ours(path: Path, *flags: object) -> tuple[float, float, int, float]:
    """:func:`command`, and the microseconds a row in the loop of rounds."""
    with tempfile.TemporaryDirectory() as out:
        cost = command("mpidooco", "run", "--data", path, "--out", out, *flags)
        summary = mpidooco.load_run(out).summary
    return *cost, 1e6 * summary["loop_seconds"] / summary["samples"]


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=Path)
@click.option("--only", multiple=True, type=click.Choice(list(SETS)))
def losses(folder: Path, only: tuple[str, ...]) -> None:
    """Test-then-train log loss, or mean squared error, with default settings on a ring."""
    print("| Set | Tuned on | VW, default | VW, best of five | 1 learner | 8 | 32 |\n" + "|---" * 7 + "|")
    for name in only or SETS:
        file, settings, tuned = SETS[name]
        if not (path := folder / file).exists():
            print(f"| {name} | skipped, there is no {path} |")
            continue
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy:
            print(*their_lines(path, settings), sep="\n", file=copy, flush=True)
            loss = f"--loss_function {settings.get('loss', 'logistic')}"
            theirs = [their_loss(Path(copy.name), f"{loss} {options}") for options in THEIR_SETTINGS]
        runs = [mpidooco.run(data=path, learners=n, **settings).summary for n in (1, 8, 32)]
        assert all(run["algorithm"] == "relay" for run in runs)
        figures = [
            theirs[0],
            min(theirs),
            *(run["rmse"] ** 2 if "rmse" in run else run["mean_loss"] for run in runs),
        ]
        print(
            f"| {name} | {'yes' if tuned else 'no'} |", *(f"{figure:.4g} |" for figure in figures), flush=True
        )


@main.command()
@click.option("--millions", default=1, help="Of rows.")
def speed(millions: int) -> None:
    """Whole commands on a million rows of about 30 features. The first three are the better of two."""
    with tempfile.TemporaryDirectory() as name:
        path, their_path = click_files(folder := Path(name), 20, repeats=REPEATS * millions)
        tiny = click_files(Path(tempfile.mkdtemp(dir=folder)), 20, 100, 1)
        compileall.compile_dir(mpidooco.__path__[0], quiet=1)  # as pip does for an installed package
        for file in tiny:  # so that nothing compiles below
            ours(file)
        options = "--quiet", "-b", 20, "--loss_function", "logistic", "-f", folder / "model"
        costs = {"Vowpal Wabbit": min(command("vowpalwabbit", "-d", their_path, *options) for _ in range(2))}
        costs |= {f"{n} learner(s)": min(ours(path, "--learners", n) for _ in range(2)) for n in (1, 8)}
        costs["1 learner, on Vowpal Wabbit's file"] = ours(their_path, "--learners", 1)
        for batch in (1, 16):
            costs[f"8 learners on 2 ranks, batch {batch}"] = ours(
                path, "--learners", 8, "--ranks", 2, "--batch", batch
            )
        costs["Start-up: 100 rows"] = ours(tiny[0], "--learners", 1)
        for place, unit in enumerate(("seconds", "processor seconds")):
            show("Whole command", unit, {key: cost[place] for key, cost in costs.items()}, ("Vowpal Wabbit",))


@main.command()
def width() -> None:
    """How the time and the memory grow with the number of weights."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours(path := click_files(folder, 20, 100, 1)[0])  # so that nothing compiles below
        rows = {
            f"d = 2^{bits}": ours(click_files(folder, bits, repeats=1)[0], "--learners", 1)
            for bits in (16, 24)
        }
        show(
            "The rounds alone, 1 learner",
            "µs a row",
            {key: cost[3] for key, cost in rows.items()},
            ("d = 2^16",),
        )
        show(
            "Whole command, 1 learner", "seconds", {key: cost[0] for key, cost in rows.items()}, ("d = 2^16",)
        )

        peaks = {}
        for bits in (16, 22):  # every weight is used
            lines = np.arange(1, 2**22 + 1).reshape(-1, 32) % 2**bits + 1
            path.write_text(
                "".join(f"{k % 2} {':1 '.join(map(str, row))}:1\n" for k, row in enumerate(lines.tolist()))
            )
            peaks[bits] = np.array([ours(path, "--learners", n)[2] / n for n in (1, 4)])
        each = (peaks[22] - peaks[16]) / (2**22 - 2**16)
        show(
            "Memory, with every weight in use",
            "bytes a weight and learner",
            {"1 learner": each[0], "4": each[1]},
        )


@main.command()
def growth() -> None:
    """How the work, the bytes and the loss of the same rows grow with the learners."""
    print(
        "| Graph | Learners | Tree distance | µs a row and learner | kB a row | Log loss |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = click_files(Path(folder), 20, 2**16, 1)[0]
        for graph, n in [*(("ring", n) for n in (1, 8, 32, 128, 256)), ("hypercube", 32), ("hypercube", 256)]:
            run = mpidooco.run(data=path, learners=n, graph=graph).summary
            work, sent = (
                1e6 * run["loop_seconds"] / run["samples"] / n,
                run["bytes_sent"] / run["samples"] / 1e3,
            )
            figures = f"{run['tree_distance']:.1f} | {work:.2f} | {sent:.1f} | {run['mean_loss']:.4f}"
            print(f"| {graph} | {n} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
