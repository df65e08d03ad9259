"""The CPU time of a round in one process, by the public interface alone, so that it runs on any release:

python benchmarks/rounds.py
"""

import time

import numpy as np

import mpidooco

REPEATS = 7
ALGORITHMS = ("dogd", "reduction", "auto")


def seconds(work) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def of_a_run(algorithm: str, rounds: int = 30_000) -> float:
    def least(count: int) -> float:
        settings = {"problem": "drifting-regression", "algorithm": algorithm, "learners": 1, "rounds": count}
        return min(seconds(lambda: mpidooco.run(**settings)) for _ in range(REPEATS))

    return (least(2 * rounds) - least(rounds // 10)) / (1.9 * rounds)


def of_a_learner(algorithm: str, rounds: int = 10_000) -> float:
    rows = np.random.default_rng(0).normal(size=(rounds, 10))
    rows, targets = list(rows), rows.sum(axis=1).tolist()
    learner = mpidooco.Learner(10, loss="squared", algorithm=algorithm)
    return min(seconds(lambda: sum(map(learner.observe, rows, targets))) for _ in range(REPEATS)) / rounds


if __name__ == "__main__":
    for algorithm in ALGORITHMS:
        run, live = 1e6 * of_a_run(algorithm), 1e6 * of_a_learner(algorithm)
        print(
            f"{algorithm}, d = 10: {run:.2f} us a round of a run, {live:.2f} us a Learner.observe", flush=True
        )
