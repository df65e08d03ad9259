"""Time `evaluate` and `report` on 40 classes, against the whole command of the run. The target is 5 times.

python benchmarks/many_classes.py [TABLE]    # a table whose classes are in the column y
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import show


def table(path: Path, rows: int = 4000, features: int = 21, classes: int = 40) -> Path:
    """All but separable, which is the hard case."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=rows)
    x = rng.normal(size=(classes, features))[labels] + 0.8 * rng.normal(size=(rows, features))
    header = ",".join([*(f"x{j}" for j in range(features)), "y"])
    np.savetxt(path, np.column_stack([x, labels]), "%.5g", ",", header=header, comments="")
    return path


def seconds(*words: object) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mpidooco", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data = sys.argv[1] if sys.argv[1:] else table(Path(scratch, "classes.csv"))
        for folder in (Path(scratch, name) for name in ("compiling", "timed")):
            found = {
                "run": seconds("run", "--data", data, "--target", "y", "--loss", "softmax", "--out", folder),
                "evaluate": seconds("evaluate", folder),
                "report": seconds("report", folder, "--out", folder.with_suffix(".html")),
            }
    show("command", "seconds", found, ("run",))


if __name__ == "__main__":
    main()
