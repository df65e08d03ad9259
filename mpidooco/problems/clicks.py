"""Wide sparse rows, drawn from the seed: a few common features and a long tail of rare ones."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from mpidooco.errors import InputError
from mpidooco.plugins import Count
from mpidooco.problems import draws
from mpidooco.problems.base import Request
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import make_loss
from mpidooco.problems.samples import Samples, Stream


class _Clicks(Stream):
    rounds: int

    def __init__(
        self, request: Request, width: int, features: int, switches: int, bias: float, kind: str
    ) -> None:
        self.learners, self.batch, self.seed = request.learners, request.batch, request.seed
        self.rounds, self.width, self.features = request.rounds or 2500, width, features
        self.switches, self.bias, self.kind, self.scenario = switches, bias, kind, request.scenario

    @property
    def row_size(self) -> int:
        return self.features + 1

    def read(self, start: int, stop: int, hosted: range) -> Samples:
        rounds, shape = range(start, stop), (stop - start, len(hosted), self.batch)
        drawn = draws.uniform(self.seed, "features", rounds, hosted, self.batch * self.row_size)
        drawn = drawn.reshape(*shape, self.row_size)
        indices = (self.width**drawn).astype(np.int32)  # feature j is as likely as 1 / j: Zipf's law
        indices[..., 0] = 0  # the intercept
        era = (np.arange(start, stop) * (self.switches + 1) // self.rounds).reshape(-1, 1, 1, 1)
        weights = np.sin(
            indices[..., 1:] * (1e3 + self.scenario % 1000 + era * np.e)
        )  # with no array of them all
        score = self.bias + 3 * weights.sum(axis=-1) / self.features**0.5
        chance = drawn[..., 0]
        targets = (
            np.where(chance < expit(score), 1.0, -1.0) if self.kind == "binary" else score + chance - 0.5
        )
        ends = np.arange(targets.size + 1, dtype=np.int32) * self.row_size
        matrix = sparse.csr_array((np.ones(indices.size), indices.ravel(), ends), (targets.size, self.width))
        matrix.sum_duplicates()
        return Samples(matrix, targets)


def clicks(
    request: Request, *, dimension: Count = 2048, features: Count = 10, switches: int = 0, bias: float = 0.0
) -> LinearProblem:
    """Logistic regression on sparse rows of an intercept and ten features, whose true weights may switch."""
    loss = make_loss(request.loss or "logistic")
    if loss.target not in ("binary", "number") or switches < 0 or dimension < 2:
        raise InputError("clicks needs a loss for two classes or numbers, switches >= 0 and dimension >= 2")
    stream = _Clicks(request, dimension, features, switches, bias, loss.target)
    return LinearProblem(stream, loss, request.domain, request.l2)
