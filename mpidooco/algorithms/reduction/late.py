"""Under ``--delay K``, the gradients at the decisions that were charged, summed by block.

The algorithm's clock runs K rounds behind, so the decision of its block z is played K rounds later, and the
losses that it suffers arrive K ticks after the block's own. Their sum is complete ceil(K / B) blocks late.
"""

import numpy as np

from mpidooco.arrays import Array, State
from mpidooco.problems.feedback import Feedback


class Late:
    def __init__(self, delay: int, block: int, alpha: float) -> None:
        self.delay, self.block, self.alpha = delay, block, alpha

    def init(self, x: Array) -> State:
        """``decisions`` are those of the blocks that still wait for a loss, oldest first."""
        return State(decisions=[], total=np.zeros_like(x), complete=np.zeros_like(x))

    def charge(self, state: State, feedback: Feedback, x: Array, done: int) -> None:
        """Enter the loss that follows ``done`` others, while x is the decision on the algorithm's clock."""
        if done % self.block == 0:
            state.decisions.append(x[:, None].copy())
        if done < self.delay:  # these rounds were played before the first block
            return
        played = state.decisions[0]
        state.total += feedback.borrow_probe(played).gradients[:, 0]
        if (done + 1 - self.delay) % self.block == 0:
            state.complete[:] = state.total - self.alpha * self.block * played[:, 0]
            state.total[:] = 0
            del state.decisions[0]
