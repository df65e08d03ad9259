"""The settings of a run. Flags, TOML keys and Python keywords share these names."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from mpidooco.errors import InputError, unknown

LONE_LEARNERS = 8
MAX_LEARNERS = 100_000
MAX_DIMENSION = 100_000_000
MAX_HASH_BITS = 26
MAX_BATCH = 100_000
MAX_ROUNDS = 10**13
MAX_DELAY = 1_000_000
MAX_AHEAD = 100_000
#: The settings that may name a user's class.
PLUGINS = ("problem", "loss", "domain", "algorithm")

Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Prices = Literal["levels", "ratios", "returns", "percent"]
Part = TypeVar("Part", bound=msgspec.Struct)


class NetworkSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that decide the graph and its weights."""

    graph: str | None = None
    mixing: str | None = None
    link_failure: float = 0.0
    learners: int | None = None
    seed: int = 0
    scenario_seed: int | None = None

    @property
    def graph_seed(self) -> int:
        return self.seed if self.scenario_seed is None else self.scenario_seed


class ReadSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that decide how files are read, and who sees which row."""

    target: str | None = None
    feature: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    cross: tuple[str, ...] = ()
    hash: int | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    prices: Prices | None = None
    site: str | None = None
    time: str | None = None
    weight: str | None = None
    shuffle: bool = False
    batch: int = 1
    loss: str | None = None
    seed: int = 0
    ahead: int | None = None
    #: For a run of release 0.1.0, whose files must give the rows that they gave then.
    legacy: bool = False


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a user can say about a run; ``None`` leaves it to the data or the launcher."""

    problem: str | None = None
    data: tuple[str, ...] = ()
    target: str | None = None
    feature: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    cross: tuple[str, ...] = ()
    hash: Annotated[int, Meta(ge=1, le=MAX_HASH_BITS)] | None = None
    missing: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    dates: str | None = None
    sheet: str | None = None
    prices: Prices | None = None
    site: str | None = None
    time: str | None = None
    weight: str | None = None
    shuffle: bool = False
    batch: Annotated[int, Meta(ge=1, le=MAX_BATCH)] = 1
    delay: Annotated[int, Meta(ge=0, le=MAX_DELAY)] = 0
    ahead: Annotated[int, Meta(ge=1, le=MAX_AHEAD)] | None = None
    lags: Annotated[tuple[Annotated[int, Meta(ge=0, le=MAX_AHEAD)], ...], Meta(max_length=1_000)] = ()
    coverage: Annotated[float, Meta(gt=0, lt=1)] | None = None
    loss: str | None = None
    l2: Annotated[float, Meta(ge=0, le=1e100)] = 0.0
    domain: str | None = None
    graph: str | None = None
    coordinates: str | None = None
    mixing: str | None = None
    link_failure: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    latency: int | str | None = None
    compress: str | None = None
    liars: Annotated[int, Meta(ge=0, le=MAX_LEARNERS)] = 0
    attack: str | None = None
    robust: Annotated[int, Meta(ge=0, le=MAX_LEARNERS)] = 0
    privacy: str | None = None
    clip: Annotated[float, Meta(ge=1e-6, le=1e6)] | None = None
    public: tuple[str, ...] = ()
    personal: bool | None = None
    start_from: str | None = None
    algorithm: str = "auto"
    set: dict[str, Any] = {}
    ranks: Annotated[int, Meta(ge=1)] | None = None
    learners: Annotated[int, Meta(ge=1, le=MAX_LEARNERS)] | None = None
    rounds: Annotated[int, Meta(ge=1, le=MAX_ROUNDS)] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    scenario_seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    record: tuple[Literal["decisions", "predictions"], ...] = ()
    checkpoint_every: Seconds = 600.0
    stall_timeout: Seconds = 900.0

    @property
    def network(self) -> NetworkSettings:
        return self._part(NetworkSettings)

    @property
    def late(self) -> int:
        """How many rounds later than usual each label is learned."""
        return self.delay + (self.ahead or 1) - 1

    @property
    def recorded(self) -> frozenset[str]:
        """What is kept of every round. Predictions come with the margins of their intervals."""
        return frozenset([*self.record, *["margins"] * bool(self.coverage and "predictions" in self.record)])

    def reading(self, legacy: bool = False) -> ReadSettings:
        return self._part(ReadSettings, legacy=legacy)

    def _part(self, kind: type[Part], **more: Any) -> Part:
        names = (name for name in kind.__struct_fields__ if name not in more)
        return kind(**{name: getattr(self, name) for name in names}, **more)


_KINDS = {field.name: field.type for field in msgspec.structs.fields(Settings)}
_REPEATABLE = {field.name for field in msgspec.structs.fields(Settings) if field.default == ()}


def parse_settings(*layers: Mapping[str, Any]) -> Settings:
    """Check and merge mappings of settings. Later ones win, and ``None`` says nothing."""
    values: dict[str, Any] = {"set": {}}
    for layer in layers:
        for key, value in layer.items():
            name = key.replace("-", "_")
            if name not in Settings.__struct_fields__:
                raise unknown("setting", key, Settings.__struct_fields__)
            if value is None:
                continue
            if name == "set":
                values["set"] |= _options(value)
            elif name == "lags":
                values[name] = [
                    lag.strip() for item in as_list(_plain(value)) for lag in str(item).split(",")
                ]
            elif name == "privacy":
                values[name] = ",".join(map(str, as_list(_plain(value))))
            elif name == "public" and isinstance(value, Mapping):
                values[name] = [f"{column}={_declared(known)}" for column, known in value.items()]
            elif name == "cross":
                values[name] = [":".join(map(str, as_list(pair))) for pair in as_list(value)]
            elif name == "coordinates":
                values[name] = ",".join(map(str, as_list(value)))
            elif name in _REPEATABLE:
                values[name] = [str(item) for item in as_list(value)]
            else:
                values[name] = _plain(value)
    for name, value in values.items():
        try:
            values[name] = convert(value, _KINDS[name])
        except msgspec.ValidationError as error:
            raise InputError(f"bad --{name.replace('_', '-')} {value!r}: {error}") from None
    return Settings(**values)


def convert(value: Any, kind: Any) -> Any:
    """A value, or its text, as this type. Numbers may be spelled as in Python: ``.5`` or ``10_000``."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        if not isinstance(value, str):
            raise
        with suppress(ValueError):
            value = float(value)
        return msgspec.convert(value, kind, strict=False)


def read_settings(path: Path) -> dict[str, Any]:
    """The keys of a TOML experiment file. Paths in it are relative to the file."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the experiment file {path}: {error}") from None
    if "data" in values:
        values["data"] = [path.parent / str(item) for item in as_list(values["data"])]
    for key in values.keys() & {"out", "start_from", "start-from"}:
        values[key] = path.parent / str(values[key])
    for key in values.keys() & {"graph", "coordinates", "mixing", "comparator", "set", *PLUGINS}:
        values[key] = _beside(path.parent, values[key], classes=key in ("set", *PLUGINS))
    return values


def _beside(folder: Path, value: Any, classes: bool) -> Any:
    """Put the folder before each name of a file in it or, for classes, before each ``FILE.py:Name``."""
    if isinstance(value, dict):
        return {key: _beside(folder, item, classes) for key, item in value.items()}
    if isinstance(value, list):
        return [_beside(folder, item, classes) for item in value]
    if not isinstance(value, str):
        return value

    def placed(name: str) -> str:
        is_file = ".py:" in name if classes else os.path.exists(folder / name.strip())
        return str(folder / name.strip()) if is_file else name

    return ",".join(map(placed, value.split(",")))


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _plain(value: Any) -> Any:
    """Paths, and numpy's scalars and arrays, as the values that JSON knows."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _declared(known: Any) -> str:
    """A column's entry in a table for ``--public``: two numbers are a range, and other lists are labels."""
    items = as_list(_plain(known))
    is_range = len(items) == 2 and all(type(_plain(item)) in (int, float) for item in items)
    return (":" if is_range else ",").join(map(str, items))


def _options(given: Any) -> dict[str, Any]:
    """``--set`` as a flat mapping, from a mapping or from KEY=VALUE strings."""
    if isinstance(given, Mapping):
        options = {str(key): _plain(value) for key, value in given.items()}
        if isinstance(options.get("problem"), Mapping):  # how TOML reads `problem.noise = 1`
            options |= {f"problem.{key}": value for key, value in options.pop("problem").items()}
        return options
    options = {}
    for item in as_list(given):
        key, equals, value = str(item).partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {item!r}")
        options[key.strip()] = value.strip()
    return options
