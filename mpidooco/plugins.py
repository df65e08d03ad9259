"""From a name to the class that it stands for, built in or the user's, and from text to its options."""

import inspect
import math
import os
import sys
import typing
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeVar

import msgspec

from mpidooco.errors import InputError, unknown
from mpidooco.settings import convert

# Types of options: the limits are checked when ``--set`` is read.
Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]

Part = TypeVar("Part")

_given: dict[str, Any] = {}


def resolve(what: str, name: str, built_in: Mapping[str, str]) -> Any:
    """The class or function for a built-in name, ``module:Name`` or ``path/to/file.py:Name``."""
    if name in _given:
        return _given[name]
    place, _, attribute = built_in.get(name, name).rpartition(":")
    if not place or not attribute.isidentifier():
        raise unknown(what, name, built_in)
    file = Path(place).resolve() if place.endswith(".py") else None
    if name not in built_in and (folder := str(file.parent) if file else os.getcwd()) not in sys.path:
        sys.path.append(folder)
    try:
        return getattr(_import_file(file) if file else import_module(place), attribute)
    except InputError:
        raise
    except Exception as error:  # whatever the user's module raises
        raise InputError(f"cannot load the {what} {name!r}: {type(error).__name__}: {error}") from None


@cache
def _import_file(path: Path) -> ModuleType:
    """Under a name of its own, so that no library or other file with the same stem can stand in for it."""
    name = f"{path.stem.replace('.', '_')}_{zlib.crc32(os.fsencode(path)):08x}"
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build(what: str, name: str, known: Iterable[str], kind: type[Part], *arguments: Any) -> Part:
    """An instance of the user's subclass of ``kind``, where ``name`` is none of the ``known`` ones."""
    found = resolve(what, name, dict.fromkeys(known, ""))
    demand = f"the {what} {name!r} must be a subclass of mpidooco.{kind.__name__}"
    try:
        made = found(*arguments)
    except TypeError as error:
        raise InputError(f"{demand}: {error}") from error
    if not isinstance(made, kind):
        raise InputError(demand)
    return made


def name_of(given: Any) -> str:
    """A name under which :func:`resolve` finds a class, or an instance, that was passed in from Python."""
    if not hasattr(given, "__qualname__"):
        name = f"{type(given).__module__}:<{type(given).__name__} instance {len(_given)}>"
        _given[name] = lambda *_: given
        return name
    script = getattr(sys.modules[given.__module__], "__file__", None)
    place = os.path.abspath(script) if given.__module__ == "__main__" and script else given.__module__
    name = f"{place}:{given.__qualname__}"
    _given[name] = given
    return name


def importable(name: str) -> bool:
    """Whether another process can resolve the name too."""
    return name not in _given or not ("<" in name or name.startswith("__main__:"))


def declared_options(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The options of an algorithm or a problem are its keyword-only parameters."""
    parameters = inspect.signature(factory).parameters
    return {
        name: parameter for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY
    }


def convert_options(factory: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The values of ``--set``, checked against the annotation, or else the default, of each parameter."""
    declared = declared_options(factory)
    function = factory.__init__ if inspect.isclass(factory) else factory
    hints = typing.get_type_hints(function, include_extras=True)
    options = {}
    for key, value in given.items():
        if key not in declared:
            raise unknown("option", key, declared)
        default = declared[key].default
        kind = hints.get(key, float | str if default in (None, inspect.Parameter.empty) else type(default))
        try:
            options[key] = convert(value, kind)
        except msgspec.ValidationError as error:
            raise InputError(f"bad --set {key}={value}: {error}") from None
        if isinstance(options[key], float) and not math.isfinite(options[key]):
            raise InputError(f"bad --set {key}={value}: expected a finite number")
    for key, parameter in declared.items():
        if key not in options and parameter.default is parameter.empty:
            raise InputError(f"the option {key!r} has no default: pass --set {key}=VALUE")
    return options
