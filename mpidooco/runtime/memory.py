"""Whether a run fits in memory, asked before it takes any."""

import os
import platform
import re
import resource
from contextlib import suppress
from pathlib import Path

from mpidooco.algorithms.base import Algorithm
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.problems.base import Problem

_EXAMPLE_NUMBERS = 50  # about what a pending example takes beside the decision
_CGROUPS = Path("/sys/fs/cgroup")


def need(algorithm: type[Algorithm], problem: Problem) -> int:
    """The bytes of one learner: the algorithm's, a round's, and the pending queue with its checkpoint."""
    rows = 0 if problem.seekable else problem.numbers_per_round
    waiting = problem.feedback_delay * (problem.dimension * algorithm.needs_played + rows + _EXAMPLE_NUMBERS)
    return 8 * (algorithm.numbers_per_learner(problem) + 2 * problem.numbers_per_round + 2 * waiting)


def require_memory(
    name: str, algorithm: type[Algorithm], problem: Problem, world: World, copies: int = 1
) -> None:
    """Refuse, on all ranks, a run whose ranks on some host need more than is free there."""
    each, own = copies * need(algorithm, problem), len(world.hosted(problem.learners))
    hosts = world.share((platform.node(), own))
    on_host = sum(count for host, count in hosts if host == platform.node())
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    for learners, room in ((on_host, free_memory()), (own, address_space)):
        if 0 <= room < learners * each:
            late = f" and a delay of {problem.feedback_delay:,}" if problem.feedback_delay else ""
            raise InputError(
                f"the run needs about {learners * each / 1e9:,.1f} GB of memory on {platform.node()}, "
                f"which has {room / 1e9:,.1f} GB free: {learners:,} learner(s) of {name} with "
                f"{problem.dimension:,} weights{late} take {each / 1e9:.3g} GB each. "
                "Use fewer learners or features, more hosts, or a smaller --algorithm such as dogd"
            )


def free_memory() -> int:
    """The bytes that this host could give, within the limits of this process's container or batch job."""
    room = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        available = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
        room += [1024 * int(kilobytes) for kilobytes in available]
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, place = line.split(":", 2)
            if file := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
                for group in (Path(place), *Path(place).parents):
                    with suppress(OSError, ValueError):  # no such group in a container, or "max"
                        room.append(int((_CGROUPS / controller / group.relative_to("/") / file).read_text()))
    return min(room)
