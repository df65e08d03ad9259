"""Time and peak memory of a whole run, on a file and on one ten times as long.

    python benchmarks/streaming.py [--rows 1000000] [CASE...]

Rows have ten features. The files are written to TMPDIR, which needs about 5 GB at the default size.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

#: name: the file, and the options of the run.
CASES = {
    "csv": ("rows.csv", ["--target", "y"]),
    "shuffled": ("rows.csv", ["--target", "y", "--shuffle"]),
    "gzip": ("rows.csv.gz", ["--target", "y"]),
    "parquet": ("rows.parquet", ["--target", "y"]),
    "libsvm": ("rows.svm", []),
    "vw": ("rows.vw", []),
    "npz": ("rows.npz", []),
}
#: It runs in a process of its own, because a child's peak memory starts from its parent's.
WRITER = """
import sys, duckdb, numpy as np
path, rows = sys.argv[1], int(sys.argv[2])
duckdb.sql("SET enable_progress_bar = false")
features = ", ".join(f"round(random(), 4) AS x{k}" for k in range(10))
table = duckdb.sql(f"SELECT round(x0 - x1 + random(), 4) AS y, * FROM (SELECT {features} FROM range({rows}))")
if path.endswith(".npz"):
    y, *x = table.fetchnumpy().values()
    np.savez(path, features=np.column_stack(x).reshape(-1, 8, 10), targets=y.reshape(-1, 8))
elif path.endswith((".svm", ".vw")):
    pairs = ", ".join(f"'{k + 1}:' || x{k}" for k in range(10))
    label = "y, '|'" if path.endswith(".vw") else "y"
    table.select(f"{label}, {pairs}").write_csv(path, sep=" ", header=False)
else:
    (table.write_parquet if path.endswith(".parquet") else table.write_csv)(path)
"""


def measure(path: Path, options: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak resident megabytes."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as log:
        command = [sys.executable, "-m", "mpidooco", "run", "--data", str(path), *options, "--out", out]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise click.ClickException(log.read().decode())
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--rows", default=1_000_000, help="The shorter file's length, a multiple of 8.")
def main(cases: tuple[str, ...], rows: int) -> None:
    print("| Case | Rows | Wall s | CPU s | Peak MB |\n|---|---|---|---|---|")
    for case in cases or CASES:
        name, options = CASES[case]
        for length in (800, rows, 10 * rows):  # the first compiles the kernels
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                subprocess.run([sys.executable, "-c", WRITER, path, str(length)], check=True)
                wall, cpu, peak = measure(path, options)
            if length >= rows:
                print(f"| {case} | {length:,} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
