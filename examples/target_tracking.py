"""Sixteen sensors on a grid follow a target, each seeing one coordinate of its position or velocity.

It compares the reduction, `bank` and `domd`, of which only the last is told the dynamics, and draws
track.png.
"""

import numpy as np
from matplotlib.figure import Figure

import mpidooco
from mpidooco.problems.targets import target_tracking

LEARNERS, ROUNDS = 16, 3000
track = target_tracking(mpidooco.Request(LEARNERS, ROUNDS)).comparator(0, ROUNDS)[:, :2]

figure = Figure(figsize=(11, 4.5), layout="constrained")
plane, errors = figure.subplots(1, 2)
plane.plot(*track.T, color="0.8", linewidth=6, label="target")
for algorithm in ("reduction", "bank", "domd"):
    run = mpidooco.run(
        problem="target-tracking", algorithm=algorithm, learners=LEARNERS, rounds=ROUNDS, record="decisions"
    )
    positions = run.decisions[..., :2]
    distance = np.linalg.norm(positions - track[:, None], axis=-1).mean(axis=1)
    print(f"{algorithm:<10} mean distance from the target {distance.mean():.3g}")
    plane.plot(*positions[:, 0].T, linewidth=1, label=algorithm)
    errors.semilogy(range(1, ROUNDS), distance[1:], linewidth=1)

plane.set(title="The track, and the first sensor's estimate", xlabel="east", ylabel="north")
plane.legend()
errors.set(title="The sensors' mean distance from the target", xlabel="round")
figure.savefig("track.png", dpi=130)
print("wrote track.png")
