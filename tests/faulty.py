"""D-OGD with an accident. FAULT="kind learner round" causes it, so a job resumed without that runs clean."""

import os
import signal
import time

import numpy as np

from mpidooco.algorithms.dogd import DOGD

SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "usr1": signal.SIGUSR1, "int": signal.SIGINT}


class Faulty(DOGD):
    """PACE makes every round last that many seconds."""

    def step(self, state, feedback, mix):
        kind, learner, t = os.environ.get("FAULT", "none -1 0").split()
        if "PACE" in os.environ:
            time.sleep(float(os.environ["PACE"]))
        if int(learner) in self.setup.hosted and feedback.t == int(t):
            if kind == "raise":
                raise ZeroDivisionError("planted")
            if kind == "nan":
                feedback.gradient[int(learner) - self.setup.hosted.start] = np.nan
            else:
                os.kill(os.getpid(), SIGNALS[kind])
        super().step(state, feedback, mix)
