"""The runs of a comparison: which there are, and doing one of them."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from mpidooco.algorithms import algorithm_class
from mpidooco.analysis.reporting.describe import number
from mpidooco.analysis.reporting.digest import Digest, digest
from mpidooco.errors import InputError, unknown
from mpidooco.outputs import save
from mpidooco.parallel.failures import cause_of
from mpidooco.plugins import declared_options, resolve
from mpidooco.problems import PROBLEMS
from mpidooco.runtime import api
from mpidooco.settings import Settings, parse_settings
from mpidooco.storage.claim import OPERATIONAL
from mpidooco.storage.trust import remember

MAX_TRIALS = 100_000


class Trial(msgspec.Struct, frozen=True):
    """One run. Its folder's name holds a hash of its inputs, and its result's one of how it is measured."""

    label: str
    settings: dict[str, Any]
    options: dict[str, Any]
    folder: str
    result: str

    def load(self) -> Digest | None:
        try:
            found = msgspec.json.decode(Path(self.result).read_bytes(), type=Digest)
        except (OSError, msgspec.DecodeError):
            return None
        return msgspec.structs.replace(found, label=self.label)

    def done(self) -> bool:
        found = self.load()
        return found is not None and found.trouble is None

    def attempt(self, comm: Any = None) -> str:
        """Run it, or carry on from where it was interrupted, and measure it. Returns a line for the log."""
        folder = Path(self.folder)
        try:
            Path(self.result).unlink(missing_ok=True)
            if (folder / "settings.json").exists():
                remember(self.settings)
                run = api.resume(folder, comm=comm)
            else:
                run = api.run(out=folder, comm=comm, **self.settings)
        except Exception as error:  # one combination's failure is a result, and the others go on
            return self.fail(cause_of(error))
        if run.summary["status"] == "stopped":
            return self._line("stopped at a checkpoint")
        self._keep(digest(run, self.label, comm, **self.options))
        return self._line(f"mean loss {number(run.summary['mean_loss'])}")

    def fail(self, cause: str) -> str:
        self._keep(Digest(self.label, settings=self.settings, trouble=cause))
        return self._line(f"failed: {cause}")

    def _keep(self, found: Digest) -> None:
        save(Path(self.result), msgspec.json.encode(found))

    def _line(self, news: str) -> str:
        return f"{self.label}, seed {self.settings['seed']}: {news}"


def plan_trials(
    out: Path,
    common: Settings,
    algorithms: Sequence[str],
    choices: Mapping[str, Sequence[Any]],
    graphs: Mapping[str, str | None],
    seeds: Sequence[int],
    options: dict[str, Any],
) -> list[Trial]:
    """Algorithms x the ``choices`` of options that each takes x graphs, by their labels, x seeds."""
    fixed, variants = _problem_options(common, algorithms, choices), []
    for algorithm in algorithms:
        own_graph = algorithm != "auto" and algorithm_class(algorithm).own_graph
        for (words, chosen), name in product(
            _variants(algorithm, choices), list(graphs)[: 1 if own_graph else None]
        ):
            label = " ".join([algorithm, *words] + [f"on {own_graph or name}"] * (len(graphs) > 1))
            variants.append((label, {"algorithm": algorithm, "set": fixed | chosen, "graph": graphs[name]}))
    if len(variants) * len(seeds) > MAX_TRIALS:
        raise InputError(f"that makes {len(variants) * len(seeds):,} runs; the limit is {MAX_TRIALS:,}")
    base, trials = msgspec.to_builtins(common) | {"ranks": None}, []
    inputs = _contents([*common.data, common.mixing, *graphs.values(), options.get("comparator")])
    for (label, variant), seed in product(variants, seeds):
        settings = msgspec.to_builtins(parse_settings(base, variant, {"seed": seed}))
        said = {key: value for key, value in settings.items() if key not in OPERATIONAL}
        files = [inputs.get(path) for path in (*common.data, common.mixing, variant["graph"])]
        words = re.sub(r"[^A-Za-z0-9]+", "-", variant["algorithm"])[-40:].strip("-")
        name = f"{words}-seed{seed}-{_hash([said, files])}"
        result = out / "results" / f"{name}-{_hash([options, inputs.get(options.get('comparator'))])}.json"
        trials.append(Trial(label, settings, options, str(out / "runs" / name), str(result)))
    return trials


def _problem_options(
    common: Settings, algorithms: Sequence[str], choices: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """The options that no algorithm takes. They must be the problem's, and have one value."""
    taken = {
        name
        for algorithm in algorithms
        for key in _options(algorithm)
        for name in (key, f"{algorithm}.{key}")
    }
    own = declared_options(resolve("problem", common.problem, PROBLEMS)) if common.problem else {}
    fixed = {}
    for key in choices.keys() - taken:
        if key.removeprefix("problem.") not in own:
            raise unknown("option of these algorithms or the problem", key, [*sorted(taken), *own])
        if len(choices[key]) > 1:
            raise InputError(
                f"--set {key} changes the problem, and runs are ranked on one problem: give it one value"
            )
        fixed[f"problem.{key.removeprefix('problem.')}"] = choices[key][0]
    return fixed


def _variants(
    algorithm: str, choices: Mapping[str, Sequence[Any]]
) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Each combination of the options that this algorithm takes: words for its label, and the options."""
    own = {
        key: values
        for key in _options(algorithm)
        if (values := choices.get(f"{algorithm}.{key}") or choices.get(key))
    }
    for values in product(*own.values()):
        chosen = dict(zip(own, values, strict=True))
        yield [f"{key}={value}" for key, value in chosen.items()], chosen


def _options(algorithm: str) -> list[str]:
    return [] if algorithm == "auto" else list(declared_options(algorithm_class(algorithm)))


def _contents(names: Sequence[str | None]) -> dict[str | None, Any]:
    """A fingerprint of each name that is a file, so that a changed input is not taken for one already run."""
    from mpidooco.data.readers.files import fingerprint

    return {name: fingerprint(Path(name)) for name in names if name and Path(name).is_file()}


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:10]
