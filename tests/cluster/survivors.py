"""Three Learners on a star. The hub dies, and only then does learner 1, alone, get labels."""

import os
import signal
import sys
import time

import numpy as np
from mpi4py import MPI

import mpidooco

rank, rows, draws = MPI.COMM_WORLD.rank, sys.argv[1] == "rows", np.random.default_rng(0)
with mpidooco.Learner(1 if rows else None, survive=True, graph="star", loss="squared") as learner:
    predict = (lambda x: learner.predict([x])) if rows else (lambda x: learner.predict_one({"x": x}))
    if rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    while learner.dropped.get(0) != "dead":
        predict(0.0)
        time.sleep(0.001)
    lost = learner.dropped
    while 2 not in learner.dropped if rank == 1 else abs(predict(2.0) - 6) > 0.01:
        time.sleep(0.001)
        if rank == 1:
            x = draws.normal()
            learner.observe([x], 3 * x) if rows else learner.learn_one({"x": x}, 3 * x)
    print("learned without", lost, flush=True)
