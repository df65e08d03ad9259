"""The time of a round over a slow link, with and without --compress. It needs root, and iproute2:

    python benchmarks/slow_link.py [MEGABITS_A_SECOND ...]

Two ranks run `dogd` in network namespaces of their own, over TCP, with each one's sending rate limited.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import mpidooco

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "cluster"))
from hosts import Hosts, namespaces

SECONDS = 2  # that the link needs for the plain run


def milliseconds(hosts: Hosts, megabits: float, dimension: int, *flags: str) -> float:
    rounds = min(max(int(SECONDS * megabits * 1e6 / (64 * dimension)), 20), 5000)
    with tempfile.TemporaryDirectory() as folder:
        run = f"run --problem drifting-regression --algorithm dogd --set dimension={dimension}"
        given = [*run.split(), "--rounds", str(rounds), "--out", f"{folder}/run", *flags]
        command = [*hosts.mpiexec(), sys.executable, "-m", "mpidooco", *given]
        subprocess.run(command, env=hosts.environment, check=True, timeout=300, capture_output=True)
        return 1e3 * mpidooco.load_run(f"{folder}/run").summary["loop_seconds"] / rounds


if __name__ == "__main__":
    print("| Mbit/s | d | ms a round | With `--compress bits:4` |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, namespaces(2, Path(scratch)) as hosts:
        for megabits in map(float, sys.argv[1:] or (1, 10, 100)):
            limit = f"tc qdisc replace dev eth0 root tbf rate {megabits}mbit burst 1600 limit 1000000"
            for number in hosts.numbers:
                subprocess.run([*hosts.inside(number), *limit.split()], check=True)
            for dimension in (64, 1024):
                plain = milliseconds(hosts, megabits, dimension)
                short = milliseconds(hosts, megabits, dimension, "--compress", "bits:4")
                print(f"| {megabits:g} | {dimension:,} | {plain:.3g} | {short:.3g} |", flush=True)
