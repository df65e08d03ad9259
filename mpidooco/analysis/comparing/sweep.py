"""The settings that a comparison varies, and their combinations."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from mpidooco.algorithms import algorithm_class
from mpidooco.errors import InputError, unknown
from mpidooco.parallel.world import World
from mpidooco.plugins import declared_options, name_of, resolve
from mpidooco.problems import PROBLEMS
from mpidooco.runtime.objects import is_path, name_objects
from mpidooco.settings import Settings, as_list, parse_settings
from mpidooco.storage.origin import OPERATIONAL

MAX_TRIALS = 100_000

_FIELDS = {field.name: field for field in msgspec.structs.fields(Settings)}
#: The settings that take one value, and so can take a list of alternatives.
_SINGLE = {name for name, field in _FIELDS.items() if field.default != ()} - {"set", *OPERATIONAL}
#: Of those, the ones whose value may itself hold a comma.
_WHOLE = {name for name in _SINGLE if _FIELDS[name].type == str | None} | {"decimal"}
_WHOLE -= {"problem", "loss", "compress", "attack"}
#: The settings that change how the learners go about a problem, and leave the problem as it is.
_METHOD = {"graph", "mixing", "link_failure", "latency", "compress", "attack", "robust", "privacy", "delay"}
_METHOD |= {"personal", "start_from", "clip"}


class Word(NamedTuple):
    """One part of a variant's label."""

    key: str
    value: str
    changes_problem: bool = False

    def __str__(self) -> str:
        return {"algorithm": self.value, "graph": f"on {self.value}"}.get(
            self.key, f"{self.key}={self.value}"
        )


class Variant(NamedTuple):
    words: list[Word]
    settings: dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    common: Settings
    algorithms: list[str]
    #: The alternatives of each setting that has several, by their names in labels.
    axes: dict[str, dict[str, Any]]
    #: Those of the options of algorithms and problems.
    choices: dict[str, list[Any]]

    @property
    def files(self) -> list[str]:
        """Whatever may name an input file."""
        named = chain(self.common.data, self._values("mixing"), self._values("graph"))
        return [path for path in named if path]

    def variants(self, most: int) -> list[Variant]:
        """Each algorithm with each combination of the settings and options that it takes."""
        taken = {
            name for each in self.algorithms for key in _options(each) for name in (key, f"{each}.{key}")
        }
        theirs = [key for key in self.choices if key not in taken]
        problems = {name: _options(name, "problem") for name in self._values("problem")}
        for key in theirs:
            if not any(key.removeprefix("problem.") in own for own in problems.values()):
                known = [*sorted(taken), *chain(*problems.values())]
                raise unknown("option of these algorithms or the problem", key, known)
        every = chain.from_iterable(self._of(algorithm, problems, theirs) for algorithm in self.algorithms)
        if len(found := list(islice(every, most + 1))) > most:
            raise InputError(f"that makes too many runs: the limit is {MAX_TRIALS:,}")
        return list({tuple(variant.words): variant for variant in found}.values())

    def _of(self, algorithm: str, problems: Mapping[Any, list[str]], theirs: list[str]) -> Iterator[Variant]:
        axes = dict(self.axes)
        if "graph" in axes and algorithm != "auto" and (graph := algorithm_class(algorithm).own_graph):
            axes["graph"] = {graph: graph}
        own = {
            key: self.choices.get(f"{algorithm}.{key}") or self.choices.get(key)
            for key in _options(algorithm)
        }
        for picked in product(*(values.items() for values in axes.values())):
            named = dict(zip(axes, picked, strict=True))
            if "liars" in named and not named["liars"][1]:  # then there is no attack to vary
                named["attack"] = "none", None
            settings = {key: value for key, (_, value) in named.items()} | {"algorithm": algorithm}
            if "privacy" in named and not named["privacy"][1]:  # nor is there anything to declare or clip
                named["clip"], settings["public"], settings["clip"] = ("none", None), (), None
            words = [Word(key, named[key][0], key not in _METHOD) for key in axes]
            options = {key: values for key, values in own.items() if values}
            for key in theirs:
                if (name := key.removeprefix("problem.")) in problems[
                    settings.get("problem", self.common.problem)
                ]:
                    options[f"problem.{name}"] = self.choices[key]
            for values in product(*options.values()):
                chosen, said = dict(zip(options, values, strict=True)), [Word("algorithm", algorithm)]
                for key, value in chosen.items():
                    name = key.removeprefix("problem.")
                    if name == key or len(options[key]) > 1:
                        clashes = name in own or name in _FIELDS
                        said.append(Word(key if clashes else name, str(value), name != key))
                yield Variant(said + words, settings | {"set": chosen})

    def _values(self, key: str) -> list[Any]:
        return list(self.axes[key].values()) if key in self.axes else [getattr(self.common, key)]


def read_sweep(given: Mapping[str, Any], options: Sequence[Any], folder: Path, world: World) -> Sweep:
    """From settings whose values may be lists, and layers of ``--set`` of which the later ones win."""
    given = dict(given)
    algorithms, axes = alternatives("algorithm", given.pop("algorithm", "auto")), {}
    for key in sorted((key for key in given if key in _SINGLE), key=lambda key: key == "graph"):
        if key == "mixing" and not all(map(is_path, as_list(given[key]))):  # a matrix
            continue
        named = _named(key, alternatives(key, given.pop(key)), folder, world)
        if len(named) > 1:
            axes[key] = named
        else:
            given[key] = next(iter(named.values()))
    common = _common(given, folder, world)
    if bool(common.problem or "problem" in axes) == bool(common.data):
        raise InputError("give either --problem NAME or --data PATH")
    for main, key in ("liars", "attack"), ("privacy", "clip"):  # the second is left out where the first is
        if main in axes and (value := getattr(common, key)):
            axes[key], common = {str(value): value}, replace(common, **{key: None})
    choices = {key: values for layer in options for key, values in _choices(layer).items()}
    return Sweep(common, algorithms, axes, choices)


def alternatives(key: str, given: Any) -> list[Any]:
    """A list without repeats, from a list or from text with commas. Classes become their names."""
    found: list[Any] = []
    for item in as_list(given.tolist() if isinstance(given, np.ndarray | np.generic) else given):
        if isinstance(item, str) and key not in _WHOLE:
            found += filter(None, map(str.strip, item.split(",")))
        else:
            found.append(
                name_of(item) if callable(item) else item.item() if isinstance(item, np.generic) else item
            )
    if not found:
        raise InputError(f"the list of alternatives for {key} is empty")
    return [item for k, item in enumerate(found) if item not in found[:k]]


def saved_inputs(folder: Path, name: str = "") -> Path:
    """Where Python objects are saved, for every run to read."""
    (inputs := folder / "mpidooco-inputs" / name).mkdir(parents=True, exist_ok=True)
    return inputs


def _named(key: str, values: list[Any], folder: Path, world: World) -> dict[str, Any]:
    """Checked values, by their names in labels. Among several, "none" leaves the setting out."""
    named: dict[str, Any] = {}
    for k, value in enumerate(values, 1):
        if key == "graph" and not (value is None or is_path(value)):
            saved = name_objects({key: value}, world, saved_inputs(folder, f"graph-{k}"))
            named[f"graph {k}"] = os.fspath(saved[key])
            continue
        value = name_objects({key: value}, world, folder)[key]
        absent = value is None or (value == "none" and len(values) > 1 and key != "domain")
        checked = getattr(parse_settings({} if absent else {key: value}), key)
        if not any(checked == other for other in named.values()):
            named["none" if absent else str(value)] = checked
    return named


def _common(given: dict[str, Any], folder: Path, world: World) -> Settings:
    """What all runs share. Data in memory is saved once, and globs are expanded once."""
    from mpidooco.data.readers.files import expand
    from mpidooco.data.sources import adopt_data

    inputs = folder if is_path(given.get("mixing", "")) else saved_inputs(folder)
    given = name_objects(given, world, inputs)
    if "data" in given and not all(map(is_path, as_list(given["data"]))):
        more, live = adopt_data(given.pop("data"), saved_inputs(folder), world)
        if live is not None:
            raise InputError("a comparison reads its data many times, so it cannot take generators")
        given |= more
    common = parse_settings(given)
    return replace(common, data=tuple(map(str, expand(common.data, world))))


def _choices(given: Any) -> dict[str, list[Any]]:
    """``--set`` as each key's alternatives. A key that is repeated adds to them."""
    layers = [given] if isinstance(given, Mapping) else as_list(given or [])
    choices: dict[str, list[Any]] = {}
    for layer in layers:
        for key, value in parse_settings({"set": layer}).set.items():
            nested = (
                {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, Mapping) else {key: value}
            )
            for name, values in nested.items():
                choices[name] = alternatives(f"--set {name}", [*choices.get(name, ()), *as_list(values)])
    return choices


def _options(name: str | None, kind: str = "algorithm") -> list[str]:
    if name is None or name == "auto":
        return []
    return list(
        declared_options(resolve(kind, name, PROBLEMS) if kind == "problem" else algorithm_class(name))
    )
