"""One learner in your own MPI program: mpirun -n 4 python -m mpi4py live_learner.py"""

import numpy as np
from mpi4py import MPI

import mpidooco

rng = np.random.default_rng(MPI.COMM_WORLD.rank)
with mpidooco.Learner(3, MPI.COMM_WORLD, loss="squared") as learner:
    for t in range(2000):
        truth = np.array([1.0, -2.0, 0.5 if t < 1000 else 3.0])  # the world changes halfway
        features = rng.normal(size=3)
        learner.observe(features, features @ truth + 0.1 * rng.normal())  # one exchange with the neighbours
    print(f"learner {MPI.COMM_WORLD.rank} ends at {learner.decision.round(2)}; the truth is {truth}")
