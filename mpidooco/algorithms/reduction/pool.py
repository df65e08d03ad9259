"""Any base learner under any delays."""

from mpidooco.algorithms.reduction.bases.base import BaseLearner, DelayedLearner, Surrogate
from mpidooco.arrays import Array, State

_FREE = 0


class Pool(DelayedLearner):
    """Wan's Algorithm 2, after Joulani, Gyorgy and Szepesvari (2013).

    A free instance of the base decides a round, and waits for that round's loss l, which reaches it as
    gamma1 l + gamma2. If none is free a new one is made, so there are never more than the longest delay.
    """

    def __init__(self, base: BaseLearner, gamma1: float = 1.0, gamma2: float = 0.0) -> None:
        super().__init__(base.task)
        self.base = base
        self.gammas = None if (gamma1, gamma2) == (1, 0) else (gamma1, gamma2)

    def init(self) -> State:
        return State(instances=[], awaited=[], decided=0)

    def decide(self, state: State) -> Array:
        awaited = state.awaited
        if _FREE not in awaited:
            state.instances.append(self.base.init())
            awaited.append(_FREE)
        chosen = awaited.index(_FREE)
        awaited[chosen] = state.decided = state.decided + 1
        return self.base.play(state.instances[chosen])

    def receive(self, state: State, round: int, loss: Surrogate) -> None:
        chosen = state.awaited.index(round)
        self.base.update(state.instances[chosen], loss.transformed(*self.gammas) if self.gammas else loss)
        state.awaited[chosen] = _FREE

    def awaiting(self, state: State, round: int) -> State:
        return state.instances[state.awaited.index(round)]

    def weights(self, state: State) -> Array | None:
        """Those of the first instance."""
        return self.base.weights(state.instances[0])

    def expert_names(self) -> list[str]:
        return self.base.expert_names()
