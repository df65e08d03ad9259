"""Ranks that were started differently are refused before they exchange anything."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpidooco.errors import InputError
from mpidooco.parallel.failures import shared
from mpidooco.parallel.world import World


def require_agreement(world: World, facts: Mapping[str, Any]) -> None:
    """Raise on all ranks unless all have rank 0's facts."""
    theirs = world.gather(dict(facts))
    if message := world.from_root(lambda: _disagreement(theirs, world.hosts)):
        raise shared(InputError(message))


def _disagreement(facts: list[dict[str, Any]], hosts: list[str]) -> str | None:
    for rank, own in enumerate(facts):
        for name in facts[0] | own:
            if own.get(name) != facts[0].get(name):
                return (
                    f"before round 1, the learners of rank {rank} on {hosts[rank]} disagree with those of "
                    f"rank 0 on {hosts[0]} about {name}: "
                    f"{own.get(name)!r} against {facts[0].get(name)!r}"
                )
    return None


def fingerprint(network: Any) -> str | None:
    """What a ``graph`` or ``mixing`` setting stands for on this rank: a name, a file, a graph or a matrix."""
    if network is None:
        return None
    if isinstance(network, str | os.PathLike):
        if not os.path.isfile(network):
            return os.fspath(network)
        with open(network, "rb") as file:
            return f"a file with the SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
    if isinstance(network, list | tuple):
        if any(isinstance(part, str) or hasattr(part, "edges") for part in network):
            return ", ".join(str(fingerprint(part)) for part in network)
    elif hasattr(network, "edges"):
        number = {node: k for k, node in enumerate(network)}
        network = [(len(number), 0), *sorted((number[a], number[b]) for a, b in network.edges())]
    numbers = np.asarray(network.toarray() if hasattr(network, "toarray") else network, dtype=float)
    return f"an object with the SHA-256 {hashlib.sha256(numbers.tobytes()).hexdigest()[:12]}"
