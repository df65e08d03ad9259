"""Learners with low regret on every interval: they keep starting new experts, and retiring old ones."""

import math
from abc import abstractmethod

import numpy as np

from mpidooco.algorithms.reduction.bases.base import BaseLearner, Surrogate, Task
from mpidooco.algorithms.reduction.bases.ogd import Descent
from mpidooco.arrays import Array, State
from mpidooco.errors import InputError

_ROUNDING = 1e-12


class Restarts(BaseLearner):
    """A weighted mean of gradient-descent experts, each awake for an interval of rounds.

    Newborns begin at the start, as printed, or in the adaptive form at the last decision.
    A subclass keeps its own numbers about each expert in ``state.accounts``, as arrays ``[m, K]``.
    """

    def __init__(self, task: Task, strong_convexity: float) -> None:
        super().__init__(task)
        self.descent = Descent(task, strong_convexity)

    @abstractmethod
    def lifetimes(self, t: int) -> list[float]:
        """For how many rounds each of the experts born in round t lives."""

    @abstractmethod
    def opening_account(self, t: int) -> dict[str, float]:
        """The numbers of an expert born in round t."""

    @abstractmethod
    def settle(self, state: State, losses: Array) -> None:
        """Enter round t in the accounts, from the experts' ``losses[m, K]`` less the decision's."""

    @abstractmethod
    def shares(self, state: State) -> Array:
        """The experts' weights ``[m, K]`` in round t, up to a factor."""

    def init(self) -> State:
        x = self.task.start()
        accounts = State(**dict.fromkeys(self.opening_account(1), np.empty((len(x), 0))))
        state = State(x=x, t=0, points=x[:, None][:, :0], accounts=accounts, births=[], ends=[])
        state.sizes, state.step_ages = self.descent.init(), np.empty((len(x), 0))
        self._begin_round(state)
        return state

    def update(self, state: State, loss: Surrogate) -> None:
        x = state.x[:, None]
        apart = state.points - x
        # An expert within rounding of the decision must tie with it, because CBCE tests the sign.
        apart *= abs(apart).max(axis=2, keepdims=True) > _ROUNDING * abs(x).max(axis=2, keepdims=True)
        losses = np.vecdot(loss.gradient(x + apart / 2), apart)
        gradients = self.descent.measure(state.sizes, state.points, state.step_ages, loss)
        self.descent.descend(state.sizes, state.points, gradients, self.ages_for_steps(state))
        self.settle(state, losses)
        self._begin_round(state)

    def ages(self, state: State) -> Array:
        return state.t + 1 - np.array(state.births)

    def ages_for_steps(self, state: State) -> Array:
        return state.step_ages

    def weights(self, state: State) -> Array:
        """Column k holds the weight of all experts whose age is from 2^k up to 2^(k+1)."""
        return self._weights(state) @ np.eye(state.t.bit_length())[np.log2(self.ages(state)).astype(int)]

    def expert_names(self) -> list[str]:
        return [f"age from {2**k:,}" for k in range(64)]

    def _weights(self, state: State) -> Array:
        shares = self.shares(state)
        return shares / shares.sum(axis=1, keepdims=True)

    def _begin_round(self, state: State) -> None:
        t = state.t = state.t + 1
        alive, lifetimes = [k for k, end in enumerate(state.ends) if end > t], self.lifetimes(t)
        state.births = [state.births[k] for k in alive] + [t] * len(lifetimes)
        state.ends = [state.ends[k] for k in alive] + [t + lifetime for lifetime in lifetimes]
        first_point = state.x[:, None] if self.task.adaptive else self.domain.start
        state.points = _renewed(state.points, alive, len(lifetimes), first_point)
        state.step_ages = _renewed(state.step_ages, alive, len(lifetimes), 0.0)
        accounts = vars(state.accounts)
        for name, opening in self.opening_account(t).items():
            accounts[name] = _renewed(accounts[name], alive, len(lifetimes), opening)
        state.x = (self._weights(state)[:, None] @ state.points)[:, 0]


class CBCE(Restarts):
    """Coin betting for changing environments (Jun, Orabona, Wright and Willett, 2017).

    One expert for each interval [i 2^k, (i + 1) 2^k - 1]. With rewards summing to R and wealth V, an
    expert of age a bets w = R V / a. Its weight is max(w, 0) times the prior 1 / (s^2 (1 + floor(log2 s)))
    of its birth s. Its reward is what it saved over the decision played, in units of 2 G D, and is
    never negative while w <= 0.
    """

    needs_unit_losses = True

    def __init__(self, task: Task) -> None:
        super().__init__(task, strong_convexity=0.0)

    def lifetimes(self, t: int) -> list[float]:
        return [2**k for k in range((t & -t).bit_length())]

    def opening_account(self, t: int) -> dict[str, float]:
        return {"rewards": 0.0, "wealth": 1.0}

    def settle(self, state: State, losses: Array) -> None:
        bets = self._bets(state)
        diameter = self.domain.diameter if self.domain.bounded else state.sizes.reach
        rewards = -losses / (2 * state.sizes.bound * diameter)
        rewards = rewards.clip(np.where(bets > 0, -1, 0), 1)  # -1 and 1 can bind only without a domain
        state.accounts.rewards += rewards
        state.accounts.wealth += rewards * bets

    def shares(self, state: State) -> Array:
        prior = np.array([1 / (birth**2 * birth.bit_length()) for birth in state.births])
        shares = prior * np.maximum(self._bets(state), 0)
        return np.where(shares.any(axis=1, keepdims=True), shares, prior)

    def ages_for_steps(self, state: State) -> Array:
        """Plain counts: its bound treats the losses, divided by G, as of one size."""
        return self.ages(state)[None]

    def _bets(self, state: State) -> Array:
        return state.accounts.rewards * state.accounts.wealth / self.ages(state)


class FLH(Restarts):
    """Follow the leading history (Hazan and Seshadhri, 2009). It keeps every expert, so it slows as it goes.

    Weights are multiplied by exp(-a loss), with a = lambda / G^2, and the expert born in round t gets the
    share 1 / t. Without strong convexity, which only the adaptive form allows, a = 1 / (G r sqrt t).
    The adaptive form keeps every weight above 1 / t^3, which its bound needs because G grows.
    """

    def __init__(self, task: Task) -> None:
        if not (task.strong_convexity or task.adaptive):
            raise InputError("as printed, eflh and flh need strongly convex losses: pass --l2 or --set alpha")
        super().__init__(task, task.strong_convexity)

    def lifetimes(self, t: int) -> list[float]:
        return [2**62]

    def opening_account(self, t: int) -> dict[str, float]:
        return {"log_weights": -math.log(t)}

    def settle(self, state: State, losses: Array) -> None:
        bound, t = state.sizes.bound, state.t
        if self.task.strong_convexity:
            rate = self.task.strong_convexity / bound**2
        else:
            rate = 1 / (bound * state.sizes.reach * math.sqrt(t))
        logs = state.accounts.log_weights
        logs -= rate * losses
        logs += math.log(t / (t + 1)) - np.logaddexp.reduce(logs, axis=1, keepdims=True)
        if self.task.adaptive:
            np.maximum(logs, -3 * math.log(t + 1), out=logs)

    def shares(self, state: State) -> Array:
        return np.exp(state.accounts.log_weights)


class EFLH(FLH):
    """FLH with O(log t) experts: that of round odd * 2^k lives for 2^k rounds (Zhang et al., 2018)."""

    def lifetimes(self, t: int) -> list[float]:
        return [t & -t]


def _renewed(values: Array, alive: list[int], newborns: int, opening: Array | float) -> Array:
    """``values[m, K, ...]`` of the survivors, followed by those of the newborns."""
    renewed = np.empty((len(values), len(alive) + newborns, *values.shape[2:]))
    renewed[:, : len(alive)] = values[:, alive]
    renewed[:, len(alive) :] = opening
    return renewed
