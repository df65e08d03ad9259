"""What two liars among 16 cost the honest learners, and what --privacy costs on a9a:

python benchmarks/robustness.py liars
python benchmarks/robustness.py privacy PATH_OF_A9A
"""

import sys

import numpy as np

import mpidooco
from mpidooco.messaging.liars import ATTACKS

RUN = {"problem": "drifting-regression", "algorithm": "dogd", "graph": "complete", "learners": 16}


def regret(options: dict[str, float], **stages: object) -> float:
    """The mean over the honest learners, for each loss in the global one."""
    run = mpidooco.run(**RUN, rounds=2000, record="decisions", set=options, **stages)
    regrets = mpidooco.evaluate(run, intervals=())["dynamic_regret"]
    return np.mean(regrets) / len(regrets)


def liars() -> None:
    print("| d | Step | `constant`, no defence | No liars |", *(f"`{attack}` |" for attack in ATTACKS))
    print("|---" * (4 + len(ATTACKS)) + "|")
    attacked = [{"liars": 2, "robust": 2, "attack": attack} for attack in ATTACKS]
    for dimension, constant in ((10, 0.03), (64, 0.01)):
        for step in ({}, {"step": constant}):
            options = {"dimension": dimension} | step
            plain, cases = regret(options), [{"liars": 2, "attack": "constant"}, {"robust": 2}, *attacked]
            ratios = (f"{regret(options, **case) / plain:.2f} |" for case in cases)
            print(f"| {dimension} | {step.get('step', 'default')} |", *ratios, flush=True)


def privacy(path: str) -> None:
    with open(path) as file:
        positive = np.array([float(line.split()[0]) > 0 for line in file])
    print("| Epsilon | The saved model's log loss, in three runs |\n|---|---|")
    for epsilon in (0.25, 1, 4):
        runs = [mpidooco.run(data=path, learners=8, privacy=(epsilon, 1e-6)) for _ in range(3)]
        chances = [mpidooco.predict(run, path)["probability 1"] for run in runs]
        losses = [-np.log(np.where(positive, each, 1 - each)).mean() for each in chances]
        print(f"| {epsilon} | {', '.join(f'{loss:.3f}' for loss in losses)} |", flush=True)


if __name__ == "__main__":
    {"liars": liars, "privacy": privacy}[sys.argv[1]](*sys.argv[2:])
