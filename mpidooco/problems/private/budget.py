"""How much Gaussian noise a privacy budget needs."""

import math
from typing import NamedTuple

import scipy

from mpidooco.errors import InputError

_EPSILONS = 1e-3, 1e3
_DELTAS = 1e-30, 0.1


class Budget(NamedTuple):
    epsilon: float
    delta: float

    @classmethod
    def parse(cls, given: str) -> "Budget":
        try:
            epsilon, delta = map(float, given.split(","))
        except ValueError:
            epsilon = delta = math.nan
        if not (_EPSILONS[0] <= epsilon <= _EPSILONS[1] and _DELTAS[0] <= delta <= _DELTAS[1]):
            raise InputError(
                f"--privacy takes EPSILON,DELTA, such as 1,1e-6, with epsilon from {_EPSILONS[0]:g} to "
                f"{_EPSILONS[1]:g} and delta from {_DELTAS[0]:g} to {_DELTAS[1]:g}; not {given!r}"
            )
        return cls(epsilon, delta)

    @property
    def multiplier(self) -> float:
        """The least deviation of noise, for a sensitivity of 1, that keeps the budget. It is rounded up."""
        low, high = 1e-3, 1e5
        while high > low * (1 + 1e-12):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self._delta(middle) > self.delta else (low, middle)
        return high

    def _delta(self, sigma: float) -> float:
        """Phi(1/(2s) - e s) - exp(e) Phi(-1/(2s) - e s), which is exact (Balle and Wang, 2018)."""
        near, far = (scipy.special.log_ndtr(side / (2 * sigma) - self.epsilon * sigma) for side in (1, -1))
        return -math.exp(near) * math.expm1(min(self.epsilon + far - near, 0))
