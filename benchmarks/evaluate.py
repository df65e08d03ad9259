"""Time `mpidooco evaluate` on squared loss over a ball, with T = 100,000, n = 16 and d = 10.

The target is 30 s and 1 GB, with every power of two exact over every start. The data has no comparator and
never changes, so every round's minimiser is solved and few starts can be ruled out; and the run is replayed.

    python benchmarks/evaluate.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import regression_file

PROGRAM = sys.executable, "-m", "mpidooco"


def measure(folder: Path) -> str:
    began = time.perf_counter()
    with subprocess.Popen([*PROGRAM, "evaluate", folder, "--json"], stdout=subprocess.PIPE) as process:
        figures = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    exact = [
        f"adaptive_regret.{length}" not in figures["lower_bounds"] for length in figures["adaptive_regret"]
    ]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds = f"{time.perf_counter() - began:.1f} | {usage.ru_utime + usage.ru_stime:.1f}"
    return f"{seconds} | {megabytes:.0f} | {sum(exact)} of {len(exact)}"


def main() -> None:
    print("| domain | seconds | CPU seconds | MB | exact lengths |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for domain in "ball:1", "ball:10":  # the best decision is on the edge of the first
            data, folder = regression_file(Path(scratch), 100_000, 16, 10), Path(scratch) / domain
            settings = "--data", data, "--domain", domain, "--algorithm", "dogd", "--out", folder
            subprocess.run([*PROGRAM, "run", *settings], check=True, capture_output=True)
            print(f"| {domain} | {measure(folder)} |", flush=True)


if __name__ == "__main__":
    main()
