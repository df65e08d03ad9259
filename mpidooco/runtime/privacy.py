"""``--privacy``: which runs can keep the promise, and the problem that keeps it."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from mpidooco import __version__
from mpidooco.errors import InputError
from mpidooco.network.graph_names import needs_places
from mpidooco.parallel.world import World
from mpidooco.problems import PROBLEMS
from mpidooco.problems.base import Problem
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.private.budget import Budget
from mpidooco.settings import Settings
from mpidooco.storage.keys import noise_keys
from mpidooco.storage.origin import OPERATIONAL, read_origin

CLIP = 2.0
#: The settings that are known to keep the promise. Any other is refused, so a new one starts out safe.
_SAFE = {
    *("privacy", "clip", "public", "problem", "data", "target", "feature", "drop", "category", "missing"),
    *("decimal", "dates", "sheet", "hash", "site", "shuffle", "batch", "delay", "loss", "l2", "domain"),
    *("graph", "coordinates", "mixing", "link_failure", "latency", "compress", "liars", "attack", "robust"),
    *("algorithm", "set", "learners", "rounds", "seed", "scenario_seed", "record", *OPERATIONAL),
}
_REASONS = {
    "time": "one row's time would move other rows to other rounds",
    "weight": "weights are divided by their mean over all rows",
    "ahead": "a row would enter the features of many later ones",
    "personal": "a site's own part is made of its exact rows",
    "start_from": "the earlier run's encoding would be needed, and may show its rows",
    "coverage": "intervals are made of the rows' exact errors",
}


def admit(settings: Settings, live: object) -> None:
    """Refuse what would break the promise, before any row is read."""
    if settings.privacy is None:
        if settings.clip or settings.public:
            raise InputError("--clip and --public go with --privacy EPSILON,DELTA")
        return
    Budget.parse(settings.privacy)
    for field in msgspec.structs.fields(settings):
        if field.name not in _SAFE and getattr(settings, field.name) not in (field.default, False):
            why = _REASONS.get(field.name, "it is not known to keep each row private")
            raise InputError(f"--{field.name.replace('_', '-')} cannot go with --privacy: {why}")
    if needs_places(settings.graph) and not Path(settings.coordinates or "").is_file():
        raise InputError(
            "under --privacy the sites' places cannot be taken from their rows: give --coordinates FILE"
        )
    if live is not None:
        raise InputError(
            "--privacy cannot take generators, whose labels come from their first rows: save them"
        )
    if "predictions" in settings.record:
        raise InputError("--record predictions cannot go with --privacy: a prediction shows its row")


def protect(problem: Problem, settings: Settings, world: World, folder: Path | None) -> Problem:
    """The problem behind its noise. Without a ``folder`` it has no keys, and cannot be played."""
    from mpidooco.problems.private.problem import PrivateProblem  # scipy.signal is slow to load

    if not (source := problem.linear_model) or not source.seekable:
        raise InputError(f"--privacy protects the rows of a linear model, and {settings.problem} has none")
    budget = Budget.parse(settings.privacy or "")
    private = PrivateProblem(source, budget, settings.clip or CLIP)
    lines = [
        f"privacy: epsilon {budget.epsilon:g} and delta {budget.delta:g} for each row. The run withholds its "
        "losses; `mpidooco evaluate` finds them from the rows"
    ]
    if generated := settings.problem in PROBLEMS:
        lines.append("privacy: these rows follow from the seed, so the run only shows what the noise costs")
    private.notes = {**source.notes, "data": [*source.notes.get("data", ()), *lines]}
    if folder:
        hosted = world.hosted(source.learners)
        facts = repr((__version__, budget, private.clip, settings.seed)).encode()
        rows = [b""] * len(hosted) if generated else _digests(source, hosted)
        begun = world.from_root(lambda: "settings" in read_origin(folder))
        private.unlock(hosted, noise_keys(folder, world, hosted, [facts + each for each in rows], begun))
    return private


def _digests(problem: LinearProblem, hosted: range) -> list[bytes]:
    """Of each learner's own rows, however they are cut into chunks."""
    hashes = [[hashlib.sha256() for _ in range(4)] for _ in hosted]
    for samples in problem.chunks(hosted):
        matrix, slots = samples.matrix(), np.arange(samples.targets.size).reshape(samples.targets.shape)
        for i, own in enumerate(hashes):
            rows: Any = matrix[slots[:, i].ravel()]
            parts = [rows.data, rows.indices, np.diff(rows.indptr)] if sparse.issparse(rows) else [rows]
            for digest, part in zip(own, [samples.targets[:, i], *parts], strict=False):
                digest.update(np.nan_to_num(part.astype("<f8"), nan=np.inf).tobytes())
    return [b"".join(digest.digest() for digest in own) for own in hashes]
