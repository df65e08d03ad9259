"""The runs of a comparison: which there are, and doing one of them."""

import hashlib
import json
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from mpidooco.analysis.comparing.labels import Labels
from mpidooco.analysis.comparing.sweep import Sweep, Variant
from mpidooco.analysis.reporting.describe import number
from mpidooco.analysis.reporting.digest import Digest, digest
from mpidooco.outputs import save
from mpidooco.parallel.failures import cause_of
from mpidooco.runtime import api
from mpidooco.settings import Settings, parse_settings
from mpidooco.storage.origin import OPERATIONAL
from mpidooco.storage.trust import remember


class Trial(msgspec.Struct, frozen=True):
    """One run. Its folder's name holds a hash of its inputs, and its result's one of how it is measured."""

    labels: Labels
    settings: dict[str, Any]
    options: dict[str, Any]
    folder: str
    result: str

    def load(self) -> Digest | None:
        try:
            found = msgspec.json.decode(Path(self.result).read_bytes(), type=Digest)
        except (OSError, msgspec.DecodeError):
            return None
        return msgspec.structs.replace(found, **self.labels._asdict())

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
        self._keep(digest(run, self.labels.label, comm, **self.options))
        return self._line(f"mean loss {number(run.summary['mean_loss'])}")

    def fail(self, cause: str) -> str:
        self._keep(Digest(self.labels.label, settings=self.settings, trouble=cause))
        return self._line(f"failed: {cause}")

    def _keep(self, found: Digest) -> None:
        save(Path(self.result), msgspec.json.encode(found))

    def _line(self, news: str) -> str:
        return f"{self.labels.label}, seed {self.settings['seed']}: {news}"


def plan_trials(
    out: Path,
    sweep: Sweep,
    variants: Sequence[tuple[Variant, Labels]],
    seeds: Sequence[int],
    options: dict[str, Any],
) -> list[Trial]:
    """Each variant with each seed."""
    base, defaults = msgspec.to_builtins(sweep.common) | {"ranks": None}, msgspec.to_builtins(Settings())
    inputs, trials = _contents([*sweep.files, options.get("comparator")]), []
    measured = _hash([options, inputs.get(options.get("comparator"))])
    for (variant, labels), seed in product(variants, seeds):
        settings = msgspec.to_builtins(parse_settings(base, variant.settings, {"seed": seed}))
        said = {
            key: value for key, value in settings.items() if value != defaults[key] and key not in OPERATIONAL
        }
        files = [inputs.get(path) for path in (*settings["data"], settings["mixing"], settings["graph"])]
        words = re.sub(r"[^A-Za-z0-9]+", "-", settings["algorithm"])[-40:].strip("-")
        name = f"{words}-seed{seed}-{_hash([said, files])}"
        result = out / "results" / f"{name}-{measured}.json"
        trials.append(Trial(labels, settings, options, str(out / "runs" / name), str(result)))
    return trials


def _contents(names: Sequence[str | None]) -> dict[str | None, Any]:
    """A fingerprint of each name that is a file, so that a changed input is not taken for one already run."""
    from mpidooco.data.readers.files import fingerprint

    return {name: fingerprint(Path(name)) for name in names if name and Path(name).is_file()}


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:10]
