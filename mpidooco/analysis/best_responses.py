"""A player's regret against its best response, within its domain, to what the others really played."""

from functools import partial

import numpy as np

from mpidooco.analysis.equilibrium import Unsolved, solve
from mpidooco.arrays import Array
from mpidooco.problems.formulas import RoundData, each
from mpidooco.problems.kinds import Game

MAX_NUMBERS = 20_000_000


class BestResponses:
    """D-R and S-R of Li, Xie and Li (2023): the response is to each round, or one for all rounds."""

    def __init__(self, game: Game, rounds: int) -> None:
        self.game, self.notes = game, list[str]()
        self.played: list[Array] | None = []
        if rounds * game.learners**2 * game.dimension > MAX_NUMBERS:
            self.played = None
            self.notes.append(f"No best-response regrets: they are limited to T n^2 d = {MAX_NUMBERS:,}.")

    def add(self, x: Array) -> None:
        if self.played is not None:
            self.played.append(x)

    def regrets(self) -> dict[str, Array]:
        if not self.played:
            return {}
        game, x, found = self.game, np.concatenate(self.played), {}
        now = game.over(0, len(x), range(game.learners))
        paid, now.joint_action = game.charge(x, x.view, now), x.reshape(len(x), 1, -1)
        for which, axis in ("static", 0), ("dynamic", 1):
            try:
                best = solve(_Responses(game), each(now, partial(np.expand_dims, axis=axis)))
            except Unsolved as cause:
                self.notes.append(f"No {which} best-response regret: {cause}.")
                continue
            least = game.deviate(np.broadcast_to(best[:, 0], x.shape), x[:, None], now)
            found[f"{which}_best_response_regret"] = (paid - least).sum(axis=0)
        return found


class _Responses(Game):
    """Each player alone against ``now.joint_action``, so that the equilibrium is all their best responses."""

    constraint_count = 0

    def __init__(self, game: Game) -> None:
        self.game, self.learners, self.domain = game, game.learners, game.domain

    def cost(self, x: Array, everyone: Array, now: RoundData) -> Array:
        return self.game.cost(x, self._seen(x, now), now)

    def gradient(self, x: Array, everyone: Array, now: RoundData) -> Array:
        return self.game.gradient(x, self._seen(x, now), now)

    def _seen(self, x: Array, now: RoundData) -> Array:
        everyone = now.joint_action.reshape(*now.joint_action.shape[:-1], self.learners, -1)
        return np.where((now.i == np.arange(self.learners))[..., None], x[..., None, :], everyone)
