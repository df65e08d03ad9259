"""What --compress and --latency cost in regret, and save in bytes:

    python benchmarks/channel.py [ALGORITHM ...]

Drifting regression on a ring of 16 at d = 64. Each figure is a mean over seeds, relative to no stage.
"""

import sys

import numpy as np

import mpidooco

SEEDS = (0, 1)
RUN = {"problem": "drifting-regression", "learners": 16, "rounds": 2000, "set": {"dimension": 64}}
STAGES = {
    "compress": ("bits:8", "bits:4", "bits:2", "bits:1", "top:0.1"),
    "latency": ("1", "3", "10", "random:10"),
}


def measure(algorithm: str, **stage: str) -> np.ndarray:
    """The mean dynamic regret, and the bytes sent."""
    runs = [
        mpidooco.run(algorithm=algorithm, seed=seed, record="decisions", **RUN, **stage) for seed in SEEDS
    ]
    regrets = [mpidooco.evaluate(run, intervals=())["dynamic_regret"] for run in runs]
    return np.array([np.mean(regrets), np.mean([run.summary["bytes_sent"] for run in runs])])


if __name__ == "__main__":
    for algorithm in sys.argv[1:] or ("dogd", "bank"):
        print(f"\n| `{algorithm}` | Dynamic regret | Times fewer bytes |\n|---|---|---|")
        plain = measure(algorithm)
        for flag, values in STAGES.items():
            for value in values:
                try:
                    regret, size = measure(algorithm, **{flag: value}) / plain
                    print(f"| `--{flag} {value}` | {regret:.3f} | {1 / size:.1f} |", flush=True)
                except (mpidooco.InputError, mpidooco.RunError) as error:
                    print(f"| `--{flag} {value}` | {error} | |", flush=True)
