"""The live service's speed, memory, pace and loss: `python benchmarks/serve.py`. It needs river.

docs/serve.md has the results, and the options that they were measured with.
"""

import gzip
import itertools
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
from common import show

import mpidooco

SERVE = [sys.executable, "-m", "mpidooco", "serve"]
#: The files of docs/data.md, with their targets and settings.
TABLES = {
    "elec.csv": ("class", {}),
    "AirQualityUCI.csv": ("CO(GT)", {"missing": ["-200"]}),
    "bike_hour.csv": ("cnt", {"drop": ["casual", "registered"]}),
    "beijing/*Aotizhongxin*": ("PM2.5", {}),
    "sparse/movielens.csv.gz": ("rating", {}),
    "sparse/talkingdata.csv.gz": ("is_attributed", {}),
    "sparse/criteo_tiny.csv": ("Label", {"drop": ["Id"]}),
}


def records(count: int, seed: int = 0, levels: tuple[int, ...] = (3, 5, 10)) -> list[dict[str, Any]]:
    """Seven numbers in very different units, three categories, and the target y."""
    draws = np.random.default_rng(seed)
    z, kinds = draws.normal(size=(count, 7)), draws.integers(levels, size=(count, 3))
    targets = 50 + z @ np.arange(7.0) + np.sin(kinds).sum(axis=1) + draws.normal(size=count)
    rows = zip(((z + 5) * 10.0 ** np.arange(-2, 5)).tolist(), kinds.tolist(), targets.tolist(), strict=True)
    return [
        dict(zip("abcdefghijy", [*numbers, *(f"kind {k}" for k in own), y], strict=True))
        for numbers, own, y in rows
    ]


def lines(count: int, seed: int = 0) -> list[bytes]:
    return [json.dumps(record).encode() + b"\n" for record in records(count, seed)]


@contextmanager
def service(*more: str, **streams: Any) -> Iterator[tuple[Any, Path]]:
    """It has started, in a folder of its own that holds the empty files in0 to in3."""
    with tempfile.TemporaryDirectory() as name:
        for k in range(4):
            Path(name, f"in{k}").touch()
        command = [*SERVE, "--target", "y", "--out", "run", *more]
        with subprocess.Popen(command, cwd=name, stderr=subprocess.DEVNULL, **streams) as process:
            try:
                while not Path(name, "run/status.json").exists():
                    if process.poll() is not None:
                        raise click.ClickException(f"{' '.join(command)} failed")
                    time.sleep(0.1)
                yield process, Path(name)
            finally:
                process.terminate()


def against_river(levels: tuple[int, ...]) -> None:
    from river import compose, linear_model, preprocessing

    numbers = compose.Select(*"abcdefg") | preprocessing.StandardScaler()
    pipeline = (
        numbers + (compose.Select(*"hij") | preprocessing.OneHotEncoder())
    ) | linear_model.LinearRegression()
    models, pairs = (
        {"river": pipeline, "Learner": mpidooco.Learner()},
        [(r, r.pop("y")) for r in records(21_000, 0, levels)],
    )
    times = {name: list[float]() for name in models}
    for start, (name, model) in itertools.product(range(0, len(pairs), 3000), models.items()):
        began = time.process_time()
        for record, target in pairs[start : start + 3000]:
            model.predict_one(record)
            model.learn_one(record, target)
        times[name].append((time.process_time() - began) / 3000 * 1e6)
    show(
        f"predict_one and learn_one, with {sum(levels)} categories",
        "CPU us",
        {name: np.median(t) for name, t in times.items()},
        ("river",),
    )


def latency(rate: int = 10_000, seconds: int = 5) -> None:
    """From when a record is due to when its prediction has been read, so a backlog counts."""
    feed, answered, sent = lines(rate * seconds), list[float](), 0
    with service(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as (process, _):
        began = time.perf_counter()
        while len(answered) < len(feed):
            if sent < min((time.perf_counter() - began) * rate, len(feed), len(answered) + 200):
                process.stdin.write(feed[sent])
                sent += 1
            elif select.select([process.stdout], [], [], 0)[0]:
                answered += process.stdout.read(2**16).count(b"\n") * [time.perf_counter() - began]
    waits = 1000 * (np.array(answered) - np.arange(len(feed)) / rate)
    show(
        f"{rate:,} records a second", "ms", {f"percentile {p}": np.percentile(waits, p) for p in (50, 90, 99)}
    )


def memory(count: int) -> None:
    """Each record has an id of its own, and one in five never gets its label."""
    block, sizes = records(1000), {}
    for record in block[::5]:
        del record["y"]
    tails = [json.dumps(record)[1:] for record in block]
    with service("--output", os.devnull, stdin=subprocess.PIPE) as (process, _):
        for done in range(1000, count + 1, 1000):
            process.stdin.write("".join(f'{{"id": {done + k}, {t}\n' for k, t in enumerate(tails)).encode())
            if not done % (count // 5):
                pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                sizes[f"{done:,}"] = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    show("records", "resident MB", sizes)


def others(share: float, seconds: int, rate: int = 500) -> tuple[float, float]:
    """The answers a second and the loss of ranks 0 to 2, while rank 3 runs for a share of the time."""
    feeds = [lines(rate * seconds, k) for k in range(4)]
    with service("--ranks", "4", "--input", "in{learner}", "--output", "out{learner}", "--follow") as (
        _,
        folder,
    ):
        pid, began = (
            json.loads((folder / "run/status.json").read_text())["learners"][3]["pid"],
            time.monotonic(),
        )
        try:
            for tick in range(50 * seconds):
                os.kill(pid, signal.SIGCONT if tick % 10 < 10 * share else signal.SIGSTOP)
                for k, feed in enumerate(feeds):
                    with (folder / f"in{k}").open("ab") as file:
                        file.writelines(feed[tick * rate // 50 : (tick + 1) * rate // 50])
                time.sleep(max(began + (tick + 1) / 50 - time.monotonic(), 0))
            answers = [(folder / f"out{k}").read_text().split("\n")[:-1] for k in range(3)]
        finally:
            os.kill(pid, signal.SIGCONT)
    errors = [
        json.loads(answer)["prediction"] - json.loads(line)["y"]
        for own, feed in zip(answers, feeds, strict=False)
        for answer, line in list(zip(own, feed, strict=False))[rate:]  # the first second's are mostly start
    ]
    return sum(map(len, answers)) / seconds, np.mean(np.square(errors)) / 2


def pace(seconds: int) -> None:
    found = {name: others(share, seconds) for name, share in {"well": 1, "slow": 0.1, "stopped": 0}.items()}
    for at, unit in enumerate(("the others' answers a second", "their loss")):
        show("one rank of four is", unit, {name: pair[at] for name, pair in found.items()}, ("well",))


def loss(folder: Path, rows: int = 10_000) -> None:
    for name, (target, settings) in TABLES.items():
        if not (path := next(folder.glob(name), None)):
            print(f"skipped, there is no {folder / name}")
            continue
        with (
            tempfile.TemporaryDirectory() as scratch,
            (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file,
        ):
            (table := Path(scratch, "rows.csv")).write_bytes(b"".join(itertools.islice(file, rows + 1)))
            flags = [f"--{key}={value}" for key, values in settings.items() for value in values]
            command = [*SERVE, "--input", str(table), "--target", target, "--out", "live", *flags]
            subprocess.run(command, cwd=scratch, capture_output=True, check=True)
            run = mpidooco.run(data=table, target=target, learners=1, out=Path(scratch, "file"), **settings)
            live = json.loads(Path(scratch, "live/summary.json").read_text())
            show(name, "mean loss", {"run": run.summary["mean_loss"], "serve": live["mean_loss"]}, ("run",))


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(["river", "latency", "memory", "pace"]))
@click.option("--records", "count", default=1_000_000, help="For the memory.")
@click.option("--seconds", default=5, help="For the pace.")
@click.option(
    "--data", type=Path, help="Instead, compare the loss with a run's, on the files in this folder."
)
def main(only: tuple[str, ...], count: int, seconds: int, data: Path | None) -> None:
    if data:
        return loss(data)
    parts = {
        "river": lambda: [against_river(levels) for levels in ((2, 3, 4), (3, 5, 10), (4, 12, 30))],
        "latency": latency,
        "memory": lambda: memory(count),
        "pace": lambda: pace(seconds),
    }
    for name in only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
