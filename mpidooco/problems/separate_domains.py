"""A domain for each learner, where each has a decision of its own."""

from collections.abc import Sequence

import numpy as np

from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.problems.domains import Box, Domain, make_domain


class SeparateDomains(Domain):
    """Row k of any ``x[rows, d]`` lies in the domain of learner k modulo their number.

    ``start`` and ``centre`` have a row for each learner. Sizes are the largest; ``inradius`` the least.
    """

    def __init__(self, each: Sequence[Domain]) -> None:
        super().__init__(each[0].dimension)
        self.each = list(each)
        self.diameter, self.radius = max(own.diameter for own in each), max(own.radius for own in each)
        self.inradius = min(own.inradius for own in each)
        self.start = np.array([own.start for own in each])
        self.centre = np.array([own.centre for own in each])
        limits = [(own.low, own.high) if type(own) is Box else (-np.inf, np.inf) for own in each]
        self._low, self._high = np.transpose(limits)[..., None]
        self._others: dict[Domain, list[int]] = {}
        for learner, own in enumerate(each):
            if type(own) is not Box:
                self._others.setdefault(own, []).append(learner)

    def of(self, learners: range) -> Domain:
        part = SeparateDomains(self.each[learners.start : learners.stop])
        part.diameter, part.radius, part.inradius = self.diameter, self.radius, self.inradius  # on any rank
        return part

    def project(self, x: Array) -> Array:
        rows = x.reshape(-1, len(self.each), self.dimension).clip(self._low, self._high)
        for own, learners in self._others.items():
            theirs = np.ascontiguousarray(rows[:, learners]).reshape(-1, self.dimension)
            rows[:, learners] = np.reshape(own.project(theirs), (len(rows), len(learners), -1))
        return rows.reshape(x.shape)


def make_domains(specs: str | Sequence[str], dimension: int, learners: int, shared: bool) -> Domain:
    """One domain for all, or from a list, or from a text with semicolons, one for each learner."""
    names = [name.strip() for name in (specs.split(";") if isinstance(specs, str) else specs)]
    if len(names) > 1 and shared:
        raise InputError(
            "these learners seek one decision, so they share one --domain: "
            "give a learner's own limits as its `constraint`, in a ConstrainedProblem"
        )
    if len(names) not in (1, learners):
        raise InputError(f"{len(names):,} domains for {learners:,} learners: give one for all, or one each")
    made = {name: make_domain(name, dimension) for name in dict.fromkeys(names)}
    return made[names[0]] if len(made) == 1 else SeparateDomains([made[name] for name in names])
