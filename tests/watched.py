"""The runs whose messages the tests watch: four learners on a ring. As a program, it does them all."""

import mpidooco

ROUNDS = 3000
ALGORITHMS = {
    "dogd": {"algorithm": "dogd"},
    "bank": {"algorithm": "bank"},
    "adaptive": {"algorithm": "reduction"},
    "paper": {"algorithm": "reduction", "set": {"constants": "paper"}},
}


def run(name, comm=None):
    return mpidooco.run(problem="drifting-regression", rounds=ROUNDS, comm=comm, **ALGORITHMS[name])


if __name__ == "__main__":
    print(sum(run(name).summary["exchanges"] for name in ALGORITHMS), flush=True)
