"""What the reduction settles before its first round: the gossip, and the learner behind it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpidooco.algorithms.reduction.bases import BASES
from mpidooco.algorithms.reduction.bases.ader import Ader, DelayedAder
from mpidooco.algorithms.reduction.bases.advised import Advised
from mpidooco.algorithms.reduction.bases.base import BaseLearner, DelayedLearner, Task
from mpidooco.algorithms.reduction.bases.ogd import OGD
from mpidooco.algorithms.reduction.pool import Pool
from mpidooco.arrays import Array
from mpidooco.errors import InputError
from mpidooco.network import schedules
from mpidooco.network.mixing import Network
from mpidooco.plugins import resolve

#: The loss of block z first informs the decision of block z + 3.
DELAY = 3


@dataclass(frozen=True)
class Plan:
    schedule: str
    rows: Array
    block: int  # B, in rounds
    horizon: int
    certified: bool
    needed: int  # the rows after this many are plain gossip, which no proof needs

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "gossip_schedule": self.schedule,
            "gossip_steps": len(self.rows),
            "block_rounds": self.block,
            "certified_rounds": self.horizon if self.certified else 0,
        }
        if not self.certified:
            facts["caveat"] = (
                f"{len(self.rows):,} gossip steps a block are too few to certify agreement on this graph, "
                "so no regret bound applies"
            )
        return facts


def plan_gossip(
    network: Network, rounds: int | None, adaptive: bool, steps: int | None, shortest: int
) -> Plan:
    """The schedule and blocks: ``steps`` steps if the user insists, else no fewer than ``shortest``."""
    if not adaptive:
        return _printed_plan(network, rounds, steps)
    horizon = rounds or schedules.DEFAULT_HORIZON
    name, rows = schedules.shortest_certified(network, horizon)
    if steps:
        require_movement(horizon, DELAY, steps, "lower --set gossip_steps")
    steps = steps or max(affordable_steps(wanted, horizon) for wanted in (len(rows), shortest))
    if steps < len(rows):
        return Plan("rough", schedules.rough_schedule(network, steps), steps, horizon, False, steps)
    plain = np.tile([1.0, 0.0, 0.0], (steps - len(rows), 1))
    return Plan(name, np.vstack([rows, plain]), steps, horizon, True, len(rows))


def _printed_plan(network: Network, rounds: int | None, steps: int | None) -> Plan:
    if rounds is None:
        raise InputError("constants=paper needs to know the number of rounds; constants=adaptive does not")
    printed = schedules.paper_steps(network, rounds)
    steps = steps or printed
    advice = f"L is {steps:,}; lower it with --set gossip_steps, or use constants=adaptive"
    require_movement(rounds, DELAY, 2 * steps, advice)
    return Plan(
        "paper", schedules.momentum_schedule(network, steps), 2 * steps, rounds, steps >= printed, steps
    )


def pool_size(feedback_delay: int, block: float) -> int:
    """The delay in blocks, and so the number of Algorithm 2's instances, where labels are that late."""
    return DELAY + math.ceil(feedback_delay / block)


def affordable_steps(steps: int, rounds: int) -> int:
    """A run of fewer than 12 blocks would barely learn, so its blocks are cut until there are 48."""
    return steps if rounds >= 12 * steps else max(1, rounds // 48)


def require_movement(rounds: int, delay: int, block: int, advice: str) -> None:
    if rounds <= delay * block:
        raise InputError(
            f"the run is too short for anything to move: the first decision is played for {delay} blocks "
            f"of {block:,} rounds, and there are only {rounds:,} rounds ({advice})"
        )


def make_delayed(name: str, task: Task, step: float | None, delay: int) -> DelayedLearner:
    """The delayed learner for ``--set base``, for a task whose rounds are the reduction's blocks."""
    kind = resolve("base", name, BASES)
    if step and kind is not OGD:
        raise InputError(f"--set step is for base=ogd; {name} sets its own steps")
    if kind is DelayedAder:
        single = DelayedAder(task, delay * task.horizon)
        return Advised(single) if task.adaptive else single
    if not (isinstance(kind, type) and issubclass(kind, BaseLearner)):
        raise InputError(f"the base {name!r} must be a subclass of mpidooco.BaseLearner")
    task = replace(task, horizon=math.ceil(task.horizon / delay))
    if task.adaptive and issubclass(kind, Ader):
        return Advised(Pool(kind(task)))
    if task.adaptive or not kind.needs_unit_losses:
        return Pool(OGD(task, step) if step else kind(task))
    diameter = task.diameter()
    gamma1 = 1 / (2 * diameter * task.gradient_bound())
    task = replace(
        task, gradient_bound=lambda: 1 / (2 * diameter), strong_convexity=gamma1 * task.strong_convexity
    )
    return Pool(kind(task), gamma1, 1 / 2)
